"""Shots in Haar-random local bases, so many for each setting."""

from collections.abc import Sequence

import numpy as np

from qdist.mps.density_chain import DensityChain
from qdist.mps.state import Mps
from qdist.schema.axes import haar_axes, tokens_along, unitaries_along
from qdist.schema.measurement import Measurement
from qdist.seeds import Stream, stream

_SETTINGS_TOGETHER = 256


def random_axes(seed: int, condition: int, settings: np.ndarray, sites: int) -> np.ndarray:
    """(M, L, 3) for rising numbers of settings (M,). They depend on nothing else, so a block may begin anywhere."""
    first, last = settings[[0, -1]] // _SETTINGS_TOGETHER
    streams = (stream(seed, Stream.SETTINGS, condition, number) for number in range(first, last + 1))
    axes = np.concatenate([haar_axes(rng, _SETTINGS_TOGETHER, sites) for rng in streams])
    return axes[settings - first * _SETTINGS_TOGETHER]


def shots_along(
    parts: Sequence[tuple[np.ndarray, Mps | DensityChain]],
    axes: np.ndarray,
    measurement: Measurement,
    kept: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Tokens (M, L) of a product of states on these sites, whose qubits keep a share of their Bloch vectors."""
    bits: np.ndarray = np.zeros(axes.shape[:2], int)
    for sites, state in parts:
        if isinstance(state, DensityChain):
            bits[:, sites] = state.bits_along(axes[:, sites], rng)
        else:
            bits[:, sites] = _bits(state, unitaries_along(axes[:, sites]), rng)
    bits ^= rng.random(bits.shape) < (1 - kept) / 2
    ones = measurement.bit_confusion()[np.arange(bits.shape[1]), 1, bits]
    return tokens_along(axes, rng.random(bits.shape) < ones)


def _bits(state: Mps, unitaries: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each leg that is traced out is measured as well, so that a shot stays a vector."""
    shots, weights = np.arange(len(unitaries)), np.square(np.abs(state.tensors[0])).sum((1, 2))
    vectors, bits = np.eye(len(weights))[rng.choice(len(weights), len(shots), p=weights / weights.sum())], []
    for tensor, turned in zip(state.tensors, unitaries.swapaxes(0, 1), strict=True):
        opened = (turned @ (vectors @ tensor.reshape(len(tensor), -1)).reshape(len(shots), 2, -1)).reshape(
            len(shots), *tensor.shape[1:]
        )
        chances = np.square(opened.view(float)).sum(2)
        cumulative = chances.cumsum(1)
        drawn = (cumulative[:, :-1] <= rng.random((len(shots), 1)) * cumulative[:, -1:]).sum(1)
        vectors = opened[shots, drawn] / np.sqrt(chances[shots, drawn, None])
        bits.append(2 * drawn // tensor.shape[1])
    return np.transpose(bits)
