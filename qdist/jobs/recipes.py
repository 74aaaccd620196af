"""Finding and reading recipe files."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

from qdist.errors import unknown
from qdist.jobs.outputs import PathLike
from qdist.settings import Overrides, merge
from qdist.typed_text import read_yaml

RUN_KEYS = ("model_name", "model", "train", "evaluate")
"""What a recipe may say for `qdist run`, beyond the simulation."""


def shipped_recipes() -> dict[str, Path]:
    package = Path(str(files("qdist")))
    # A wheel carries them inside the package, and a checkout beside it.
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "datasets"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_recipe(recipe: PathLike | Overrides) -> tuple[dict[str, Any], dict[str, Any]]:
    """A recipe's keys for the simulation, and those for `qdist run`, from its name, its path or a mapping."""
    if isinstance(recipe, str | os.PathLike):
        shipped, name = shipped_recipes(), os.fspath(recipe)
        path = shipped.get(name.lower(), Path(name).expanduser())
        if not path.is_file():
            raise unknown("recipe", name, shipped, ", or give the path of a YAML file")
        recipe = read_yaml(path)
    return split_keys(recipe)


def split_keys(settings: Overrides | None) -> tuple[dict[str, Any], dict[str, Any]]:
    given = merge({k.lower() if str(k).lower() in ("family", *RUN_KEYS) else k: v for k, v in (settings or {}).items()})
    return {k: v for k, v in given.items() if k not in RUN_KEYS}, {k: v for k, v in given.items() if k in RUN_KEYS}
