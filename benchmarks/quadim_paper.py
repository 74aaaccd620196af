"""The QuaDiM paper's tables and figures, with every model. Repeating the command resumes it.

python -m benchmarks.quadim_paper                  # everything
python -m benchmarks.quadim_paper 'L=10 *' '*rnn'  # the cells whose names match
python -m benchmarks.quadim_paper none             # only print what has been run

Results, tables.md and figures.png go to out/quadim-paper. To set your own model beside the others, add
--model module:Class.
"""

import argparse
import json
import re
from dataclasses import dataclass, field
from fnmatch import fnmatch

import numpy as np

import qdist
from benchmarks.harness import ROOT, timed
from benchmarks.quadim_tables import write_tables
from qdist.environment import tune_own_process
from qdist.inference.drawing import sampled_estimates
from qdist.inference.loaded import DrawSettings, LoadedModel, ModelShots
from qdist.inference.prediction import Predictor
from qdist.models.capabilities import Generates, ReadsOut
from qdist.pool import cluster
from qdist.properties.asked import Properties
from qdist.reports.metrics import pairs, rms
from qdist.schema.estimate import stack
from qdist.shadows.estimator import ShadowEstimator
from qdist.shards.labels import read_labels
from qdist.simulation.recipes import read_recipe
from qdist.spins.recipe import Recipe
from qdist.spins.simulator import Simulator
from qdist.training.runs import RecordRun

HOME = ROOT / "out" / "quadim-paper"
SIZES = (100, 1000, 10_000, 20_000)
MODELS = ["shadows", "born", "quadim", "masked-diffusion", "graph", "rbf", "ntk", "lasso", "rnn", "transformer"]
PRESETS = ["llm4qpe", "rydberggpt"]
COMPARED = ["shadows", "born", "quadim", "masked-diffusion", "ntk", "rnn"]


@dataclass(frozen=True)
class Cell:
    name: str
    recipe: str
    model: str
    settings: dict = field(default_factory=dict)
    shots: int = 1000
    sampler: dict = field(default_factory=dict)
    samples: int = SIZES[-1]


def cells(own):
    for sites in (10, 40, 70, 100):
        for model in [*MODELS, *PRESETS, *own]:
            heavy = model in ("transformer", *PRESETS)
            settings = {"model.preset": model} if model in PRESETS else {}
            if heavy or model == "rnn":  # a few minutes of one core each
                settings |= (
                    {"train.steps": 1500 - 700 * heavy}
                    if sites == 10
                    else {"train.steps": 500, "train.batch": 64 - 32 * heavy}
                )
            samples = SIZES[-1] if model in ("shadows", "born") or (sites == 10 and not heavy) else SIZES[2]
            samples = SIZES[1] if heavy and sites > 10 else samples
            kind = "transformer" if heavy else model
            yield Cell(f"L={sites} {model}", f"heisenberg-{sites}", kind, settings, samples=samples)

    yield Cell("L=10 rnn-3000-steps", "heisenberg-10", "rnn")

    def ablation(name, model, settings=None, recipe="heisenberg-10", **more):
        steps = {"train.steps": 1500} if model == "rnn" else {}
        return Cell(name, recipe, model, steps | (settings or {}), samples=SIZES[2], **more)

    for model in ("born", "quadim", "masked-diffusion", "ntk", "rnn"):
        for shots in (50, 200):
            yield ablation(f"shots={shots} {model}", model, {"train.steps": 400} if model == "rnn" else {}, shots=shots)
    yield ablation("reversed rnn", "rnn", {"model.reverse": True})
    yield ablation(
        "reversed llm4qpe", "transformer", {"model": {"preset": "llm4qpe", "reverse": True}, "train.steps": 800}
    )
    for name, recipe in {"XY": "xy-10", "tetrahedral": "heisenberg-10-tetra", "OOD L=10": "heisenberg-10-ood"}.items():
        yield from (ablation(f"{name} {model}", model, recipe=recipe) for model in COMPARED)
    for sites in (70, 100):
        yield from (ablation(f"OOD L={sites} {model}", model, recipe=f"heisenberg-{sites}-ood") for model in COMPARED)
    for model in ("quadim", "masked-diffusion"):
        yield from (ablation(f"steps={steps} {model}", model, sampler={"steps": steps}) for steps in (2, 4, 8, 24))
    yield from (
        ablation(f"path={share} quadim", "quadim", sampler={"until": share}) for share in (0.1, 0.25, 0.5, 0.75)
    )
    for width in (16, 48, 128):
        yield ablation(f"width={width} quadim", "quadim", {"model.width": width, "train.steps": 600})
    for position in ("absolute", "none"):
        yield ablation(f"position={position} quadim", "quadim", {"model.position": position, "train.steps": 600})


