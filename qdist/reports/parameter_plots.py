"""Pictures of a learned Hamiltonian and its noise."""

import re
from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes

from qdist.reports.plots import Figure
from qdist.schema.parameters import Physics, Quantities

_MOST_MATRICES = 4
_PAIR = re.compile(r"(.*\* )?([XYZ])(\d+) ([XYZ])(\d+)")
_OF_A_SITE = re.compile(r"((?:.*\* )?\D*)(\d+)")


def parameters_figure(physics: Physics) -> Figure:
    """A matrix for each of the strongest kinds of coupling; below, the fields and the rates along the sites."""
    couplings, coefficients = defaultdict(list), physics.coefficients
    for place, name in enumerate(coefficients.names):
        if match := _PAIR.fullmatch(name):
            couplings[f"{match[1] or ''}{match[2]}{match[4]}"].append((int(match[3]), int(match[5]), place))
    sizes = {
        kind: np.abs(coefficients.estimate.value[[c[2] for c in cells]]).sum() for kind, cells in couplings.items()
    }
    kinds = [kind for kind in sorted(sizes, key=lambda kind: -sizes[kind]) if sizes[kind]][:_MOST_MATRICES]
    figure = Figure(figsize=(max(9, 3.2 * len(kinds)), 6.6 if kinds else 3.4), layout="constrained")
    rows = figure.subfigures(2 if kinds else 1, squeeze=False)[:, 0]
    if kinds:
        most = max(abs(coefficients.estimate.value[place]) for kind in kinds for *_, place in couplings[kind])
        for kind, axes in zip(kinds, np.ravel(rows[0].subplots(1, len(kinds))), strict=True):
            _matrix(axes, np.array(couplings[kind]), coefficients, most)
            axes.set_title(kind, parse_math=False)
        rows[0].colorbar(axes.images[0], ax=rows[0].axes, label="coupling (× is not identified)", shrink=0.8)
    parts = [("field", coefficients)] * bool(len(coefficients.names)) + [("rate", physics.rates)]
    for axes, (label, part) in zip(np.ravel(rows[-1].subplots(1, len(parts))), parts, strict=True):
        _along_sites(axes, part)
        axes.set_ylabel(f"{label} (hollow is not identified)")
    return figure


def _matrix(axes: Axes, cells: np.ndarray, coefficients: Quantities, most: float) -> None:
    first, second, places = cells.T
    matrix, is_open = np.full([second.max() + 1] * 2, np.nan), ~coefficients.identified[places]
    matrix[first, second] = coefficients.estimate.value[places]
    axes.imshow(matrix, cmap="RdBu_r", vmin=-most, vmax=most)
    axes.plot(second[is_open], first[is_open], "x", color="0.3", markersize=40 / len(matrix))
    axes.set(xlabel="second site", ylabel="first site")
    axes.locator_params(integer=True)
    axes.grid(False)


def _along_sites(axes: Axes, part: Quantities) -> None:
    """A line for each kind. What is of no site stands by its name."""
    series: dict[str, list[tuple[int | str, int]]] = defaultdict(list)
    for place, name in enumerate(part.names):
        if match := _OF_A_SITE.fullmatch(name):
            series[match[1].strip()].append((int(match[2]), place))
        elif not re.search(r"[XYZ]\d+ [XYZ]\d", name):
            series[""].append((name, place))
    for kind, points in series.items():
        sites, places = map(np.array, zip(*points, strict=True))
        if (own := part.estimate[places]).value.any():
            colour = axes.errorbar(sites, own.value, own.error, fmt="o", label=kind.replace("$", r"\$"))[0].get_color()
            is_open = ~part.identified[places]
            axes.plot(sites[is_open], own.value[is_open], "o", color=colour, markerfacecolor="white", zorder=3)
    if not axes.lines:
        axes.text(0.5, 0.5, "all are 0, within their errors", ha="center", transform=axes.transAxes)
    elif "" not in series:
        axes.legend()
        axes.set_xlabel("site")
        axes.locator_params("x", integer=True)
