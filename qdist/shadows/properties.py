"""What is asked of a state, and the answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product

import numpy as np

from qdist.errors import QdistError
from qdist.schema.pauli import PAULI, PauliSum

MAX_SUBSYSTEM = 6
MAX_DENSITY = 4
MAX_TERMS = 50_000
_MOST_TERMS_SPELT = 2000  # a label of more would not fit in a spreadsheet's cell

Estimates = dict[str, np.ndarray]
"""Each property by name, and beside it NAME_error: one standard error."""
Sites = tuple[int, ...]


@dataclass(frozen=True)
class Target:
    """A pure state to compare with: the fidelity is Σ_P weights_P ⟨P⟩ over the Pauli strings of its sites."""

    name: str
    sites: Sites
    weights: tuple[float, ...]

    @classmethod
    def of(cls, name: str, sites: Sites, vector: np.ndarray) -> "Target":
        """The first site is the most significant bit of the vector's index."""
        tensor = np.outer(vector, vector.conj()).reshape([2] * 2 * len(sites))
        for left in range(len(sites), 0, -1):
            tensor = np.tensordot(tensor, PAULI / 2, ([0, left], [2, 1]))
        return cls(name, sites, tuple(np.where(np.abs(tensor) < 1e-12, 0, tensor.real).ravel().tolist()))


@dataclass(frozen=True)
class Properties:
    """With none of these: the properties of all pairs."""

    observables: tuple[PauliSum, ...] = ()
    subsystems: tuple[Sites, ...] = ()
    """For Rényi-2 entropies."""
    mutual: tuple[tuple[Sites, Sites], ...] = ()
    densities: tuple[Sites, ...] = ()
    targets: tuple[Target, ...] = ()

    @property
    def all_pairs(self) -> bool:
        return not any(vars(self).values())

    @property
    def tables(self) -> tuple[Sites, ...]:
        """The groups of sites whose joint distribution is needed."""
        joined = [first + second for first, second in self.mutual]
        return tuple(dict.fromkeys([*self.subsystems, *joined, *self.densities, *(t.sites for t in self.targets)]))

    def labels(self) -> dict[str, list[str]]:
        """What each column of each named result is of. A density matrix has two for each entry."""
        entries = [
            f"{_spelt(sites)} [{row} {column}] {part}"
            for sites in self.densities
            for row, column, part in product(*[range(2 ** len(sites))] * 2, ("real", "imaginary"))
        ]
        labels = {
            "observables": list(map(label_of, self.observables)),
            "entropies": list(map(_spelt, self.subsystems)),
            "mutual_information": [" : ".join(map(_spelt, parts)) for parts in self.mutual],
            "density_entries": entries,
            "fidelities": [f"{target.name} on {_spelt(target.sites)}" for target in self.targets],
        }
        return {name: listed for name, listed in labels.items() if listed}

    def split(self, most: int) -> "list[Properties]":
        """The same properties in the same order, with up to `most` tables in each part."""
        if len(self.tables) <= most:
            return [self]
        parts = [Properties(self.observables)] if self.observables else []
        for kind in ("subsystems", "mutual", "densities", "targets"):
            listed = getattr(self, kind)
            parts += [Properties(**{kind: listed[start : start + most]}) for start in range(0, len(listed), most)]
        return parts

    def site_by_site(self) -> "Properties":
        """The single-site parts of these properties."""
        factors = {factor for observable in self.observables for _, string in observable.terms for factor in string}
        sites = {site for table in self.tables for site in table}
        return Properties(tuple(PauliSum.of([(1, [f])]) for f in sorted(factors)), tuple((s,) for s in sorted(sites)))

    @classmethod
    def checked(
        cls,
        observables: Iterable[str | PauliSum],
        subsystems: Iterable[str | Sequence[int]],
        sites: int,
        *,
        mutual: Iterable[str | Sequence[Sequence[int]]] = (),
        densities: Iterable[str | Sequence[int]] = (),
        targets: Iterable[Target] = (),
    ) -> "Properties":
        sums = tuple(PauliSum.parse(item) if isinstance(item, str) else item for item in observables)
        for observable in sums:
            _check_sites(f"the observable {label_of(observable)!r:.60}", observable.sites, sites)
            if len(observable.terms) > MAX_TERMS:
                raise QdistError(
                    f"an observable has {len(observable.terms):,} terms, past the limit of {MAX_TERMS:,}; split it."
                )
        return cls(
            sums,
            tuple(subsystem(item, sites) for item in subsystems),
            tuple(_two_parts(item, sites) for item in mutual),
            tuple(dict.fromkeys(subsystem(item, sites, MAX_DENSITY) for item in densities)),
            tuple(targets),
        )


@cache
def density_weights(sites: int) -> np.ndarray:
    """(2·4^k, 4^k): the real and imaginary part of each entry of ρ = 2^−k Σ_P ⟨P⟩ P."""
    strings = np.array([reduce(np.kron, factors).ravel() for factors in product(PAULI / 2, repeat=sites)])
    return np.ascontiguousarray(strings.view(float).T)


def subsystem(item: str | Sequence[int], sites: int, most: int = MAX_SUBSYSTEM) -> Sites:
    words = item.replace(",", " ").split() if isinstance(item, str) else [str(site) for site in np.ravel(item)]
    if not words or not all(word.isdecimal() for word in words) or len(set(map(int, words))) < len(words):
        raise QdistError(f"the subsystem {item!r} must list different site numbers, as in 0,1,2.")
    if len(words) > most:
        raise QdistError(f"the subsystem {item!r:.60} is past the limit of {most} sites; ask for a smaller one.")
    listed = tuple(map(int, words))
    _check_sites(f"the subsystem {item!r}", listed, sites)
    return listed


def _two_parts(item: str | Sequence[Sequence[int]], sites: int) -> tuple[Sites, Sites]:
    parts: Sequence[str | Sequence[int]] = item.split(":") if isinstance(item, str) else item
    if len(parts) != 2:
        raise QdistError(f"mutual information needs two subsystems, not {item!r}; write them as 0,1:2.")
    first, second = (subsystem(part, sites) for part in parts)
    subsystem(first + second, sites)
    return first, second


def label_of(observable: PauliSum) -> str:
    if len(observable.terms) <= _MOST_TERMS_SPELT:
        return str(observable)
    return f"{PauliSum(observable.terms[:3])} + … ({len(observable.terms):,} terms)"


def _spelt(sites: Sites) -> str:
    return " ".join(map(str, sites))


def _check_sites(what: str, named: Sequence[int], sites: int) -> None:
    if named and max(named) >= sites:
        raise QdistError(f"{what} names site {max(named)}; the sites are numbered 0 to {sites - 1}.")


def stack(rows: Sequence[Estimates]) -> Estimates:
    """One row a condition."""
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def value_names(estimates: Estimates) -> list[str]:
    return [name for name in estimates if f"{name}_error" in estimates]
