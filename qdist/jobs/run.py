"""`qdist run`: generate, train and evaluate."""

from typing import Any

from qdist.bosons.recipe import MapRecipe
from qdist.errors import QdistError
from qdist.jobs.evaluate import EvaluateSettings, check_fit_for_testing, report_on
from qdist.jobs.generate import Generation, resolve_recipe
from qdist.jobs.outputs import OutputFolder, PathLike, output_path
from qdist.jobs.recipes import read_recipe, split_keys
from qdist.jobs.train import TrainSettings, check_ranks, implied_settings, resolve, train
from qdist.reports.page import Report
from qdist.settings import Overrides, check, merge, stated
from qdist.training.settings import MAY_CHANGE


class RunSettings(TrainSettings):
    model_name: str | None = None
    evaluate: EvaluateSettings = EvaluateSettings()


def run(
    recipe: PathLike | Overrides,
    *,
    out: PathLike,
    model: str | None = None,
    workers: int | None = None,
    ranks: int | None = None,
    settings: Overrides | None = None,
) -> Report:
    """Leave `out`/dataset, `out`/run, report.json and report.html. Repeating the call resumes it."""
    (simulation, advice), (changes, overrides) = read_recipe(recipe), split_keys(settings)
    if model and model.lower() != advice.get("model_name", model.lower()):  # the recipe's tuning is for another model
        advice = {"evaluate": advice.get("evaluate", {})}
    given = merge(advice, overrides, stated(model_name=model))
    chosen, resolved = check(RunSettings, given), resolve_recipe(simulation, changes, elsewhere=RunSettings)
    training_keys: dict[str, Any] = {key: given[key] for key in TrainSettings.model_fields if key in given}

    # Every setting is checked before the first file is written.
    generation = Generation.checked(resolved, None, output_path(out) / "dataset")
    shots = {s: sum(b.shots for p in generation.plans if p.split == s for b in p.blocks) for s in ("train", "test")}
    if not all(shots.values()):
        key = "states" if isinstance(resolved, MapRecipe) else "conditions"
        raise QdistError(f"a run needs {key} for training and for testing; set {key}.train and {key}.test.")
    states = len({block.condition for plan in generation.plans if plan.split == "train" for block in plan.blocks})
    name, model_settings, training = resolve(resolved.space, shots["train"], states, chosen.model_name, training_keys)
    if chosen.evaluate.sampler:
        check(type(model_settings), model_settings.model_dump(), {"sampler": chosen.evaluate.sampler})
    check_ranks(ranks)
    identity = {
        "command": "run",
        **resolved.resolved(),
        "model_name": name,
        "model": model_settings.model_dump(mode="json"),
    }
    identity["train"] = training.model_dump(exclude=MAY_CHANGE)
    folder = OutputFolder.checked(out, identity, implied_settings(model_settings))
    OutputFolder.checked(generation.out, generation.identity)

    with folder.claimed() as path:
        dataset = generation.run(workers)
        trained = train(dataset, out=path / "run", model=name, ranks=ranks, settings=training_keys)
        check_fit_for_testing([trained], dataset, chosen.evaluate)
        return report_on([trained], dataset, path.name, path, chosen.evaluate, workers)
