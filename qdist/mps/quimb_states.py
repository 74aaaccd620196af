"""Matrix product states to and from quimb, which is imported only when one is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qdist.environment import environment
from qdist.errors import QdistError
from qdist.mps.density_chain import DensityChain
from qdist.mps.members import Member
from qdist.mps.state import Mps
from qdist.schema.pauli import PAULI

MAX_BYTES = 2 * 10**9


def is_quimb(given: Any) -> bool:
    """Whether it is one of quimb's tensor networks."""
    return any(kind.__module__.startswith("quimb.tensor") for kind in type(given).__mro__)


def from_quimb(state: Any) -> Mps:
    """An open matrix product state of qubits, in any gauge and of any norm. Site 0 is qubit 0."""
    if not hasattr(state, "site_ind") or not hasattr(state, "L") or state.num_tensors != state.L:
        raise QdistError(f"this {type(state).__name__} is no MatrixProductState; give a pure state of a chain.")
    sites, tensors = [state[site] for site in range(state.L)], []
    for site, tensor in enumerate(sites):
        left, right = (
            sorted(set(tensor.inds) & set(sites[near].inds)) if 0 <= near < len(sites) else []
            for near in (site - 1, site + 1)
        )
        legs = [*left, state.site_ind(site), *right]
        if set(legs) != set(tensor.inds) or tensor.ind_size(state.site_ind(site)) != 2:
            raise QdistError(f"site {site} of the given state is no qubit of an open chain; give such a state.")
        before = int(np.prod([tensor.ind_size(leg) for leg in left]))
        array = np.asarray(tensor.transpose(*legs).data)
        tensors.append(array.astype(np.result_type(array, float)).reshape(before, 2, -1))
    with np.errstate(all="ignore"):
        canonical = Mps.canonical(tensors)
    if not np.isfinite(canonical.tensors[0]).all():
        raise QdistError("the given state has no finite norm above 0; check its tensors.")
    return canonical


def to_quimb(members: Sequence[Member]) -> Any:
    """A `MatrixProductState` for one pure member; otherwise their mixture's ρ, a `MatrixProductOperator` of trace 1."""
    with environment({}):
        from quimb.tensor import MatrixProductOperator, MatrixProductState

    if len(members) == 1 and members[0].is_pure:
        return MatrixProductState(_without_ends([t.transpose(0, 2, 1) for t in members[0].state.tensors]), shape="lrp")
    return MatrixProductOperator(_without_ends(_mixture(members)), shape="lrud")


def density_to_quimb(density: DensityChain) -> Any:
    """ρ as a `MatrixProductOperator`."""
    with environment({}):
        from quimb.tensor import MatrixProductOperator

    tensors = [np.einsum("lar,ast->lrst", tensor, PAULI / 2) for tensor in density.tensors]
    return MatrixProductOperator(_without_ends(tensors), shape="lrud")


def _without_ends(tensors: list[np.ndarray]) -> list[np.ndarray]:
    """quimb's end tensors have no outer bond."""
    if len(tensors) == 1:
        return [tensors[0][0, 0]]
    return [tensors[0][0], *tensors[1:-1], tensors[-1][:, 0]]


def _mixture(members: Sequence[Member]) -> list[np.ndarray]:
    """Tensors (left, right, ket, bra), with a diagonal block for each member.

    Near the ends, where that bond would be larger than the space of all operators on the sites beyond it, the bond
    lists those operators instead. Nothing is truncated.
    """
    sites, square = members[0].state.sites, members[0].physical ** 2
    blocks = [sum(member.state.tensors[site].shape[2] ** 2 for member in members) for site in range(sites - 1)]
    bonds = [1, *(min(size, square ** (n + 1), square ** (sites - 1 - n)) for n, size in enumerate(blocks)), 1]
    if (size := 16 * square * sum(map(np.multiply, bonds, bonds[1:]))) > MAX_BYTES:
        remedy = "ask for member=0" if len(members) > 1 else "use predict, or a smaller model.bond"
        raise QdistError(
            f"this mixed state takes {size / 1e9:,.0f} GB, past the limit of {MAX_BYTES / 1e9:.0f}; {remedy}."
        )
    first = next((n for n in range(sites - 1) if bonds[n + 1] < square ** (n + 1)), sites - 1)
    last = next((n for n in range(sites - 1, first, -1) if bonds[n] < square ** (sites - n)), first)
    total = sum(member.weight for member in members)
    # Each member's operators on the sites before `first`, and on those after `last`.
    lefts, rights = [np.full((1, 1), m.weight / total) for m in members], [np.ones((1, 1)) for _ in members]
    for site in range(first):
        lefts = [_opened(left, m.density_tensor(site)) for left, m in zip(lefts, members, strict=True)]
    for site in range(sites - 1, last, -1):
        rights = [
            _opened(right, m.density_tensor(site).swapaxes(0, 1)) for right, m in zip(rights, members, strict=True)
        ]
    tensors = [_listing(bonds[site], square) for site in range(first)]
    for site in range(first, last + 1):
        parts = [member.density_tensor(site) for member in members]
        if site == first:
            parts = [np.tensordot(left, part, 1) for left, part in zip(lefts, parts, strict=True)]
        if site == last:
            parts = [
                np.tensordot(right, part, (1, 1)).swapaxes(0, 1) for right, part in zip(rights, parts, strict=True)
            ]
        tensors.append(_joined(parts, shares_left=site == first, shares_right=site == last))
    return tensors + [_listing(bonds[site + 1], square).swapaxes(0, 1) for site in range(last + 1, sites)]


def _opened(operators: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """The weights (operators, bond) of the operators on some sites, for one site more."""
    return np.tensordot(operators, tensor, 1).transpose(0, 2, 3, 1).reshape(-1, tensor.shape[1])


def _listing(bond: int, square: int) -> np.ndarray:
    """The tensor whose right bond lists its left bond and its site's operators."""
    physical = int(square**0.5)
    return np.eye(bond * square).reshape(bond, physical, physical, -1).transpose(0, 3, 1, 2)


def _joined(parts: list[np.ndarray], *, shares_left: bool, shares_right: bool) -> np.ndarray:
    if shares_left and shares_right:
        return np.sum(parts, 0)
    if shares_left or shares_right:
        return np.concatenate(parts, 1 if shares_left else 0)
    starts = np.cumsum([(0, 0), *(part.shape[:2] for part in parts)], 0)
    joined = np.zeros((*starts[-1], *parts[0].shape[2:]), parts[0].dtype)
    for (left, right), part in zip(starts, parts, strict=False):
        joined[left : left + len(part), right : right + part.shape[1]] = part
    return joined
