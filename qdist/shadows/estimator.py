"""The shadow estimator. Shots go into tallies that add, so they stream in constant memory and workers merge."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qdist.errors import QdistError
from qdist.schema.pauli import spell
from qdist.schema.space import RecordSpace
from qdist.shadows.counting import pair_counts
from qdist.shadows.frames import Estimator, Frame, make_frame
from qdist.shadows.moments import Moments, renyi2, strings_within
from qdist.shadows.observables import observable_sums, observable_value
from qdist.shadows.properties import Estimates, Properties, density_weights

_CORRELATION = np.diag([0, 1, 1, 1]).ravel() / 3
_MAX_TABLE = 10**7


@dataclass(frozen=True)
class Tally:
    """Sufficient statistics of some shots of one state."""

    shots: int
    singles: np.ndarray
    """Token counts (L, T)."""
    tables: tuple[np.ndarray, ...]
    """Joint token counts: of all pairs (pairs, T, T), or of each subsystem (1, T, …, T)."""
    sums: tuple[np.ndarray, ...]
    """Each observable's `observable_sums`."""

    def __add__(self, other: "Tally") -> "Tally":
        return self._combined(other, np.add)

    def __sub__(self, other: "Tally") -> "Tally":
        return self._combined(other, np.subtract)

    def _combined(self, other: "Tally", how: np.ufunc) -> "Tally":
        tables, sums = tuple(map(how, self.tables, other.tables)), tuple(map(how, self.sums, other.sums))
        return Tally(int(how(self.shots, other.shots)), how(self.singles, other.singles), tables, sums)


