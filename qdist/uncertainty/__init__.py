"""A model's error, as the shots show it. No exact label is needed."""
