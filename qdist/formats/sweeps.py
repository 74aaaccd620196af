"""W&B's sweep files."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from qdist.settings import Settings

Distribution = Literal[
    "constant", "categorical", "uniform", "int_uniform", "q_uniform", "log_uniform_values", "log_uniform", "normal"
]


class Parameter(Settings):
    value: Any = None
    values: tuple[Any, ...] | None = Field(None, min_length=1)
    distribution: Distribution | None = None
    min: int | float | None = None
    max: int | float | None = None
    q: float = Field(1, gt=0)
    mu: float = 0
    sigma: float = Field(1, gt=0)

    @property
    def kind(self) -> Distribution:
        """As W&B infers it."""
        whole = isinstance(self.min, int) and isinstance(self.max, int)
        listed: Distribution | None = (
            "categorical" if self.values else "constant" if "value" in self.model_fields_set else None
        )
        return listed or self.distribution or ("int_uniform" if whole else "uniform")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        ranged = self.min is not None and self.max is not None and self.min < self.max
        if self.kind.endswith(("uniform", "uniform_values")) and not ranged:
            raise ValueError("give a value, a list of values, or a min below a max")
        if self.kind == "log_uniform_values" and (self.min or 0) <= 0:
            raise ValueError("log_uniform_values needs a positive min")
        return self


class Metric(Settings):
    name: Literal["validation_loss"]
    """The test split is never read."""
    goal: Literal["minimize"] = "minimize"


class SweepFile(Settings):
    method: Literal["grid", "random", "bayes"]
    metric: Metric = Metric(name="validation_loss")
    parameters: tuple[tuple[str, Parameter], ...]
    """By dotted name."""
    run_cap: int | None = Field(None, ge=1, le=100_000)
    name: str | None = None
    description: str | None = None
    project: str | None = None
    entity: str | None = None
    program: str | None = None
    command: tuple[Any, ...] = ()
    """For W&B's agent; `qdist sweep` runs neither."""

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.method != "grid" and not self.run_cap:
            raise ValueError(f"a {self.method} sweep never ends by itself; add run_cap")
        for name, parameter in self.parameters:
            if self.method == "grid" and parameter.kind not in ("constant", "categorical", "int_uniform"):
                raise ValueError(f"a grid needs a list of values for {name}")
        return self


def leaves(parameters: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested parameters by their dotted names."""
    for name, given in parameters.items():
        if isinstance(given, dict) and isinstance(given.get("parameters"), dict):
            yield from leaves(given["parameters"], f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", given
