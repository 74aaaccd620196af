"""Running the plain DMRG to convergence, and certifying what it finds.

DMRG can settle in a wrong state with a plausible energy, so two unrelated starts must arrive at the same one.
"""

from collections.abc import Iterator

import numpy as np

from qdist.mps.state import Mps, apply_pauli
from qdist.schema.pauli import PauliSum
from qdist.spins.dmrg import Effort, Sweep
from qdist.spins.mpo import operator_tensors
from qdist.spins.plain_dmrg import PlainDmrg
from qdist.spins.solution import Solution
from qdist.spins.structure import flip_symmetries

_ROUGH = (Effort(8, 1e-7, 1e-2, 2), Effort(16, 1e-9, 1e-3, 2))
_SETTLED = 1e-8
"""Of the energy a site, and of the discarded weight."""
_ROUND_TRIPS = 8


def attempts(hamiltonian: PauliSum, sites: int) -> Iterator[Solution]:
    """Ever harder solutions."""
    unit, flips = np.abs(hamiltonian.weights).max(), flip_symmetries(hamiltonian)[:2]  # two flips generate the third
    tensors = operator_tensors(hamiltonian, sites, unit)
    first, second = (PlainDmrg(tensors, unit, np.random.default_rng(seed)) for seed in (1, 2))
    for effort in _ROUGH:
        first.sweep(effort), second.sweep(effort)
    for level in range(3):
        last, change = _settle(
            first, Effort(64 << level, 1e-12 / 300**level, 1e-6 / 100**level, 4 << 2 * level), 0.1 ** (1 + 2 * level)
        )
        # The second start is only a witness, and needs less precision.
        _settle(second, Effort(48 << level, 1e-10 / 3000**level, 1e-5 / 300**level, 4 << 2 * level), 0.003**level)
        states = first.mps(), second.mps()
        paulis, others = (_symmetrised_paulis(state.pair_paulis(), flips) for state in states)
        energy = sum(weight * states[0].expectation(string) for weight, string in hamiltonian.terms)
        checks = {
            "energy change in the last sweep": (change, _SETTLED),
            "discarded weight": (last.discarded_weight, _SETTLED),
            "energy of the state less the solver's": (abs(energy - last.energy) / (unit * sites), 1e-7),
            "difference between two starts": (np.abs(paulis - others).max(), 1e-3),
        }
        yield Solution(_symmetrised(states[0], flips), energy, paulis, checks)


def _settle(dmrg: PlainDmrg, effort: Effort, share: float) -> tuple[Sweep, float]:
    return dmrg.settle(effort, _ROUND_TRIPS, lambda _: share * _SETTLED, _SETTLED)


def _symmetrised(state: Mps, axes: list[int]) -> Mps:
    """Where DMRG has broken a spin-flip symmetry, the even mixture of the state and its image."""
    for axis in axes:
        if abs(state.expectation(tuple((site, axis) for site in range(state.sites)))) > 1 - 1e-8:
            continue
        tensors = []
        for tensor in state.tensors:
            both = np.zeros((2, len(tensor), 2, 2, tensor.shape[2]), tensor.dtype)
            both[0, :, :, 0], both[1, :, :, 1] = tensor, apply_pauli(tensor, axis)
            tensors.append(both.reshape(2 * len(tensor), 2, -1))
        state = Mps.canonical([*tensors[:-1], tensors[-1].sum(-1, keepdims=True)])
    return state


def _symmetrised_paulis(paulis: np.ndarray, axes: list[int]) -> np.ndarray:
    """Those of that mixture, without its larger bonds: whatever a flip reverses is 0."""
    for axis in axes:
        signs = np.where(np.isin(range(4), (0, axis)), 1, -1)
        paulis = paulis * (np.outer(signs, signs) > 0)
    return paulis
