"""A state's exact properties, under the names that the shadow estimator gives them."""

from functools import reduce

import numpy as np

from qdist.mps.state import Mps
from qdist.schema import pairs
from qdist.schema.space import RecordSpace
from qdist.shadows.properties import Estimates, Properties


def read_out(state: Mps | np.ndarray, damping: np.ndarray, space: RecordSpace, properties: Properties) -> Estimates:
    """`damping` (4,) is a depolarising channel's factor on each Pauli. For all pairs, `Mps.pair_paulis` will do."""
    if properties.all_pairs:
        paulis = (state.pair_paulis() if isinstance(state, Mps) else state) * np.outer(damping, damping)
        if space.povm.basis is None:
            purity = pairs.purity(paulis)
            return {"correlation": pairs.correlation(paulis), "renyi2": -np.log(purity), "purity": purity}
        sites, axes = np.arange(space.sites), space.povm.axes(space.sites)
        two_site = paulis[sites[:, None], sites, axes[:, None], axes]
        np.fill_diagonal(two_site, 1)
        return {"one_site": paulis[sites, 0, axes, 0], "two_site": two_site}
    assert isinstance(state, Mps)
    observables = [
        sum(weight * damping[1] ** len(string) * state.expectation(string) for weight, string in observable.terms)
        for observable in properties.observables
    ]
    entropies = [
        -np.log(
            np.square(state.pauli_values(sites) * reduce(np.multiply.outer, [damping] * len(sites))).sum()
            / 2 ** len(sites)
        )
        for sites in properties.subsystems
    ]
    return {
        name: np.array(values) for name, values in (("observables", observables), ("entropies", entropies)) if values
    }
