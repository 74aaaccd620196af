"""The reverse process: ancestral and DDIM sampling, and the bound on the likelihood.

The paper's z_t = √(1 − β̄_t) z_0 + √β̄_t ε is written here as u = z_t / √β̄_t = s z_0 + ε, with the signal
level s = √((1 − β̄_t) / β̄_t). Any schedule is then a list of levels, and any subset of it is a shorter one.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from qdist.models.records.quadim.settings import Sampler

Denoise = Callable[[Tensor, float], Tensor]
"""(u, s) → the estimate of z_0: the paper's f_θ."""


def square_root_levels(steps: int) -> np.ndarray:
    """Signal levels at t = 0 … T of Diffusion-LM's schedule, 1 − β̄_t = 1 − √(t/T + 10⁻⁴), with β_t ≤ 0.999."""
    kept = 1 - np.sqrt(np.arange(steps + 1) / steps + 1e-4)
    kept = kept[0] * np.cumprod(np.concatenate([[1], np.maximum(kept[1:] / kept[:-1], 1e-3)]))
    return np.sqrt(kept / (1 - kept))


def reverse(denoise: Denoise, u: Tensor, levels: np.ndarray, sampler: Sampler, generator: torch.Generator) -> Tensor:
    """Carry u from the first of the rising `levels` to the last."""
    estimates: list[Tensor] = []
    for n in range(len(levels) - 1):
        level, following = float(levels[n]), float(levels[n + 1])
        estimates = [denoise(u, level), *estimates[: sampler.order - 1]]
        if sampler.method == "ancestral":  # Eq. 3: s·u gains a Brownian increment with drift z_0
            gain = following**2 - level**2
            kick = torch.randn(u.shape, generator=generator, device=u.device)
            u = (level * u + gain * estimates[0] + gain**0.5 * kick) / following
        else:  # DDIM is Euler's rule for du/ds = f_θ(u, s)
            weights = _adams_bashforth(levels[n::-1][: len(estimates)] - level, following - level)
            for weight, estimate in zip(weights, estimates, strict=True):
                u = u.add(estimate, alpha=weight)
    return u


def _adams_bashforth(nodes: np.ndarray, step: float) -> list[float]:
    """Weights that integrate the polynomial through values at `nodes` from 0 to `step`."""
    powers = np.arange(len(nodes))
    return (step * np.linalg.solve((nodes / step) ** powers[:, None], 1 / (powers + 1))).tolist()


def diffusion_bound(error: Callable[[Tensor], Tensor], levels: Tensor, uniform: Tensor) -> Tensor:
    """The middle term of Eq. 6, Σ_t ½ (s²_{t−1} − s²_t) ‖z_0 − f_θ‖², in nats.

    `error` maps each shot's level to its squared error. `uniform` (G, S, n) picks one step in each of n strata.
    """
    strata, steps = uniform.shape[-1], len(levels) - 1
    total = torch.zeros_like(uniform[..., 0])
    for stratum in range(strata):
        t = ((stratum + uniform[..., stratum]) / strata * steps).long().clamp(max=steps - 1) + 1
        total += 0.5 * (levels[t - 1] ** 2 - levels[t] ** 2) * error(t)
    return total * steps / strata
