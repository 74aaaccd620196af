"""A model against shots that it never saw. No exact value is needed."""

import numpy as np

from qdist.reports.metrics import pairs, rms
from qdist.schema.estimate import Estimate, Estimates

_CLEAR = 4  # standard errors


def against_shots(predicted: Estimates, measured: Estimates, uncorrected: Estimates) -> dict[str, float]:
    """Over the two-site averages and purities. Their difference holds the shots' known noise, and the model's error."""
    shown = "correlation" if "correlation" in predicted else "two_site"
    scores = np.hstack([_squared_scores(predicted[n], measured[n]) for n in (shown, "purity") if n in predicted])
    if not (count := np.isfinite(scores).sum()):
        return {}
    # Pairs share shots, so they count for fewer than they are.
    spread = np.sqrt(6 / count)
    noise = rms(pairs(measured[shown].error))
    excess = rms(pairs(uncorrected[shown].value - measured[shown].value)) ** 2 - noise**2
    return {
        "held_out_chi_square": float(np.nanmean(scores)),
        "held_out_chi_square_limit": 1.1 + _CLEAR * spread,
        "held_out_model_error": float(np.sqrt(max(excess, 0) + spread * noise**2)),
        "held_out_shot_noise": noise,
    }


def _squared_scores(predicted: Estimate, measured: Estimate) -> np.ndarray:
    return pairs((predicted.value - measured.value) ** 2) / pairs(predicted.variance + measured.variance).clip(1e-12)


def beside_shadows(name: str, metrics: dict[str, float]) -> list[str]:
    if "held_out_model_error" not in metrics:
        return []
    error, noise = metrics["held_out_model_error"], metrics["held_out_shot_noise"]
    return [
        f"On pairs, {name} is {'better' if error < noise else 'not shown to be better'} than the held-out shots' raw "
        f"shadows: its own error is up to about {error:.2g}, and their noise is {noise:.2g}."
    ]
