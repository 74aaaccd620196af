"""States that a quench or a circuit prepares."""
