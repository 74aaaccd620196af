"""One W&B run for each training or evaluation."""

import io
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from netrc import NetrcParseError, netrc
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qdist.environment import environment, process_kept
from qdist.errors import QdistError, first_line
from qdist.files import write_file
from qdist.progress import say
from qdist.storage import is_remote, remove_folder

_SERVER = "https://api.wandb.ai"
_UNLOGGED = ".unlogged"


@dataclass
class Tracker:
    """A fault of W&B's ends the logging, and never the job."""

    run: Any = None
    """The W&B run; None on the ranks that do not log."""
    fault: str | None = None

    def log(self, values: Mapping[str, Any]) -> None:
        """A row with a `step` is logged once, however often a resumed run gives it."""
        with self.surviving_faults():
            if self.run and not self.fault and values.get("step", self.run.step) >= self.run.step:
                self.run.log(dict(values), step=values.get("step"), commit=True)

    def summarise(self, values: Mapping[str, Any]) -> None:
        with self.surviving_faults():
            if self.run and not self.fault:
                self.run.summary.update(dict(values))

    def results(self, rows: Mapping[str, Mapping[str, float]], plots: Mapping[str, bytes]) -> None:
        """A table with a row for each model, the same numbers in the summary, and PNG plots."""
        import wandb
        from PIL import Image

        columns: Sequence[str] = list(dict.fromkeys(metric for row in rows.values() for metric in row))
        table = wandb.Table(["model", *columns], [[name, *map(row.get, columns)] for name, row in rows.items()])
        self.log({"results": table} | {name: wandb.Image(Image.open(io.BytesIO(png))) for name, png in plots.items()})
        self.summarise({f"{name}/{metric}": v for name, row in rows.items() for metric, v in row.items()})

    @contextmanager
    def surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client raises its own, the system's and pydantic's
            if not self.fault:
                self.fault = first_line(error)
                print(
                    f"qdist: warning: not all was logged to W&B ({self.fault}); the files are whole.", file=sys.stderr
                )


def log_results(
    folder: Path, config: Mapping[str, Any], rows: Mapping[str, Mapping[str, float]], plots: Mapping[str, bytes]
) -> None:
    """Of an evaluation whose report is on the disk already."""
    (folder / _UNLOGGED).write_bytes(b"")
    outer = Tracker()
    with outer.surviving_faults(), track(folder, "evaluate", config) as tracker:
        tracker.results(rows, plots)
    if not outer.fault and not tracker.fault:
        (folder / _UNLOGGED).unlink()


def is_logged(folder: Path) -> bool:
    """If not, repeating the evaluation logs it."""
    return not (folder / _UNLOGGED).exists()


@contextmanager
def track(folder: Path, job: str, config: Mapping[str, Any], *, enabled: bool = True) -> Iterator[Tracker]:
    """Log to `folder`/wandb, and to the user's account if there is one."""
    if not enabled:
        yield Tracker()
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with _tracked(Path(scratch) if is_remote(folder) else folder, _run_id(folder), job, config) as tracker:
                yield tracker
        finally:
            for file in (f for f in Path(scratch).glob("wandb/offline-run-*/**/*") if f.is_file()):
                write_file(folder / file.relative_to(scratch).as_posix(), file.read_bytes())


def user_variables(project: str | None, entity: str | None, group: str | None) -> dict[str, str]:
    """What lets a Ray worker, which has another home and environment, log where this process would."""
    named = {
        "WANDB_PROJECT": project,
        "WANDB_ENTITY": entity,
        "WANDB_RUN_GROUP": group,
        "WANDB_MODE": _mode().get("mode"),
    }
    named["WANDB_API_KEY"] = _saved_key()
    own = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("WANDB_") and name not in ("WANDB_RUN_ID", "WANDB_SERVICE")
    }
    return {name: value for name, value in named.items() if value} | own


def _run_id(folder: Path) -> str:
    """The same on a resume. An offline run cannot be added to, so it is logged anew from the checkpoint's history."""
    if not (path := folder / "wandb" / "id").exists():
        write_file(path, os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6))
    if not (name := path.read_text().strip()).replace("-", "").replace("_", "").isalnum():
        raise QdistError(f"{path} is damaged; remove it.")
    for earlier in list(path.parent.glob(f"offline-run-*-{name}")):
        remove_folder(earlier)
    return name


@contextmanager
def _tracked(folder: Path, name: str, job: str, config: Mapping[str, Any]) -> Iterator[Tracker]:
    defaults = {
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_SILENT": "true",
        "WANDB_CONSOLE": "off",
        "WANDB_PROJECT": "qdist",
        "WANDB_DATA_DIR": str(folder / "wandb"),  # tables are staged here, and travel with an offline run
        "WANDB_CACHE_DIR": str(folder / "wandb"),
    }
    with process_kept(), environment({name: os.environ.get(name, value) for name, value in defaults.items()}):
        import wandb

        # A run that the user opened keeps the client's service process; otherwise it ends with ours.
        ours = wandb.run is None
        if "resume" in _mode():
            server, project = os.environ.get("WANDB_BASE_URL", _SERVER), os.environ["WANDB_PROJECT"]
            say(f"this run goes to the W&B project {project} at {server}; WANDB_MODE=offline keeps it here")
        try:
            run = wandb.init(dir=folder, job_type=job, config=dict(config), id=name, reinit="create_new", **_mode())
        except Exception as error:
            with suppress(Exception):
                wandb.teardown()
            raise QdistError(f"W&B did not start ({first_line(error)}); log in, or set WANDB_MODE=offline.") from error
        status, tracker = 1, Tracker(run)
        try:
            yield tracker
            status = 0
        finally:
            with tracker.surviving_faults():
                run.finish(status)
                if ours:
                    wandb.teardown()


def _saved_key() -> str | None:
    """What `wandb login` left. It names a server with its port."""
    with suppress(OSError, NetrcParseError):
        path = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
        entry = netrc(path).hosts.get(urlsplit(os.environ.get("WANDB_BASE_URL", _SERVER)).netloc)
        return entry[2] if entry else None
    return None


def _mode() -> dict[str, Any]:
    """Where the user has set W&B up, the choice is left to its own settings."""
    chosen = {"WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"} & {k for k, v in os.environ.items() if v}
    if not (chosen or _saved_key()):
        return {"mode": "offline"}
    return {} if os.environ.get("WANDB_MODE") in ("offline", "dryrun", "disabled") else {"resume": "allow"}
