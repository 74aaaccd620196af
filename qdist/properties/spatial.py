"""Order in space: connected correlations by displacement, the structure factor, and the staggered magnetisation.

Each is of one Pauli operator σ on all sites, or the mean over several, and is a sum over pairs of sites.
"""

import re
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from qdist.errors import QdistError
from qdist.properties import displacements
from qdist.properties.base import Property, Sites
from qdist.properties.pair_sums import PairSums, Waves
from qdist.properties.states import State
from qdist.schema.geometry import Geometry, chain_edges
from qdist.schema.pauli import LETTERS

_DECIMAL = r"(?:\d+\.?\d*|\.\d+)"
_ANGLE = re.compile(rf"([-+]?)({_DECIMAL})?(\*?(?:pi|π))?(?:/({_DECIMAL}))?")


@dataclass(frozen=True)
class SpatialProperty(Property):
    letters: str
    """Of the axes that it is the mean over."""
    geometry: Geometry = field(repr=False)
    called: ClassVar[str]
    is_connected: ClassVar[bool] = False
    """Whether it sums ⟨σ_i σ_j⟩ − ⟨σ_i⟩⟨σ_j⟩, and not ⟨σ_i σ_j⟩."""

    @classmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        return cls.read_on(given, Geometry(sites=sites, edges=chain_edges(sites)))

    @classmethod
    def read_on(cls, given: Any, geometry: Geometry) -> list[Self]:
        letters = given.strip().upper() if isinstance(given, str) else ""
        if not letters or set(letters) - set("XYZ") or len(set(letters)) < len(letters):
            raise QdistError(
                f"{cls.called} is asked for by its axis, not by {given!r:.60}; write Z, or XYZ for the mean of three."
            )
        if geometry.sites < 2:
            raise QdistError(f"{cls.called} needs two sites or more, and there is one; use --observable.")
        return [cls("".join(sorted(letters)), geometry)]

    @property
    @abstractmethod
    def sums(self) -> PairSums: ...

    @property
    def axes(self) -> list[int]:
        return [LETTERS.index(letter) for letter in self.letters]

    @property
    def sites(self) -> Sites:  # type: ignore[override]
        return tuple(range(self.geometry.sites))

    @property
    def is_unbiased(self) -> bool:
        return True

    @property
    def labels(self) -> list[str]:
        return [self.letters]

    @property
    def wanted(self) -> str:
        return f"{self.called} along {self.letters}"

    def of_state(self, state: State) -> np.ndarray:
        paulis, sums, values = state.pair_paulis(), self.sums, []
        for axis in self.axes:
            means = paulis[:, 0, axis, 0]
            products = paulis[..., axis, axis] - self.is_connected * np.outer(means, means)
            values.append(np.column_stack([products, means])[*sums.pairs.T])
        return sums(np.mean(values, 0))


class Connected(SpatialProperty):
    """G(d): the mean of ⟨σ_i σ_j⟩ − ⟨σ_i⟩⟨σ_j⟩ over the pairs at each displacement d.

    Sites that have edges and no positions are taken by their distance on the graph.
    """

    name, labels_name, symbol, bounds = "connected", "connected_names", "G({})", (-1, 1)
    called, is_linear, is_connected = "a connected correlation", False, True

    @classmethod
    def read_on(cls, given: Any, geometry: Geometry) -> list[Self]:
        found = super().read_on(given, geometry)
        if not geometry.edges and not geometry.positions:
            raise QdistError(
                "correlations by displacement need the sites' positions or edges, and this geometry has neither; "
                "import the shots with one, or ask for all pairs."
            )
        return found

    @property
    def _grouped(self) -> displacements.Grouped:
        has_points = displacements.points_of(self.geometry) is not None
        return (displacements.by_displacement if has_points else displacements.by_distance)(self.geometry)

    @property
    def sums(self) -> PairSums:
        pairs, starts, _ = self._grouped
        return PairSums(pairs, np.repeat(1 / np.diff(starts), np.diff(starts)), starts)

    @property
    def places(self) -> dict[str, np.ndarray]:
        places = self._grouped.places
        return {"displacements" if places.ndim == 2 else "distances": places}

    @cached_property
    def labels(self) -> list[str]:
        if (places := self._grouped.places).ndim == 1:
            return [f"{self.letters} at distance {distance}" for distance in places]
        return [f"{self.letters} at ({x:.4g}, {y:.4g})" for x, y in places]

    def telling(self, values: np.ndarray) -> list[int]:
        """The nearest pairs, and those a quarter of the way across, if possible along x."""
        places = self._grouped.places
        lengths = places if places.ndim == 1 else np.linalg.norm(places, axis=1)
        aside = 0 if places.ndim == 1 else np.abs(places[:, 1])
        return sorted({int(lengths.argmin()), int((np.abs(lengths - lengths.max() / 4) + aside).argmin())})


