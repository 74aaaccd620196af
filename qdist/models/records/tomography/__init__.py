"""The Born machine of a single mixed state, whose size follows from its shots."""
