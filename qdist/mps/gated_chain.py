"""A matrix product state that quimb applies gates to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qdist.environment import environment
from qdist.errors import QdistError
from qdist.mps.gates import Gate
from qdist.mps.state import Mps


def splits_in(gates: Sequence[Gate]) -> int:
    """How many times a chain is truncated under these gates."""
    return sum(len(gate.sites) - 1 for gate in gates)


class GatedChain:
    """Each split drops at most the share `cutoff` of the squared norm, so under unitary gates it moves the state by at
    most √cutoff. Nothing more is ever dropped: a bond past `max_bond` is an error.

    quimb's site 0 is the first tensor's left leg, which purifies a mixture.
    """

    def __init__(self, state: Mps, cutoff: float, max_bond: int) -> None:
        with environment({}):
            from quimb.tensor import MatrixProductState

        tensors = [np.eye(len(state.tensors[0])), *state.tensors[:-1], state.tensors[-1][..., 0]]
        kind = complex if state.tensors[0].shape[1] == 2 else float
        self._chain = MatrixProductState([tensor.astype(kind) for tensor in tensors], shape="lpr")
        self._kind, self._max_bond, self._previous = kind, max_bond, 0
        self._centre: dict[str, Any] = {"cur_orthog": (0, 1)}
        self._truncation = {"cutoff": cutoff, "cutoff_mode": "rsum2", "max_bond": max_bond + 1}
        # The eigenvalues of a Gram matrix are quicker, and resolve weights down to rounding.
        self._method = "svd:eig" if cutoff > 1e-13 else "svd"

    def apply(self, gate: Gate) -> None:
        """Its sites must be rising neighbours."""
        chain, where, matrix = self._chain, tuple(site + 1 for site in gate.sites), gate.matrix.astype(self._kind)
        chain.canonicalize_((where[0], where[-1]), info=self._centre)
        if len(where) == 1:
            chain.gate_(matrix, where, contract=True)
        elif len(where) == 2:
            absorb, centre = ("right", where[1]) if where[0] >= self._previous else ("left", where[0])
            chain.gate_split_(matrix, where, absorb=absorb, method=self._method, **self._truncation)
            self._centre["cur_orthog"] = (centre, centre)
        else:
            self._apply_to_several(matrix, where)
        self._previous = where[0]
        if any(chain.bond_size(site, site + 1) > self._max_bond for site in where[:-1]):
            raise QdistError(
                f"the state is too entangled for max_bond={self._max_bond} at this tolerance; raise max_bond or "
                "tolerance, or evolve it less far."
            )

    def _apply_to_several(self, matrix: np.ndarray, where: tuple[int, ...]) -> None:
        chain = self._chain
        legs = [chain.site_ind(site) for site in where]
        rest = (
            chain.select(list(map(chain.site_tag, where)), which="any", virtual=False)
            .gate_inds(matrix, legs, contract=True)
            .contract(all)
        )
        for site in where[:-1]:
            bond = chain.bond(site, site + 1)
            own = [leg for leg in chain[site].inds if leg != bond]
            left, rest = rest.split(own, absorb="right", get="tensors", bond_ind=bond, **self._truncation)
            chain[site].modify(data=left.data, inds=left.inds)
        chain[where[-1]].modify(data=rest.data, inds=rest.inds)
        self._centre["cur_orthog"] = (where[-1], where[-1])

    def state(self) -> Mps:
        ordered = self._chain.copy()
        ordered.permute_arrays("lpr")
        mixture, *tensors = ordered.arrays
        tensors[-1] = tensors[-1][..., None]
        return Mps.canonical([np.tensordot(mixture, tensors[0], 1), *tensors[1:]])
