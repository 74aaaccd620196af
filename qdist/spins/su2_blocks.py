"""The two halves of an SU(2)-symmetric DMRG step, and H on their singlets.

Multiplets are sorted by spin. A scalar operator keeps the spin and σ changes it by at most 1, so the compiled loops
multiply only those sectors. Matrices are held whole, with zeros between.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from qdist.mps.recoupling import Fusion, fuse
from qdist.mps.su2 import eigh_by_spin

_jit = njit(cache=True)


@dataclass(frozen=True)
class Block:
    """The sites at one end, in a basis of n multiplets in which their own Hamiltonian is diagonal."""

    fusion: Fusion
    old_spins: np.ndarray
    """Of the kept multiplets of the block one site shorter."""
    kept: np.ndarray
    """Those multiplets in that block's basis."""
    basis: np.ndarray
    """(n, n): this block's multiplets in terms of `fusion`'s."""
    energies: np.ndarray
    open_sites: list[int]
    """Its sites with couplings to the rest."""
    operators: np.ndarray
    """(open sites, n, n): their σ."""

    @property
    def spins(self) -> np.ndarray:
        return self.fusion.spins

    @classmethod
    def end(cls, spin: int) -> "Block":
        """No sites. A free spin here binds a multiplet of the same spin into a singlet."""
        one, first = np.eye(1), np.zeros(1, int)
        fusion = Fusion(np.array([spin]), first, first, np.ones((4, 1, 1)))
        return cls(fusion, fusion.spins, one, one, np.zeros(1), [], np.zeros((0, 1, 1)))

    def grow(
        self, kept: np.ndarray, old_spins: np.ndarray, site: int, couplings: np.ndarray, outside: slice
    ) -> "Block":
        """Keep the multiplets `kept` (n, m), and add `site`. `outside` is what then remains of the system."""
        fusion, sites = fuse(old_spins), [*self.open_sites, site]
        still_open = [number for number, own in enumerate(sites) if np.count_nonzero(couplings[own, outside])]
        hamiltonian, operators = _fused(
            (kept.T * self.energies) @ kept,
            _turned(self.operators, kept, self.spins, old_spins),
            couplings[site].take(sites),
            np.array(still_open, int),
            *fusion,
        )
        energies, basis = eigh_by_spin(hamiltonian, fusion.spins)
        operators = _turned(operators, basis, fusion.spins, fusion.spins)
        return Block(fusion, old_spins, kept, basis, energies, [sites[number] for number in still_open], operators)

    def unfused(self) -> np.ndarray:
        """(n, m): each multiplet in terms of the kept ones of the shorter block."""
        return self.basis.T @ np.eye(len(self.old_spins))[self.fusion.parents]


