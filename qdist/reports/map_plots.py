"""Wigner maps, with q to the right and p upwards."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from qdist.reports.map_comparison import MapComparison
from qdist.reports.plots import Figure
from qdist.schema.maps import Grid, Maps, similarity


def show_map(axis: Axes, wigner: np.ndarray, grid: Grid, title: str, limit: float = 1 / np.pi) -> AxesImage:
    (left, right, _), (bottom, top, _), (dq, dp) = grid.q, grid.p, grid.steps / 2
    extent = (left - dq, right + dq, bottom - dp, top + dp)
    axis.set_title(title, fontsize=9)
    return axis.imshow(wigner, origin="lower", extent=extent, cmap="RdBu_r", vmin=-limit, vmax=limit)


def _some_rows(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, 4).astype(int))


def cleaning_figure(maps: Maps, cleaned: np.ndarray, grid: Grid, flags: Mapping[str, np.ndarray]) -> Figure:
    """Up to four maps at their lowest loss rate, above what became of them."""
    rows = _some_rows(len(maps.time))
    figure = Figure((1.2 + 2.6 * len(rows), 5.4), layout="compressed")
    panels = figure.subplots(2, len(rows), squeeze=False, subplot_kw={"xlabel": "q", "ylabel": "p"})
    for (above, below), row in zip(panels.T, rows, strict=True):
        show_map(above, maps.wigner[row, 0], maps.space.grid, f"map {row}, t = {maps.time[row]:g}")
        title = ", ".join(["cleaned", *(name for name, flag in flags.items() if flag[row])])
        image = show_map(below, cleaned[row], grid, title)
    figure.colorbar(image, ax=panels, shrink=0.6)
    return figure


def tomography_figure(measured: np.ndarray, fit: np.ndarray, densities: np.ndarray, grid: Grid) -> Figure:
    """For up to four maps: the data, the fit, what is left, and the state's photon distribution."""
    rows = _some_rows(len(measured))
    figure = Figure((12, 0.3 + 2.7 * len(rows)), layout="constrained")
    for (data, fitted, left, photons), row in zip(figure.subplots(len(rows), 4, squeeze=False), rows, strict=True):
        limit, residual = np.abs(measured[row]).max(), measured[row] - fit[row]
        show_map(data, measured[row], grid, f"map {row}: data", limit)
        figure.colorbar(show_map(fitted, fit[row], grid, "fit", limit), shrink=0.8)
        figure.colorbar(show_map(left, residual, grid, "residual", np.abs(residual).max()), shrink=0.8)
        for axis in (data, fitted, left):
            axis.set(xlabel="q", ylabel="p")
        photons.bar(range(densities.shape[-1]), densities[row].diagonal().real)
        photons.set(xlabel="photons", ylabel="probability")
        photons.locator_params("x", integer=True)
    return figure


def gallery_figure(maps: Maps) -> Figure:
    rows = _some_rows(len(maps.time))
    figure, grid = Figure((10.5, 4 if len(rows) < 3 else 2.8), layout="compressed"), maps.space.grid
    for axis, row in zip(figure.subplots(1, len(rows), squeeze=False)[0], rows, strict=True):
        wigner = maps.wigner[row, 0]
        title = f"map {row}: integral {grid.integral(wigner):.3g}"
        figure.colorbar(show_map(axis, wigner, grid, title, np.abs(wigner).max()), shrink=0.7)
        axis.set(xlabel="q", ylabel="p")
    return figure


def mitigation_figure(comparison: MapComparison, methods: Mapping[str, np.ndarray]) -> Figure:
    """The unseen state of median similarity for the first method, the first two named ones, and all against time."""
    maps, candidates = comparison.maps, np.flatnonzero(comparison.headline)
    cosines = {name: similarity(wigner, comparison.target) for name, wigner in methods.items()}
    shown = {"a median state": candidates[np.argsort(next(iter(cosines.values()))[candidates])[len(candidates) // 2]]}
    for state, name in list(comparison.named.items())[:2]:
        shown[name] = np.flatnonzero((comparison.state == state) & (maps.time == comparison.time))[0]
    names = sorted(methods, key=lambda name: name != "no mitigation")
    height = len(shown) * (min(2.6, 9.5 / (len(names) + 1)) + 0.3)
    figure = Figure((10.5, height + 4), layout="constrained")
    top, bottom = np.ravel(np.array(figure.subfigures(2, height_ratios=(height, 4))))
    top.suptitle(f"At t = {comparison.time:g}, with each map's similarity to the last")
    panels = top.subplots(len(shown), len(names) + 1, squeeze=False, sharex=True, sharey=True)
    for axes, (label, row) in zip(panels, shown.items(), strict=True):
        for axis, name in zip(axes, names, strict=False):
            show_map(axis, methods[name][row], maps.space.grid, f"{name}\n{cosines[name][row]:.3f}")
        image = show_map(axes[-1], comparison.target[row], maps.space.grid, "reference" if maps.fiducial else "ideal")
        axes[0].set_ylabel(f"{label}\np")
    for axis in panels[-1]:
        axis.set_xlabel("q")
    top.colorbar(image, ax=panels, shrink=0.6)

    axis, times = bottom.subplots(), np.unique(maps.time[comparison.drawn])
    for name, values in cosines.items():
        axis.plot(times, [values[comparison.drawn & (maps.time == t)].mean() for t in times], "o-", label=f" {name}")
    axis.axvline(comparison.horizon, color="0.4", linestyle="--", label=" training horizon")
    axis.set(xlabel="time", ylabel="mean similarity", title="Similarity against time")
    axis.legend(frameon=False)
    return figure
