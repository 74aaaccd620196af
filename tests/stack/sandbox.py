"""Real commands in a network namespace of their own, where loopback is all that exists."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

REPOSITORY = Path(__file__).parents[2]
_UNSHARE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
_ENTER = """
import fcntl, os, signal, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
signal.signal(signal.SIGINT, signal.SIG_DFL)  # as in a terminal, even if the tests run in the background
os.execvp(sys.argv[1], sys.argv[1:])
"""

needs_namespace = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode != 0,
    reason="needs Linux network namespaces",
)


class Sandbox:
    """A user with an empty home, who has set up neither Ray nor W&B."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir()
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "WANDB_", "GLOO_", "QDIST_", "XDG_"))
        }
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = inherited | {"HOME": str(self.home), "PATH": path, "SANDBOX": str(folder)}
        self.variables["MPLCONFIGDIR"] = str(folder / "matplotlib")

    def start(self, *command):
        with (self.folder / "output").open("w") as output:
            return subprocess.Popen(
                [*_UNSHARE, sys.executable, "-c", _ENTER, *map(str, command)],
                cwd=self.folder,
                env=self.variables,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def run(self, *command):
        assert self.start(*command).wait(400) == 0, self.output

    @property
    def output(self):
        return (self.folder / "output").read_text(errors="replace")

    def processes(self):
        alive = []
        for process in psutil.process_iter(["name", "cmdline"]):
            with suppress(psutil.Error):
                # Ray's workers write their title over their environment, but keep the directory.
                if process.environ().get("SANDBOX") == str(self.folder) or process.cwd() == str(self.folder):
                    alive.append(process)
        return alive

    def kill_all(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
