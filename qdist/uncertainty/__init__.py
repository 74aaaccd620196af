"""A model's own error, measured on what its training held out. No exact label is needed."""
