"""Ground states without SU(2) symmetry, by quimb's two-site DMRG.

DMRG can settle in a wrong state with a plausible energy, so two unrelated starts must arrive at the same one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qdist.mps.state import Mps, apply_pauli
from qdist.schema.pauli import PauliSum
from qdist.spins.exact import quimb_operator
from qdist.spins.solution import Solution
from qdist.spins.structure import flip_symmetries

_BOND_DIMENSIONS = (64, 128, 256)
_SWEEPS = 16


def attempts(hamiltonian: PauliSum, sites: int) -> Iterator[Solution]:
    """Ever harder solutions."""
    import quimb.tensor as qtn

    operator, unit = quimb_operator(hamiltonian, sites)
    mpo = operator.build_mpo()
    if not any(tensor.data.imag.any() for tensor in mpo):
        mpo.apply_to_arrays(np.real)
    # H is symmetric or Hermitian, and quimb's DMRG contracts the upper index with the ket.
    mpo = mpo.conj()
    starts = [qtn.MPS_rand_state(sites, 8, dtype=mpo.dtype, seed=seed) for seed in (1, 2)]
    solvers = [qtn.DMRG2(mpo, p0=start) for start in starts]
    for level, bond in enumerate(_BOND_DIMENSIONS):
        states, changes = [], []
        for solver in solvers:
            solver.opts.update(local_eig_tol=10.0 ** (-7 - 2 * level), local_eig_ncv=12, local_eig_backend="scipy")
            schedule = {"bond_dims": [bond] if level else [8, 16, 32, bond], "cutoffs": 1e-13, "sweep_sequence": "RL"}
            solver.solve(tol=1e-9, max_sweeps=_SWEEPS, **schedule)
            states.append(_symmetrised(_own(solver.state), flip_symmetries(hamiltonian)))
            changes.append(abs(solver.energies[-1] - solver.energies[-2]))
        best = int(np.argmin([np.real(solver.energy) for solver in solvers]))
        paulis = [state.pair_paulis() for state in states]
        energy = sum(weight * states[best].expectation(string) for weight, string in hamiltonian.terms)
        checks = {
            "energy change in the last sweep": (changes[best] / sites, 1e-8),
            "discarded weight": (_last_weight(solvers[best].state, bond), 1e-8),
            "energy of the state less the solver's": (abs(energy / unit - solvers[best].energy) / sites, 1e-7),
            "difference between two starts": (np.abs(paulis[0] - paulis[1]).max(), 1e-3),
        }
        yield Solution(states[best], energy, paulis[best], checks)


def _own(state: Any) -> Mps:
    state.permute_arrays("lpr")
    first, *middle, last = state.arrays
    return Mps.canonical([first[None], *middle, last[..., None]])


def _last_weight(state: Any, bond: int) -> float:
    """The least Schmidt weight kept where the bond was full, which bounds each one discarded there."""
    full = [
        site for site in range(1, state.L) if state.bond_size(site - 1, site) >= bond < 2 ** min(site, state.L - site)
    ]
    return max((float(state.schmidt_values(site)[-1]) for site in full), default=0.0)


def _symmetrised(state: Mps, axes: list[int]) -> Mps:
    """Where DMRG has broken a spin-flip symmetry, the even mixture of the state and its image."""
    for axis in axes[:2]:  # two flips generate the third
        if abs(state.expectation(tuple((site, axis) for site in range(state.sites)))) > 1 - 1e-8:
            continue
        tensors = []
        for tensor in state.tensors:
            both = np.zeros((2, len(tensor), 2, 2, tensor.shape[2]), tensor.dtype)
            both[0, :, :, 0], both[1, :, :, 1] = tensor, apply_pauli(tensor, axis)
            tensors.append(both.reshape(2 * len(tensor), 2, -1))
        state = Mps.canonical([*tensors[:-1], tensors[-1].sum(-1, keepdims=True)])
    return state
