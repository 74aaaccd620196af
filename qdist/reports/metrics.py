"""How far estimates lie from a reference. An RMSE is over pairs i < j, or over edges, of all test conditions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qdist.schema.estimate import Estimate, Estimates
from qdist.schema.geometry import Geometry


@dataclass(frozen=True)
class Reference:
    """What one property of the test conditions is compared with."""

    values: np.ndarray
    """(N, L, L)"""
    exact: bool
    """If not, these are the test shots' own estimates, and their noise is part of every difference."""

    @property
    def suffix(self) -> str:
        return "" if self.exact else "_vs_shots"


def references(labels: dict[str, np.ndarray], shadows: Estimates) -> dict[str, Reference]:
    """Exact labels where there are any. The first entry is the property that the plots show."""
    found: dict[str, Reference] = {}
    for name in (name for name in ("correlation", "two_site", "renyi2") if name in shadows):
        exact = name in labels and bool(np.isfinite(labels[name]).any())
        found[name] = Reference(labels[name] if exact else shadows[name].value, exact)
    return found


def pairs(values: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """The entries i < j of matrices (…, L, L), or those of them `among` a mask."""
    return values[..., np.triu(np.ones(values.shape[-2:], bool) if among is None else among, 1)]


def rms(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


def accuracy(estimates: Estimates, against: dict[str, Reference], geometry: Geometry) -> dict[str, float]:
    metrics = {}
    for name, reference in against.items():
        difference = estimates[name].value - reference.values
        metrics[f"{name}_rmse{reference.suffix}"] = rms(pairs(difference))
        if name != "renyi2":
            metrics[f"{name}_rmse_edges{reference.suffix}"] = rms(pairs(difference, geometry.adjacency()))
    return metrics


def error_budget(estimate: Estimate, reference: Reference) -> dict[str, float]:
    """The error split into its sampling and model parts, and how well the error bars cover it."""
    difference, bars = pairs(estimate.value - reference.values), pairs(estimate.error)
    budget = {"error_bar": rms(bars)}
    if estimate.sampling_error is not None:
        budget["sampling_error"] = sampling = rms(pairs(estimate.sampling_error))
        if reference.exact:
            budget["model_error"] = float(np.sqrt(max(rms(difference) ** 2 - sampling**2, 0)))
    if reference.exact:
        known = np.isfinite(difference)
        budget["rmse_spread"] = float(np.std([rms(row) for row in difference]))
        budget["coverage"] = float((np.abs(difference[known]) <= 2 * bars[known]).mean()) if known.any() else np.nan
    return budget


def size_of(model: Any) -> dict[str, float]:
    count = sum(parameter.numel() for parameter in model.parameters())
    return {"parameters": count} if count else {}
