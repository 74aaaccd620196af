"""Reading exact labels. Only evaluation and export import this; training never does."""

from collections.abc import Collection

import numpy as np

from qdist.files import read_arrays
from qdist.shards.dataset import Dataset
from qdist.shards.manifest import LABELS, Split, labels_path


def read_labels(dataset: Dataset, names: Collection[str] = LABELS, split: Split | None = None) -> dict[str, np.ndarray]:
    """Those of `names` that are known, one row for each condition of the split; NaN where a row has none."""
    dataset.check(split, labels=True)
    wanted = dataset.manifest.splits[split] if split else range(len(dataset.conditions))
    row_of = {condition: row for row, condition in enumerate(wanted)}
    labels: dict[str, np.ndarray] = {}
    for shard in dataset.shards():
        if shard.labels_sha256 and any(block.condition in row_of for block in shard.blocks):
            arrays = read_arrays(labels_path(dataset.path, shard.name), {"index", *names})
            index = arrays.pop("index")
            kept = np.isin(index, wanted)
            for name, values in arrays.items():
                if name not in labels:
                    labels[name] = np.full((len(wanted), *values.shape[1:]), np.nan, values.dtype)
                labels[name][[row_of[condition] for condition in index[kept]]] = values[kept]
    return labels
