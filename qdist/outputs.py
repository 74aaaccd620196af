"""Who may write to an --out: nothing is ever written over another job's work or the user's files."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from qdist.errors import QdistError
from qdist.files import PARTIAL, write_file
from qdist.settings import Overrides
from qdist.storage import LOCK, STAMP, is_remote, locate, locked, make_folder, move, remove_folder

PathLike = str | os.PathLike[str]
FAILED = ".failed"
"""Marks a folder whose job ended with an error before it had finished."""
FINISHED = ("manifest.json", "run.json", "report.json")
"""Each is the last that its job writes."""
OWN_FILES = re.compile(
    r"(job|manifest|run|metrics|report|uncertainty)\.json|conditions\.npy|(seen|shots|evidence)\.npz|\w+\.safetensors|"
    r"(train|test)-\d+\.tar|report\.html|labels|folds|wandb|\.receipts",
    re.IGNORECASE,
)
"""What jobs keep in their folders."""


def output_path(out: PathLike) -> Path:
    if is_remote(path := locate(out)):
        return path
    if "runtime_resources" in path.parts and "working_dir_files" in path.parts:
        raise QdistError(f"--out {out} lies in the Ray job's temporary copy and would be lost; give an absolute path.")
    if not (parent := next(parent for parent in path.parents if parent.exists())).is_dir():
        raise QdistError(f"--out {out} lies under {parent}, which is a file; choose another.")
    return path


def output_file(out: PathLike, overwrite: bool, inputs: Iterable[Any], flag: str = "--out") -> Path:
    """`inputs` is whatever the command reads. No file among it, and no part of a dataset or run, is ever replaced."""
    path = output_path(out)
    real = path if is_remote(path) else path.resolve()
    for part in (real, *real.parents):
        if OWN_FILES.fullmatch(part.name) and any((part.parent / name).is_file() for name in (STAMP, *FINISHED[:2])):
            raise QdistError(f"{flag} {out} would be a part of {part.parent}, which qdist wrote; choose another name.")
    if not is_remote(path) and path.is_file() and any(map(path.samefile, _files_among(inputs))):
        raise QdistError(f"{flag} {out} is also an input of this command, and would be lost; choose another name.")
    if path.is_dir() or (path.exists() and not overwrite):
        remedy = "name a file" if path.is_dir() else "choose another name, or add --overwrite"
        raise QdistError(f"{flag} {out} already exists; {remedy}.")
    return path


def _files_among(inputs: Iterable[Any]) -> Iterator[str]:
    for given in inputs:
        if isinstance(given, list | tuple):
            yield from _files_among(given)
        elif isinstance(given, str | os.PathLike):
            text = os.path.expanduser(given)  # noqa: PTH111 (these never raise, whatever the text)
            yield from filter(os.path.isfile, (text, text.rpartition("@")[0]))  # a target state may end with @0,1


def picture_file(plot: PathLike | None, overwrite: bool, inputs: Iterable[Any]) -> Path | None:
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise QdistError(f"--plot {plot} has no known ending; end it with .png, .svg or .pdf.")
    return output_file(plot, overwrite, inputs, "--plot") if plot else None


@dataclass(frozen=True)
class OutputFolder:
    """A folder that is free, or that holds the finished or unfinished work of the job with this `identity`.

    A job that failed, or was stopped before it had any work to keep, gives way to another of the same command.
    """

    path: Path
    identity: Mapping[str, Any]
    implied: Mapping[str, Any]
    """What a stamp means where it is silent, as one is that was written before a setting existed."""

    @classmethod
    def checked(cls, out: PathLike, identity: Mapping[str, Any], implied: Overrides | None = None) -> "OutputFolder":
        folder = cls(output_path(out), *json.loads(json.dumps([identity, implied or {}])))
        folder.holds_another_job()
        return folder

    @contextmanager
    def claimed(self) -> Iterator[Path]:
        """Hold the folder against other jobs."""
        created = [] if is_remote(self.path) else [p for p in (self.path, *self.path.parents) if not p.exists()]
        with locked(self.path):
            if self.holds_another_job():
                self._set_aside()
            for leftover in (*self.path.rglob(f"*{PARTIAL}"), self.path / FAILED):
                leftover.unlink(missing_ok=True)
            if not (self.path / STAMP).exists():
                write_file(self.path / STAMP, json.dumps(self.identity, indent=1))
            try:
                yield self.path
            except Exception:
                with suppress(OSError):
                    self._after_failure(created)
                raise

    def holds_another_job(self) -> bool:
        """One that gives way, that is. Any other occupant is refused."""
        if not self.path.exists():
            return False
        if self.path.is_dir() and all(f.name.startswith((LOCK, f"{STAMP}.", "failed-")) for f in self.path.iterdir()):
            return False
        try:
            there = json.loads((self.path / STAMP).read_bytes())
            is_same_command = there["command"] == self.identity["command"]
        except (OSError, ValueError, LookupError, TypeError):
            raise QdistError(f"--out {self.path} is occupied by other files; choose a new or empty folder.") from None
        if not (change := _difference(there, self.identity, self.implied)):
            return False
        if is_same_command and not self._is_finished() and ((self.path / FAILED).exists() or not self._has_work()):
            return True
        raise QdistError(f"--out {self.path} holds another job ({change}); choose another --out, or remove it.")

    def _is_finished(self) -> bool:
        return any((self.path / name).exists() for name in FINISHED)

    def _has_work(self) -> bool:
        """Whether a repeat of its job would go on from more than a finished dataset of its own."""
        for file in self.path.rglob("*"):
            parts = file.relative_to(self.path).parts
            is_idle = file.name.startswith((LOCK, STAMP, FAILED)) or file.name.endswith(PARTIAL) or "wandb" in parts
            is_apart = parts[0].startswith("failed-") or (self.path / parts[0] / FINISHED[0]).exists()
            if not is_idle and not is_apart and file.is_file():
                return True
        return False

    def _set_aside(self) -> None:
        """What the earlier job left goes to failed-1, failed-2, …, unless that is no more than its stamp."""
        left = [entry for entry in self.path.iterdir() if OWN_FILES.fullmatch(entry.name) and entry.name != STAMP]
        aside = next(folder for n in count(1) if not (folder := self.path / f"failed-{n}").exists())
        if left:
            make_folder(aside)
            for entry in (*left, self.path / STAMP):
                move(entry, aside / entry.name)
            print(f"what an earlier, failed job left in {self.path} is now in {aside.name}", file=sys.stderr)
        (self.path / STAMP).unlink(missing_ok=True)

    def _after_failure(self, created: list[Path]) -> None:
        if created and {file.name for file in self.path.rglob("*") if file.is_file()} <= {STAMP, LOCK}:
            remove_folder(self.path)  # a refusal leaves no trace
            for parent in created[1:]:
                parent.rmdir()
        elif not self._is_finished():
            (self.path / FAILED).write_bytes(b"")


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
