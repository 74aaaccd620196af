"""What held-out shots say of a model's error on some properties."""

from qdist.properties.asked import Properties
from qdist.schema.estimate import Estimates
from qdist.schema.space import RecordSpace
from qdist.settings import Settings
from qdist.uncertainty.calibration import Calibration, calibrate
from qdist.uncertainty.ensembles import SpreadScale, scaled


class ModelError(Settings):
    scale: SpreadScale | None
    """Of an ensemble's spread."""
    calibration: Calibration
    """Of the error that no spread shows."""

    @classmethod
    def fitted(
        cls, predicted: Estimates, measured: Estimates, scale: SpreadScale | None, space: RecordSpace, asked: Properties
    ) -> "ModelError":
        """From the predictions for the held-out conditions, and the estimates of their shots."""
        if scale is None:
            return cls(scale=None, calibration=calibrate(predicted, measured, space, asked))
        rest = calibrate(scaled(predicted, scale), measured, space, asked, only_if_clear=True)
        return cls(scale=scale, calibration=rest.model_copy(update={"resolved": scale.resolved}))


class StoredError(Settings):
    """A run's uncertainty.json: the error on all pairs, which depends on no question."""

    weights_sha256: str
    of_pairs: ModelError
