"""Finding and reading recipe files."""

import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import create_model

from qdist.bosons.recipe import FAMILY, MapRecipe
from qdist.errors import QdistError, unknown
from qdist.outputs import PathLike
from qdist.settings import Overrides, Settings, check, merge
from qdist.spins.recipe import Recipe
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
    if not isinstance(recipe, Mapping):
        raise QdistError(f"a {type(recipe).__name__} is no recipe; give a name, a path or a mapping.")
    return split_keys(recipe)


def split_keys(settings: Overrides | None) -> tuple[dict[str, Any], dict[str, Any]]:
    given = merge({k.lower() if str(k).lower() in ("family", *RUN_KEYS) else k: v for k, v in (settings or {}).items()})
    return {k: v for k, v in given.items() if k not in RUN_KEYS}, {k: v for k, v in given.items() if k in RUN_KEYS}


def resolve_recipe(*layers: Overrides | None, elsewhere: type[Settings] | None = None) -> Recipe | MapRecipe:
    """`elsewhere` has the command's other settings, which a misspelt key may have meant."""
    if str(merge(*layers).get("family")).lower() != FAMILY:
        return Recipe.of(*layers, elsewhere=elsewhere)
    bases: Any = (MapRecipe, elsewhere) if elsewhere else MapRecipe
    check(create_model("Recipe", __base__=bases), *layers, {"family": FAMILY})
    return check(MapRecipe, *layers, {"family": FAMILY})
