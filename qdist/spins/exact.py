"""Exact diagonalisation of quimb's sparse matrix. A degenerate level gives the even mixture over it."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from qdist.errors import QdistError
from qdist.mps.state import Mps
from qdist.schema.pauli import LETTERS, PauliSum
from qdist.spins.solution import Solution

MAX_DEGENERACY = 64
DEGENERATE = 1e-10
"""Levels closer than this, in units of the largest weight, count as one."""


def quimb_operator(hamiltonian: PauliSum, sites: int) -> tuple[Any, float]:
    """quimb's builder for H / unit, and that unit: the largest weight."""
    from quimb.operator import HilbertSpace, SparseOperatorBuilder

    unit = np.abs(hamiltonian.weights).max()
    terms = [(w / unit, *((LETTERS[a].lower(), i) for i, a in string)) for w, string in hamiltonian.terms]
    return SparseOperatorBuilder(terms, HilbertSpace(range(sites))), unit


def diagonalise(hamiltonian: PauliSum, sites: int) -> Solution:
    if not hamiltonian.terms:  # a spin that nothing acts on
        state = Mps.of_vectors(np.eye(2**sites))
        return Solution(state, 0.0, state.pair_paulis(), {})
    operator, unit = quimb_operator(hamiltonian, sites)
    matrix = operator.build_sparse_matrix()
    if not matrix.data.imag.any():
        matrix = matrix.real
    if sites <= 7:
        energies, columns = np.linalg.eigh(matrix.toarray())
        energy, vectors = energies[0], columns.T[energies < energies[0] + DEGENERATE]
    else:
        energy, vectors = _lowest_level(matrix, np.abs(hamiltonian.weights).sum() / unit)
    residual = np.linalg.norm(matrix @ vectors.T - energy * vectors.T, axis=0).max()
    state = Mps.of_vectors(vectors)
    return Solution(state, float(energy * unit), state.pair_paulis(), {"eigenvector residual": (residual, 1e-8)})


def _lowest_level(matrix: Any, norm: float) -> tuple[float, np.ndarray]:
    """Lanczos finds one state of a level, so each is lifted away in turn until a higher level shows."""
    rng, size = np.random.default_rng(0), matrix.shape[0]
    found, lowest = np.zeros((0, size), matrix.dtype), np.inf

    def lifted(vector: np.ndarray) -> np.ndarray:
        return matrix @ vector + norm * (found.conj() @ vector) @ found

    while len(found) <= MAX_DEGENERACY:
        start = rng.standard_normal(size).astype(matrix.dtype)
        (energy,), columns = eigsh(
            LinearOperator(matrix.shape, lifted, dtype=matrix.dtype), 1, which="SA", v0=start, ncv=30
        )
        if energy > lowest + DEGENERATE:
            return lowest, found
        if energy < lowest - DEGENERATE:
            found = found[:0]
        found, lowest = np.linalg.qr(np.vstack([found, columns.T]).T)[0].T, min(lowest, energy)
    raise QdistError(f"the ground level holds more than {MAX_DEGENERACY} states; add a term that splits it.")
