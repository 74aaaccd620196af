"""Models of quantum states side by side: all that their report shows."""

from dataclasses import dataclass

import numpy as np

from qdist.reports.consistency import beside_shadows
from qdist.reports.metrics import Reference
from qdist.reports.page import number
from qdist.schema.space import RecordSpace


@dataclass(frozen=True)
class ModelResult:
    metrics: dict[str, float]
    values: np.ndarray
    """The shown property of each test condition (N, L, L)."""
    error_by_samples: dict[int, float]
    read_out: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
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

    @property
    def about(self) -> str:
        space = self.space
        return (
            f"{space.sites} sites, measured with {space.povm}; {len(self.conditions)} test states. "
            f"What the models may assume: {', '.join(space.symmetries) or 'nothing'}."
        )

    def findings(self) -> list[str]:
        found = [
            f"{name} predicts the test states' two-site correlations with an RMSE of "
            f"{number(model.metrics[self.headline])} over all pairs."
            for name, model in self.models.items()
        ]
        wording = {
            "training mean": "Guessing the mean of the training states",
            "test shots": "Measuring each test state",
        }
        if others := [
            f"{wording[name]} gives {number(row[self.headline])}."
            for name, row in self.baselines.items()
            if self.headline in row
        ]:
            found.append(" ".join(others))
        found += [line for name, model in self.models.items() for line in beside_shadows(name, model.metrics)]
        if not self.reference.exact:
            found.append(
                "This dataset has no exact values, so errors are taken against the test shots and include their noise."
            )
        return found
