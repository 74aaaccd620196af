"""report.html, which needs no other file, and report.json."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qdist.files import write_file
from qdist.stored import Stored

if TYPE_CHECKING:
    from pandas import DataFrame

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
    "error_bar": "the typical error bar that predict prints; it never sees a label",
    "coverage": "the share of exact values within two error bars; honest bars give about 0.95",
    "nll": "negative log-likelihood of a test record, in nats",
    "nll_bound": "an upper bound on the negative log-likelihood of a test record, in nats",
    "site_probability_rmse": "of the single-site probabilities of the model's samples, against the test sequences'",
    "pair_correlation_rmse": "the same for Pearson correlations of two letters at two sites",
    "rmse_sampled": "the same from plain samples, whose shot noise it includes",
    "rmse_uncorrected": "the same of the model by itself, before predict corrects it towards its training shots",
    "consistent": "1 if the shots leave the model standing, and 0 if they refute it",
    "rmse_spread": "its standard deviation from one unseen state to another",
    "held_out_chi_square": "squared difference from held-out shots, over both error bars; about 1 if right",
    "held_out_chi_square_limit": "the most that chance explains",
    "held_out_model_error": "the model's own error, at the upper end of what those shots allow",
    "held_out_shot_noise": "the error of those shots' raw shadows",
    "similarity": "mean cosine between the mitigated map and the ideal one or the reference; blind to scale",
    "similarity_ceiling": "what the true maps would score against references that have noise of their own",
    "similarity_worst": "the lowest of those",
    "l1_error": "∫|mitigated − ideal|; against a reference, with that one's noise",
    "integral": "of the mitigated map; a little of a large state lies outside the grid",
    "fidelity": "of the mitigated state with the ideal one",
    "flagged": "the share of maps marked as unfamiliar, or as having lost their fringes",
    "wigner_coverage": "the share of pixels with |W| > 0.01 that lie within two error bars",
    "parameters": "trained numbers",
    "validation_loss": "of the kept weights, on what the training held out",
    "samples": "drawn for each state",
    "training_seconds": "in the training loop",
}


@dataclass(frozen=True)
class Verdict:
    consistent: bool | None
    """Whether the shots leave the model standing; None if they cannot check it."""
    sentence: str
    chance: float
    """That so many looks would find as clear a misfit in a model that is right."""
    looks: int


@dataclass(frozen=True, repr=False)
class Report(Stored):
    models: Table
    baselines: Table
    verdicts: dict[str, Verdict]
    """Of each model of qubits."""

    @classmethod
    def open(cls, folder: Path) -> "Report":
        content = json.loads((folder / REPORT).read_bytes())
        verdicts = {name: Verdict(**verdict) for name, verdict in content.get("verdict", {}).items()}
        return cls(folder, content["models"], content["baselines"], verdicts)

    @staticmethod
    def is_in(folder: Path, inputs: Any) -> bool:
        """Whether the folder has a whole report that follows from these inputs."""
        is_whole = (folder / PAGE).exists() and (folder / REPORT).exists()
        content = json.loads((folder / REPORT).read_bytes()) if is_whole else {}
        return "verdict" in content and content.get("inputs") == inputs

    @property
    def folder(self) -> Path:
        return self.path

    def to_pandas(self) -> "DataFrame":
        """A row for each model and baseline."""
        from pandas import DataFrame

        return DataFrame.from_dict(self.models | self.baselines, orient="index")

    def _repr_html_(self) -> str:
        page = escape((self.path / PAGE).read_bytes().decode())
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 700px; border: 0"></iframe>'

    def __repr__(self) -> str:
        return f"<qdist report on {', '.join(self.models):.300}: {self.where}>"

    def __str__(self) -> str:
        rows = self.models | self.baselines
        metrics = list(dict.fromkeys(metric for row in rows.values() for metric in row))
        table = [["", *rows], *([metric, *(number(row.get(metric)) for row in rows.values())] for metric in metrics)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in table]
        return "\n".join(
            [*(verdict.sentence for verdict in self.verdicts.values()), *lines, f"report: {self.folder / PAGE}"]
        )


@dataclass(frozen=True)
class Page:
    about: str
    findings: list[str]
    """What a reader should take away, in sentences."""
    models: Table
    baselines: Table
    notes: dict[str, tuple[str, ...]]
    plots: dict[str, bytes]
    """PNG by name; `prediction` leads the page and `training` ends it.

    `along N` are of swept conditions, and `lattice N` are maps in space.
    """
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    properties: dict[str, Any] = field(default_factory=dict)
    """For each model, the values that were asked for by name, beside the shots'."""


def write_report(folder: Path, title: str, page: Page, inputs: Any) -> Report:
    """`inputs` is what the figures follow from; report.json is written last."""
    models, baselines = ({name: _finite(row) for name, row in table.items()} for table in (page.models, page.baselines))
    write_page(folder, title, replace(page, models=models, baselines=baselines))
    verdicts = {name: asdict(verdict) for name, verdict in page.verdicts.items()}
    content = {"verdict": verdicts, "models": models, "baselines": baselines, "properties": page.properties}
    write_file(folder / REPORT, json.dumps(content | {"notes": page.notes, "inputs": inputs}, indent=1))
    return Report(folder, models, baselines, page.verdicts)


def write_page(folder: Path, title: str, page: Page) -> None:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("qdist.reports", "."), autoescape=True)
    environment.filters["number"] = number
    metrics = dict.fromkeys(metric for row in (page.models | page.baselines).values() for metric in row)
    html = environment.get_template("page.html").render(
        title=title,
        page=page,
        models=page.models,
        baselines=page.baselines,
        metrics={m: _MEANINGS.get(m) or _MEANINGS.get(m.removeprefix("two_").partition("_")[2], "") for m in metrics},
        plots={name: base64.b64encode(png).decode() for name, png in page.plots.items()},
    )
    write_file(folder / PAGE, html)


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def number(value: float | None) -> str:
    if value is None:
        return ""
    whole = isinstance(value, int) or abs(value) >= 1000
    return f"{value:,.{0 if whole else 2 if abs(value) >= 10 else 4}f}"
