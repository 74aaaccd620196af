"""The gates that an OpenQASM file may use without defining them, with Qiskit's matrices. The first qubit leads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from qdist.mps.gates import string_matrix
from qdist.schema.pauli import PAULI, X, Y, Z


@dataclass(frozen=True)
class StandardGate:
    angles: int
    qubits: int
    matrix: Callable[..., np.ndarray]

    def controlled(self) -> "StandardGate":
        return StandardGate(self.angles, self.qubits + 1, lambda *angles: controlled(self.matrix(*angles)))


def controlled(matrix: np.ndarray, on: int = 1) -> np.ndarray:
    """By a new first qubit, where that is `on`."""
    idle = np.eye(len(matrix))
    return block_diag(idle, matrix) if on else block_diag(matrix, idle)


def _rotation(axes: tuple[int, ...], angle: float) -> np.ndarray:
    return np.cos(angle / 2) * np.eye(2 ** len(axes)) - 1j * np.sin(angle / 2) * string_matrix(axes)


def _phase(angle: float) -> np.ndarray:
    return np.diag([1, np.exp(1j * angle)])


def _euler(theta: float, phi: float, lam: float, gamma: float = 0) -> np.ndarray:
    return np.exp(1j * gamma) * _phase(phi) @ _rotation((Y,), theta) @ _phase(lam)


def _fixed(matrix: np.ndarray) -> StandardGate:
    return StandardGate(0, len(matrix).bit_length() - 1, lambda: matrix)


_ROOT_X = np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2
_FIXED = {
    **dict(zip(("id", "x", "y", "z"), PAULI, strict=True)),
    "h": (PAULI[X] + PAULI[Z]) / 2**0.5,
    "s": _phase(np.pi / 2),
    "sdg": _phase(-np.pi / 2),
    "t": _phase(np.pi / 4),
    "tdg": _phase(-np.pi / 4),
    "sx": _ROOT_X,
    "sxdg": _ROOT_X.conj(),
    "swap": np.eye(4)[[0, 2, 1, 3]],
    "iswap": block_diag(1, 1j * PAULI[X], 1),
    "rccx": block_diag(np.eye(4), PAULI[Z], PAULI[Y]),
    "ecr": (string_matrix((X, 0)) - string_matrix((Y, X))) / 2**0.5,
}
_ROTATIONS = {"rx": (X,), "ry": (Y,), "rz": (Z,), "rxx": (X, X), "ryy": (Y, Y), "rzz": (Z, Z), "rzx": (Z, X)}
GATES = {
    **{name: _fixed(matrix) for name, matrix in _FIXED.items()},
    **{name: StandardGate(1, len(axes), partial(_rotation, axes)) for name, axes in _ROTATIONS.items()},
    **dict.fromkeys(("p", "phase", "u1"), StandardGate(1, 1, _phase)),
    **dict.fromkeys(("u", "u3"), StandardGate(3, 1, _euler)),
    "u2": StandardGate(2, 1, partial(_euler, np.pi / 2)),
    "gphase": StandardGate(1, 0, lambda angle: np.exp([[1j * angle]])),
    "cu": StandardGate(4, 1, _euler).controlled(),
}
for _name in ("x", "y", "z", "h", "s", "sdg", "sx", "swap", "rx", "ry", "rz", "p", "phase", "u1", "u3", "cx", "cz"):
    GATES[f"c{_name}"] = GATES[_name].controlled()
GATES |= {"cnot": GATES["cx"], "c3x": GATES["ccx"].controlled(), "c4x": GATES["ccx"].controlled().controlled()}
GATES["c3sqrtx"] = GATES["csx"].controlled().controlled()
