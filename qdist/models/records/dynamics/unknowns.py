"""What a fit may find: the Hamiltonian's terms, and the vector θ of their coefficients and of all else."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array

from qdist.errors import QdistError
from qdist.models.records.dynamics.posterior import NEVER_SHRUNK
from qdist.models.records.dynamics.settings import MOST_DENSE_SITES, MOST_DENSITY_SITES, DynamicsSettings
from qdist.models.records.dynamics.system import PREPARATION, RATES, Parts, System
from qdist.schema.pauli import LETTERS, PauliString, PauliSum, spell
from qdist.schema.space import RecordSpace

CONSTANT = -1
_MOST_TERMS = 2000
_MOST_REACH = 3  # on a long chain, where a window must hold a term


class Term(NamedTuple):
    operator: PauliSum
    condition: int = CONSTANT
    """The one that it is proportional to."""


@dataclass(frozen=True, eq=False)
class Unknowns:
    """θ is a system's physical vector, with a coefficient for each of `terms` in place of one for each string."""

    space: RecordSpace
    settings: DynamicsSettings
    scales: np.ndarray
    """(p,): the largest size of each condition that varies; 0 for the time, and for those that do not."""

    @classmethod
    def of(cls, space: RecordSpace, settings: DynamicsSettings, conditions: np.ndarray) -> "Unknowns":
        scales = np.abs(conditions).max(0) * (np.ptp(conditions, axis=0) > 0)
        scales[settings.time_in(space)] = 0
        return cls(space, settings, scales)

    @cached_property
    def distances(self) -> np.ndarray:
        return self.space.geometry.distances()

    @cached_property
    def terms(self) -> list[Term]:
        terms = [term for text in self.settings.terms for term in self._listed(text)] or self._all_terms()
        if len(terms := list(dict.fromkeys(terms))) > _MOST_TERMS:
            raise QdistError(
                f"the Hamiltonian has {len(terms):,} unknown terms, past the limit of {_MOST_TERMS:,}; lower "
                "model.reach, or list them as model.terms."
            )
        return terms

    @property
    def probes(self) -> PauliSum:
        """The strings on which a fit is set against the shots: those of a site, and of a pair that is not far apart."""
        groups = [(site,) for site in range(self.space.sites)] + list(self._within(99 if self.is_dense else 2))
        each = (zip(sites, axes, strict=True) for sites in groups for axes in product((1, 2, 3), repeat=len(sites)))
        return PauliSum.of((1, factors) for factors in each)

    @cached_property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        """Those that the initial state may entangle."""
        return self._within(self.space.sites if self.is_dense else 1)

    @property
    def is_dense(self) -> bool:
        return self.space.sites <= MOST_DENSE_SITES

    @property
    def fits_a_density(self) -> bool:
        return self.space.sites <= MOST_DENSITY_SITES

    @cached_property
    def rows(self) -> list[tuple[PauliString, int]]:
        """Each string with each condition that multiplies it."""
        return list(dict.fromkeys((string, term.condition) for term in self.terms for string in _strings_of(term)))

    @cached_property
    def reported(self) -> csr_array:
        """From θ to the coefficient of each of `rows`, and then to the rates."""
        place = {row: number for number, row in enumerate(self.rows)}
        of_terms = self._weights_by(lambda string, term: place[string, term.condition])
        rates = self.places.rates.size
        return block_diag([of_terms, eye_array(rates, self.size - len(self.terms))], "csr")

    @cached_property
    def strings(self) -> tuple[PauliString, ...]:
        return tuple(dict.fromkeys(string for term in self.terms for _, string in term.operator.terms))

    def system(self, poles: tuple[int, ...]) -> System:
        return System(self.strings, self.pairs, poles)

    @cached_property
    def places(self) -> Parts:
        """In θ."""
        physical, shift = self.system((0,) * self.space.sites).places, len(self.terms) - len(self.strings)
        return Parts(np.arange(len(self.terms)), *(places + shift for places in physical[1:]))

    @cached_property
    def size(self) -> int:
        return sum(places.size for places in self.places)

    @cached_property
    def is_noise(self) -> np.ndarray:
        """Which values of θ are rates and errors, and so cannot be negative."""
        return np.isin(np.arange(self.size), np.hstack([self.places.rates, self.places.errors]))

    @cached_property
    def spans(self) -> np.ndarray:
        """For each value of θ, the most edges between two of its sites."""
        found = np.zeros(self.size, int)
        found[self.places.coefficients] = [max(map(self.span, _strings_of(term))) for term in self.terms]
        found[self.places.amplitudes] = np.reshape([self.distances[pair] for pair in self.pairs], (-1, 1))
        return found

    @cached_property
    def nearness(self) -> np.ndarray:
        """How large each value may be beforehand, beside a field. A site has many couplings, and far ones are weak."""
        found, spans = np.ones(self.size), self.spans[self.places.coefficients]
        found[self.places.coefficients] = np.where(spans, 0.5 / spans.clip(1) ** 2, 1)
        return found

    @cached_property
    def classes(self) -> np.ndarray:
        """For each value of θ, a number that it shares with those of its kind, such as X X between neighbours."""
        conditions, names = self.space.geometry.conditions, np.empty(self.size, object)
        for place, term in enumerate(self.terms):
            kind = "" if term.condition == CONSTANT else conditions[term.condition].kind
            names[place] = f"{sorted(set(map(_letters, _strings_of(term))))} {len(term.operator.sites) > 2} {kind}"
        names[self.places.rates], names[self.places.errors] = RATES, ("preparation", "readout")
        names[self.places.tilts], names[self.places.amplitudes] = "tilt", "amplitude"
        octaves = np.ceil(np.log2(self.spans.clip(1))).astype(int)
        found = np.unique([f"{octave} {name}" for octave, name in zip(octaves, names, strict=True)], False, True)[1]
        if self.settings.terms:
            found[self.places.coefficients] = NEVER_SHRUNK
        return found

    def broad_variances(self, theta: np.ndarray, is_lumped: bool = False, least: float = 1) -> np.ndarray:
        """A prior that rules nothing out, on the scale of the largest coefficient and the largest rate."""
        places, found = self.places, np.ones(self.size)
        found[places.coefficients] = max(least, np.abs((self.reported @ theta)[: len(self.rows)]).max()) ** 2
        found[places.rates] = 4 * max(least, theta[places.rates].max()) ** 2
        found[places.errors], found[places.amplitudes] = 0.25**2, 0.5**2
        if is_lumped:  # the two errors are then one
            found[places.errors[:, PREPARATION]] = 0
        return found

    def mapping(self, conditions: np.ndarray) -> csr_array:
        """From θ to the physical vector, for one row of conditions."""
        factors = np.append(conditions / np.where(self.scales > 0, self.scales, 1), 1)
        of_terms = self._weights * factors[[term.condition for term in self.terms]]
        return block_diag([of_terms, eye_array(self.size - len(self.terms))], "csr")

    @cached_property
    def _weights(self) -> csr_array:
        """(strings, terms)"""
        place = {string: number for number, string in enumerate(self.strings)}
        return self._weights_by(lambda string, _: place[string])

    def _weights_by(self, row: Callable[[PauliString, Term], int]) -> csr_array:
        cells = [(w, row(string, term), n) for n, term in enumerate(self.terms) for w, string in term.operator.terms]
        weights, rows, columns = zip(*cells, strict=True)
        return csr_array((weights, (rows, columns)))

    def _all_terms(self) -> list[Term]:
        """Each string by itself, and what like strings share, so that shrinkage draws them together where they agree.

        A condition may multiply any of them that is on its sites.
        """
        strings = [string for size in (1, 2) for axes in product((1, 2, 3), repeat=size) for string in self._like(axes)]
        alike: dict[Any, list[PauliString]] = defaultdict(list)
        for string in sorted(strings, key=_by_sites):
            alike[string].append(string)
        for string in strings:
            letters, pair = _letters(string), tuple(site for site, _ in string)
            alike[letters, self.span(string)].append(string)
            if letters in ("XX", "YY"):  # they are equal where excitations hop
                alike["hopping", pair].append(string)
                alike["hopping", self.span(string)].append(string)
        terms = [Term(PauliSum.of((1, string) for string in group)) for group in alike.values()]
        found = list(terms)
        for column in np.flatnonzero(self.scales).tolist():
            sites = sorted(self.space.geometry.conditions[column].sites)
            found += [term._replace(condition=column) for term in terms if sites in ([], term.operator.sites)]
        return found

    def _like(self, axes: tuple[int, ...]) -> list[PauliString]:
        """These letters on every site, or on every pair within reach."""
        reach = self.settings.reach if self.settings.reach is not None else self.space.sites if self.is_dense else 1
        if reach > _MOST_REACH and not self.is_dense:
            raise QdistError(f"model.reach={reach} is past the limit of {_MOST_REACH} for a long chain; lower it.")
        groups = self._within(reach) if len(axes) == 2 else [(site,) for site in range(self.space.sites)]
        return [tuple(zip(sites, axes, strict=True)) for sites in groups]

    def _within(self, reach: int) -> tuple[tuple[int, int], ...]:
        return tuple(pair for pair in combinations(range(self.space.sites), 2) if self.distances[pair] <= reach)

    def span(self, string: PauliString) -> int:
        sites = [site for site, _ in string]
        return int(self.distances[np.ix_(sites, sites)].max())

    def _listed(self, text: str) -> list[Term]:
        """From `XX`, `X0 X1 + Y0 Y1`, or a condition times either."""
        names, (name, _, rest) = self.space.geometry.condition_names, map(str.strip, text.partition("*"))
        condition, rest = (names.index(name), rest) if name in names and rest else (CONSTANT, text.strip())
        if condition != CONSTANT and not self.scales[condition]:
            raise QdistError(f"model.terms has {text!r:.60}, and {name} is the time or never varies; leave it out.")
        if re.fullmatch("[XYZ]{1,2}", rest.upper()):
            strings = self._like(tuple(map(LETTERS.index, rest.upper())))
            return [Term(PauliSum(((1.0, string),)), condition) for string in strings]
        operator = PauliSum.of(term for term in PauliSum.parse(rest).terms if term[1])
        if not operator.terms or operator.sites[-1] >= self.space.sites:
            raise QdistError(f"model.terms has {text!r:.60}; name sites from 0 to {self.space.sites - 1} in each term.")
        if condition != CONSTANT and len(operator.terms) > 1 and not re.fullmatch(r"\([^()]*\)", rest):
            raise QdistError(f"model.terms has {text!r:.60}; put the sum that {name} multiplies in brackets.")
        for _, string in operator.terms:
            if not self.is_dense and (len(string) > 2 or self.span(string) > _MOST_REACH):
                raise QdistError(
                    f"model.terms has {spell(string):.60}; on a long chain give terms of one site, or of two that are "
                    f"up to {_MOST_REACH} apart."
                )
        return [Term(operator, condition)]


def _strings_of(term: Term) -> list[PauliString]:
    return [string for _, string in term.operator.terms]


def _letters(string: PauliString) -> str:
    return "".join(LETTERS[axis] for _, axis in string)


def _by_sites(string: PauliString) -> tuple[int, list[int], PauliString]:
    return len(string), [site for site, _ in string], string
