"""`graph`: a graph network that regresses the moments of sites and pairs on the training states' shadows."""

import numpy as np
from torch import Tensor, nn

from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch, Regressor
from qdist.models.records.bloch.moments import EncoderSettings, MomentNetwork
from qdist.models.records.bloch.training import bloch_training, encoder_defaults
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides


class GraphRegressor(Regressor):
    settings_type = EncoderSettings
    takes_missing = True

    def __init__(self, space: RecordSpace, settings: EncoderSettings) -> None:
        super().__init__(space, settings)
        self.moments, self.augment = MomentNetwork(space, settings), SpinRotations(space)

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        return encoder_defaults(space)

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: EncoderSettings, shots: int) -> Overrides:
        return {**bloch_training(space, shots), "steps": 800, "group": 256, "batch": 2048, "validate_every": 100}

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        self.moments.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return self.moments.hidden_matrices()

    def loss(self, batch: Batch) -> Tensor:
        return self.moments.loss(self.moments(batch.conditions, batch.noise), self.augment(batch))

    def predict(self, conditions: Tensor) -> np.ndarray:
        return self.moments(conditions[None]).pair_paulis()
