"""Zero-noise extrapolation in the loss rate, with an order that follows the noise.

The maps are expanded in polynomials that are orthonormal over the rates, so each order has the pixels' own noise.
In each band of spatial frequency an order is kept only if it, and every lower one, stands clear of that noise, and
is then shrunk by its Wiener factor. Noiseless maps keep all orders, which is Richardson's rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from qdist.devices import sent
from qdist.errors import QdistError
from qdist.models.maps.base import Cleaned, Fiducials, MapModel, direct_pairs
from qdist.schema.maps import Maps, MapSpace
from qdist.settings import Overrides

_BANDS = 16
_CLEAR = 4  # standard errors


@dataclass(frozen=True)
class Extrapolation:
    terms: Tensor
    """(B, R, P, Q): what each order adds to the clean map."""
    error: Tensor
    """(B, P, Q): from the noise that was let through, and the orders that were left out."""


def extrapolate(noisy: Tensor, rates: Sequence[float], noise: Tensor) -> Extrapolation:
    """From maps (B, R, P, Q) and a pixel's standard error (B,)."""
    scaled = (np.array([*rates, 0]) - np.mean(rates)) / (np.ptp(rates) or 1)
    powers = np.vander(scaled, len(rates), increasing=True)
    basis, triangle = np.linalg.qr(powers[:-1])
    at_zero = sent(np.linalg.solve(triangle.T, powers[-1]), noisy.device)[:, None]
    orders = torch.einsum("rk,brpq->bkpq", sent(basis, noisy.device), noisy.double())

    spectrum, band = torch.fft.fft2(orders, norm="ortho").flatten(2), _bands(noisy)
    count = band.new_zeros(_BANDS).index_add(0, band, torch.ones_like(band)).clamp(min=1)  # bincount waits for a GPU
    power = orders.new_zeros(*orders.shape[:2], _BANDS).index_add(2, band, spectrum.abs().square()) / count
    floor = noise.double()[:, None, None] ** 2
    clear = (power > floor * (1 + _CLEAR * (2 / count).sqrt())).cumprod(1)
    gain = at_zero * clear * (1 - floor / power.clamp(min=1e-300)).clamp(min=0)
    terms = torch.fft.ifft2((gain[..., band] * spectrum).view(orders.shape), norm="ortho").real

    passed = (gain**2 * floor * count / count.sum()).sum((1, 2))
    variance = _left_out(terms) + passed[:, None, None] + 1e-14
    return Extrapolation(terms.float(), variance.sqrt().float())


def _left_out(terms: Tensor) -> Tensor:
    """The square (B, P, Q) of the orders that are missing: those kept fall off geometrically, and so will these."""
    sizes = terms.square().mean((2, 3)).sqrt()
    rows = torch.arange(len(terms), device=terms.device)[:, None]
    # The last order may have been kept in part only, so the one before it has a say too.
    last = ((sizes > 0).sum(1, keepdim=True) - torch.arange(3, 0, -1, device=terms.device)).clamp(min=0)
    older, old, newest = sizes[rows, last].clamp(min=1e-300).unbind(1)
    fall = torch.maximum(newest / old, (old / older) * (last[:, 1] > 0)).clamp(max=0.75)
    tail = 0.7 * torch.maximum(newest, fall * old) * fall / (1 - fall)
    shape = F.avg_pool2d(terms[rows, last[:, 1:]].square().sum(1, keepdim=True), 9, 1, 4)[:, 0]
    shape = shape / shape.mean((1, 2), keepdim=True).clamp(min=1e-300)
    return tail[:, None, None] ** 2 * (0.8 * shape + 0.2)


def _bands(maps: Tensor) -> Tensor:
    p, q = (torch.fft.fftfreq(points, device=maps.device) for points in maps.shape[-2:])
    return (2 * _BANDS * torch.hypot(p[:, None], q)).long().clamp(max=_BANDS - 1).flatten()


class Extrapolate(MapModel):
    takes_any_maps = True
    extrapolates = True

    @classmethod
    def training_defaults(cls, space: MapSpace, settings: Any, shots: int) -> Overrides:
        return {"steps": 1}

    def wanted(self, time: np.ndarray, tau: np.ndarray) -> np.ndarray:
        return tau == tau.max()

    def fit(self, pairs: Fiducials, held: Fiducials) -> tuple[float, float]:
        """There is nothing to learn; this only measures it."""
        first, second = (np.abs(self.mitigate(some.maps).wigner - some.reference).mean() for some in (pairs, held))
        return float(first), float(second)

    def mitigate(self, maps: Maps) -> Cleaned:
        if len(maps.space.rates) < 2:
            raise QdistError("extrapolation needs maps at two or more loss rates; measure another, or use lindblad.")
        pairs = direct_pairs(maps, torch.device("cpu"))
        found = extrapolate(pairs.noisy, maps.space.rates, pairs.noise)
        return Cleaned(found.terms.sum(1).numpy(), found.error.numpy())
