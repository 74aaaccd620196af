"""One of the ranks that `train --ranks N` starts."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

from qdist.errors import QdistError
from qdist.shards.reader import Dataset
from qdist.training.fitting import fit
from qdist.training.ranks import MEETING, join_world
from qdist.training.runs import RunConfig


def _interrupt_when_the_parent_lets_go() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


def main() -> int:
    meeting = Path(os.environ[MEETING])
    job = json.loads((meeting / "job.json").read_text())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    threading.Thread(target=_interrupt_when_the_parent_lets_go, daemon=True).start()
    try:
        with join_world() as world:
            fit(RunConfig.model_validate(job["config"]), Dataset.open(job["dataset"]), Path(job["out"]), world)
    except QdistError as error:
        (meeting / "refusal").write_text(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # everything is written, and gloo's threads can abort a process that ends the long way
