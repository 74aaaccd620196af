"""With nothing set up, qdist talks to nobody, listens to nobody, and leaves nothing running."""

import ipaddress
import os
import re
import shutil
import signal
import time

import pytest

from tests.stack.sandbox import needs_namespace

pytestmark = needs_namespace
SMALL = [
    "train.folds=0",
    "sites=4",
    "conditions.train=5",
    "conditions.test=1",
    "shots=50",
    "model.width=8",
    "evaluate.samples=100",
]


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
@pytest.mark.parametrize("ranks", [1, 2])
def test_ray_deepspeed_and_wandb_stay_on_loopback(sandbox, ranks):
    strace = [
        "strace",
        "-f",
        "-qq",
        "-yy",
        "--seccomp-bpf",
        "-e",
        "trace=bind,listen,connect,sendto,sendmsg,sendmmsg,execve",
        "-s",
        "80",
    ]
    sandbox.run(
        *strace,
        "-o",
        "trace",
        "qdist",
        "run",
        "quickstart",
        *SMALL,
        "train.steps=2",
        "--workers",
        1,
        "--ranks",
        ranks,
        "--out",
        "job",
    )
    trace = (sandbox.folder / "trace").read_text(errors="replace")
    assert all(program in trace for program in ("gcs_server", "raylet", "wandb-core"))
    assert calls_beyond_loopback(trace) == []
    assert list(sandbox.home.iterdir()) == []


@pytest.mark.parametrize(
    ("moment", "options"),
    [
        ("Ray starts", ["conditions.train=2000"]),
        ("actors work", ["conditions.train=2000"]),
        ("one rank trains", ["train.steps=100000", "train.validate_every=5"]),
        ("two ranks train", ["train.steps=100000", "train.validate_every=5", "--ranks", 2]),
        ("never", ["train.steps=2"]),
    ],
)
def test_no_process_is_left_behind_after_ctrl_c(sandbox, moment, options):
    def has_come():
        if moment == "Ray starts":
            return any(process.name() == "gcs_server" for process in sandbox.processes())
        return any(
            sandbox.folder.glob("job/dataset/*.tar" if moment == "actors work" else "job/run/checkpoint.safetensors")
        )

    settings = {str(word).partition("=")[0]: word for word in (*SMALL, *options)}.values()
    command = sandbox.start("qdist", "run", "quickstart", *settings, "--workers", 1, "--out", "job")
    deadline = time.monotonic() + 300
    while moment != "never" and not has_come():
        assert command.poll() is None, sandbox.output
        assert time.monotonic() < deadline
        time.sleep(0.05)
    if moment != "never":
        os.killpg(command.pid, signal.SIGINT)
    assert command.wait(200) == (0 if moment == "never" else 130), sandbox.output
    assert [process.cmdline() for process in sandbox.processes()] == []
    assert "Traceback" not in sandbox.output
