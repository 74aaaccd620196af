"""Measuring one site of many shots.

`opened` (d, D, 2, M) holds each shot's amplitudes over the site and the next bond, as real and imaginary parts.
`bras` (2, R, d) are the rank-one pieces of the POVM. Each function writes the piece that `uniform` (M,) picks
into `drawn`, and returns the normalised vectors (D, 2, M) that remain.
"""

from typing import TYPE_CHECKING

import numpy as np
from numba import njit

if TYPE_CHECKING:
    from torch import Tensor


def collapse(opened: "Tensor", bras: "Tensor", uniform: "Tensor", drawn: "Tensor") -> "Tensor":
    import torch

    amplitudes, pieces = torch.complex(opened[:, :, 0], opened[:, :, 1]), torch.complex(*bras)
    density = torch.einsum("sbm,tbm->stm", amplitudes, amplitudes.conj())
    probabilities = torch.einsum("rs,rt,stm->rm", pieces, pieces.conj(), density).real.clamp(min=0)
    cumulative = probabilities.cumsum(0)
    drawn.copy_((cumulative[:-1] <= uniform * cumulative[-1]).sum(0))
    chosen = pieces[drawn].T * probabilities.gather(0, drawn[None]).clamp(min=1e-30).rsqrt()
    remaining = (chosen[:, None] * amplitudes).sum(0)
    return torch.stack([remaining.real, remaining.imag], 1)


@njit(cache=True, fastmath=True, error_model="numpy")
def collapse_on_cpu(opened: np.ndarray, bras: np.ndarray, uniform: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """`collapse` in two passes over the amplitudes, where torch takes a dozen."""
    physical, bond, _, shots = opened.shape
    pieces = bras.shape[1]
    probabilities = np.zeros((pieces, shots), np.float32)
    real, imaginary = np.empty(shots, np.float32), np.empty(shots, np.float32)
    for s in range(physical):
        for t in range(s + 1):
            real[:], imaginary[:] = 0, 0
            for b in range(bond):
                sr, si, tr, ti = opened[s, b, 0], opened[s, b, 1], opened[t, b, 0], opened[t, b, 1]
                for m in range(shots):
                    real[m] += sr[m] * tr[m] + si[m] * ti[m]
                    imaginary[m] += si[m] * tr[m] - sr[m] * ti[m]
            twice = np.float32(1 if s == t else 2)
            for r in range(pieces):
                x = twice * (bras[0, r, s] * bras[0, r, t] + bras[1, r, s] * bras[1, r, t])
                y = twice * (bras[1, r, s] * bras[0, r, t] - bras[0, r, s] * bras[1, r, t])
                row = probabilities[r]
                for m in range(shots):
                    row[m] += x * real[m] - y * imaginary[m]

    zero = np.float32(0)
    threshold, below = real, imaginary
    threshold[:], below[:], drawn[:] = 0, 0, 0
    for r in range(pieces):
        row = probabilities[r]
        for m in range(shots):
            threshold[m] += max(row[m], zero)
    for r in range(pieces - 1):
        row = probabilities[r]
        for m in range(shots):
            below[m] += max(row[m], zero)
            drawn[m] += below[m] <= uniform[m] * threshold[m]

    scale = np.empty(shots, np.float32)
    for m in range(shots):
        scale[m] = np.float32(1) / np.sqrt(max(probabilities[drawn[m], m], np.float32(1e-30)))
    remaining = np.zeros((bond, 2, shots), np.float32)
    for s in range(physical):
        for m in range(shots):
            real[m], imaginary[m] = scale[m] * bras[0, drawn[m], s], scale[m] * bras[1, drawn[m], s]
        for b in range(bond):
            sr, si, out_r, out_i = opened[s, b, 0], opened[s, b, 1], remaining[b, 0], remaining[b, 1]
            for m in range(shots):
                out_r[m] += real[m] * sr[m] - imaginary[m] * si[m]
                out_i[m] += real[m] * si[m] + imaginary[m] * sr[m]
    return remaining
