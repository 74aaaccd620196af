"""What every file of shots in local bases must satisfy."""

import numpy as np

from qdist.errors import QdistError

MAX_TOKENS = 1 << 28
_TOLERANCE = 0.02  # three digits pass


def check_local_size(tokens: int, source: object) -> None:
    if tokens > MAX_TOKENS:
        raise QdistError(
            f"{source} has {tokens:,} bits, past the limit of {MAX_TOKENS:,} in local bases; import a part of it."
        )


def checked_unitaries(given: np.ndarray, source: str) -> np.ndarray:
    if given.dtype.kind not in "fiuc" or given.ndim != 4 or given.shape[2:] != (2, 2) or not given.size:
        raise QdistError(f"{source} has shape {given.shape}; give complex numbers of shape (settings, qubits, 2, 2).")
    unitaries = given.astype(complex)
    is_unitary = np.abs(unitaries @ unitaries.conj().mT - np.eye(2)).max((2, 3)) < _TOLERANCE
    if not is_unitary.all():
        setting, qubit = np.argwhere(~is_unitary)[0]
        raise QdistError(
            f"{source} is not unitary for qubit {qubit} in setting {setting}; give the 2×2 matrix that was applied "
            "before the qubit was read in Z, with its imaginary part."
        )
    return unitaries
