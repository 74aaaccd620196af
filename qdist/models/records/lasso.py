"""ℓ1 regression on random Fourier features of each local region, after Lewis et al., Nat. Commun. 15 (2024)."""

import warnings
from itertools import product

import numpy as np
from pydantic import Field

from qdist.models.records.closed_form import ClosedFormRegressor
from qdist.settings import Settings

_BANDWIDTHS = (0.25, 0.5, 1.0)
_PENALTIES = (0.001, 0.003, 0.01, 0.03)
_TUNED_ON = 32  # targets: those that vary most


class LassoSettings(Settings):
    frequencies: int = Field(8, ge=1, le=256)
    """For each region."""
    reach: int = Field(1, ge=0)
    """A region is a condition with all others within this many edges."""


class LassoRegressor(ClosedFormRegressor):
    settings_type = LassoSettings
    settings: LassoSettings

    def solve(self, inputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import Lasso
        from sklearn.model_selection import KFold, cross_val_score

        frequencies, liveliest = self._frequencies(), targets[:, np.argsort(targets.var(0))[-_TUNED_ON:]]

        def score(choice: tuple[float, float]) -> float:
            features, folds = _features(inputs, choice[0] * frequencies), KFold(4, shuffle=True, random_state=0)
            lasso = Lasso(choice[1], tol=1e-2)
            return cross_val_score(lasso, features, liveliest, scoring="neg_mean_squared_error", cv=folds).mean()

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the weakest penalties, which lose
            bandwidth, penalty = max(product(_BANDWIDTHS, _PENALTIES), key=score)
            lasso = Lasso(penalty, tol=1e-2).fit(_features(inputs, bandwidth * frequencies), targets)
        kept = lasso.sparse_coef_.tocoo()
        sparse = {"target": kept.row.astype(np.int64), "feature": kept.col.astype(np.int64), "weight": kept.data}
        return sparse | {"frequencies": bandwidth * frequencies, "intercept": np.atleast_1d(lasso.intercept_)}

    def regress(self, inputs: np.ndarray, fitted: dict[str, np.ndarray]) -> np.ndarray:
        terms = fitted["weight"] * _features(inputs[None], fitted["frequencies"])[0, fitted["feature"]]
        return fitted["intercept"] + np.bincount(fitted["target"], terms, len(fitted["intercept"]))

    def _frequencies(self) -> np.ndarray:
        """(p, regions · frequencies), zero outside each region."""
        geometry = self.space.geometry
        touched = np.array([[not c.sites or i in c.sites for i in range(geometry.sites)] for c in geometry.conditions])
        near = touched @ (geometry.distances() < self.settings.reach) @ touched.T | np.eye(len(touched), dtype=bool)
        regions = np.repeat(np.unique(near, axis=1), self.settings.frequencies, 1)
        return regions * np.random.default_rng(0).normal(size=regions.shape) / np.sqrt(regions.sum(0))


def _features(inputs: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    phases = inputs @ frequencies
    return np.hstack([np.cos(phases), np.sin(phases)])
