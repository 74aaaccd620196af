"""Born machines: probabilities of records as those of measuring a matrix product state."""
