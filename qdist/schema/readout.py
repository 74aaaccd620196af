"""How often each qubit is misread or lost, from calibration shots or from a recipe.

Loss that depends on the outcome is undone by weighting each token with the inverse of its chance to be kept (Horvitz
and Thompson, 1952). A missing token then takes no part, so it need not be known whether it was lost or not measured.
"""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from qdist.errors import some_of
from qdist.schema.povm import MISSING, Povm
from qdist.settings import Settings

LEAST_CONTRAST = 0.2
_INVERTED = -0.5  # a contrast that chance does not give a dead qubit
_LEAST_SIGNAL = 0.01
WRONG_AS_A_WHOLE = "check the order of the qubits and the meaning of 1"

Counts = tuple[tuple[int, int], ...]


class Readout(Settings):
    """Either the counts of a calibration, or exact `rates`."""

    shots: Counts = Field((), exclude_if=lambda counts: not counts)
    """For each site, how often it was prepared in 0, and in 1, and then read."""
    wrong: Counts = Field((), exclude_if=lambda counts: not counts)
    """How often each was read as the other."""
    lost: Counts = Field((), exclude_if=lambda counts: not counts)
    """How often each was lost instead; empty where loss does not depend on the outcome."""
    rates: tuple[tuple[float, float], ...] = Field((), exclude_if=lambda rates: not rates)
    """Exact `flips`. For a POVM that is not Pauli, both are the chance of a wrong outcome."""

    @model_validator(mode="after")
    def _can_be_undone(self) -> Self:
        if self.rates:
            if self.shots or self.wrong or self.lost or np.min(self.rates) < 0 or np.max(self.rates) > 1:
                raise ValueError("exact readout rates must lie from 0 to 1, and come without counts")
            return self
        sizes = {len(self.shots), len(self.wrong), len(self.lost or self.shots)}
        if len(sizes) > 1 or not self.shots or np.min([self.shots, self.wrong, self._lost]) < 0:
            raise ValueError("a readout calibration needs counts of shots, and of wrong ones, for each qubit")
        unprepared = np.argwhere(self._prepared < 1)
        if len(unprepared):
            site, bit = unprepared[0]
            raise ValueError(f"the calibration never prepares qubit {site} in {bit}; add shots of all 0s and of all 1s")
        if self.contrast.min() < _INVERTED or self.dead.mean() > 0.5:
            site = np.where(self.dead, self.contrast, np.inf).argmin()
            zero, one = self.flips[site]
            raise ValueError(
                f"the calibration misreads qubit {site} {zero:.0%} and {one:.0%} of the time, and "
                f"{self.dead.sum()} of {self.sites} qubits are past correcting; {WRONG_AS_A_WHOLE}"
            )
        return self

    @property
    def sites(self) -> int:
        return len(self.rates or self.shots)

    @property
    def flips(self) -> np.ndarray:
        """(L, 2): the chance to read 0 as 1, and 1 as 0, of a qubit that is not lost."""
        return np.array(self.rates) if self.rates else self.wrong / np.maximum(self.shots, 1)

    @property
    def losses(self) -> np.ndarray:
        """(L, 2): the chance to lose a 0, and a 1."""
        return self._lost / self._prepared if self.lost else np.zeros((self.sites, 2))

    @property
    def contrast(self) -> np.ndarray:
        return 1 - self.flips.sum(1)

    @property
    def dead(self) -> np.ndarray:
        """(L,): whose readings say too little to be corrected."""
        if self.rates:
            return np.zeros(self.sites, bool)
        response = self._response()
        signal = np.minimum(response[:, 0, 0] - response[:, 0, 1], response[:, 1, 1] - response[:, 1, 0])
        return (self.contrast < LEAST_CONTRAST) | (signal < _LEAST_SIGNAL)

    @property
    def is_lossy(self) -> bool:
        """Whether a qubit that can be corrected is lost more often in one outcome than in the other."""
        return bool(self.losses[~self.dead].any())

    def weights(self) -> np.ndarray:
        """(L, 2): for how many measured qubits a reading of 0, or of 1, stands."""
        if not self.is_lossy:
            return np.ones((self.sites, 2))
        return self._inverse().sum(1)

    def confusion(self, povm: Povm | None = None) -> np.ndarray:
        """P(token read | token) (L, K, K), by default of Pauli records.

        Tokens count with their `weights`. A dead qubit's reading is a coin toss.
        """
        if povm and not (povm.is_pauli or povm.is_local):
            wrong = self.flips[:, :1, None]
            return np.where(np.eye(povm.outcomes), 1 - wrong, wrong / (povm.outcomes - 1))
        bits = self.weights()[:, :, None] * self._response()
        bits[self.dead] = 0.5
        return np.kron(np.eye(3), bits)

    def bit_confusion(self) -> np.ndarray:
        """P(bit read | bit) (L, 2, 2), in any basis."""
        return self.confusion()[:, :2, :2]

    def covariance(self) -> np.ndarray | None:
        """What the calibration leaves uncertain (L, 2, 2, 2); nothing, where the rates are exact.

        For each site and prepared bit, the covariance of the calibration's own mean corrected value and mean weight.
        It is never 0 merely because no shot was wrong.
        """
        if self.rates:
            return None
        wrong = (np.array(self.wrong) + 1) / (np.array(self.shots) + 2)
        kept = np.where(self._lost.any(1, keepdims=True), (np.array(self.shots) + 1) / (self._prepared + 2), 1)
        chances = np.where(np.eye(2), 1 - wrong[:, None], wrong[:, None]) * kept[:, None]
        readings = np.array([[1, -1], [1, 1]]) @ self._inverse()
        means = np.einsum("lxr,lrb->lbx", readings, chances)
        products = np.einsum("lxr,lyr,lrb->lbxy", readings, readings, chances)
        covariance = (products - means[..., :, None] * means[..., None, :]) / self._prepared[..., None, None]
        covariance[self.dead] = 0
        return covariance

    def typical_variance(self) -> float:
        """What the calibration adds to the variance of one qubit's average, where that is near 0."""
        covariance = self.covariance()
        return 0.0 if covariance is None else float(covariance[~self.dead, :, 0, 0].sum(1).mean() / 4)

    def evened(self, records: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Shots (…, L) with more tokens dropped, so that the loss no longer depends on the outcome.

        What is left follows `confusion` with no weights, and a likelihood may sum over a missing token.
        """
        weights = self.weights()
        return _thinned(records, weights / weights.max(1, keepdims=True), rng)

    def with_loss(self, records: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Complete shots (…, L) that follow `confusion`, as the machine would have given them."""
        weights = self.weights()
        return _thinned(records, np.minimum(weights.min(1, keepdims=True), 1) / weights, rng)

    def notes(self) -> tuple[str, ...]:
        """What a result should say of this readout."""
        corrected = "corrected for readout error" + (" and loss" if self.is_lossy else "")
        dead = np.flatnonzero(self.dead).tolist()
        if not dead:
            return (corrected,)
        return corrected, f"dead in the calibration, so that nothing is known of it: qubit {some_of(dead)}"

    def __str__(self) -> str:
        flips, losses = self.flips[~self.dead], self.losses[~self.dead]
        text = f"readout errors of {flips.min():.2%} to {flips.max():.2%}"
        if self.is_lossy:
            text += f" and losses of {losses.min():.2%} to {losses.max():.2%}"
        return "; ".join([f"{text} are undone by estimate and predict", *self.notes()[1:]])

    @property
    def _lost(self) -> np.ndarray:
        return np.array(self.lost) if self.lost else np.zeros((self.sites, 2), int)

    @property
    def _prepared(self) -> np.ndarray:
        return np.array(self.shots) + self._lost

    def _response(self) -> np.ndarray:
        """P(bit read, and not lost | bit) (L, 2, 2)."""
        flips = self.flips[:, None]
        return np.where(np.eye(2), 1 - flips, flips) * (1 - self.losses[:, None])

    def _inverse(self) -> np.ndarray:
        """Of `_response`; a dead qubit is left as it is."""
        return np.linalg.inv(np.where(self.dead[:, None, None], np.eye(2), self._response()))


def _thinned(records: np.ndarray, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pauli tokens (…, L), each kept with the chance (L, 2) of its site and bit."""
    chances = kept[np.arange(len(kept)), records % 2]
    return np.where(rng.random(records.shape) < chances, records, np.uint8(MISSING))
