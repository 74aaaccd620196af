"""The `model.*` settings of `dynamics`, and the data that it can take."""

from typing import Any

from pydantic import Field, field_validator

from qdist.errors import QdistError
from qdist.schema.conditions import time_column
from qdist.schema.space import RecordSpace
from qdist.settings import Settings

MOST_DENSITY_SITES, MOST_DENSE_SITES, MOST_CHAIN_SITES = 8, 12, 64


class DynamicsSettings(Settings):
    time: str | None = None
    """The condition that is the time, if it is not named `t` or `time`."""
    terms: tuple[str, ...] = ()
    """The Hamiltonian's, each with a coefficient of its own. By default all on one and two sites."""
    reach: int | None = Field(None, ge=0)
    """The most edges between two coupled sites. By default any up to 12 sites, and 1 beyond."""
    bond: int = Field(48, ge=8, le=256)
    """Of a long chain's matrix product."""
    restarts: int | None = Field(None, ge=0, le=1000)
    """The most random starts that are tried while the best fit misses the shots. By default more for fewer sites."""
    members: int = Field(16, ge=4, le=256)
    """Draws of the parameters, whose spread is that of a prediction."""

    @field_validator("terms", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return [part for part in given.split(",") if part.strip()] if isinstance(given, str) else given

    def restarts_for(self, sites: int) -> int:
        usual = 40 if sites <= 5 else 16 if sites <= MOST_DENSITY_SITES else 4
        return usual if self.restarts is None else self.restarts

    def time_in(self, space: RecordSpace) -> int:
        """Its column. Data that the model cannot take is refused."""
        names = space.geometry.condition_names
        if (column := time_column(names, self.time)) is None:
            raise QdistError(
                f"dynamics needs the time as a condition named {self.time or 't or time'}, and the data has "
                f"{', '.join(names)[:200] or 'no conditions'}; name it with model.time=NAME."
            )
        if space.alphabet or space.sites > (MOST_CHAIN_SITES if space.geometry.is_chain else MOST_DENSE_SITES):
            raise QdistError(
                f"dynamics takes up to {MOST_DENSE_SITES} qubits, or a chain of {MOST_CHAIN_SITES}, and not these "
                f"{space.sites} sites; use another --model."
            )
        return column
