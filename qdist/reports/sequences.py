"""Statistics of sequences, and the plots that set a model's beside the data's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from qdist.reports.metrics import rms
from qdist.reports.plots import MOST_POINTS, Figure
from qdist.shadows.counting import pair_counts


@dataclass(frozen=True)
class LetterCounts:
    """They add. The last symbol is a missing token."""

    singles: np.ndarray
    """(L, K + 1)"""
    pairs: np.ndarray
    """(pairs, K + 1, K + 1)"""

    @classmethod
    def of(cls, records: np.ndarray, tokens: int) -> "LetterCounts":
        symbols = np.minimum(records, tokens)
        return cls((symbols[..., None] == np.arange(tokens + 1)).sum(0), pair_counts(symbols, tokens + 1))

    def __add__(self, other: "LetterCounts") -> "LetterCounts":
        return LetterCounts(self.singles + other.singles, self.pairs + other.pairs)

    def probabilities(self, pseudocount: float = 0) -> np.ndarray:
        """(L, K)"""
        known = self.singles[:, :-1] + pseudocount
        return known / np.maximum(known.sum(1, keepdims=True), 1e-300)

    def correlations(self) -> np.ndarray:
        """Pearson's, of letter a at site i and letter b at site j (pairs, K, K): the Born machine paper's Eq. 9.

        A letter that is nearly always or never there has none.
        """
        joint, first, second = self._joint()
        variance = np.where(
            np.minimum(first * (1 - first), second * (1 - second)) > 0.01,
            first * (1 - first) * second * (1 - second),
            np.nan,
        )
        return (joint - first * second) / np.sqrt(variance)

    def coupling(self) -> np.ndarray:
        """Mutual information (L, L), less the average-product part that shared ancestry gives all pairs."""
        joint, first, second = self._joint()
        information = np.zeros((len(self.singles),) * 2)
        information[np.triu_indices(len(information), 1)] = rel_entr(joint, first * second).sum((1, 2))
        information += information.T
        return information - np.outer(information.mean(0), information.mean(0)) / max(information.mean(), 1e-300)

    def errors_against(self, data: "LetterCounts") -> dict[str, float]:
        return {
            "site_probability_rmse": rms(self.probabilities() - data.probabilities()),
            "pair_correlation_rmse": rms(self.correlations() - data.correlations()),
        }

    def _joint(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        known = self.pairs[:, :-1, :-1]
        joint = known / np.maximum(known.sum((1, 2), keepdims=True), 1)
        return joint, joint.sum(2, keepdims=True), joint.sum(1, keepdims=True)


def sequence_figure(models: Mapping[str, LetterCounts], data: LetterCounts) -> Figure:
    figure = Figure((10.5, 3.5 * len(models)), layout="constrained")
    upper, coupled = np.triu(np.ones((len(data.singles),) * 2, bool), 1), data.coupling()
    for (left, middle, right), (name, model) in zip(
        figure.subplots(len(models), 3, squeeze=False), models.items(), strict=True
    ):
        for axis, title, statistic in (
            (left, "Single-site probabilities", LetterCounts.probabilities),
            (middle, "Two-site correlations", LetterCounts.correlations),
        ):
            points = np.stack([statistic(data).ravel(), statistic(model).ravel()])
            points = points[:, np.isfinite(points).all(0)]
            axis.axline((0, 0), slope=1, color="0.6", linewidth=1)
            axis.plot(
                *points[:, :: 1 + points.shape[1] // MOST_POINTS], ".", markersize=3 if axis is left else 1, alpha=0.6
            )
            axis.set(title=title, xlabel="test sequences", ylabel=name)
        image = right.imshow(
            np.where(upper, model.coupling(), coupled * upper.T),
            cmap="Greys",
            vmin=0,
            vmax=max(0.7 * coupled.max(), 1e-9),
            interpolation="nearest",
        )
        right.set(title="Coupled sites", xlabel="site (model above, test data below)", ylabel="site")
        figure.colorbar(image, shrink=0.8, label="mutual information, corrected")
    return figure
