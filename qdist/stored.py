"""Datasets, runs and reports lie in folders, which are temporary until they are given a name."""

import json
import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from qdist.errors import QdistError
from qdist.files import write_file
from qdist.outputs import FINISHED, OWN_FILES, OutputFolder, PathLike, output_path
from qdist.storage import LOCK, STAMP, locked, remove_folder

_MAKE_DATASETS = ("import", "generate", "sample")


class Home:
    """Where a job writes: its `out` or, without one, a temporary folder that goes when this object does."""

    def __init__(self, out: PathLike | None, name: str) -> None:
        self.is_temporary = out is None
        if out is None:
            out = Path(scratch := tempfile.mkdtemp(prefix="qdist-"), name)
            weakref.finalize(self, _remove_scratch, scratch, os.getpid())
        self.path = output_path(out)


def _remove_scratch(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True, eq=False)
class Stored:
    """What a job has left in a folder: a dataset, a run or a report."""

    path: Path
    home: Home | None = field(default=None, kw_only=True, compare=False)
    """Keeps a temporary folder alive."""

    @property
    def where(self) -> str:
        return "not saved" if self.home and self.home.is_temporary else str(self.path)

    def at(self, home: Home | None) -> Self:
        return replace(self, home=home)

    def save(self, out: PathLike, *, overwrite: bool = False) -> Self:
        """Copy it to the folder `out`, which may hold the same already. Other work of its kind needs `overwrite`."""
        target = output_path(out)
        if str(target) == str(self.path):
            return self
        if str(target).startswith(f"{self.path}/") or str(self.path).startswith(f"{target}/"):
            raise QdistError(f"{out} and {self.path} lie one inside the other; save it elsewhere.")
        files = [file for file in self.path.rglob("*") if file.is_file() and file.name != LOCK]
        stamp = json.loads((self.path / STAMP).read_bytes())
        if overwrite and (target / STAMP).is_file():
            _clear(target, stamp["command"])
        folder = OutputFolder.checked(target, stamp)
        for name in FINISHED:
            if (target / name).exists() and _summary_in(target / name) != _summary_in(self.path / name):
                raise QdistError(f"{out} holds other work; save it elsewhere, or give overwrite=True.")
        with folder.claimed():
            remove_folder(target / "wandb")
            for file in sorted(files, key=lambda file: (file.name in FINISHED, -len(file.parts))):
                write_file(target / file.relative_to(self.path).as_posix(), file.read_bytes())
        return replace(self, path=target, home=None)


def _summary_in(path: Path) -> Any:
    """What says whether two folders hold the same work. A report's figures include times, which differ."""
    content = json.loads(path.read_bytes()) if path.exists() else {}
    return content.get("inputs", content)


def _clear(folder: Path, command: str) -> None:
    """Of the work of that command, and of nothing else."""
    if json.loads((folder / STAMP).read_bytes()).get("command") not in (
        _MAKE_DATASETS if command in _MAKE_DATASETS else (command,)
    ):
        raise QdistError(f"{folder} holds another kind of work; save it elsewhere.")
    if strangers := [entry.name for entry in folder.iterdir() if not OWN_FILES.fullmatch(entry.name)]:
        raise QdistError(f"{folder} also holds {strangers[0]}, which qdist did not write; move it, or save elsewhere.")
    with locked(folder):
        for entry in (entry for entry in folder.iterdir() if entry.name != LOCK):
            remove_folder(entry) if entry.is_dir() else entry.unlink()
