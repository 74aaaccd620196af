"""What a run of records was shown, and the shots that it held out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qdist.files import read_arrays, write_arrays
from qdist.seeds import Stream, stream
from qdist.shards.dataset import RecordDataset

SEEN = "seen.npz"
MAX_SETTINGS = 4096


@dataclass(frozen=True)
class Seen:
    """What the run was shown."""

    conditions: np.ndarray
    """(N, p): the training split, validation included."""
    bases: np.ndarray
    """(n, L): the distinct Pauli settings, as X, Y, Z = 0, 1, 2; at most `MAX_SETTINGS`, and none for other POVMs."""
    held_conditions: np.ndarray
    """(V, p)"""
    held_records: list[np.ndarray]
    """V arrays (M, L): shots that never gave a gradient."""
    held_whole: bool
    """Whether those conditions gave no gradient at all, so that they show the error on an unseen state."""

    @classmethod
    def of(cls, dataset: RecordDataset, held: dict[int, np.ndarray], held_whole: bool) -> "Seen":
        bases = _some_settings(dataset) if dataset.space.is_pauli else np.zeros((0, dataset.space.sites), np.uint8)
        conditions = dataset.conditions[list(dataset.manifest.splits["train"])]
        return cls(conditions, bases, dataset.conditions[list(held)], list(held.values()), held_whole)

    def save(self, folder: Path) -> None:
        arrays = vars(self) | {"held_records": np.concatenate(self.held_records)}
        write_arrays(folder / SEEN, arrays | {"held_shots": [len(records) for records in self.held_records]})

    @classmethod
    def load(cls, folder: Path) -> "Seen":
        arrays: dict[str, Any] = read_arrays(folder / SEEN)
        arrays["held_records"] = np.split(arrays["held_records"], np.cumsum(arrays.pop("held_shots"))[:-1])
        arrays["held_whole"] = bool(arrays["held_whole"])
        return cls(**arrays)


def _some_settings(dataset: RecordDataset) -> np.ndarray:
    """Those with the lowest hashes: a fair sample, also of a table that is sorted by setting."""
    factors = stream(0, Stream.SPLIT).integers(1 << 64, size=dataset.space.sites, dtype=np.uint64)
    bases, hashes = np.zeros((0, dataset.space.sites), np.uint8), np.zeros(0, np.uint64)
    for _, records in dataset.blocks("train"):
        settings = records // 2
        keys = np.einsum("ml,l->m", settings, factors)
        low = keys < hashes[-1] if len(hashes) == MAX_SETTINGS else np.ones(len(keys), bool)
        if low.any():
            distinct, places = np.unique(np.append(hashes, keys[low]), return_index=True)
            hashes, bases = distinct[:MAX_SETTINGS], np.concatenate([bases, settings[low]])[places[:MAX_SETTINGS]]
    return bases
