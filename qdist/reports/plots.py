"""What every report's plots share."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib.figure
from matplotlib import rc_context

from qdist.files import atomic

History = list[dict[str, float]]
MOST_POINTS = 20_000
STYLE: Any = {"text.parse_math": False, "font.size": 10, "axes.spines.top": False, "axes.spines.right": False}


class Figure(matplotlib.figure.Figure):
    """It shows in a notebook without pyplot, which would keep it for ever."""

    def _repr_png_(self) -> bytes:
        return styled(_png, self)


def styled[T](make: Callable[..., T], *arguments: Any) -> T:
    with rc_context(STYLE):
        return make(*arguments)


def draw(prediction: Callable[[], Figure], histories: Mapping[str, History]) -> dict[str, bytes]:
    with rc_context(STYLE):
        stepped = {name: history for name, history in histories.items() if len(history) > 1}
        return {"prediction": _png(prediction())} | ({"training": _png(training_figure(stepped))} if stepped else {})


def png_of(make: Callable[..., Figure], *arguments: Any) -> bytes:
    with rc_context(STYLE):
        return _png(make(*arguments))


def write_figure(path: Path, figure: Figure) -> None:
    with rc_context(STYLE), atomic(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=150)


def ranking_figure(losses: Mapping[str, float]) -> Figure:
    shown = list(losses.items())[:30][::-1]
    figure = Figure((10.5, 1.2 + 0.3 * len(shown)), layout="constrained")
    axis = figure.subplots()
    axis.plot([loss for _, loss in shown], range(len(shown)), "o")
    axis.set_yticks(range(len(shown)), [name[:90] for name, _ in shown], fontsize=8)
    axis.set(xlabel="validation loss", title="The best trials")
    return figure


def training_figure(histories: Mapping[str, History]) -> Figure:
    columns = min(len(histories), 3)
    rows = -(-len(histories) // columns)
    figure = Figure((10.5, 3.2 * rows), layout="constrained")
    for number, (name, history) in enumerate(histories.items(), 1):
        axis = figure.add_subplot(rows, columns, number)
        for key, label, style in (("loss", "training batches", "-"), ("validation_loss", "held-out records", "o-")):
            points = [(row["step"], row[key]) for row in history if key in row]
            axis.plot(*zip(*points, strict=True), style, markersize=4, linewidth=1, label=label)
        axis.set(title=name, xlabel="step", ylabel="loss")
        axis.legend(frameon=False)
    return figure


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
