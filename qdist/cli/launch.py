"""The launch scripts: commands whose arguments may be left out, so that each goes on from the one before.

The recipe is `quickstart` unless one is named. Results go to out/RECIPE/dataset, and to run and samples beside it.
"""

import sys
from pathlib import Path
from typing import Any

from qdist.cli.main import main

_HOME = Path("out")


def _generate(flags: dict[str, Any]) -> dict[str, Any]:
    recipe = flags.get("recipe", "quickstart")
    return {"recipe": recipe, "out": _HOME / Path(recipe).stem / "dataset"} | flags


def _train(flags: dict[str, Any]) -> dict[str, Any]:
    dataset = Path(flags.get("dataset", _HOME / "quickstart" / "dataset"))
    return {"dataset": dataset, "out": dataset.parent / "run"} | flags


def _sample(flags: dict[str, Any]) -> dict[str, Any]:
    run = Path(flags.get("run", _HOME / "quickstart" / "run"))
    quickstart = {} if "run" in flags else {"conditions": run.parent / "dataset" / "conditions.npy"}
    return {"run": run, "shots": 1000, "out": run.parent / "samples", **quickstart} | flags


def launch(command: str) -> int:
    return main([command, *sys.argv[1:]], {"generate": _generate, "train": _train, "sample": _sample}[command])
