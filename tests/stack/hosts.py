"""Several hosts on one machine, joined by a switch from which no route leads out.

Each has its own address, name, processes and disk (/run/disk), and an sshd with keys that are made for the test.
They share the rest of the file system.
"""

import os
import shlex
import shutil
import subprocess
import time
from contextlib import suppress
from itertools import count

import psutil
import pytest

from tests.stack.sandbox import REPOSITORY, Sandbox

NAMES = ("node-1", "node-2", "node-3")
ADDRESSES = {name: f"192.0.2.{number}" for number, name in enumerate(NAMES, 1)}
_SWITCH = "ip link add switch type bridge && ip link set switch up"
_HOST = """
hostname {name}
for file in hosts passwd nsswitch.conf; do mount --bind {etc}/$file /etc/$file; done
mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /dev/shm && mkdir /run/disk /run/sshd
ip link set lo up
"""
_NAMESPACES = ["--net", "--mount", "--uts", "--pid"]


def _obstacle():
    for program in ("unshare", "nsenter", "ip", "ssh", "sshd", "pdsh", "pkill"):
        if not shutil.which(program):
            return f"needs {program}; scripts/install-test-programs has it"
    tried = subprocess.run(["unshare", *_NAMESPACES, "--fork", "bash", "-c", _SWITCH], capture_output=True, text=True)
    return f"cannot make namespaces, which takes root ({tried.stderr.strip()})" if tried.returncode else ""


_OBSTACLE = _obstacle()
needs_hosts = pytest.mark.skipif(bool(_OBSTACLE), reason=_OBSTACLE)


def until(sign, *jobs, seconds=300):
    """Waits for it, while these jobs run."""
    deadline = time.monotonic() + seconds
    while not sign():
        assert time.monotonic() < deadline and all(job.runs() for job in jobs), [job.said for job in jobs]
        time.sleep(0.2)


class Job:
    def __init__(self, command, log, variables):
        self.log = log
        with log.open("w") as output:
            self.entry = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables)

    @property
    def process(self):
        """nsenter stays outside the host, as its parent."""
        return self.entry.children()[0]

    @property
    def said(self):
        return self.log.read_text(errors="replace")

    @property
    def errors(self):
        return [line for line in self.said.splitlines() if "qdist: error:" in line]

    def runs(self):
        return self.entry.poll() is None

    def ends(self, status=0):
        assert self.entry.wait(400) == status, self.said
        assert "Traceback" not in self.said, self.said
        return self


class Namespace:
    """It lasts as long as its first process, which ends with the tests' own, however that does."""

    def __init__(self, command, setup):
        script = f"set -e\n{setup}\necho ready\ncat\n:"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.holder = psutil.Popen([*command, "bash", "-c", script], text=True, **pipes)
        assert self.holder.stdout.readline() == "ready\n"

    def close(self):
        self.holder.communicate(timeout=60)


class Host:
    def __init__(self, network, name):
        self.network, self.name, self.port = network, name, f"port{next(network.numbers)}"
        own = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        self.namespace = Namespace(own, _HOST.format(name=name, etc=network.etc))
        self.init = self.namespace.holder.children()[0]
        # Its hardware address outlives a restart, as the others' tables of neighbours expect.
        card = f"name eth0 address 02:00:00:00:00:0{name[-1]} netns {self.init.pid}"
        network.on_switch(f"link add {self.port} up master switch type veth peer {card}")
        sshd = f"{shutil.which('sshd')} -f {network.etc}/sshd_config"
        self.run(f"ip address add {ADDRESSES[name]}/24 dev eth0 && ip link set eth0 up && {sshd}")

    def start(self, line, **variables):
        network = self.network
        enter = ["nsenter", "--target", str(self.init.pid), *_NAMESPACES, "env", "--default-signal=INT"]
        command = [*enter, f"--chdir={network.shared}", "bash", "-c", line]
        return Job(command, network.folder / f"log{next(network.numbers)}", network.variables | variables)

    def run(self, line, **variables):
        return self.start(line, **variables).ends().said

    def processes(self, words):
        """Those whose command has these words."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_here = os.path.samefile(*(f"/proc/{pid}/ns/pid" for pid in (process.pid, self.init.pid)))  # noqa: PTH121
                found += [process] if is_here and words in " ".join(process.cmdline()) else []
        return found

    def cut(self):
        """Its packets vanish, and neither side is told."""
        self.network.on_switch(f"link set {self.port} nomaster")

    def mend(self):
        self.network.on_switch(f"link set {self.port} master switch")

    def kill(self):
        """All its processes, and its disk. Unless its link was cut, their connections are closed."""
        self.init.kill()
        self.namespace.close()


class Network:
    """The user has one home on all hosts, and a folder `shared`."""

    def __init__(self, folder):
        box = Sandbox(folder)
        self.folder, self.home, self.shared, self.etc = folder, box.home, folder / "shared", folder / "etc"
        self.numbers = count()
        # What a host has by itself, and so also in a session that ssh opens.
        own = {
            "RAY_TMPDIR": "/run",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # or actors would starve beside other tests, and be taken for dead
            "AWS_EC2_METADATA_DISABLED": "true",
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": str(REPOSITORY),
        } | {name: box.variables[name] for name in ("PATH", "MPLCONFIGDIR")}
        self.variables = {
            name: value for name, value in box.variables.items() if not name.startswith(("AWS_", "CUDA_"))
        } | own
        self._set_up(own)
        self.switch = Namespace(["unshare", "--net"], _SWITCH)
        self.hosts = {name: Host(self, name) for name in NAMES}

    def __getitem__(self, name):
        """One that was killed starts anew."""
        if not self.hosts[name].init.is_running():
            self.hosts[name] = Host(self, name)
        return self.hosts[name]

    @property
    def running(self):
        return [host for host in self.hosts.values() if host.init.is_running()]

    def on_switch(self, line):
        subprocess.run(["nsenter", "--target", str(self.switch.holder.pid), "--net", "ip", *line.split()], check=True)

    def close(self):
        for host in self.running:
            host.kill()
        self.switch.close()

    def _set_up(self, variables):
        key, etc = self.home / ".ssh" / "id_ed25519", self.etc
        for folder in (self.shared, etc, key.parent):
            folder.mkdir()
        for path in (key, etc / "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        settings = " ".join(shlex.quote(f"{name}={value}") for name, value in variables.items())
        files = {
            etc / "hosts": ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in ADDRESSES.items())],
            etc / "nsswitch.conf": ["hosts: files"],
            etc / "passwd": [f"root:*:0:0::{self.home}:/bin/bash", "sshd:*:99:99::/run/sshd:/bin/false"],
            etc / "sshd_config": [
                f"HostKey {etc}/host_key",
                f"AuthorizedKeysFile {key}.pub",
                "StrictModes no",
                "Subsystem sftp internal-sftp",
                f"SetEnv {settings}",
            ],
            key.with_name("known_hosts"): [f"{','.join(NAMES)} {(etc / 'host_key.pub').read_text()}"],
            # Without it a Ray head looks for cloud metadata.
            self.home / "ray_bootstrap_config.yaml": ["provider: {type: local}"],
        }
        for path, lines in files.items():
            path.write_text("\n".join(lines) + "\n")
