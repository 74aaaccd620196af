"""What the user says of the records to import."""

from typing import Any, Literal

from pydantic import Field, field_validator

from qdist.formats.base import BitOrder, Vacancies
from qdist.schema.geometry import Edge
from qdist.schema.layout import Place
from qdist.schema.symmetries import Symmetry
from qdist.settings import Settings


class ImportSettings(Settings):
    test_fraction: float | None = Field(None, ge=0, le=1)
    split: Literal["last", "interleaved"] = "last"
    """Which conditions are the test split; `interleaved` suits a sorted sweep."""
    seed: int = Field(0, ge=0)
    """Of the split of a single state's shots."""
    alphabet: str | None = None
    """The letters of sequences that are neither nucleotides nor amino acids."""
    columns: tuple[str, ...] | None = None
    """The conditions to keep, by name; by default every column that the data show to be one."""
    count: str | None = None
    """The column that counts the shots, or `none` if each row is one."""
    bit_order: BitOrder | None = None
    merge: bool = False
    """Whether files without conditions are shots of one state."""
    one: Literal[-1, 1] | None = None
    """The eigenvalue that a bit 1 stands for; −1 in the formats that define it."""
    creg: str | None = None
    """The classical register of Qiskit's to read."""
    vacancies: Vacancies = "drop"
    """Whether a shot with an atom missing before the run is dropped, or kept with that atom as a missing token."""
    geometry: str | tuple[Edge, ...] | None = None
    place: Place | None = None
    symmetries: tuple[Symmetry, ...] | None = None

    @field_validator("columns", "symmetries", mode="before")
    @classmethod
    def _from_words(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return [] if given.lower() == "none" else [word.strip() for word in given.split(",")]
