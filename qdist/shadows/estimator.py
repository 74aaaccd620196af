"""The shadow estimator. Shots go into tallies that add, so they stream in constant memory and workers merge."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from qdist.errors import QdistError
from qdist.schema.pauli import PauliString, PauliSum, spell
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.shadows.counting import pair_counts
from qdist.shadows.frames import Estimator, Frame, make_frame
from qdist.shadows.moments import Moments, renyi2, unseen_variance
from qdist.shadows.properties import Estimates, Properties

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
    grams: tuple[np.ndarray, ...]
    """For each observable of n terms, the Gram matrix (2n, 2n) of the shots' values and weights."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.shots + other.shots,
            self.singles + other.singles,
            tuple(map(np.add, self.tables, other.tables)),
            tuple(map(np.add, self.grams, other.grams)),
        )


@dataclass(frozen=True)
class ShadowEstimator:
    space: RecordSpace
    properties: Properties = Properties()  # noqa: RUF009 (it is frozen)
    estimator: Estimator = "matching"

    def __post_init__(self) -> None:
        """Refuse at once what this measurement cannot determine."""
        povm, sites = self.space.povm, self.space.sites
        if povm.basis is not None and self.estimator == "inverse":
            raise QdistError(f"estimator=inverse needs uniformly random bases, not the {povm}; leave it out.")
        measured = np.broadcast_to(self.frame.weights.any(1), (sites, 4))
        if povm.basis is not None:
            measured = np.arange(4) == povm.axes(sites)[:, None]
        for observable in self.properties.observables:
            for _, string in observable.terms:
                if not all(measured[site, axis] for site, axis in string):
                    raise QdistError(f"shots in the {povm} cannot determine {spell(string)}; measure its bases.")
        needs_all = self.properties.subsystems or (self.properties.all_pairs and povm.basis is None)
        if needs_all and not measured[:, 1:].all():
            raise QdistError(
                f"entropies need an informationally complete measurement, which the {povm} POVM is not; "
                "ask for what it measures with --observable."
            )
        if any((self.space.tokens + 1) ** len(s) > _MAX_TABLE for s in self.properties.subsystems):
            raise QdistError(f"with {self.space.tokens} outcomes a subsystem may have 5 sites; ask for a smaller one.")

    @cached_property
    def frame(self) -> Frame:
        return make_frame(self.space.povm, self.estimator)

    def tally(self, records: np.ndarray) -> Tally:
        """The statistics of shots (M, L)."""
        kinds = self.space.tokens + 1
        symbols = np.where(records == MISSING, np.uint8(kinds - 1), records)
        if self.properties.all_pairs and self.space.sites > 1:
            pairs = pair_counts(symbols, kinds)
            singles = np.concatenate([pairs[:1].sum(2), pairs[: self.space.sites - 1].sum(1)])
            return Tally(len(records), singles, (pairs,), ())
        singles = np.concatenate([_joint_counts(symbols, (site,), kinds) for site in range(self.space.sites)])
        tables = tuple(_joint_counts(symbols, sites, kinds) for sites in self.properties.subsystems)
        grams = tuple(self._gram(symbols, observable) for observable in self.properties.observables)
        return Tally(len(records), singles, tables, grams)

    def finish(self, tally: Tally) -> Estimates:
        """The properties of one state, each with its standard error."""
        if self.estimator == "inverse" and self.space.povm.is_pauli:
            _require_uniform_bases(tally.singles)
        found = self._pairs(tally) if self.properties.all_pairs else self._named(tally)
        return {key: v for name, pair in found.items() for key, v in zip((name, f"{name}_error"), pair, strict=True)}

    def __call__(self, records: np.ndarray) -> Estimates:
        return self.finish(self.tally(records))

    def require_determined(self, estimates: Estimates) -> None:
        """Refuse a named property that the shots said nothing of. Among all pairs, such a value stays NaN."""
        for name, listed in (("observables", self.properties.observables), ("entropies", self.properties.subsystems)):
            for *row, column in np.argwhere(np.isnan(estimates.get(name, ()))):
                where = f" of condition {row[0]}" if row else ""
                if name == "observables":
                    raise QdistError(
                        f"no shot{where} measures {str(listed[column])!r:.60} or one of its terms; add shots in "
                        "its bases, or leave it out."
                    )
                raise QdistError(
                    f"the entropy of sites {listed[column]}{where} needs two shots in each of their bases; "
                    "measure more, ask for a smaller subsystem, or with random bases set estimator=inverse."
                )

    def _pairs(self, tally: Tally) -> dict[str, np.ndarray]:
        sites, kinds = tally.singles.shape
        singles = Moments.of(tally.singles, self.frame)
        pairs = Moments.of(tally.tables[0] if tally.tables else np.zeros((0, kinds, kinds)), self.frame)
        upper = np.triu_indices(sites, 1)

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
        found = {}
        if self.properties.observables:
            found["observables"] = np.array(list(map(_observable, self.properties.observables, tally.grams))).T
        if self.properties.subsystems:
            purities = [Moments.of(table, self.frame).purity() for table in tally.tables]
            sizes = map(len, self.properties.subsystems)
            found["entropies"] = np.hstack(
                [renyi2(*purity, size) for purity, size in zip(purities, sizes, strict=True)]
            )
        return found

    def _gram(self, symbols: np.ndarray, observable: PauliSum) -> np.ndarray:
        columns = np.ones((2, len(observable.terms), len(symbols)))
        for term, (_, string) in enumerate(observable.terms):
            for site, axis in string:
                columns[0, term] *= self.frame.values[axis, symbols[:, site]]
                columns[1, term] *= self.frame.weights[axis, symbols[:, site]]
        flat = columns.reshape(-1, len(symbols))
        return flat @ flat.T


def _joint_counts(symbols: np.ndarray, sites: tuple[int, ...], kinds: int) -> np.ndarray:
    shape = (kinds,) * len(sites)
    cells = np.ravel_multi_index(tuple(symbols[:, site] for site in sites), shape)
    return np.bincount(cells, minlength=kinds ** len(sites)).reshape(1, *shape)


def _observable(observable: PauliSum, gram: np.ndarray) -> tuple[float, float]:
    terms = len(observable.terms)
    strings: list[PauliString] = [string for _, string in observable.terms]
    total, count = np.diag(gram, terms)[:terms], np.diag(gram)[terms:]
    if (count == 0).any():
        return np.nan, np.nan
    means, share = total / count, observable.weights / count
    influence = np.concatenate([share, -share * means])
    unseen = (observable.weights**2 * unseen_variance(total, count)) @ [bool(string) for string in strings]
    return observable.weights @ means, np.sqrt(max(influence @ gram @ influence, 0) + unseen)


def _require_uniform_bases(singles: np.ndarray) -> None:
    """The factor 3 a qubit holds only when each shot draws its bases anew and uniformly."""
    from scipy.special import chdtrc

    bases = singles[:, :6].reshape(-1, 3, 2).sum(-1)
    expected = np.maximum(bases.mean(1, keepdims=True), 1e-300)
    if chdtrc(2 * len(bases), ((bases - expected) ** 2 / expected).sum()) < 1e-9:
        raise QdistError(
            "estimator=inverse needs a new, uniformly random basis for each shot, and these are biased or "
            "shared; leave it out to average over the shots that match."
        )
