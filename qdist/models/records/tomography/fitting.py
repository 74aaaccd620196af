"""Maximising the likelihood of one shape of state."""

from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from qdist.models.records.tomography.ansatz import Ansatz, channels
from qdist.models.records.tomography.likelihood import Likelihood

_ROUNDS = (20, 30, 50, 100)
"""Steps between changes of gauge. The last is repeated: a direction that few shots see takes a long memory."""
_WEAKEST = 0.1
"""Schmidt values below this are not made up for."""


@dataclass(frozen=True)
class Fitted:
    ansatz: Ansatz
    loss: float
    """Minus the logarithm of the posterior, of all shots together."""
    work: float


def fitted(start: Ansatz, shots: Likelihood, most_steps: int, *, is_isotropic: bool = False) -> Fitted:
    """By L-BFGS, until a round gains little beside what the noise of the shots moves the optimum by."""
    enough = 0.02 + 0.004 * start.shape.freedom(len(start.tensors))
    found, lengths = Fitted(start, np.inf, 0), chain(_ROUNDS, repeat(_ROUNDS[-1]))
    while most_steps > 0:
        length = min(next(lengths), max(most_steps, _ROUNDS[0]))
        before, (ansatz, loss, steps) = found, _round(found.ansatz, shots, length, is_isotropic)
        found, most_steps = Fitted(ansatz, loss, before.work + steps * shots.work(start.shape)), most_steps - length
        if before.loss - loss < enough * length / _ROUNDS[-1]:
            break
    return found


def log_likelihoods(ansatz: Ansatz, shots: Likelihood) -> np.ndarray:
    """Of each shot (M,)."""
    tensors = [torch.from_numpy(tensor).to(torch.complex64) for tensor in ansatz.tensors]
    return shots.each(tensors, channels(torch.from_numpy(ansatz.noise)))


def _round(start: Ansatz, shots: Likelihood, steps: int, is_isotropic: bool) -> tuple[Ansatz, float, int]:
    """The steps are scaled so that each changes the state about equally, as a natural gradient's are."""
    isometries, values = start.schmidt_form()
    scales = [
        np.hypot(own, _WEAKEST)[:, None, None] ** -1 + 0 * t.real for own, t in zip(values, isometries, strict=True)
    ]
    isometries[0], scales[0] = values[0][:, None, None] * isometries[0], np.ones(isometries[0].shape)
    count, sizes = len(shots.records), [tensor.size for tensor in isometries]
    origin, scale = (torch.from_numpy(np.concatenate([t.ravel() for t in part])) for part in (isometries, scales))
    # The prior's curvature, and about what the shots add to it.
    curvatures = 1 + count * np.r_[0.3 * len(sizes), np.full(len(sizes), 2e-4)][:, None] * [1, 0.2, 0.2, 0.2, 0.2]
    of_noise = torch.from_numpy(curvatures**-0.5 * (np.eye(5)[0] if is_isotropic else 1))

    def moved(step: Tensor) -> tuple[list[Tensor], Tensor]:
        flat = origin + scale * count**-0.5 * torch.view_as_complex(step[: 2 * sum(sizes)].view(-1, 2))
        tensors = [part.view(own.shape) for part, own in zip(flat.split(sizes), isometries, strict=True)]
        return tensors, torch.from_numpy(start.noise) + of_noise * step[2 * sum(sizes) :].view(of_noise.shape)

    def loss_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            tensors, noise = moved(step := torch.tensor(numbers, requires_grad=True))
            total = shots.total(start.shape, [tensor.to(torch.complex64) for tensor in tensors], channels(noise))
            loss = noise.square().sum() / 2 - total
            return loss.item(), torch.autograd.grad(loss, step)[0].numpy()

    options = {"maxiter": steps, "maxfun": 2 * steps, "maxcor": 40, "ftol": 1e-5 / count, "gtol": 0}
    zeros = np.zeros(2 * sum(sizes) + of_noise.numel())
    found = minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=options)
    tensors, noise = moved(torch.from_numpy(found.x))
    return replace(start, tensors=[tensor.numpy() for tensor in tensors], noise=noise.numpy()), found.fun, found.nfev
