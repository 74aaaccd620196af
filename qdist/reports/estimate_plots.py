"""Estimates along one condition, and those of all pairs of one state."""

from dataclasses import dataclass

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
    outside: np.ndarray | None
    """Of predictions, as `Results` has it."""


def curves_figure(xlabel: str, main: Curves, *beside: Curves) -> Figure:
    """A panel for each property, with two error bars on each side of each value."""
    count = min(len(main.values), _MOST_PANELS)
    across = min(3, count)
    down = -(-count // across)
    figure = Figure((4.4 * across, 3.3 * down), layout="constrained")
    for number in range(count):
        axis = figure.add_subplot(down, across, number + 1)
        for curves in (main, *beside):
            _draw(axis, curves, curves.values[number][1], is_sweep=xlabel != "state")
        axis.set(xlabel=xlabel, ylabel=main.values[number][0])
        if xlabel == "state":
            axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure


def _draw(axis: Axes, curves: Curves, estimate: Estimate, *, is_sweep: bool) -> None:
    order = curves.x.argsort()
    x, value, margin = curves.x[order], estimate.value[order], 2 * estimate.error[order]
    if curves.outside is None:
        axis.errorbar(x, value, margin, fmt="k.", elinewidth=0.7, label="measured, ± 2 errors")
        return
    outside = np.where(curves.outside[order], value, np.nan)
    if is_sweep and len(x) >= _FEWEST_FOR_A_LINE:
        axis.plot(x, value, label="predicted")
        axis.fill_between(x, value - margin, value + margin, alpha=0.25, linewidth=0, label="± 2 errors")
        axis.plot(x, outside, "w:")
        marked = {"color": "C0", "linestyle": ":"}
    else:
        axis.errorbar(x, value, margin, fmt="C0o", label="predicted, ± 2 errors")
        axis.plot(x, outside, "w.", zorder=3)
        marked = {"color": "C0", "linestyle": "", "marker": "o", "fillstyle": "none"}
    if curves.outside.any():
        axis.plot([], [], label="outside the training range")[0].update(marked)


def pairs_figure(estimates: Estimates, title: str) -> Figure:
    """Each property of sites (L,) or of pairs (L, L)."""
    figure = Figure((4.2 * len(estimates), 3.6), layout="constrained")
    for axis, (name, estimate) in zip(
        figure.subplots(1, len(estimates), squeeze=False)[0], estimates.items(), strict=True
    ):
        axis.set_title(name)
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if estimate.value.ndim == 1:
            axis.errorbar(np.arange(len(estimate.value)), estimate.value, 2 * estimate.error, fmt="k.")
            axis.set_xlabel("site")
            continue
        is_signed = (estimate.value.diagonal() == 1).all() and not estimate.error.diagonal().any()
        limit = 1 if is_signed else None
        shown = np.where(np.eye(len(estimate.value)) * is_signed, np.nan, estimate.value)
        image = axis.imshow(shown, "RdBu_r" if is_signed else "viridis", vmin=limit and -limit, vmax=limit)
        axis.set(xlabel="site j", ylabel="site i")
        axis.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        figure.colorbar(image, shrink=0.8)
    figure.suptitle(title)
    return figure
