"""Classical shadows: from shots to properties with standard errors."""
