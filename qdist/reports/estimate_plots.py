"""Estimates along one condition, and those of all pairs of one state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from qdist.reports.plots import Figure
from qdist.schema.estimate import Estimate, Estimates

_MOST_PANELS = 12
_FEWEST_FOR_A_LINE = 5
Source = Literal["shots", "prediction", "model"]


@dataclass(frozen=True)
class Curves:
    x: np.ndarray
    """(N,)"""
    values: list[tuple[str, Estimate]]
    """Each (N,), with its label."""
    bounds: np.ndarray
    """(2, len(values)): the least and the most that each can be."""
    source: Source
    is_line: bool
    """Whether the states lie on a line along `x`."""
    series: tuple[str, str] | None = None
    """The name and the colour of these states, where other conditions set several curves apart."""


def curves_figure(xlabel: str, drawn: Sequence[Curves], title: str = "") -> Figure:
    """A panel for each property, with two error bars on each side of each value."""
    figure = Figure(curves_size(drawn), layout="constrained")
    draw_curves(figure, xlabel, drawn)
    figure.suptitle(title)
    return figure


def curves_size(drawn: Sequence[Curves]) -> tuple[float, float]:
    """In inches."""
    _, down, across = _panels(drawn)
    return 4.4 * across, 3.3 * down


def _panels(drawn: Sequence[Curves]) -> tuple[int, int, int]:
    """How many, in how many rows and columns."""
    count = min(len(drawn[0].values), _MOST_PANELS)
    across = min(3, count)
    return count, -(-count // across), across


def draw_curves(figure: FigureBase, xlabel: str, drawn: Sequence[Curves]) -> None:
    main, (count, down, across) = drawn[0], _panels(drawn)
    axes = [figure.add_subplot(down, across, number + 1) for number in range(count)]
    for number, axis in enumerate(axes):
        for curves in drawn:
            draw_curve(axis, curves, number)
        axis.set(xlabel=xlabel, ylabel=main.values[number][0])
        if xlabel == "state":
            axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    handles = {label: one for axis in axes for one, label in zip(*axis.get_legend_handles_labels(), strict=True)}
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=1 + across, frameon=False, fontsize=8)


def draw_curve(axis: Axes, curves: Curves, number: int) -> None:
    order = curves.x.argsort()
    x, found = curves.x[order], curves.values[number][1][order]
    is_line = curves.is_line and len(x) >= _FEWEST_FOR_A_LINE
    named, tint = (f"{curves.series[0]}: ", curves.series[1]) if curves.series else ("", None)
    if curves.source == "shots":
        label = f"{named}measured, ± 2 errors"
        axis.errorbar(x, found.value, 2 * found.error, fmt=".", color=tint or "k", elinewidth=0.7, label=label)
        return
    if curves.source == "model":
        axis.plot(x, found.value, "C1-" if is_line else "C1x", linewidth=1, label="the model by itself")
        return
    low, high = (np.clip(found.value + 2 * sign * found.error, *curves.bounds[:, number]) for sign in (-1, 1))
    checked = np.ones(len(x), bool) if found.checked is None else found.checked
    styles = (checked, f"{named}predicted, ± 2 errors", tint or "C0"), (~checked, "not checked by shots", "0.5")
    for own, label, colour in styles:
        if not own.any():
            continue
        is_checked = own is checked
        if is_line:
            # An unchecked stretch reaches to the checked points on either side.
            drawn = own if is_checked else np.convolve(own, np.ones(3), "same") > 0
            axis.plot(x, np.where(drawn, found.value, np.nan), "-" if is_checked else ":", color=colour, label=label)
            axis.fill_between(x, low, high, drawn, color=colour, alpha=0.25 if is_checked else 0.12, linewidth=0)
        else:
            margins, fill = np.abs([low, high] - found.value)[:, own], "full" if is_checked else "none"
            axis.errorbar(x[own], found.value[own], margins, fmt="o", color=colour, fillstyle=fill, label=label)


def pairs_figure(estimates: Estimates, title: str) -> Figure:
    """Each property of sites (L,) or of pairs (L, L)."""
    figure = Figure((4.2 * len(estimates), 3.6), layout="constrained")
    for axis, (name, estimate) in zip(
        figure.subplots(1, len(estimates), squeeze=False)[0], estimates.items(), strict=True
    ):
        axis.set_title(name)
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if estimate.value.ndim == 1:
            source: Any = "shots" if estimate.checked is None else "prediction"
            draw_curve(
                axis, Curves(np.arange(len(estimate.value)), [(name, estimate)], np.c_[[-1, 1]], source, False), 0
            )
            axis.set_xlabel("site")
            continue
        is_signed = (estimate.value.diagonal() == 1).all() and not estimate.error.diagonal().any()
        limit = 1 if is_signed else None
        shown = np.where(np.eye(len(estimate.value)) * is_signed, np.nan, estimate.value)
        image = axis.imshow(shown, "RdBu_r" if is_signed else "viridis", vmin=limit and -limit, vmax=limit)
        if estimate.checked is not None and not estimate.checked.all():
            axis.plot(*np.nonzero(~estimate.checked), "kx", markersize=min(6, 60 / len(shown)), markeredgewidth=0.5)
            axis.set_title(f"{name} (×: not checked by shots)")
        axis.set(xlabel="site j", ylabel="site i")
        axis.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        figure.colorbar(image, shrink=0.8)
    figure.suptitle(title)
    return figure
