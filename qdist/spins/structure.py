"""What a Hamiltonian's terms tell before it is solved: its parts, its symmetries and how hard it is."""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, reverse_cuthill_mckee

from qdist.schema.pauli import PauliSum


def interaction_strengths(hamiltonian: PauliSum, sites: int) -> np.ndarray:
    """The largest weight of a term that touches both of two sites (L, L)."""
    strengths = np.zeros((sites, sites))
    for weight, string in hamiltonian.terms:
        for (i, _), (j, _) in combinations(string, 2):
            strengths[i, j] = strengths[j, i] = max(strengths[i, j], abs(weight))
    return strengths


def independent_parts(strengths: np.ndarray) -> list[np.ndarray]:
    """The sets of sites that no term joins, each in the order that suits a matrix product state best."""
    count, part_of = connected_components(csr_array(strengths), directed=False)
    parts = []
    for part in range(count):
        sites = np.flatnonzero(part_of == part)
        banded = sites[reverse_cuthill_mckee(csr_array(strengths[np.ix_(sites, sites)]), symmetric_mode=True)]
        parts.append(min(sites, banded, key=lambda order: cut_width(strengths[np.ix_(order, order)])))
    return parts


def cut_width(strengths: np.ndarray) -> int:
    """The most independent couplings across any cut: 1 for a chain, and W for a lattice W sites wide.

    The bond dimension that a state needs grows exponentially with it.
    """
    if not np.triu(strengths, 2).any():
        return int(strengths.any())
    width = 0
    for cut in range(1, len(strengths), 1 + len(strengths) // 200):
        across = strengths[:cut, cut:]
        values = np.linalg.svd(across[across.any(1)][:, across.any(0)], compute_uv=False)
        width = max(width, int((values > 0.02 * values.max(initial=0)).sum()))
    return width


def restrict(hamiltonian: PauliSum, sites: np.ndarray) -> PauliSum:
    """The terms on one independent part, with its sites numbered from 0."""
    number = {int(site): new for new, site in enumerate(sites)}
    inside = [(weight, string) for weight, string in hamiltonian.terms if string and string[0][0] in number]
    return PauliSum.of((weight, [(number[site], axis) for site, axis in string]) for weight, string in inside)


def heisenberg_couplings(hamiltonian: PauliSum, sites: int) -> np.ndarray | None:
    """J (L, L) if H = Σ_{i<j} J_ij σ_i·σ_j plus a constant."""
    couplings = _exchange_couplings(hamiltonian, sites)
    if couplings is None or (couplings != couplings[0]).any():
        return None
    return couplings[0]


def is_xxz_antiferromagnet(hamiltonian: PauliSum, sites: int) -> bool:
    """Whether H is an open chain of J_i (XX + YY + Δ_i ZZ) with every Δ_i ≥ 0, on the same side of 1, and J_i > 0.

    Its ground state is then unique, but for the spin flip of an odd chain (the argument of Affleck and Lieb 1986).
    """
    couplings = _exchange_couplings(hamiltonian, sites)
    if couplings is None or np.triu(couplings, 2).any():
        return False
    xx, yy, zz = couplings.diagonal(1, 1, 2)
    one_side = (zz <= xx).all() or (zz >= xx).all()
    return bool((xx == yy).all() and (xx > 0).all() and (zz >= 0).all() and one_side)


def _exchange_couplings(hamiltonian: PauliSum, sites: int) -> np.ndarray | None:
    """The weights of XX, YY and ZZ (3, L, L), if H has no other terms."""
    couplings = np.zeros((3, sites, sites))
    for weight, string in hamiltonian.terms:
        match string:
            case ((i, a), (j, b)) if a == b:
                couplings[a - 1, i, j] = couplings[a - 1, j, i] = weight
            case (_, *_):
                return None
    return couplings


def ground_spin(couplings: np.ndarray) -> int | None:
    """Twice the total spin of a connected system's single ground multiplet; None if it is frustrated.

    By the theorem of Lieb and Mattis it is the excess of one sublattice over the other.
    """
    order, parent = breadth_first_order(csr_array(couplings), 0, directed=False)
    direction = np.ones(len(couplings))
    for site in order[1:]:
        direction[site] = -np.sign(couplings[site, parent[site]]) * direction[parent[site]]
    frustrated = (couplings * np.outer(direction, direction) > 0).any()
    return None if frustrated else int(abs(direction.sum()))
