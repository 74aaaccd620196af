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
    dataset = flags.get("dataset", _HOME / "quickstart" / "dataset")
    return {"dataset": dataset, "out": _beside(dataset, "run")} | flags


def _sample(flags: dict[str, Any]) -> dict[str, Any]:
    run = flags.get("run", _HOME / "quickstart" / "run")
    quickstart = {} if "run" in flags else {"conditions": _beside(run, "dataset/conditions.npy")}
    return {"run": run, "shots": 1000, "out": _beside(run, "samples"), **quickstart} | flags


def _beside(folder: str | Path, name: str) -> str:
    """As text, since a Path would make s3:/ of a URL."""
    parent, slash, _ = str(folder).rstrip("/").rpartition("/")
    return f"{parent}{slash}{name}"


def launch(command: str) -> int:
    return main([command, *sys.argv[1:]], {"generate": _generate, "train": _train, "sample": _sample}[command])
