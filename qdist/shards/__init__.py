"""The dataset format: WebDataset shards of blocks of shots, and a manifest."""
