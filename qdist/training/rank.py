"""One of the ranks that `train --ranks N` starts."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from qdist.environment import tune_own_process
from qdist.errors import QdistError, file_fault
from qdist.shards.dataset import Dataset
from qdist.storage import locate
from qdist.training.fitting import fit
from qdist.training.ranks import MEETING, STOP_SECONDS, join_world, tell
from qdist.training.readers import Readers
from qdist.training.runs import RunConfig


def _interrupt_when_the_parent_lets_go() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)  # it may be waiting for a rank that is gone


def _train(job: dict[str, Any]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        threading.Thread(target=_interrupt_when_the_parent_lets_go, daemon=True).start()
        with join_world() as world:
            readers = Readers(Dataset.open(job["dataset"]), world)
            fit(RunConfig.model_validate(job["config"]), readers, locate(job["out"]))
    finally:  # a rank that lost its peer is leaving just when it is told to
        signal.signal(signal.SIGTERM, lambda *_: None)


def main() -> int:
    tune_own_process()
    job = json.loads(Path(os.environ[MEETING], "job.json").read_text())
    try:
        _train(job)
    except (QdistError, OSError) as error:
        tell(file_fault(error) if isinstance(error, OSError) else str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # everything is written, and gloo's threads can abort a process that ends the long way
