"""Operators and states on the lowest Fock levels, as QuTiP defines them, and density matrices as real vectors.

A Hermitian ρ is held as the N² real numbers Re ρ + Im ρ, which keeps lengths and angles. Every channel and the
Wigner transform are then real matrices.
"""

import re
from dataclasses import dataclass
from functools import cache, reduce
from operator import matmul
from typing import Any

import numpy as np

from qdist.environment import environment
from qdist.errors import QdistError
from qdist.schema.polynomial import Polynomial

KINDS = ("coherent", "cat", "odd-cat", "fock", "squeezed")


@cache
def lowering(levels: int) -> np.ndarray:
    return np.diag(np.sqrt(np.arange(1, levels)), 1).astype(complex)


def hamiltonian_matrix(text: str, levels: int) -> np.ndarray:
    terms = Polynomial.parse(text).terms
    roomy = levels + max(len(word) for _, word in terms)  # so that a a† is right on the top level too
    a = lowering(roomy)
    total = sum(weight * reduce(matmul, (a.T if up else a for up in word), np.eye(roomy)) for weight, word in terms)
    matrix = np.asarray(total)[:levels, :levels]
    if not np.allclose(matrix, matrix.conj().T):
        raise QdistError(f"the Hamiltonian {text!r:.80} is not Hermitian; add each term's conjugate.")
    return matrix


@dataclass(frozen=True)
class InitialState:
    """`value` is α, the number of photons, or the squeezing parameter ξ of the vacuum."""

    kind: str
    value: complex

    @classmethod
    def parse(cls, text: str) -> "InitialState":
        kind, _, number = text.strip().lower().partition(" ")
        try:
            value = complex(re.sub(r"\s", "", number).replace("i", "j"))
        except ValueError:
            value = np.nan
        whole = value.imag == 0 and value.real >= 0 and value.real % 1 == 0
        if (
            kind not in KINDS
            or not abs(value) < 1e3
            or (kind == "fock" and not whole)
            or (kind, value) == ("odd-cat", 0)
        ):
            raise QdistError(
                f"cannot read the state {text!r:.60}; write 'coherent 0.8-0.45j', 'cat 1.2', 'odd-cat 1.2', "
                "'fock 2' or 'squeezed 0.4'."
            )
        return cls(kind, value)

    def ket(self, levels: int) -> np.ndarray:
        """Not normalised: what lies above `levels` is missing from it."""
        value = self.value
        if self.kind == "fock":
            return (np.arange(levels) == value.real).astype(complex)
        if self.kind == "squeezed":
            return _qutip().squeeze(levels + 40, value).full()[:levels, 0]
        state = np.cumprod([np.exp(-(abs(value) ** 2) / 2) + 0j, *(value / np.sqrt(np.arange(1, levels)))])
        if self.kind == "coherent":
            return state
        sign = 1 if self.kind == "cat" else -1
        return state * (1 + sign * (-1) ** np.arange(levels)) / np.sqrt(2 + 2 * sign * np.exp(-2 * abs(value) ** 2))

    def __str__(self) -> str:
        return f"{self.kind} {self.value.real:.4g}" + (f"{self.value.imag:+.4g}j" if self.value.imag else "")


def named_states(names: Any) -> list[InitialState]:
    """From one name or several, as `InitialState.parse` reads them."""
    listed = list(names) if isinstance(names, list | tuple) else [] if names is None else [names]
    return [InitialState.parse(str(name)) for name in listed]


def evolution(hamiltonian: np.ndarray, times: np.ndarray | float) -> np.ndarray:
    """e^{−iHt} (…, N, N)"""
    energies, vectors = np.linalg.eigh(hamiltonian)
    return (vectors * np.exp(-1j * np.multiply.outer(times, energies))[..., None, :]) @ vectors.conj().T


def projectors(kets: np.ndarray) -> np.ndarray:
    return kets[..., :, None] * kets[..., None, :].conj()


def to_vectors(densities: np.ndarray) -> np.ndarray:
    """(…, N, N) → (…, N²)"""
    return (densities.real + densities.imag).reshape(*densities.shape[:-2], -1)


def to_densities(vectors: np.ndarray) -> np.ndarray:
    square = vectors.reshape(*vectors.shape[:-1], round(vectors.shape[-1] ** 0.5), -1)
    return (0.5 + 0.5j) * square + (0.5 - 0.5j) * square.swapaxes(-1, -2)


def padded(densities: np.ndarray, levels: int) -> np.ndarray:
    """(…, N, N), on as many levels or more."""
    return np.pad(densities, [(0, 0)] * (densities.ndim - 2) + [(0, levels - densities.shape[-1])] * 2)


def transposition(levels: int) -> np.ndarray:
    """The order (N²,) of a row-major matrix's entries that transposes it."""
    return np.arange(levels**2).reshape(levels, levels).T.ravel()


def real_superoperator(matrix: Any) -> Any:
    """A map (N², N²) of row-major density matrices, dense or sparse, as one of their real vectors."""
    return matrix.real + matrix.imag[:, transposition(round(matrix.shape[0] ** 0.5))]


def commutator(left: np.ndarray, right: np.ndarray | None = None, kron: Any = np.kron) -> Any:
    """ρ → −i (left ρ − ρ right), on row-major ρ. With SciPy's `kron` it is sparse."""
    one = np.eye(len(left))
    return -1j * (kron(left, one) - kron(one, (left if right is None else right).T))


def dissipator(jump: np.ndarray, kron: Any = np.kron) -> Any:
    """D[L] of the paper's Eq. 8, on row-major ρ."""
    decay = -0.5j * jump.conj().T @ jump
    return kron(jump, jump.conj()) + commutator(decay, -decay, kron)


@cache
def _qutip() -> Any:
    """It takes a second to import, and sets a variable as it does."""
    with environment({}):
        import qutip
    return qutip
