"""What can go wrong in the middle of a job on several hosts. Each fault strikes once the job has made progress."""

import signal
import time

from qdist.training.runs import CHECKPOINT, checkpoint_progress, read_tensors
from tests.stack.hosts import ADDRESSES, until

RAY_WORKER = "ray start --address node-1:6379 --num-cpus 1 --object-store-memory 100000000"


def progress(measure, rng, *jobs):
    """Waits until it has changed, and a random while longer."""
    before = measure()
    until(lambda: measure() != before, *jobs)
    time.sleep(rng.uniform(0, 0.5))


class Generation:
    """A job whose driver is on node-1, and whose actors are on node-2 and node-3."""

    def __init__(self, network, recipe, rng):
        self.network, self.rng, self.out = network, rng, network.shared / "generated"
        self.line = f"exec qdist generate {recipe} --out {self.out}"
        self.slow = network.home / "slow"
        self.slow.touch()
        self._start()

    def finish(self):
        self.slow.unlink()
        self.job.ends()

    def _start(self):
        self._join()
        self.job = self.network["node-1"].start(self.line, RAY_ADDRESS="node-1:6379", QDIST_STALL_SECONDS="6")

    def suffer(self, fault):
        progress(lambda: len(list(self.out.glob("*.tar"))), self.rng, self.job)
        getattr(self, fault)()

    def cut_link(self):
        self._busy_actor("node-3")
        host = self.network["node-3"]
        self._named("on node-3 has not answered", host.cut)
        host.kill()

    def dead_host(self):
        self._busy_actor("node-3")
        self._named("on node-3", self.network["node-3"].kill)

    def dead_actor(self):
        self._named("on node-2 died", self._busy_actor("node-2").kill)

    def dead_driver(self):
        self.job.process.kill()
        self.job.entry.wait()
        self._start()

    def _join(self):
        if not (host := self.network["node-3"]).processes("raylet"):
            host.run(RAY_WORKER)

    def _busy_actor(self, name):
        self._join()
        found = []
        until(lambda: found.extend(self.network[name].processes("ray::_Actor.run")) or found, self.job)
        return found[0]

    def _named(self, words, strike):
        before = self.job.said.count(words)
        strike()
        until(lambda: self.job.said.count(words) > before, self.job)


def plain_ranks(network, line, **variables):
    """A rank on node-1 and one on node-3, with no launcher."""
    meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": ADDRESSES["node-1"], "MASTER_PORT": "29400"} | variables
    hosts = enumerate(("node-1", "node-3"))
    return [network[name].start(f"exec {line}", RANK=str(rank), **meeting) for rank, name in hosts]


class Training:
    """One run on two ranks, which each fault starts in its own way and then stops."""

    def __init__(self, network, words, rng):
        self.network, self.rng, self.script = network, rng, f"launch/train.py {words}"
        self.out, self.steps = network.shared / "out/quickstart/run", network.shared / "steps"
        self.first = network["node-1"]

    def suffer(self, fault):
        self.steps.write_bytes(b"")
        getattr(self, fault)()
        self.steps.unlink()

    def finish(self):
        for job in plain_ranks(self.network, self.script):
            job.ends()

    def sigterm_to_deepspeed(self):
        self._saves_at_sigterm(self.first.start(f"exec deepspeed --num_accelerators 2 {self.script}"))

    def sigterm_to_deepspeed_over_ssh(self):
        self._saves_at_sigterm(self.first.start(f"exec deepspeed --hostfile hostfile {self.script}"))

    def sigterm(self):
        self._saves_at_sigterm(job := self._on_one_host())
        job.ends(130)

    def cut_link(self):
        jobs = self._on_two_hosts()
        self.network["node-3"].cut()
        for job, other in zip(jobs, ("node-3", "node-1"), strict=True):
            (line,) = job.ends(2).errors
            assert f"on {other}) has not answered" in line
        self.network["node-3"].mend()

    def dead_host(self):
        job, _ = self._on_two_hosts()
        self.network["node-3"].cut()  # as in a power cut, it says no goodbye
        self.network["node-3"].kill()
        (line,) = job.ends(2).errors
        assert "on node-3) has not answered" in line

    def dead_rank(self):
        job = self._training(self._on_one_host())
        self.rng.choice(job.process.children()).kill()
        assert "ended with status -9" in job.ends(2).said

    def frozen_rank(self):
        job = self._training(self._on_one_host())
        self.rng.choice(job.process.children()).suspend()
        assert "has not answered" in job.ends(2).said

    def dead_trainer(self):
        self._training(self._on_one_host()).process.kill()
        until(lambda: not self.first.processes("qdist.training.rank"), seconds=60)

    def full_disk(self):
        self.first.run(f"mount -t tmpfs -o size=16m tmpfs /run/disk && cp -r {self.out} /run/disk/run")
        job = self._training(self._on_one_host("--out /run/disk/run"))
        while job.runs():  # a checkpoint that replaces another frees its own room again
            self.first.run("cat /dev/zero >> /run/disk/ballast; sleep 0.2")
        assert "No space left" in job.ends(2).said
        self.first.run(f"cp /run/disk/run/{CHECKPOINT} {self.out} && umount --lazy /run/disk")

    def _on_one_host(self, more=""):
        return self.first.start(f"exec {self.script} --ranks 2 {more}", QDIST_STALL_SECONDS="12")

    def _on_two_hosts(self):
        jobs = plain_ranks(self.network, self.script, QDIST_STALL_SECONDS="6")
        self._training(*jobs)
        return jobs

    def _training(self, *jobs):
        progress(self._steps_taken, self.rng, *jobs)
        return jobs[0]

    def _saves_at_sigterm(self, job):
        before = self._saved_step()
        self._training(job).process.send_signal(signal.SIGTERM)
        until(lambda: not any(host.processes("launch/train.py") for host in self.network.running), seconds=60)
        assert self._saved_step() == before + self._steps_taken(), job.said
        assert not (self.out / "run.json").exists()

    def _steps_taken(self):
        return self.steps.stat().st_size

    def _saved_step(self):
        path = self.out / CHECKPOINT
        return checkpoint_progress(read_tensors(path)[1])["step"] if path.exists() else 0
