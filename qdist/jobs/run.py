"""`qdist run`: generate, train and evaluate."""

from typing import Any

from qdist.errors import QdistError
from qdist.jobs.evaluate import EvaluateSettings, check_fit_for_testing, report_on
from qdist.jobs.generate import Generation
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.jobs.recipes import read_recipe, split_keys
from qdist.jobs.train import TrainSettings, check_ranks, resolve, train
from qdist.reports.page import Report
from qdist.settings import Overrides, check, merge, stated
from qdist.spins.recipe import Recipe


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
    chosen, resolved = check(RunSettings, given), Recipe.of(simulation, changes, elsewhere=RunSettings)
    training_keys: dict[str, Any] = {key: given[key] for key in TrainSettings.model_fields if key in given}

    # Every setting is checked before the first file is written.
    draws, shots = resolved.experiment.conditions, resolved.experiment.shots
    if not (draws.train and draws.test and resolved.space.geometry.conditions):
        raise QdistError(
            "a run needs conditions for training and for testing; set conditions.train and conditions.test."
        )
    name, model_settings, training = resolve(resolved.space, draws.train * shots, chosen.model_name, training_keys)
    if chosen.evaluate.sampler:
        check(type(model_settings), model_settings.model_dump(), {"sampler": chosen.evaluate.sampler})
    check_ranks(ranks)
    identity = {
        "command": "run",
        **resolved.resolved(),
        "model_name": name,
        "model": model_settings.model_dump(mode="json"),
    }
    folder = OutputFolder.checked(out, identity | {"train": training.model_dump(exclude={"steps"})})
    generation = Generation.checked(resolved, None, folder.path / "dataset")

    with folder.claimed() as path:
        dataset = generation.run(workers)
        trained = train(dataset, out=path / "run", model=name, ranks=ranks, settings=training_keys)
        check_fit_for_testing([trained], dataset, chosen.evaluate)
        return report_on([trained], dataset, path.name, path, chosen.evaluate, workers)