@dataclass(frozen=True)
class ShadowEstimator:
    space: RecordSpace
    properties: Properties = Properties()  # noqa: RUF009 (it is frozen)
    estimator: Estimator = "matching"
    checked: bool = True
    """Whether to refuse a measurement that does not suit the properties or the estimator."""

    def __post_init__(self) -> None:
        """Refuse at once what this measurement cannot determine."""
        povm, sites = self.space.povm, self.space.sites
        if not self.checked:
            return
        if povm.basis is not None and self.estimator == "inverse":
            raise QdistError(f"estimator=inverse needs uniformly random bases, not the {povm}; leave it out.")
        measured = np.broadcast_to(self.frame.weights.any(1), (sites, 4))
        if povm.basis is not None:
            measured = np.arange(4) == povm.axes(sites)[:, None]
        for observable in self.properties.observables:
            for _, string in observable.terms:
                if not all(measured[site, axis] for site, axis in string):
                    raise QdistError(f"shots in the {povm} cannot determine {spell(string)}; measure its bases.")
        asked = self.properties
        needs_all = asked.subsystems or asked.mutual or asked.densities or (asked.all_pairs and povm.basis is None)
        if needs_all and not measured[:, 1:].all():
            raise QdistError(
                f"entropies and density matrices need an informationally complete measurement, which the {povm} "
                "POVM is not; ask for what it measures with --observable."
            )
        if any((self.space.tokens + 1) ** len(s) > _MAX_TABLE for s in asked.tables):
            raise QdistError(f"with {self.space.tokens} outcomes a subsystem may have 5 sites; ask for a smaller one.")

    @cached_property
    def frame(self) -> Frame:
        return make_frame(self.space, self.estimator)

    def tally(self, records: np.ndarray) -> Tally:
        """The statistics of shots (M, L)."""
        kinds = self.space.tokens + 1
        symbols = np.minimum(records, np.uint8(kinds - 1))  # the missing token becomes the last
        if self.properties.all_pairs and self.space.sites > 1:
            pairs = pair_counts(symbols, kinds)
            singles = np.concatenate([pairs[:1].sum(2), pairs[: self.space.sites - 1].sum(1)])
            return Tally(len(records), singles, (pairs,), ())
        singles = np.concatenate([_joint_counts(symbols, (site,), kinds) for site in range(self.space.sites)])
        tables = tuple(_joint_counts(symbols, sites, kinds) for sites in self.properties.tables)
        sums = tuple(observable_sums(symbols, observable, self.frame) for observable in self.properties.observables)
        return Tally(len(records), singles, tables, sums)

    def finish(self, tally: Tally) -> Estimates:
        """The properties of one state, each with its standard error."""
        if self.checked and self.estimator == "inverse" and self.space.povm.is_pauli:
            require_uniform_bases(tally.singles)
        found = self._pairs(tally) if self.properties.all_pairs else self._named(tally)
        return {key: v for name, pair in found.items() for key, v in zip((name, f"{name}_error"), pair, strict=True)}

    def __call__(self, records: np.ndarray) -> Estimates:
        return self.finish(self.tally(records))

    def pair_paulis(self, tally: Tally) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4) from a tally of all pairs; 0 where no shot tells."""
        sites, (i, j) = len(tally.singles), np.triu_indices(len(tally.singles), 1)
        singles = np.pad(
            Moments.of(tally.singles, self.frame, np.arange(sites)).means[:, 1:], ((0, 0), (1, 0)), constant_values=1
        )
        paulis = np.einsum("ia,jb->ijab", singles, singles)
        if sites > 1:
            paulis[i, j] = Moments.of(tally.tables[0], self.frame, np.column_stack([i, j])).means.reshape(-1, 4, 4)
            paulis[j, i] = paulis[i, j].swapaxes(1, 2)
        return paulis

    def require_determined(self, estimates: Estimates) -> None:
        """Refuse a named property that the shots said nothing of. Among all pairs, such a value stays NaN."""
        for name, labels in self.properties.labels().items():
            for *row, column in np.argwhere(np.isnan(estimates[name])):
                where = f" of condition {row[0]}" if row else ""
                if name in ("entropies", "mutual_information"):
                    raise QdistError(
                        f"the entropy of sites {labels[column]}{where} needs two shots in each of their bases; "
                        "measure more, ask for a smaller subsystem, or with random bases set estimator=inverse."
                    )
                what = {"density_entries": "the density matrix of sites ", "fidelities": "the fidelity with "}
                raise QdistError(
                    f"no shot{where} measures {what.get(name, '')}{labels[column]!r:.60} or one of its terms; add "
                    "shots in its bases, or leave it out."
                )

    def _pairs(self, tally: Tally) -> dict[str, np.ndarray]:
        sites, kinds = tally.singles.shape
        singles, upper = Moments.of(tally.singles, self.frame, np.arange(sites)), np.triu_indices(sites, 1)
        table = tally.tables[0] if tally.tables else np.zeros((0, kinds, kinds))
        pairs = Moments.of(table, self.frame, np.column_stack(upper))

        def matrix(off_diagonal: tuple[np.ndarray, np.ndarray], diagonal: ArrayLike) -> np.ndarray:
            filled = np.empty((2, sites, sites))
            filled[:, upper[0], upper[1]] = filled[:, upper[1], upper[0]] = off_diagonal
            filled[:, np.arange(sites), np.arange(sites)] = diagonal
            return filled

        if self.space.povm.basis is not None:
            axes = self.space.povm.axes(sites)
            two_site = pairs.mean(np.eye(16)[4 * axes[upper[0]] + axes[upper[1]]])
            return {"one_site": np.array(singles.mean(np.eye(4)[axes])), "two_site": matrix(two_site, [[1], [0]])}
        pair_purity, site_purity = pairs.purity(), singles.purity()
        return {
            "correlation": matrix(pairs.mean(_CORRELATION), [[1], [0]]),
            "renyi2": matrix(renyi2(*pair_purity, 2), renyi2(*site_purity, 1)),
            "purity": matrix(pair_purity, site_purity),
        }

    def _named(self, tally: Tally) -> dict[str, np.ndarray]:
        asked, frame = self.properties, self.frame
        of = {sites: Moments.of(table, frame, sites) for sites, table in zip(asked.tables, tally.tables, strict=True)}
        found: dict[str, list[Any]] = {
            "observables": [observable_value(*pair, frame) for pair in zip(asked.observables, tally.sums, strict=True)],
            "entropies": [renyi2(*of[sites].purity(), len(sites)) for sites in asked.subsystems],
            "mutual_information": [
                of[a + b].information(strings_within(a + b, a), strings_within(a + b, b)) for a, b in asked.mutual
            ],
            "density_entries": [
                of[sites].mean(row) for sites in asked.densities for row in density_weights(len(sites))
            ],
            "fidelities": [of[target.sites].mean(np.array(target.weights)) for target in asked.targets],
        }
        return {name: np.reshape(pairs, (-1, 2)).T for name, pairs in found.items() if pairs}


def _joint_counts(symbols: np.ndarray, sites: tuple[int, ...], kinds: int) -> np.ndarray:
    shape = (kinds,) * len(sites)
    cells = np.ravel_multi_index(tuple(symbols[:, site] for site in sites), shape)
    return np.bincount(cells, minlength=kinds ** len(sites)).reshape(1, *shape)


def require_uniform_bases(singles: np.ndarray) -> None:
    """The factor 3 a qubit holds only when the bases are drawn uniformly. `singles` are counts of independent draws."""
    from scipy.special import chdtrc

    bases = singles[:, :6].reshape(-1, 3, 2).sum(-1)
    expected = np.maximum(bases.mean(1, keepdims=True), 1e-300)
    if chdtrc(2 * len(bases), ((bases - expected) ** 2 / expected).sum()) < 1e-9:
        raise QdistError(
            "estimator=inverse needs uniformly random settings, with the shots of each together, and these are "
            "biased or shuffled; leave it out to average over the shots that match."
        )
