"""Estimates along one condition, and those of all pairs of one state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qdist.reports.plots import Figure
from qdist.schema.estimate import Estimate, Estimates

_MOST_PANELS = 12
_FEWEST_FOR_A_LINE = 5


@dataclass(frozen=True)
class Curves:
    x: np.ndarray
    """(N,)"""
    values: list[tuple[str, Estimate]]
    """Each (N,), with its label."""
    bounds: np.ndarray
    """(2, len(values)): the least and the most that each can be."""
    source: Literal["shots", "prediction", "model"]
    is_line: bool
    """Whether the states lie on a line along `x`."""


def curves_figure(xlabel: str, drawn: Sequence[Curves], title: str = "") -> Figure:
    """A panel for each property, with two error bars on each side of each value."""
    main = drawn[0]
    count = min(len(main.values), _MOST_PANELS)
    across = min(3, count)
    down = -(-count // across)
    figure = Figure((4.4 * across, 3.3 * down), layout="constrained")
    for number in range(count):
        axis = figure.add_subplot(down, across, number + 1)
        for curves in drawn:
            _draw(axis, curves, number)
        axis.set(xlabel=xlabel, ylabel=main.values[number][0])
        if xlabel == "state":
            axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    handles = {label: one for axis in figure.axes for one, label in zip(*axis.get_legend_handles_labels(), strict=True)}
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=1 + across, frameon=False, fontsize=8)
    figure.suptitle(title)
    return figure


def _draw(axis: Axes, curves: Curves, number: int) -> None:
    order = curves.x.argsort()
    x, found = curves.x[order], curves.values[number][1][order]
    is_line = curves.is_line and len(x) >= _FEWEST_FOR_A_LINE
    if curves.source == "shots":
        axis.errorbar(x, found.value, 2 * found.error, fmt="k.", elinewidth=0.7, label="measured, ± 2 errors")
        return
    if curves.source == "model":
        axis.plot(x, found.value, "C1-" if is_line else "C1x", linewidth=1, label="the model by itself")
        return
    low, high = (np.clip(found.value + 2 * sign * found.error, *curves.bounds[:, number]) for sign in (-1, 1))
    checked = np.ones(len(x), bool) if found.checked is None else found.checked
    for own, label, colour in ((checked, "predicted, ± 2 errors", "C0"), (~checked, "not checked by shots", "0.5")):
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
            _draw(axis, Curves(np.arange(len(estimate.value)), [(name, estimate)], np.c_[[-1, 1]], source, False), 0)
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
