"""The default QuaDiM network for qubits: a noisy latent is vague evidence on its qubit."""

import numpy as np
from torch import Tensor, nn

from qdist.models.records.base import Noise
from qdist.models.records.bloch.network import BlochNetwork, Context
from qdist.models.records.quadim.posterior import PosteriorDenoiser
from qdist.models.records.quadim.settings import QuadimSettings
from qdist.schema.space import RecordSpace


class BlochDenoiser(PosteriorDenoiser):
    def __init__(self, space: RecordSpace, settings: QuadimSettings) -> None:
        super().__init__(space.tokens)
        self.tokens.requires_grad_(False)  # a regular simplex already treats all outcomes alike
        self.network = BlochNetwork(space, settings.bloch)

    def prepare(self, conditions: np.ndarray) -> None:
        self.network.moments.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return self.network.hidden_matrices()

    def encode(self, conditions: Tensor, noise: Noise | None = None) -> Context:
        return self.network.encode(conditions, noise)

    def log_prior(self, own: Tensor, level: Tensor, context: Context) -> Tensor:
        likelihoods = own.permute(0, 2, 3, 1).softmax(2)
        return self.network(likelihoods, context).clamp(min=1e-20).log().permute(0, 3, 1, 2)

    def loss(self, records: Tensor, context: Context, noise: Noise) -> Tensor:
        return 3 * super().loss(records, context, noise) + self.network.pair_loss(context, records)
