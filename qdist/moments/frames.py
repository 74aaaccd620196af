"""What one token says about one qubit's Pauli operators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from qdist.schema.measurement import Measurement

Estimator = Literal["matching", "inverse"]


@dataclass(frozen=True)
class Frame:
    """⟨σ_a⟩ = Σ_shots values[site, a, token] / Σ_shots weights[site, a, token]; over several sites both multiply.

    The axes a are I, X, Y, Z. The last token is the missing one, which tells nothing; nor does a dead qubit.
    """

    values: np.ndarray
    """(L, 4, K + 1)"""
    weights: np.ndarray
    """(L, 4, K + 1): 0 or 1, unless they undo a loss."""
    covariance: np.ndarray | None
    """`Readout.covariance`, where a calibration is undone."""
    matches: bool
    """Whether a token has weight along its own axis alone."""
    random_settings: bool = False
    """Whether the settings were drawn at random, so that the strings which they measure stand for those they miss."""

    def at(self, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and weights (B, k, 4, K + 1) at these sites (B, k); with B = 1 where all sites are alike."""
        first = np.zeros((1, sites.shape[1]), int)
        same_values, same_weights = self._alike
        return self.values[first if same_values else sites], self.weights[first if same_weights else sites]

    def polarisation(self, bloch: np.ndarray) -> np.ndarray:
        """The mean eigenvalue (…, 3) of the shots that have weight along each axis, from Bloch vectors (…, 3)."""
        return bloch if self.matches else np.broadcast_to(bloch.mean(-1, keepdims=True), bloch.shape)

    def calibration_variance(
        self, sites: np.ndarray, whole: np.ndarray, rest: np.ndarray, polarised: np.ndarray
    ) -> np.ndarray:
        """What the calibration of each of these sites adds to the variance of a sum of strings, to first order.

        `whole` sums the terms that act on the site, `rest` the same without that factor, and `polarised` the terms
        times the site's `polarisation`.
        """
        assert self.covariance is not None
        signs = np.array([1, -1])
        by_value = (rest[:, None] + signs * whole[:, None]) / 2
        by_weight = (whole[:, None] + signs * polarised[:, None]) / 2
        slopes = np.stack([by_value, -by_weight], -1)
        return np.einsum("sbx,sbxy,sby->s", slopes, self.covariance[sites], slopes).clip(0)

    @cached_property
    def _alike(self) -> tuple[bool, bool]:
        return bool((self.values == self.values[0]).all()), bool((self.weights == self.weights[0]).all())


def make_frame(measurement: Measurement, estimator: Estimator = "matching", *, evened: bool = False) -> Frame:
    """Average over the shots that match, for Pauli records; otherwise the measurement's canonical dual frame.

    For Pauli-6 the dual frame is the snapshot 3|s⟩⟨s| − I of Huang, Kueng and Preskill (2020). With `evened` it is
    for the shots of `Readout.evened`, which models learn from.
    """
    components, readout = measurement.ideal_components(), measurement.readout
    sites, tokens = components.shape[:2]
    povm = measurement.povm
    matches = (povm.is_pauli or povm.is_local) and (estimator == "matching" or povm.basis is not None)
    if matches:
        values = np.tile(np.sign(np.transpose(povm.components)), (sites, 1, 1))
        weights = np.abs(values)
    else:
        weighted = components.mT / np.maximum(components[:, None, :, 0], 1e-300)
        values = np.linalg.pinv(weighted @ components, rcond=1e-9) @ weighted
        determined = np.abs(values @ components - np.eye(4)).max(2) < 1e-4
        values[:, 0], determined[:, 0] = 1, True
        weights = np.repeat(determined[..., None], tokens, 2).astype(float)
        values *= weights
    if readout:
        values[:, 1:] = measurement.corrected(values[:, 1:])
        factors = np.tile(readout.weights(), tokens // 2) if readout.is_lossy and not evened else np.ones((sites, 1))
        for array in (values, weights):
            array[:, 1:] *= (factors * ~readout.dead[:, None])[:, None]
    missing = np.tile(np.eye(4, 1), (sites, 1, 1))
    values, weights = np.concatenate([values, missing], 2), np.concatenate([weights, missing], 2)
    return Frame(values, weights, readout.covariance() if readout else None, matches)
