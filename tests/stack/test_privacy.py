"""With nothing set up, qdist talks to nobody, listens to nobody, and leaves nothing running."""

import ipaddress
import os
import re
import shutil
import signal
import time

import psutil
import pytest

from tests.stack.sandbox import REPOSITORY, needs_namespace

pytestmark = needs_namespace
COMMON = ["train.folds=0", "train.validate_every=5", "model.width=8", "--out", "job"]
RUN = ["qdist", "run", "quickstart", "sites=4", "conditions.train=5", "conditions.test=1", "shots=50", *COMMON]
RUN += ["evaluate.samples=100", "--workers", 1]
TRAIN = ["qdist", "train", REPOSITORY / "tests/released/v1/chains", "--model", "rnn", *COMMON]


def calls_beyond_loopback(trace):
    """Connections and datagrams to other hosts, name look-ups, and sockets that listen on other addresses."""
    found = []
    for line in trace.splitlines():
        for text in (
            re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', line) if "listen(" not in line else ()
        ):
            address = ipaddress.ip_address(text)
            if " bind(" not in line and (
                not (getattr(address, "ipv4_mapped", None) or address).is_loopback or "htons(53)" in line
            ):
                found.append(line)
        if (listener := re.search(r"listen\(\d+<TCP(?:v6)?:\[(.*?)\]>", line)) and not re.match(
            r"127\.|\[::1\]|\[::ffff:127\.", listener[1]
        ):
            found.append(line)
    return found


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize(
    ("words", "programs"),
    [
        ([*RUN, "train.steps=2", "--ranks", 2], ("gcs_server", "raylet", "wandb-core")),
        ([*TRAIN, "train.steps=2"], ("wandb-core",)),
    ],
    ids=["the whole road on two ranks", "one rank"],
)
def test_ray_deepspeed_and_wandb_stay_on_loopback_and_leave_no_process(sandbox, words, programs):
    calls = "trace=bind,listen,connect,sendto,sendmsg,sendmmsg,execve"
    # With -D the tracer steps aside, so the command's end is seen at once, whatever it leaves running.
    sandbox.run("strace", "-D", "-f", "-qq", "-yy", "--seccomp-bpf", "-e", calls, "-s", "80", "-o", "trace", *words)
    left = sandbox.processes()
    assert [process.info for process in left if process.info["name"] != "strace"] == []
    psutil.wait_procs(left, 30)
    trace = (sandbox.folder / "trace").read_text(errors="replace")
    assert all(program in trace for program in programs)
    assert calls_beyond_loopback(trace) == []
    assert list(sandbox.home.iterdir()) == []


@pytest.mark.parametrize(
    ("moment", "words"),
    [
        ("Ray starts", [*RUN, "conditions.train=2000"]),
        ("actors work", [*RUN, "conditions.train=2000"]),
        ("one rank trains", [*TRAIN, "train.steps=100000"]),
        ("two ranks train", [*TRAIN, "train.steps=100000", "--ranks", 2]),
    ],
)
def test_no_process_is_left_behind_after_ctrl_c(sandbox, moment, words):
    def has_come():
        if moment == "Ray starts":
            return any(process.info["name"] == "gcs_server" for process in sandbox.processes())
        return any(
            sandbox.folder.glob("job/dataset/*.tar" if moment == "actors work" else "job/checkpoint.safetensors")
        )

    command = sandbox.start(*{str(word).partition("=")[0]: word for word in words}.values())
    deadline = time.monotonic() + 300
    while not has_come():
        assert command.poll() is None, sandbox.output
        assert time.monotonic() < deadline
        time.sleep(0.05)
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait(200) == 130, sandbox.output
    assert [process.info for process in sandbox.processes()] == []
    assert "Traceback" not in sandbox.output