def slug(*parts):
    return re.sub(r"[^\w.=]+", "-", " ".join(str(part) for part in parts if part)).strip("-")


def errors(estimates, labels):
    misses = {name: pairs(estimates[name].value - labels[name]) for name in ("correlation", "renyi2")}
    spread = float(np.std([rms(row) for row in misses["correlation"]]))
    return {name: rms(miss) for name, miss in misses.items()} | {"spread": spread}


def measure(cell, workers):
    dataset = qdist.generate(cell.recipe, out=HOME / slug(cell.recipe, cell.shots), shots=cell.shots, workers=workers)
    conditions, labels = dataset.conditions[list(dataset.manifest.splits["test"])], read_labels(dataset, split="test")
    sizes, found = [size for size in SIZES if size <= cell.samples], {}
    estimator = ShadowEstimator(dataset.space, estimator="inverse", checked=False)  # the paper's Eq. 9, biased or not
    if cell.model == "shadows":
        simulator = Simulator(Recipe.of(read_recipe(cell.recipe)[0], {"seed": 1}), conditions)
        shots = (simulator.shots(row, 0, sizes[-1])[0] for row in range(len(conditions)))
        drawn = [[estimator(records[:size]) for size in sizes] for records in shots]
    else:
        folder = dataset.path.with_name(slug(dataset.path.name, cell.model, cell.settings))
        run = qdist.train(dataset, out=folder, model=cell.model, settings=cell.settings)
        found["training_seconds"], model, drawn = run.seconds, run.load_model(), []
        if isinstance(model, ReadsOut):
            # The tables compare models, so they leave out what the shots add to each.
            predictor = Predictor(LoadedModel(RecordRun.open(run)))
            found["predict"] = errors(predictor.predict(conditions, Properties(), []).uncorrected, labels)
        if isinstance(model, Generates):
            loaded = LoadedModel(RecordRun.open(run), DrawSettings(sampler=cell.sampler))
            source = ModelShots(loaded, conditions, loaded.settings.seed)
            seconds, drawn = timed(sampled_estimates, source, [sizes] * len(conditions), estimator, workers)
            found["samples_per_second"] = len(conditions) * sizes[-1] / seconds
    return found | {str(size): errors(stack(rows), labels) for size, *rows in zip(sizes, *drawn, strict=True) if rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    files = {cell.name: (cell, HOME / "results" / f"{slug(cell.name)}.json") for cell in cells(options.model)}
    wanted = [name for pattern in options.patterns for name in files if fnmatch(name, pattern)]
    if wanted:
        (HOME / "results").mkdir(parents=True, exist_ok=True)
        with cluster(options.workers):
            for cell, file in (files[name] for name in wanted if not files[name][1].exists()):
                file.write_text(json.dumps(measure(cell, options.workers)))
                print(cell.name, file.read_text(), flush=True)
    results = {name: json.loads(file.read_text()) if file.exists() else None for name, (_, file) in files.items()}
    print(write_tables(results, HOME))


if __name__ == "__main__":
    tune_own_process()
    main()
