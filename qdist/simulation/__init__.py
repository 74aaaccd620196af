"""From a recipe, or from given states, to a dataset."""
