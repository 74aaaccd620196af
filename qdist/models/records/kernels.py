"""Kernel ridge regression from conditions to shadows, after Huang et al., Science 377 (2022).

The kernel's own parameter and the ridge are chosen by five-fold cross-validation on the training shadows.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from qdist.models.records.closed_form import ClosedFormRegressor

_RIDGES = np.logspace(-3, 2, 11)


class KernelRegressor(ClosedFormRegressor):
    choices: ClassVar[tuple[float, ...]]

    @abstractmethod
    def kernel(self, left: np.ndarray, right: np.ndarray, choice: float) -> np.ndarray:
        """Between rows (m, p) and rows (n, p)."""

    def solve(self, inputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.model_selection import GridSearchCV, KFold

        def search(choice: float) -> GridSearchCV:
            ridge, folds = KernelRidge(kernel="precomputed"), KFold(5, shuffle=True, random_state=0)
            grid = GridSearchCV(ridge, {"alpha": _RIDGES}, scoring="neg_mean_squared_error", cv=folds)
            return grid.fit(self.kernel(inputs, inputs, choice), targets)

        choice, best = max(((choice, search(choice)) for choice in self.choices), key=lambda pair: pair[1].best_score_)
        dual = best.best_estimator_.dual_coef_.astype(np.float32)
        return {"choice": np.array(choice), "inputs": inputs, "dual": dual}

    def regress(self, inputs: np.ndarray, fitted: dict[str, np.ndarray]) -> np.ndarray:
        return self.kernel(inputs[None], fitted["inputs"], fitted["choice"].item())[0] @ fitted["dual"]


class RbfRegressor(KernelRegressor):
    choices = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

    def kernel(self, left: np.ndarray, right: np.ndarray, choice: float) -> np.ndarray:
        from scipy.spatial.distance import cdist

        return np.exp(-choice * cdist(left, right, "sqeuclidean") / left.shape[1])


class NtkRegressor(KernelRegressor):
    """The neural tangent kernel of an infinitely wide ReLU network with `choice` hidden layers, normalised."""

    choices = (1.0, 2.0, 3.0, 4.0, 5.0)

    def kernel(self, left: np.ndarray, right: np.ndarray, choice: float) -> np.ndarray:
        # A constant input stands for the first layer's bias.
        left, right = (np.column_stack([x / x.shape[1] ** 0.5, np.ones(len(x))]) for x in (left, right))
        cosine = left @ right.T / np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
        tangent = cosine
        for _ in range(int(choice)):
            angle = np.arccos(cosine.clip(-1, 1))
            cosine = (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi
            tangent = cosine + tangent * (1 - angle / np.pi)
        return tangent / (choice + 1)
