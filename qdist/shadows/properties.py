"""What is asked of a state, and the answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from qdist.errors import QdistError
from qdist.schema.pauli import PauliSum

MAX_SUBSYSTEM = 6
MAX_TERMS = 2000

Estimates = dict[str, np.ndarray]
"""Each property by name, and beside it NAME_error: one standard error."""


@dataclass(frozen=True)
class Properties:
    """Observables, and subsystems for Rényi-2 entropies. With neither: the properties of all pairs."""

    observables: tuple[PauliSum, ...] = ()
    subsystems: tuple[tuple[int, ...], ...] = ()

    @property
    def all_pairs(self) -> bool:
        return not (self.observables or self.subsystems)

    def site_by_site(self) -> "Properties":
        """The single-site parts of these properties."""
        factors = {factor for observable in self.observables for _, string in observable.terms for factor in string}
        sites = {site for subsystem in self.subsystems for site in subsystem}
        return Properties(tuple(PauliSum.of([(1, [f])]) for f in sorted(factors)), tuple((s,) for s in sorted(sites)))

    @classmethod
    def checked(
        cls, observables: Iterable[str | PauliSum], subsystems: Iterable[str | Sequence[int]], sites: int
    ) -> "Properties":
        sums = tuple(PauliSum.parse(item) if isinstance(item, str) else item for item in observables)
        for observable in sums:
            _check_sites(f"the observable {str(observable)!r:.60}", observable.sites, sites)
            if len(observable.terms) > MAX_TERMS:
                raise QdistError(
                    f"an observable has {len(observable.terms):,} terms, past the limit of {MAX_TERMS:,}; split it."
                )
        return cls(sums, tuple(_subsystem(item, sites) for item in subsystems))


def _subsystem(item: str | Sequence[int], sites: int) -> tuple[int, ...]:
    words = item.replace(",", " ").split() if isinstance(item, str) else [str(site) for site in item]
    if not words or not all(word.isdecimal() for word in words) or len(set(map(int, words))) < len(words):
        raise QdistError(f"the subsystem {item!r} must list different site numbers, as in 0,1,2.")
    if len(words) > MAX_SUBSYSTEM:
        raise QdistError(f"the subsystem {item!r} is past the limit of {MAX_SUBSYSTEM} sites; ask for a smaller one.")
    subsystem = tuple(map(int, words))
    _check_sites(f"the subsystem {item!r}", subsystem, sites)
    return subsystem


def _check_sites(what: str, named: Sequence[int], sites: int) -> None:
    if named and max(named) >= sites:
        raise QdistError(f"{what} names site {max(named)}; the sites are numbered 0 to {sites - 1}.")


def stack(rows: Sequence[Estimates]) -> Estimates:
    """One row a condition."""
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def value_names(estimates: Estimates) -> list[str]:
    return [name for name in estimates if f"{name}_error" in estimates]
