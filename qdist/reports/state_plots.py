"""Predicted properties of states, beside the reference."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from qdist.reports.comparison import Comparison
from qdist.reports.metrics import pairs, rms
from qdist.reports.plots import MOST_POINTS, Figure


def prediction_figure(comparison: Comparison) -> Figure:
    rows = len(comparison.models)
    figure = Figure((10.5, 3.3 * rows + 4), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=(3.3 * rows, 4))
    top, bottom = map(figure.add_subfigure, (grid[0], grid[1]))
    _maps(comparison, top)
    left, right = bottom.subplots(1, 2)
    truth, exact = pairs(comparison.reference.values).ravel(), comparison.reference.exact
    points = {name: (truth, pairs(model.values).ravel()) for name, model in comparison.models.items()}
    title = f"All pairs of {len(comparison.conditions)} unseen states"
    _scatter(points, left, "exact" if exact else "from the test shots", title)
    _error_by_samples(comparison, right)
    return figure


def _maps(comparison: Comparison, figure: SubFigure) -> None:
    """The test condition of median error, so that the picture flatters no model."""
    reference, first = comparison.reference.values, next(iter(comparison.models.values()))
    errors = np.array([rms(pairs(difference)) for difference in first.values - reference])
    row = np.argsort(errors)[np.isfinite(errors).sum() // 2]
    off_diagonal = np.where(np.eye(comparison.space.sites), np.nan, 1)
    truth = "exact" if comparison.reference.exact else "from the test shots"
    grid = figure.subplots(len(comparison.models), 3, squeeze=False)
    for axes, (name, model) in zip(grid, comparison.models.items(), strict=True):
        panels = {truth: reference[row], f"predicted by {name}": model.values[row]}
        for axis, (title, values) in zip(
            axes, [*panels.items(), ("difference", model.values[row] - reference[row])], strict=True
        ):
            limit = 0.2 if axis is axes[2] else 1
            image = axis.imshow(values * off_diagonal, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
            axis.set(title=title, xlabel="site j", ylabel="site i")
            axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axis.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            figure.colorbar(image, shrink=0.8)
    figure.suptitle(
        f"{_label(comparison)} of an unseen state (condition {comparison.conditions[row]}, of median error)"
    )


def scatter_figure(points: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    figure = Figure((10.5, 4.5), layout="constrained")
    _scatter(points, figure.subplots(), "from the held-out shots", "Two-site averages of all pairs")
    return figure


def _scatter(points: Mapping[str, tuple[np.ndarray, np.ndarray]], axis: Axes, xlabel: str, title: str) -> None:
    for name, (reference, predicted) in points.items():
        every = 1 + len(reference) // MOST_POINTS
        size = 3 if len(reference) > 200 else 8
        axis.plot(reference[::every], predicted[::every], ".", markersize=size, alpha=0.5, label=f" {name}")
    axis.axline((sum(axis.get_xlim()) / 2,) * 2, slope=1, color="0.6", linewidth=1, zorder=0)
    axis.set(title=title, xlabel=xlabel, ylabel="predicted")
    axis.legend(frameon=False, markerscale=9 / size)


def _error_by_samples(comparison: Comparison, axis: Axes) -> None:
    sizes = np.array(sorted({100, 10_000}.union(*(model.error_by_samples for model in comparison.models.values()))))
    for number, (name, model) in enumerate(comparison.models.items()):
        if model.error_by_samples:
            axis.plot(
                *zip(*model.error_by_samples.items(), strict=True), f"C{number % 10}o-", label=f" {name}, sampled"
            )
        if model.read_out:
            axis.axhline(model.metrics[comparison.headline], color=f"C{number % 10}", label=f" {name}, read out")
    axis.plot(
        sizes, comparison.noise_of_one_shot / np.sqrt(sizes), "k--", label=" shot-noise floor (a perfect sampler)"
    )
    mean = comparison.baselines.get("training mean", {}).get(comparison.headline)
    if mean:
        axis.axhline(mean, color="0.5", linestyle=":", label=" mean of the training states")
    axis.set(xscale="log", yscale="log", xlabel="samples for each state", ylabel="RMSE over all pairs")
    axis.set_title("Error against number of samples")
    axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for scale in (axis.xaxis, axis.yaxis):
        scale.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        scale.set_minor_formatter(NullFormatter())
    axis.legend(framealpha=0.8, edgecolor="none", fontsize=9, loc="best")


def _label(comparison: Comparison) -> str:
    return "Correlations ⟨XX + YY + ZZ⟩/3" if comparison.shown == "correlation" else "Two-site averages"
