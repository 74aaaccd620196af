"""Muon on the hidden matrices and AdamW on the rest, as the single optimizer that DeepSpeed takes.

torch.optim.Muon orthogonalises in bfloat16, one matrix at a time, which is slow on a CPU without that type.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from qdist.training.settings import Training

_MOMENTUM = 0.95


class MuonAdamW(torch.optim.AdamW):
    def __init__(self, parameters: Sequence[nn.Parameter], hidden: Sequence[nn.Parameter], training: Training) -> None:
        muon = {id(p) for p in hidden} if training.optimizer == "muon" else set()
        rest = [p for p in parameters if id(p) not in muon]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": training.weight_decay},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
            {"params": [p for p in parameters if id(p) in muon], "weight_decay": training.weight_decay},
        ]
        self.hidden = groups[-1]["params"]
        super().__init__(
            [group for group in groups if group["params"]],
            lr=training.learning_rate,
            betas=(0.9, 0.99),
            eps=training.epsilon,
            fused=True,
        )

    def step(self, closure: Any = None) -> Any:
        muon = self.param_groups[-1]
        by_shape = defaultdict(list)
        for parameter in self.hidden:
            if parameter.grad is not None:
                by_shape[parameter.shape].append(parameter)
        with torch.no_grad():
            for shape, parameters in by_shape.items():
                updates = _orthogonalise(torch.stack([self._nesterov(parameter) for parameter in parameters]))
                torch._foreach_mul_(parameters, 1 - muon["lr"] * muon["weight_decay"])
                # This scale gives the update AdamW's size, so that one learning rate serves both.
                torch._foreach_add_(parameters, updates.unbind(), alpha=-muon["lr"] * 0.2 * max(shape[-2:]) ** 0.5)
        super().step()

    def _nesterov(self, parameter: Any) -> Tensor:
        """Also takes the gradient away, so that AdamW passes this parameter over."""
        gradient, parameter.grad = parameter.grad, None
        state = self.state[parameter]
        if not state:
            state.update(step=torch.zeros((), device=parameter.device), momentum=torch.zeros_like(parameter))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push all singular values of (…, m, n) towards 1 with Jordan's quintic Newton–Schulz iteration."""
    if matrices.ndim > 3:
        return _orthogonalise(matrices.flatten(0, -3)).reshape(matrices.shape)
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


def learning_rate(step: int, training: Training) -> float:
    """A short warm-up, a plateau, and a straight decay over the second half; or a cosine after the warm-up."""
    warm_up, done = min(100, training.steps / 10), step / training.steps
    decay = 2 * (1 - done) if training.schedule == "plateau" else (1 + math.cos(math.pi * done)) / 2
    return training.learning_rate * min(1, (step + 1) / warm_up, decay)
