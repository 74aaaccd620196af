"""Everything that a report shows."""

from dataclasses import dataclass

import numpy as np

from qdist.reports.metrics import Reference
from qdist.schema.space import RecordSpace


@dataclass(frozen=True)
class ModelResult:
    metrics: dict[str, float]
    values: np.ndarray
    """The shown property of each test condition (N, L, L)."""
    error_by_samples: dict[int, float]
    history: list[dict[str, float]]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    dataset_name: str
    space: RecordSpace
    conditions: list[int]
    """The test conditions' numbers in the dataset."""
    shown: str
    """The property that the plots show."""
    reference: Reference
    noise_of_one_shot: float
    """The shot-noise floor for M samples is this over √M."""
    models: dict[str, ModelResult]
    baselines: dict[str, dict[str, float]]

    @property
    def headline(self) -> str:
        """The key of the metric that ranks the models."""
        return f"{self.shown}_rmse{self.reference.suffix}"
