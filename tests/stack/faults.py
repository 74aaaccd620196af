"""Kills, freezes and starves real jobs at random moments, and checks that repeating the command mends all.

python -m tests.stack.faults FOLDER KILLS

It starts a Ray head, so run it where loopback is the only network, as test_faults.py does.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster

QDIST = [sys.executable, "-m", "qdist"]


class Job:
    def __init__(self, log, *words, **variables):
        self.log = log
        with log.open("w") as output:
            self.process = psutil.Popen(
                [*QDIST, *map(str, words)], stdout=output, stderr=output, env=os.environ | variables
            )

    def runs(self):
        return self.process.poll() is None

    def after(self, sign, rng, most=0.8):
        """Whether it still runs, a random while after the `sign` of progress."""
        deadline = time.monotonic() + 200
        while self.runs() and not sign():
            assert time.monotonic() < deadline, self.said
            time.sleep(0.02)
        time.sleep(rng.uniform(0, most))
        return self.runs()

    def ends(self, *statuses):
        assert self.process.wait(300) in statuses, self.said
        assert "Traceback" not in self.said, self.said

    @property
    def said(self):
        return self.log.read_text(errors="replace")


def changes(measure):
    before = measure()
    return lambda: measure() != before


def actors():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if process.cmdline()[:1] == ["ray::_Actor.run"] else []
    return found


def signalled(processes, number, rng):
    with suppress(psutil.Error, IndexError):
        (victim := rng.choice(processes)).send_signal(number)
        return victim
    return None


def shards(folder):
    return {path.name: path.read_bytes() for path in [*folder.glob("*.tar"), folder / "manifest.json"]}


def generation(folder, faults, rng, done):
    """On two nodes. Returns the dataset."""
    recipe = folder / "recipe.yaml"
    recipe.write_text(
        f"family: tests.own:Slow\nsites: 4\nshots: 100\nconditions: {{train: {24 + 28 * len(faults)}, test: 4}}"
    )
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False, "object_store_memory": 1 << 27}
    )
    node = cluster.add_node(num_cpus=1, object_store_memory=1 << 27)
    out, log = folder / "dataset", folder / "log"
    try:

        def start(target=out, workers=2):
            return Job(
                log,
                "generate",
                recipe,
                "--workers",
                workers,
                "--out",
                target,
                RAY_ADDRESS=cluster.address,
                QDIST_STALL_SECONDS="8",
            )

        job = start()
        for fault in faults:
            if not job.after(changes(lambda: len(list(out.glob("*.tar")))), rng):
                break
            if fault == "node":
                cluster.remove_node(node, allow_graceful=False)
                node = cluster.add_node(num_cpus=1, object_store_memory=1 << 27)
            elif fault == "driver":
                job.process.kill()
                job.process.wait()
                job = start()
            elif not (victim := signalled(actors(), signal.SIGKILL if fault == "actor" else signal.SIGSTOP, rng)):
                continue
            elif fault == "frozen actor":
                named = f"pid {victim.pid} on"
                assert job.after(lambda job=job, named=named: named in job.said, rng, 0), job.said
                signalled([victim], signal.SIGKILL, rng)
            done[fault] += 1
        job.ends(0)
    finally:
        cluster.shutdown()
    Job(log, "generate", recipe, "--workers", 1, "--out", folder / "unbroken-dataset").ends(0)
    assert shards(out) == shards(folder / "unbroken-dataset")
    return out


def training(folder, dataset, faults, rng, done):
    """On two ranks, with the run on a small disk of its own."""
    settings = [
        "model.width=16",
        "train.batch=32",
        "train.validate_every=20",
        "train.folds=0",
        f"train.steps={100 + 110 * len(faults)}",
    ]
    disk, log = folder / "disk", folder / "log"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk], check=True)
    out = disk / "run"

    def start(target=out, log=log):
        return Job(
            log, "train", dataset, "--model", "rnn", "--ranks", 2, "--out", target, *settings, QDIST_STALL_SECONDS="12"
        )

    def saved():
        return (file := out / "checkpoint.safetensors").exists() and file.stat().st_mtime_ns

    for fault in faults:
        job = start()
        # Until this job has ranks, a new checkpoint is that of a killed job's ranks, which save as they leave.
        if not (job.after(job.process.children, rng, 0) and job.after(changes(saved), rng, 0.4)):
            break
        ranks = job.process.children()
        if fault == "rank":
            signalled(ranks, signal.SIGKILL, rng)
        elif fault == "frozen rank":
            victim = signalled(ranks, signal.SIGSTOP, rng)
        elif fault == "full disk":
            while job.runs():  # a checkpoint that replaces another frees its own room again
                with suppress(OSError), (disk / "ballast").open("ab", buffering=0) as ballast:
                    while True:
                        ballast.write(bytes(4096))
                time.sleep(0.01)
        else:
            job.process.send_signal(signal.SIGKILL if fault == "trainer" else signal.SIGTERM)
        job.ends({"trainer": -signal.SIGKILL, "SIGTERM": 130}.get(fault, 2))
        expected = {"rank": "ended with status -9", "full disk": "No space left"}.get(fault, "")
        assert (f"pid {victim.pid} on" if fault == "frozen rank" else expected) in job.said, job.said
        (disk / "ballast").unlink(missing_ok=True)
        done[fault] += 1
    last, unbroken = start(), folder / "unbroken-run"
    last.ends(0)
    start(unbroken).ends(0)
    assert (out / "model.safetensors").read_bytes() == (unbroken / "model.safetensors").read_bytes()


def main(folder, kills):
    rng, done = random.Random(kills), Counter()
    order = ["actor", "node", "driver", "rank", "actor", "trainer", "actor", "driver", "node", "actor"]
    chosen = [order[number % len(order)] for number in range(kills)]
    rng.shuffle(chosen)
    more = kills >= len(order)
    dataset = generation(
        folder, [f for f in chosen if f not in ("rank", "trainer")] + ["frozen actor"] * more, rng, done
    )
    training(
        folder,
        dataset,
        [f for f in chosen if f in ("rank", "trainer")] + ["full disk"] + ["frozen rank", "SIGTERM"] * more,
        rng,
        done,
    )
    print(f"survived: {dict(done)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
