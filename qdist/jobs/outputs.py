"""Who may write to an --out: nothing is ever written over another job's work or the user's files."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qdist.errors import QdistError
from qdist.files import PARTIAL, write_file
from qdist.settings import Overrides
from qdist.storage import LOCK, is_remote, locate, locked, remove_folder

PathLike = str | os.PathLike[str]
STAMP = "job.json"


def output_path(out: PathLike) -> Path:
    if is_remote(path := locate(out)):
        return path
    if "runtime_resources" in path.parts and "working_dir_files" in path.parts:
        raise QdistError(f"--out {out} lies in the Ray job's temporary copy and would be lost; give an absolute path.")
    if not (parent := next(parent for parent in path.parents if parent.exists())).is_dir():
        raise QdistError(f"--out {out} lies under {parent}, which is a file; choose another.")
    return path


def output_file(out: PathLike, overwrite: bool, flag: str = "--out") -> Path:
    path = output_path(out)
    if path.is_dir() or (path.exists() and not overwrite):
        remedy = "name a file" if path.is_dir() else "choose another name, or add --overwrite"
        raise QdistError(f"{flag} {out} already exists; {remedy}.")
    return path


def picture_file(plot: PathLike | None, overwrite: bool) -> Path | None:
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise QdistError(f"--plot {plot} has no known ending; end it with .png, .svg or .pdf.")
    return output_file(plot, overwrite, "--plot") if plot else None


@dataclass(frozen=True)
class OutputFolder:
    """A folder that is free, or that holds the finished or unfinished work of the job with this `identity`."""

    path: Path
    identity: Mapping[str, Any]
    implied: Mapping[str, Any]
    """What a stamp means where it is silent, as one is that was written before a setting existed."""

    @classmethod
    def checked(cls, out: PathLike, identity: Mapping[str, Any], implied: Overrides | None = None) -> "OutputFolder":
        folder = cls(output_path(out), *json.loads(json.dumps([identity, implied or {}])))
        folder._refuse_if_occupied()
        return folder

    @contextmanager
    def claimed(self) -> Iterator[Path]:
        """Hold the folder against other jobs."""
        created = [] if is_remote(self.path) else [p for p in (self.path, *self.path.parents) if not p.exists()]
        with locked(self.path):
            try:
                self._refuse_if_occupied()
                for leftover in self.path.rglob(f"*{PARTIAL}"):
                    leftover.unlink(missing_ok=True)
                if not (self.path / STAMP).exists():
                    write_file(self.path / STAMP, json.dumps(self.identity, indent=1))
                yield self.path
            except QdistError:
                if created and {file.name for file in self.path.rglob("*") if file.is_file()} <= {STAMP, LOCK}:
                    remove_folder(self.path)  # a refusal leaves no trace
                    with suppress(OSError):
                        for parent in created[1:]:
                            parent.rmdir()
                raise

    def _refuse_if_occupied(self) -> None:
        if not self.path.exists():
            return
        if self.path.is_dir() and all(f.name.startswith((LOCK, f"{STAMP}.")) for f in self.path.iterdir()):
            return
        try:
            change = _difference(json.loads((self.path / STAMP).read_bytes()), self.identity, self.implied)
        except (OSError, ValueError):
            raise QdistError(f"--out {self.path} is occupied by other files; choose a new or empty folder.") from None
        if change:
            raise QdistError(f"--out {self.path} holds another job ({change}); choose another --out, or remove it.")


def _difference(there: Any, here: Any, implied: Any, key: str = "") -> str | None:
    if there == here:
        return None
    if isinstance(there, dict) and isinstance(here, dict):
        implied = implied if isinstance(implied, dict) else {}
        changes = (
            _difference(there.get(k, implied.get(k)), here.get(k), implied.get(k), f"{key}.{k}".lstrip("."))
            for k in here | there
        )
        return next(filter(None, changes), None)
    if key.endswith("sha256"):
        return f"its {key.removesuffix('_sha256').replace('_', ' ')} is not the same"
    return f"{key} is {there!r:.40} there and {here!r:.40} here"
