"""The scores of records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdist.results.arrays import NamedArrays


@dataclass(frozen=True, eq=False, repr=False)
class Scores(NamedArrays):
    """`nll` and `condition` (M,); if asked for, `site_nll` (M, L) and `site_probabilities` (M, L, K)."""

    arrays: dict[str, np.ndarray]
    names: list[str] | None
    is_bound: bool
    """Whether `nll` is a noisy upper bound, as a diffusion model's is."""

    def about(self) -> dict[str, Any]:
        return {"is_bound": self.is_bound} | ({"names": self.names} if self.names else {})

    def table(self) -> Iterator[Sequence[Any]]:
        count = len(self["nll"])
        by_site = self.get("site_nll", np.zeros((count, 0))).T
        sites = [f"site_{i}" for i in range(len(by_site))]
        yield ["record", "condition", "nll_bound" if self.is_bound else "nll", *sites]
        yield from zip(self.names or range(count), self["condition"], self["nll"], *by_site, strict=True)

    def described(self, room: int) -> str:
        nll, kind = self["nll"], "an upper bound on the " * self.is_bound
        worst = np.argsort(-nll)[:3]
        named = ", ".join(f"{self.names[n] if self.names else n!r:.30} ({nll[n]:.2f})" for n in worst.tolist())
        return (
            f"{len(nll):,} records; {kind}negative log-likelihood in nats: mean {nll.mean():.3f}, "
            f"median {np.median(nll):.3f}\nmost surprising: {named}"
        )
