"""Trains on four ranks that have only RANK and WORLD_SIZE. They are forks, so that torch is imported once.

python -m tests.training.four_ranks FOLDER, which has jobs.json: the arguments of each `qdist.train`, by name.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import torch._dynamo  # noqa: F401 (an optimizer imports it)

import qdist
from qdist.training import batches, readers
from qdist.training.ranks import MEETING


def rank(folder, number):
    os.environ.update(RANK=str(number), WORLD_SIZE="4", WITNESS=str(folder))
    opened, usual = [], (batches.WINDOW_BYTES, readers._KEPT_BYTES)
    sys.addaudithook(
        lambda event, words: event == "open" and str(words[0]).endswith(".tar") and opened.append(words[0])
    )
    for name, job in json.loads((folder / "jobs.json").read_text()).items():
        batches.WINDOW_BYTES, readers._KEPT_BYTES = job.pop("limits", usual)
        os.environ[MEETING] = str(folder / f"meeting-{name}")
        Path(os.environ[MEETING]).mkdir(exist_ok=True)
        try:
            qdist.train(**job, out=folder / name)
        except qdist.QdistError as refusal:
            (folder / f"{name}-refusal{number}").write_text(str(refusal))
        (folder / f"{name}-bytes{number}").write_text(str(sum(map(os.path.getsize, opened))))
        opened.clear()


if __name__ == "__main__":
    forks = multiprocessing.get_context("fork")
    ranks = [forks.Process(target=rank, args=(Path(sys.argv[1]), number)) for number in range(4)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
