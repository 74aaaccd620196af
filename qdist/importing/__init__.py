"""From a user's files, or shots in Python, to a dataset."""