@dataclass(frozen=True)
class StructureFactor(SpatialProperty):
    """S(k) = Σ_ij cos(k·(r_i − r_j)) ⟨σ_i σ_j⟩ / L, with the terms i = j."""

    wavevector: tuple[float, float] | None = None
    """By default, a grid of them."""
    name, labels_name, symbol, called = "structure_factor", "structure_factor_names", "S({})", "a structure factor"
    is_intensity = True

    @classmethod
    def read_on(cls, given: Any, geometry: Geometry) -> list[Self]:
        """From 'Z', 'Z@pi,pi' or ('Z', (kx, ky))."""
        components = None
        if cls._is_placed(given):
            given, components = given[0], np.ravel(given[1]).tolist()
        elif isinstance(given, str) and "@" in given:
            given, _, written = given.partition("@")
            components = written.strip(" ()[]").split(",")
        (found,) = super().read_on(given, geometry)
        if (points := displacements.points_of(geometry)) is None:
            raise QdistError(
                "a structure factor needs the sites' positions, and this geometry is no chain or square lattice and "
                "has none; import the shots with positions, or ask for --connected or --staggered."
            )
        return [found if components is None else cls(found.letters, geometry, _wavevector(components, points))]

    @classmethod
    def is_one(cls, given: Any) -> bool:
        return cls._is_placed(given) or super().is_one(given)

    @staticmethod
    def _is_placed(given: Any) -> bool:
        return isinstance(given, tuple) and len(given) == 2 and not isinstance(given[1], str)

    @property
    def _points(self) -> np.ndarray:
        points = displacements.points_of(self.geometry)
        assert points is not None
        return points

    @cached_property
    def wavevectors(self) -> np.ndarray:
        return np.array([self.wavevector]) if self.wavevector else displacements.wavevector_grid(self._points)

    @property
    def sums(self) -> PairSums:
        pairs, starts, steps = displacements.by_exact_displacement(self.geometry)
        waves = Waves(self.wavevectors, self._points, steps)
        return PairSums(pairs, np.full(len(pairs), 2 / self.geometry.sites), starts, 1, waves)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, self.geometry.sites

    @property
    def places(self) -> dict[str, np.ndarray]:
        return {"wavevectors": self.wavevectors}

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.letters} at ({x:.4g}, {y:.4g}) pi" for x, y in self.wavevectors / np.pi]

    def telling(self, values: np.ndarray) -> list[int]:
        """The highest peak away from k = 0, around which a uniform magnetisation has its own."""
        lengths = np.linalg.norm(self.wavevectors, axis=1)
        is_away = lengths >= min(np.pi / 3, lengths.max())
        heights = np.where(is_away, np.nan_to_num(values).max(0), -np.inf).round(6)
        return [len(heights) - 1 - int(heights[::-1].argmax())]


class Staggered(SpatialProperty):
    """⟨m_s⟩, for m_s = Σ_i ε_i σ_i / L and the sublattices' signs ε. It is 0 where both patterns are as likely."""

    name, labels_name, symbol, bounds = "staggered", "staggered_axes", "<m_s>({})", (-1, 1)
    called = "a staggered magnetisation"

    @classmethod
    def read_on(cls, given: Any, geometry: Geometry) -> list[Any]:
        """With its square."""
        (found,) = super().read_on(given, geometry)
        displacements.sublattice_signs(geometry)
        return [found, StaggeredSquared(found.letters, geometry)]

    @property
    def sums(self) -> PairSums:
        sites = self.geometry.sites
        alone = np.column_stack([np.arange(sites), np.full(sites, sites)])
        return PairSums.of_one_group(alone, displacements.sublattice_signs(self.geometry) / sites)


class StaggeredSquared(SpatialProperty):
    """⟨m_s²⟩ = Σ_ij ε_i ε_j ⟨σ_i σ_j⟩ / L², which is 1 for either pattern and 1/L for random outcomes."""

    name, symbol, bounds, called = "staggered_squared", "<m_s²>({})", (0, 1), Staggered.called
    is_intensity = True

    @property
    def sums(self) -> PairSums:
        sites, signs = self.geometry.sites, displacements.sublattice_signs(self.geometry)
        first, second = np.triu_indices(sites, 1)
        weights = 2 * signs[first] * signs[second] / sites**2
        return PairSums.of_one_group(np.column_stack([first, second]), weights, 1 / sites)


def _wavevector(components: list[Any], points: np.ndarray) -> tuple[float, float]:
    """One component is enough for sites on a line along x."""
    numbers = [_angle(component) for component in components]
    if len(numbers) == 1 and not np.ptp(points[:, 1]):
        numbers.append(0)
    if len(numbers) != 2 or not np.isfinite(numbers).all():
        raise QdistError(
            f"the wavevector {','.join(map(str, components))!r:.60} must be kx and ky, in radians a spacing; write it "
            "as in Z@pi,pi or Z@2pi/3,0."
        )
    return numbers[0], numbers[1]


def _angle(given: Any) -> float:
    """NaN if it is none."""
    if isinstance(given, int | float):
        return float(given)
    match = _ANGLE.fullmatch(str(given).lower().replace(" ", ""))
    if not match or not (match[2] or match[3]) or not (divisor := float(match[4] or 1)):
        return np.nan
    return float(match[1] + (match[2] or "1")) * (np.pi if match[3] else 1) / divisor
