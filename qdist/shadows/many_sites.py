"""Entropies and fidelities from shots that are gathered by setting, where no table of counts could hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qdist.errors import QdistError
from qdist.moments.overlaps import MOST_PRODUCTS, Overlap
from qdist.moments.purities import purities
from qdist.moments.settings import SettingShots
from qdist.mps.pauli_chain import PauliChain
from qdist.mps.state import Mps
from qdist.properties.base import MAX_MEASURED, LocalProperty, Sites
from qdist.properties.entropy import Entropy, MutualInformation
from qdist.properties.fidelity import Fidelity
from qdist.schema.estimate import Estimate
from qdist.schema.qubit_products import sizes_of_sets
from qdist.schema.space import RecordSpace

_MOST_UNMEASURED = 0.25
_MOST_BOND = 16


@dataclass(frozen=True, eq=False)
class ManySites:
    space: RecordSpace
    records: np.ndarray
    exact_readout: bool = False
    assistant: Mps | None = None
    """A state that did not come from these shots. The nearer to theirs, the more luck it takes out of purities."""

    def estimate(self, item: LocalProperty) -> Estimate:
        """NaN where the shots cannot tell."""
        found = None
        if self.reaches(item.sites) and isinstance(item, Fidelity):
            found = self._fidelity(item)
        elif self.reaches(item.sites) and isinstance(item, Entropy | MutualInformation):
            found = self._entropy(item)
        return Estimate(*np.full((2, len(item.labels)), np.nan) if found is None else np.reshape(found, (2, 1)))

    def reaches(self, sites: Sites) -> bool:
        return self.space.has_bits and len(sites) <= MAX_MEASURED and len(self.records) > 0

    def shots(self, sites: Sequence[int]) -> SettingShots:
        return SettingShots.of(self.records, self.space.measurement, sites, exact_readout=self.exact_readout)

    def purity_along(self, state: Mps, sites: Sites) -> tuple[float, float] | None:
        """The purity that the shots show in the directions of a model's `state`, and its variance.

        That is linear in the shots, so far fewer are needed. It is a lower bound: what they hold besides is not seen.
        """
        if not self.reaches(sites) or max(map(len, state.tensors)) > _MOST_BOND:
            return None
        shots = self.shots(sorted(sites))
        # Chosen settings leave a model free to invent whatever they do not measure.
        if not shots.are_random or len(shots.bits) << len(sites) > MOST_PRODUCTS:
            return None
        overlap = Overlap(shots, PauliChain(state, sorted(sites)))
        slopes = 2 * overlap.shares * np.maximum(np.abs(overlap.ratios), 0.5)
        return overlap.shares @ overlap.ratios**2, overlap.variance(slopes) + overlap.unmeasured(slopes) ** 2

    def _fidelity(self, item: Fidelity) -> tuple[float, float] | None:
        if not len((shots := self.shots(sorted(item.sites))).bits):
            return None
        if len(shots.bits) << shots.sites > MOST_PRODUCTS:
            raise QdistError(
                f"{item.wanted} takes up to {MOST_PRODUCTS >> shots.sites:,} shots, and there are {len(shots.bits):,}; "
                "import a part of them, or ask for fewer sites."
            )
        overlap = Overlap(shots, item.reference)
        if (unmeasured := overlap.unmeasured(overlap.shares)) > _MOST_UNMEASURED:
            return None
        return overlap.shares @ overlap.ratios, np.sqrt(overlap.variance(overlap.shares) + unmeasured**2)

    def _entropy(self, item: Entropy | MutualInformation) -> tuple[float, float] | None:
        sites = np.sort(item.sites)
        signs, parts = zip(*item.terms, strict=True)
        shots = self.shots(sites.tolist())
        control = partial(self._control, shots, sites) if self.assistant else None
        if not (found := purities(shots, [sites.searchsorted(sorted(part)) for part in parts], control)):
            return None
        lowest = 0.5 ** np.array([len(part) for part in parts])  # as in `renyi2`
        slopes = signs / np.maximum(found.values, lowest)
        return -np.log(np.maximum(found.values, lowest / 2)) @ signs, np.sqrt(slopes @ found.covariance @ slopes)

    def _control(self, shots: SettingShots, sites: np.ndarray, part: np.ndarray) -> np.ndarray:
        assert self.assistant
        chain, of_sets = PauliChain(self.assistant, sites[part].tolist()), 3.0 ** sizes_of_sets(len(part))
        batches = np.array_split(shots.axes[:, part], 1 + len(shots.axes) // 64)
        return (
            np.concatenate([np.square(chain.parities(some)) @ of_sets for some in batches]) / 2 ** len(part)
            - chain.purity()
        )
