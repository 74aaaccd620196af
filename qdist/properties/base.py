"""What a property knows: its sites, its range, its labels, and its value from shots or from a state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from qdist.errors import QdistError
from qdist.moments.base import Moments, Quantity
from qdist.properties.states import State
from qdist.schema.geometry import MAX_SITES, Geometry

MAX_COUNTED = 6
"""Sites whose joint tokens fit in a table, and whose Pauli strings any state can list."""
MAX_MEASURED = 14
"""Sites of which shots give an entropy or a fidelity. A matrix product state gives those of any number."""
Sites = tuple[int, ...]


class Property(ABC):
    """One thing that is asked for by name. It has one value, or one for each of its `labels`."""

    name: ClassVar[str]
    """Of the result that holds all of its kind, side by side."""
    labels_name: ClassVar[str | None] = None
    """Under which a result's file lists what each is of."""
    symbol: ClassVar[str] = "{}"
    """How a label is shown."""
    is_linear: ClassVar[bool] = True
    """In the state. If not, shots may not be averaged one by one."""
    is_entropy: ClassVar[bool] = False
    """Whether it is −ln of what the shots estimate without bias."""
    is_intensity: ClassVar[bool] = False
    """Whether it is the mean square of a sum over the sites, which order makes many times larger."""
    sites: Sites

    @classmethod
    @abstractmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        """From one of the things that a user gave, for a system of so many sites."""

    @classmethod
    def read_on(cls, given: Any, geometry: Geometry) -> list[Self]:
        """The same, where the places of the sites are known."""
        return cls.read(given, geometry.sites)

    @classmethod
    def is_one(cls, given: Any) -> bool:
        """Whether it is one such thing, and no list of them."""
        return not isinstance(given, list | tuple | range | np.ndarray)

    @property
    @abstractmethod
    def labels(self) -> list[str]: ...

    @property
    @abstractmethod
    def bounds(self) -> tuple[Any, Any]:
        """The least and the most that a state can give: two numbers, or two arrays with one for each label."""

    @abstractmethod
    def of_state(self, state: State) -> Any:
        """Its exact value, or values."""

    @property
    def is_wide(self) -> bool:
        """Whether it needs the joint state of more than `MAX_COUNTED` sites."""
        return False

    @property
    def is_unbiased(self) -> bool:
        """Whether shots estimate it without bias; an entropy, as its purity."""
        return self.is_linear or self.is_entropy

    @property
    def places(self) -> dict[str, np.ndarray]:
        """Of a function in space: where each of its values lies, under the key that a result gives this."""
        return {}

    def telling(self, values: np.ndarray) -> list[int]:
        """Which of its values (N, labels) a plot follows along a sweep."""
        return list(range(len(self.labels)))

    def normalised(self, values: np.ndarray) -> np.ndarray:
        """Its values (N, labels), with any sum that they must have."""
        return values

    def also_as(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Other shapes in which a result gives its values (N, labels), and their errors."""
        return {}

    @property
    def wanted(self) -> str:
        """What a message calls it."""
        return self.symbol.format(f"{self.labels[0]:.60}")


class LocalProperty(Property):
    """A function of the reduced state of some sites."""

    needs_all_bases: ClassVar[bool] = True

    @property
    def is_wide(self) -> bool:
        return len(self.sites) > MAX_COUNTED

    @abstractmethod
    def of_moments(self, moments: Moments) -> list[Quantity]:
        """One for each label, from the shots of its sites."""

    @property
    def labels(self) -> list[str]:
        return [spelt(self.sites)]


@dataclass(frozen=True)
class BipartiteProperty(LocalProperty):
    """One of two subsystems, written as 0,1:2."""

    parts: tuple[Sites, Sites]
    most_sites: ClassVar[int] = MAX_SITES

    @classmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        parts: Sequence[str | Sequence[int]] = given.split(":") if isinstance(given, str) else given
        if np.isscalar(parts) or len(parts) != 2:
            raise QdistError(f"{given!r} must be two subsystems; write them as 0,1:2.")
        first, second = (subsystem(part, sites) for part in parts)
        subsystem(first + second, sites, cls.most_sites)
        return [cls((first, second))]

    @property
    def sites(self) -> Sites:  # type: ignore[override]
        return self.parts[0] + self.parts[1]

    @property
    def labels(self) -> list[str]:
        return [spelt(*self.parts)]


def subsystem(item: str | Sequence[int], sites: int, most: int = MAX_SITES) -> Sites:
    words = item.replace(",", " ").split() if isinstance(item, str) else [str(site) for site in np.ravel(item)]
    if [word.lower() for word in words] == ["all"]:
        words = list(map(str, range(sites)))
    # 01 could be site 1, or sites 0 and 1.
    if (
        not words
        or not all(word.isdecimal() and word == str(int(word)) for word in words)
        or len(set(words)) < len(words)
    ):
        raise QdistError(f"the subsystem {item!r} must list different site numbers, as in 0,1,2, or be all.")
    if len(words) > most:
        raise QdistError(f"the subsystem {item!r:.60} is past the limit of {most} sites; ask for a smaller one.")
    listed = tuple(map(int, words))
    require_sites(f"the subsystem {item!r}", listed, sites)
    return listed


def require_sites(what: str, named: Sequence[int], sites: int) -> None:
    if named and max(named) >= sites:
        raise QdistError(f"{what} names site {max(named)}; the sites are numbered 0 to {sites - 1}.")


def spelt(*parts: Sites) -> str:
    return " : ".join(" ".join(map(str, sites)) for sites in parts)
