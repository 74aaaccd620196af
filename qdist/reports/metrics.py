"""How far estimates lie from a reference. An RMSE is over pairs i < j, or over edges, of all test conditions."""

from dataclasses import dataclass

import numpy as np

from qdist.schema.geometry import Geometry
from qdist.shadows.properties import Estimates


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


def references(labels: Estimates, shadows: Estimates) -> dict[str, Reference]:
    """Exact labels where there are any. The first entry is the property that the plots show."""
    found: dict[str, Reference] = {}
    for name in (name for name in ("correlation", "two_site", "renyi2") if name in shadows):
        exact = name in labels and bool(np.isfinite(labels[name]).any())
        found[name] = Reference(labels[name] if exact else shadows[name], exact)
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
        difference = estimates[name] - reference.values
        metrics[f"{name}_rmse{reference.suffix}"] = rms(pairs(difference))
        if name != "renyi2":
            metrics[f"{name}_rmse_edges{reference.suffix}"] = rms(pairs(difference, geometry.adjacency()))
    return metrics


def error_budget(estimates: Estimates, name: str, reference: Reference) -> dict[str, float]:
    """The error split into its sampling and model parts, and how well the error bars cover it."""
    difference, bars = pairs(estimates[name] - reference.values), pairs(estimates[f"{name}_error"])
    budget = {f"{name}_error_bar": rms(bars)}
    if f"{name}_sampling_error" in estimates:
        budget[f"{name}_sampling_error"] = sampling = rms(pairs(estimates[f"{name}_sampling_error"]))
        if reference.exact:
            budget[f"{name}_model_error"] = float(np.sqrt(max(rms(difference) ** 2 - sampling**2, 0)))
    if reference.exact:
        known = np.isfinite(difference)
        budget[f"{name}_rmse_spread"] = float(np.std([rms(row) for row in difference]))
        budget[f"{name}_coverage"] = (
            float((np.abs(difference[known]) <= 2 * bars[known]).mean()) if known.any() else np.nan
        )
    return budget
