"""One W&B run for each training or evaluation."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qdist.environment import environment
from qdist.errors import QdistError, first_line


@dataclass(frozen=True)
class Tracker:
    run: Any = None
    """The W&B run; None on the ranks that do not log."""

    def log(self, values: Mapping[str, Any]) -> None:
        if self.run:
            self.run.log(dict(values))

    def results(self, rows: Mapping[str, Mapping[str, float]], plots: Mapping[str, bytes]) -> None:
        """A table with a row for each model, the same numbers in the summary, and PNG plots."""
        import wandb
        from PIL import Image

        columns: Sequence[str] = list(dict.fromkeys(metric for row in rows.values() for metric in row))
        table = wandb.Table(["model", *columns], [[name, *map(row.get, columns)] for name, row in rows.items()])
        self.log({"results": table} | {name: wandb.Image(Image.open(io.BytesIO(png))) for name, png in plots.items()})
        self.run.summary.update({f"{name}/{metric}": v for name, row in rows.items() for metric, v in row.items()})


@contextmanager
def track(folder: Path, job: str, config: Mapping[str, Any], *, enabled: bool = True) -> Iterator[Tracker]:
    """Log to `folder`/wandb, and to the user's account if there is one."""
    if not enabled:
        yield Tracker()
        return
    defaults = {
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_SILENT": "true",
        "WANDB_CONSOLE": "off",
        "WANDB_PROJECT": "qdist",
        "WANDB_DATA_DIR": str(folder / "wandb"),  # tables are staged here, and travel with an offline run
        "WANDB_CACHE_DIR": str(folder / "wandb"),
    }
    with environment({name: os.environ.get(name, value) for name, value in defaults.items()}):
        import wandb

        # A run that the user opened keeps the client's service process; otherwise it ends with ours.
        ours = wandb.run is None
        try:
            run = wandb.init(dir=folder, job_type=job, config=dict(config), mode=_mode(), reinit="create_new")
        except wandb.Error as error:
            wandb.teardown()
            raise QdistError(f"W&B did not start ({first_line(error)}); log in, or set WANDB_MODE=offline.") from error
        status = 1
        try:
            run.define_metric("*", step_metric="step")  # W&B's own step count cannot go back on a resume
            yield Tracker(run)
            status = 0
        finally:
            run.finish(status)
            if ours:
                wandb.teardown()


def _mode() -> Any:
    """None leaves the choice to W&B's own settings."""
    from requests.utils import get_netrc_auth

    chosen = {"WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"} & {k for k, v in os.environ.items() if v}
    return None if chosen or get_netrc_auth(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")) else "offline"
