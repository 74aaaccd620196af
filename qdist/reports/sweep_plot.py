"""Predictions along a sweep of one condition."""

import numpy as np
from matplotlib.figure import Figure

from qdist.formats.results import Results, spoken

_MOST_PANELS = 12


def sweep_figure(predicted: Results, column: int, measured: Results | None) -> Figure:
    """A panel for each property: the prediction with a band of two error bars, and the shots' own estimates."""
    labels, x = predicted.properties.labels(), predicted.conditions[:, column]
    panels = [(name, n, label) for name in labels for n, label in enumerate(labels[name])][:_MOST_PANELS]
    across = min(3, len(panels))
    down = -(-len(panels) // across)
    figure = Figure((4.4 * across, 3.3 * down), layout="constrained")
    for number, (name, n, label) in enumerate(panels, 1):
        axis, values, errors = (
            figure.add_subplot(down, across, number),
            predicted[name][:, n],
            predicted[f"{name}_error"][:, n],
        )
        axis.plot(x, values, label="predicted")
        axis.fill_between(x, values - 2 * errors, values + 2 * errors, alpha=0.25, linewidth=0, label="± 2 errors")
        if (outside := predicted["outside_training_range"]).any():
            axis.plot(x, np.where(outside, values, np.nan), "w:", label=None)
            axis.plot([], [], "C0:", label="outside the training range")
        if measured:
            points = measured.conditions[:, column], measured[name][:, n], 2 * measured[f"{name}_error"][:, n]
            axis.errorbar(*points, fmt="k.", elinewidth=0.7, label="measured")
        axis.set(xlabel=predicted.condition_names[column], ylabel=spoken(name, label))
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure
