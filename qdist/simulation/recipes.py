"""Finding and reading recipe files."""

import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from qdist.bosons.recipe import FAMILY, MapRecipe
from qdist.errors import QdistError, unknown
from qdist.evolution.circuit import Circuit, is_program
from qdist.evolution.quench import Quench
from qdist.outputs import PathLike
from qdist.settings import Overrides, Settings, check, merge
from qdist.spins.recipe import Recipe, check_together, family_named
from qdist.typed_text import read_yaml

AnyRecipe = Recipe | Quench | Circuit | MapRecipe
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
        if path.suffix.lower() == ".qasm":
            return {"circuit": str(path)}, {}
        simulation, advice = split_keys(read_yaml(path))
        if isinstance(circuit := simulation.get("circuit"), str) and not is_program(circuit):
            simulation["circuit"] = str(path.parent / Path(circuit).expanduser())
        return simulation, advice
    if not isinstance(recipe, Mapping):
        raise QdistError(f"a {type(recipe).__name__} is no recipe; give a name, a path or a mapping.")
    return split_keys(recipe)


def split_keys(settings: Overrides | None) -> tuple[dict[str, Any], dict[str, Any]]:
    given = merge(
        {k.lower() if str(k).lower() in ("family", "circuit", *RUN_KEYS) else k: v for k, v in (settings or {}).items()}
    )
    return {k: v for k, v in given.items() if k not in RUN_KEYS}, {k: v for k, v in given.items() if k in RUN_KEYS}


def resolve_recipe(*layers: Overrides | None, elsewhere: type[Settings] | None = None) -> AnyRecipe:
    """`elsewhere` has the command's other settings, which a misspelt key may have meant."""
    given = merge(*layers)
    if "circuit" in given and "family" not in given:
        return Circuit.of(given, elsewhere)
    if str(given.get("family")).lower() != FAMILY:
        keys = {key.lower() for key in given} - set(family_named(given).model_fields)
        if "circuit" in keys:
            raise QdistError("the recipe has both a family and a circuit; leave one out.")
        return Quench.of(given, elsewhere) if keys & {"initial", "times"} else Recipe.of(given, elsewhere=elsewhere)
    check_together(given | {"family": FAMILY}, MapRecipe, elsewhere)
    return check(MapRecipe, *layers, {"family": FAMILY})
