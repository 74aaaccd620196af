"""Exact shots from a matrix product state, for any POVM, on a CPU or a GPU.

All shots advance together, one site at a time: a matrix product opens the site, and `collapse` draws its
outcome. An effect of higher rank is split into rank-one pieces, so that each shot stays a vector.
"""

from collections.abc import Iterable
from functools import lru_cache
from math import isqrt
from typing import Any

import numpy as np

from qdist.mps.collapse import collapse, collapse_on_cpu
from qdist.mps.state import Mps

_SHOTS_AT_ONCE = 384  # on a CPU the shots' vectors should stay in the cache


class MpsSampler:
    def __init__(self, state: Mps, effects: Iterable[np.ndarray], device: Any = None) -> None:
        """`effects` is (L, K, d, d). A physical leg larger than d has the rest traced out."""
        self.gpu = device if device and device.type != "cpu" else None  # without one, torch is not even imported
        self.mixture = len(state.tensors[0])
        self.weights = np.linalg.norm(state.tensors[0].reshape(self.mixture, -1), axis=1) ** 2
        self.sites = []
        for tensor, site_effects in zip(state.tensors, effects, strict=True):
            tokens, bras = _rank_one_pieces(site_effects.astype(complex).tobytes(), len(site_effects), tensor.shape[1])
            matrix = tensor.reshape(len(tensor), -1).T
            if np.iscomplexobj(matrix):  # amplitudes are kept as real and imaginary parts, side by side
                matrix = np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, -1], [1, 0]])
            self.sites.append((self._put(matrix), self._put(bras), tokens))

    def __call__(self, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Tokens (shots, L)."""
        at_once = _SHOTS_AT_ONCE
        if self.gpu:
            from qdist.devices import shots_in_a_pass

            each = 12 * len(self.sites) + 64 * max(len(matrix) for matrix, _, _ in self.sites)
            at_once = shots_in_a_pass(self.gpu, each, at_once)
        return np.concatenate([self._draw(min(at_once, shots - done), rng) for done in range(0, shots, at_once)])

    def _draw(self, shots: int, rng: np.random.Generator) -> np.ndarray:
        start = np.zeros((self.mixture, 2, shots))
        start[rng.choice(self.mixture, shots, p=self.weights / self.weights.sum()), 0, np.arange(shots)] = 1
        vectors, uniform = self._put(start), self._put(rng.random((len(self.sites), shots), np.float32))
        pieces, step = self._put(np.zeros(uniform.shape), np.int64), collapse if self.gpu else collapse_on_cpu
        for (matrix, bras, _), draws, drawn in zip(self.sites, uniform, pieces, strict=True):
            opened = (matrix @ vectors.reshape(matrix.shape[1], -1)).reshape(bras.shape[2], -1, 2, shots)
            vectors = step(opened, bras, draws, drawn)
        pieces = pieces.cpu().numpy() if self.gpu else pieces
        return np.stack([site[2][drawn] for site, drawn in zip(self.sites, pieces, strict=True)], 1)

    def _put(self, array: np.ndarray, dtype: type = np.float32) -> Any:
        array = np.ascontiguousarray(array, dtype)
        if not self.gpu:
            return array
        from qdist.devices import sent

        return sent(array, self.gpu)


@lru_cache(maxsize=256)  # most sites and states share their effects
def _rank_one_pieces(effects: bytes, outcomes: int, physical: int) -> tuple[np.ndarray, np.ndarray]:
    """Tokens (R,) and bras ⟨e_r| (2, R, physical), with E_k ⊗ I = Σ |e_r⟩⟨e_r| over the pieces r of token k."""
    flat = np.frombuffer(effects, complex)
    size = isqrt(len(flat) // outcomes)
    values, vectors = np.linalg.eigh(flat.reshape(outcomes, size, size))
    tokens, ranks = np.nonzero(values > 1e-9)
    bras = np.sqrt(values[tokens, ranks])[:, None] * vectors[tokens, :, ranks].conj()
    bras = np.kron(bras, np.eye(physical // size))
    return np.repeat(tokens, physical // size).astype(np.uint8), np.stack([bras.real, bras.imag])
