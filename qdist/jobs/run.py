"""`qdist run`: generate, train and evaluate."""

from typing import Any

from qdist.errors import QdistError
from qdist.evaluation.evaluating import EvaluateSettings, Evaluation
from qdist.jobs.train import train
from qdist.outputs import OutputFolder, PathLike
from qdist.reports.page import Report
from qdist.settings import Overrides, check, merge, stated
from qdist.simulation.generation import Generation
from qdist.simulation.recipes import read_recipe, resolve_recipe, split_keys
from qdist.stored import Home
from qdist.training.planning import TrainSettings, check_ranks, implied_settings, resolve
from qdist.training.settings import MAY_CHANGE


class RunSettings(TrainSettings):
    model_name: str | None = None
    evaluate: EvaluateSettings = EvaluateSettings()


def run(
    recipe: PathLike | Overrides,
    *,
    out: PathLike | None = None,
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
    generation, home = Generation.checked(resolved, None), Home(out, "job")
    if not (blocks := generation.blocks("train")) or not generation.blocks("test"):
        key = "states" if "states" in generation.recipe else "conditions"
        others = "".join(f", or {other}" for other in ("test_times", "test_fraction") if other in generation.recipe)
        raise QdistError(f"a run needs {key} for training and for testing; set {key}.train and {key}.test{others}.")
    shots, states = sum(block.shots for block in blocks), len({block.condition for block in blocks})
    name, model_settings, training = resolve(resolved.space, shots, states, chosen.model_name, training_keys)
    if chosen.evaluate.sampler:
        check(type(model_settings), model_settings.model_dump(), {"sampler": chosen.evaluate.sampler})
    check_ranks(ranks)
    identity = {"command": "run", **generation.recipe, "model_name": name}
    identity |= {"model": model_settings.model_dump(mode="json"), "train": training.model_dump(exclude=MAY_CHANGE)}
    folder = OutputFolder.checked(home.path, identity, implied_settings(type(model_settings)))
    generation.folder(folder.path / "dataset")

    with folder.claimed() as path:
        dataset = generation.run(path / "dataset", workers)
        trained = train(dataset, out=path / "run", model=chosen.model_name, ranks=ranks, settings=training_keys)
        return Evaluation.checked([trained], dataset, chosen.evaluate, workers).report(path.name, path).at(home)