class Singlets:
    """The `Superblock` of two blocks in a total singlet: a state has entries only between equal spins."""

    def __init__(self, left: Block, right: Block, couplings: np.ndarray) -> None:
        self.shape, between = (len(left.spins), len(right.spins)), couplings[left.open_sites][:, right.open_sites]
        self.places = np.flatnonzero(left.spins[:, None] == right.spins)
        self.diagonal = self.flatten(left.energies[:, None] + right.energies)
        joined = between @ right.operators.reshape(len(right.open_sites), self.shape[1] ** 2)
        self.links = _links(left.operators, joined.reshape(len(between), *self.shape[1:] * 2), left.spins, right.spins)

    def flatten(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.take(self.places)

    def unflatten(self, state: np.ndarray) -> np.ndarray:
        matrix = np.zeros(self.shape)
        matrix.ravel()[self.places] = state
        return matrix

    def apply(self, state: np.ndarray) -> np.ndarray:
        result = self.diagonal * state
        _couple(state, result, *self.links)
        return result


@_jit
def _edges(spins: np.ndarray, top: int) -> np.ndarray:
    """Spin j lies from edges[j] to edges[j + 1], for j up to `top` + 2."""
    edges = np.zeros(top + 4, np.int64)
    for spin in spins:
        edges[spin + 1] += 1
    for spin in range(top + 3):
        edges[spin + 1] += edges[spin]
    return edges


@_jit
def _copy(
    source: np.ndarray, top: int, left: int, target: np.ndarray, down: int, across: int, rows: int, columns: int
) -> None:
    for i in range(rows):
        taken, put = source[top + i, left:], target[down + i, across:]
        for j in range(columns):
            put[j] = taken[j]


@_jit
def _sector(matrix: np.ndarray, rows: np.ndarray, s: int, columns: np.ndarray, t: int) -> np.ndarray:
    part = np.empty((rows[s + 1] - rows[s], columns[t + 1] - columns[t]))
    _copy(matrix, rows[s], columns[t], part, 0, 0, part.shape[0], part.shape[1])
    return part


@_jit
def _turned(operators: np.ndarray, basis: np.ndarray, old_spins: np.ndarray, new_spins: np.ndarray) -> np.ndarray:
    """basisᵀ σ basis for each σ. Its sectors below the diagonal are minus the transposes of those above."""
    turned = np.zeros((len(operators), len(new_spins), len(new_spins)))
    old, new = _edges(old_spins, old_spins[-1]), _edges(new_spins, old_spins[-1])
    for s in range(new_spins[0], new_spins[-1] + 1, 2):
        for t in (s, s + 2):
            if s + t and new[s] < new[s + 1] and new[t] < new[t + 1]:
                left, right = _sector(basis, old, s, new, s), _sector(basis, old, t, new, t)
                for k in range(len(operators)):
                    part = np.dot(left.T, np.dot(_sector(operators[k], old, s, old, t), right))
                    for i in range(part.shape[0]):
                        for j in range(part.shape[1]):
                            turned[k, new[t] + j, new[s] + i] = -part[i, j]
                    _copy(part, 0, 0, turned[k], new[s], new[t], part.shape[0], part.shape[1])
    return turned


@_jit
def _fused(
    own: np.ndarray,
    operators: np.ndarray,
    couplings: np.ndarray,
    still_open: np.ndarray,
    spins: np.ndarray,
    parents: np.ndarray,
    channels: np.ndarray,
    tables: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A block's H and those of its σ that are `still_open`, with one more site, whose σ is the last."""
    size, edges = len(spins), _edges(spins, spins[-1])
    hamiltonian, lifted = np.zeros((size, size)), np.zeros((len(still_open), size, size))
    for i in range(size):
        spin, a, (scalar, vector, product, new_spin) = spins[i], parents[i], tables[:, channels[i]]
        for j in range(edges[spin], edges[spin + 1]):
            field = 0.0
            for k in range(len(operators)):
                field += couplings[k] * operators[k, a, parents[j]]
            hamiltonian[i, j] = own[a, parents[j]] * scalar[channels[j]] + field * product[channels[j]]
        for number, k in enumerate(still_open):
            for j in range(edges[spin], edges[spin + 3]):
                if k < len(operators):
                    lifted[number, i, j] = operators[k, a, parents[j]] * vector[channels[j]]
                elif a == parents[j]:
                    lifted[number, i, j] = new_spin[channels[j]]
    return hamiltonian, lifted


@_jit
def _links(
    left: np.ndarray, right: np.ndarray, left_spins: np.ndarray, right_spins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of sectors of σ_L and σ_R that acts on the singlets, one after another in one array.

    A row of the plan has the start and shape of the state's sector that it writes, and of the one that it reads.
    """
    top = max(left_spins[-1], right_spins[-1])
    rows, columns, starts = _edges(left_spins, top), _edges(right_spins, top), np.zeros(top + 4, np.int64)
    for s in range(top + 3):
        starts[s + 1] = starts[s] + (rows[s + 1] - rows[s]) * (columns[s + 1] - columns[s])
    plan, numbers = np.empty((3 * (top + 1) * len(left), 6), np.int64), np.empty(left.size + right.size)
    count = used = 0
    for s in range(top + 1):
        for t in range(max(s - 2, s % 2), s + 3, 2):
            if s + t and starts[s] < starts[s + 1] and starts[t] < starts[t + 1]:
                for k in range(len(left)):
                    for side, (operators, edges) in enumerate(((left, rows), (right, columns))):
                        height, width = edges[s + 1] - edges[s], edges[t + 1] - edges[t]
                        part = numbers[used : used + height * width].reshape(height, width)
                        _copy(operators[k], edges[s], edges[t], part, 0, 0, height, width)
                        plan[count, 1 + side], plan[count, 4 + side], used = height, width, used + part.size
                    plan[count, 0], plan[count, 3], count = starts[s], starts[t], count + 1
    return plan[:count], numbers


@_jit
def _couple(state: np.ndarray, result: np.ndarray, plan: np.ndarray, numbers: np.ndarray) -> None:
    """Adds σ_L·σ_R ψ, which is −U_L ψ U_Rᵀ."""
    used = 0
    for target, a, b, source, c, d in plan:
        left = numbers[used : used + a * c].reshape(a, c)
        right = numbers[used + a * c : used + a * c + b * d].reshape(b, d)
        used += a * c + b * d
        part = np.dot(np.dot(left, state[source : source + c * d].reshape(c, d)), right.T).ravel()
        written = result[target:]
        for i in range(a * b):
            written[i] -= part[i]
