"""Functions of a displacement or of a wavevector: as a map, or as a curve where the sites lie on a line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import FigureBase
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from scipy.spatial import KDTree

from qdist.reports.estimate_plots import Curves, Source, curves_size, draw_curve, draw_curves
from qdist.reports.plots import Figure
from qdist.schema.estimate import Estimate

_PANEL = 3.3  # inches
_AXES = {"displacements": ("x (spacings)", "y (spacings)"), "wavevectors": ("kx / π", "ky / π")}


@dataclass(frozen=True)
class Field:
    """One property of one state, at n places."""

    name: str
    title: str
    key: str
    """What the places are: displacements, distances or wavevectors."""
    places: np.ndarray
    """(n, 2), with one of each two opposites; or distances (n,)."""
    estimate: Estimate
    bounds: tuple[float, float]
    source: Source

    @property
    def points(self) -> np.ndarray:
        """(n, 2), in the axes' units."""
        points = self.places if self.places.ndim == 2 else np.column_stack([self.places, 0 * self.places])
        return points / np.pi if self.key == "wavevectors" else points


def spatial_figure(rows: Sequence[Sequence[Field]], xlabel: str = "", drawn: Sequence[Curves] = ()) -> Figure:
    """A row of panels for each property, on one scale; and below them any curves."""
    width, height = curves_size(drawn) if drawn else (0, 0)
    heights = [_PANEL] * len(rows) + [height] * bool(drawn)
    figure = Figure((max(width, 1.4 + _PANEL * max(map(len, rows))), sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for part, fields in zip(parts, rows, strict=False):
        _draw_row(part, fields)
    if drawn:
        draw_curves(parts[-1], xlabel, drawn)
    return figure


def _draw_row(figure: FigureBase, fields: Sequence[Field]) -> None:
    first, axes = fields[0], figure.subplots(1, len(fields), sharey=True, squeeze=False)[0]
    labels, is_extended = _AXES.get(first.key, ("distance (edges)", "")), first.points.any(0)
    for axis, field in zip(axes, fields, strict=True):
        axis.set_title(field.title, fontsize=9)
    if not is_extended.all():
        along = int(is_extended.argmax())
        for axis, field in zip(axes, fields, strict=True):
            values, bounds = [(field.name, field.estimate)], np.c_[list(field.bounds)]
            draw_curve(axis, Curves(field.points[:, along], values, bounds, field.source, False), 0)
            axis.axhline(0, color="0.8", linewidth=0.7, zorder=0)
            axis.xaxis.set_major_locator(MaxNLocator(5, integer=first.key != "wavevectors", min_n_ticks=1))
            axis.set_xlabel(labels[along])
        axes[0].set_ylabel(f"{first.name}, ± 2 errors")
        return
    scale = _colour_scale(fields)
    for axis, field in zip(axes, fields, strict=True):
        cells = _draw_map(axis, field, scale)
        axis.set_xlabel(labels[0])
    axes[0].set_ylabel(labels[1])
    bar = figure.colorbar(cells, cax=axes[-1].inset_axes((1.05, 0, 0.05, 1)))
    bar.ax.set_title(first.name, fontsize=9)
    if isinstance(scale, LogNorm):
        bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _colour_scale(fields: Sequence[Field]) -> Normalize:
    """Logarithmic for a structure factor, whose peaks may be L times its background."""
    values = np.nan_to_num([field.estimate.value for field in fields])
    most = max(np.abs(values).max(), 1e-3)
    if fields[0].bounds[0] < 0:
        return Normalize(-most, most)
    return LogNorm(np.clip(values.min(), 0.03, 0.1), max(most, 1), clip=True)


def _draw_map(axis: Axes, field: Field, scale: Normalize) -> PolyCollection:
    points, found = np.concatenate([field.points, -field.points]), field.estimate
    cells = PolyCollection(points[:, None] + _cell(points), array=np.tile(found.value, 2), norm=scale)
    cells.set(cmap="viridis" if isinstance(scale, LogNorm) else "RdBu_r", edgecolor="face", linewidth=0.3)
    axis.add_collection(cells)
    errors = found.error[np.isfinite(found.error)]
    note = f"typical error {np.median(errors):.2g}" if errors.any() else ""
    if found.checked is not None and not found.checked.all():
        crossed = points[np.tile(~found.checked, 2)]
        axis.plot(*crossed.T, "kx", markersize=min(6, 80 / len(points) ** 0.5), markeredgewidth=0.5)
        note = "×: not checked by shots"
    axis.set_title(f"{field.title}\n{note}".strip(), fontsize=9)
    axis.margins(0)
    axis.set_aspect("equal")
    for side in (axis.xaxis, axis.yaxis):
        side.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    return cells


def _cell(points: np.ndarray) -> np.ndarray:
    """The corners (n, 2) of a cell about 0: a rectangle where the points fill a grid, and else a disc."""
    lines = [np.unique(component.round(6)) for component in points.T]
    if len(lines[0]) * len(lines[1]) <= 1.5 * len(points) + 1:
        sides = [np.median(np.diff(line)) for line in lines]
        return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * sides / 2
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * np.median(KDTree(points).query(points, [2])[0]) / 2
