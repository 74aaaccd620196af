"""The scores of records, in memory and as .npz, .json or .csv."""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qdist.files import write_file
from qdist.formats.results import as_text, check_ending, write_named_arrays


@dataclass(frozen=True, eq=False)
class Scores(Mapping[str, np.ndarray]):
    """`nll` and `condition` (M,); if asked for, `site_nll` (M, L) and `site_probabilities` (M, L, K)."""

    arrays: dict[str, np.ndarray]
    names: list[str] | None
    is_bound: bool
    """Whether `nll` is a noisy upper bound, as a diffusion model's is."""

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def write(self, path: Path) -> None:
        if check_ending(path) != ".csv":
            names = {"names": np.array(self.names, str)} if self.names else {}
            write_named_arrays(path, self.arrays | names | {"is_bound": np.array(self.is_bound)})
            return
        text, count = io.StringIO(), len(self["nll"])
        by_site = self.get("site_nll", np.zeros((count, 0)))
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(
            [
                "record",
                "condition",
                "nll_bound" if self.is_bound else "nll",
                *(f"site_{i}" for i in range(by_site.shape[1])),
            ]
        )
        labels = map(as_text, self.names) if self.names else range(count)
        writer.writerows(zip(labels, self["condition"], self["nll"], *by_site.T, strict=True))
        write_file(path, text.getvalue())

    def __str__(self) -> str:
        nll, kind = self["nll"], "an upper bound on the " * self.is_bound
        worst = np.argsort(-nll)[:3]
        named = ", ".join(f"{self.names[n] if self.names else n!r:.30} ({nll[n]:.2f})" for n in worst.tolist())
        return (
            f"{len(nll):,} records; {kind}negative log-likelihood in nats: mean {nll.mean():.3f}, "
            f"median {np.median(nll):.3f}\nmost surprising: {named}"
        )
