"""Finding and reading recipe files."""

import os
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from qdist.errors import QdistError, unknown
from qdist.files import read_text
from qdist.jobs.outputs import PathLike
from qdist.settings import Overrides, merge

RUN_KEYS = ("model_name", "model", "train", "evaluate")
"""What a recipe may say for `qdist run`, beyond the simulation."""
_TITLE = re.compile(r"\A([^:={\n]*\n)+")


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


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(_TITLE.sub(lambda title: "\n" * title[0].count("\n"), read_text(path).expandtabs(2)))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise QdistError(
            f"{path}{where} is not valid YAML ({getattr(error, 'problem', 'bad character')}); mend it."
        ) from None
    if not isinstance(content, dict):
        raise QdistError(f"{path} must hold `key: value` lines, such as `family: ising`.")
    return content


def split_keys(settings: Overrides | None) -> tuple[dict[str, Any], dict[str, Any]]:
    given = merge({k.lower() if str(k).lower() in ("family", *RUN_KEYS) else k: v for k, v in (settings or {}).items()})
    return {k: v for k, v in given.items() if k not in RUN_KEYS}, {k: v for k, v in given.items() if k in RUN_KEYS}
