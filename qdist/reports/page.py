"""report.html, which needs no other file, and report.json."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qdist.files import write_file
from qdist.reports.comparison import Comparison

REPORT = "report.json"
PAGE = "report.html"
Table = dict[str, dict[str, float]]

_MEANINGS = {
    "rmse": "root-mean-square error over all pairs of sites of the unseen states",
    "rmse_edges": "the same over coupled pairs",
    "rmse_vs_shots": "root-mean-square difference from the test shots' own estimate, whose noise it includes",
    "rmse_edges_vs_shots": "the same over coupled pairs",
    "sampling_error": "the part of the error that more samples would remove",
    "model_error": "the part that they would not",
    "error_bar": "the typical error bar that predict prints; it never sees an exact value",
    "coverage": "the share of exact values within two error bars; honest bars give about 0.95",
    "nll": "negative log-likelihood of a test shot, in nats",
    "nll_bound": "an upper bound on the negative log-likelihood of a test shot, in nats",
    "samples": "drawn for each state",
    "training_seconds": "in the training loop",
}


@dataclass(frozen=True)
class Report:
    folder: Path
    models: Table
    baselines: Table

    @classmethod
    def open(cls, folder: Path) -> "Report":
        content = json.loads((folder / REPORT).read_bytes())
        return cls(folder, content["models"], content["baselines"])

    def __str__(self) -> str:
        rows = self.models | self.baselines
        metrics = list(dict.fromkeys(metric for row in rows.values() for metric in row))
        table = [
            ["", *rows],
            *([metric, *(_number(row.get(metric)) for row in rows.values())] for metric in metrics),
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in table
        ]
        return "\n".join([*lines, f"report: {self.folder / PAGE}"])


def write_report(folder: Path, comparison: Comparison, plots: Mapping[str, bytes], inputs: Any) -> Report:
    """`inputs` is what the figures follow from; report.json is written last."""
    from jinja2 import Environment, PackageLoader

    models = {name: _finite(model.metrics) for name, model in comparison.models.items()}
    baselines = {name: _finite(metrics) for name, metrics in comparison.baselines.items()}
    environment = Environment(loader=PackageLoader("qdist.reports", "."), autoescape=True)
    environment.filters["number"] = _number
    metrics = dict.fromkeys(metric for row in (models | baselines).values() for metric in row)
    page = environment.get_template("page.html").render(
        comparison=comparison,
        models=models,
        baselines=baselines,
        metrics={
            m: _MEANINGS.get(m) or _MEANINGS.get(m.removeprefix("two_").partition("_")[2], "")
            for m in metrics
        },
        plots={name: base64.b64encode(png).decode() for name, png in plots.items()},
    )
    write_file(folder / PAGE, page)
    notes = {name: model.notes for name, model in comparison.models.items()}
    write_file(
        folder / REPORT,
        json.dumps({"models": models, "baselines": baselines, "notes": notes, "inputs": inputs}, indent=1),
    )
    return Report(folder, models, baselines)


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2f}" if abs(value) >= 10 else f"{value:.4f}"
