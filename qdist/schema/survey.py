"""What a first look at the training shots found, for a model to be built around."""

import math

from pydantic import Field

from qdist.settings import Settings


class Fringe(Settings):
    """An oscillation of the shots along one condition."""

    condition: str
    frequency: float
    """In radians for each unit of the condition."""
    origin: float
    """The middle of its measured values. Phases are taken from there, so that they keep their digits."""


class Survey(Settings):
    fringes: tuple[Fringe, ...] = ()
    total_spin: float | None = None
    """Of states declared `su2`, the highest that the shots show, if it is clearly above the lowest possible."""
    has_missing: bool = False
    """Whether those shots have missing tokens. It is looked for only beside such a spin, whose ansatz it slows."""
    is_axial: bool = Field(False, exclude=True)
    """Whether they look like those of an XXZ antiferromagnet. It only adds a variety to the trials."""

    def notes(self) -> list[str]:
        notes = []
        for name in dict.fromkeys(fringe.condition for fringe in self.fringes):
            periods = [f"{math.tau / fringe.frequency:.3g}" for fringe in self.fringes if fringe.condition == name]
            notes.append(f"the shots oscillate along {name}, with periods of about {', '.join(periods)}")
        if self.total_spin is not None:
            notes.append(f"the shots show a total spin of up to {self.total_spin:g}, which is not the lowest")
        return notes
