"""The launch scripts under the real `ray job submit` and `deepspeed`."""

import re
import shutil
import tempfile

import qdist
from qdist import Run
from tests.stack.sandbox import REPOSITORY, needs_namespace

pytestmark = needs_namespace

SMALLER = {
    "--head": "--head --num-cpus 2",
    "/shared/": "shared/",
    "heisenberg-100": "heisenberg-100 sites=4 conditions.train=3 conditions.test=0",
    "train.py": "train.py train.steps=5",
    "100000": "20",
}


def test_each_script_goes_on_from_the_one_before(sandbox, request):
    # Ray notes the latest head in this folder, where another test's would displace it. Its sockets need a short path.
    sandbox.variables["RAY_TMPDIR"] = scratch = tempfile.mkdtemp(dir="/tmp")
    request.addfinalizer(lambda: shutil.rmtree(scratch, ignore_errors=True))
    (sandbox.folder / "launch").symlink_to(REPOSITORY / "launch")
    # A head that the user starts is not qdist's to keep quiet; these do it for this one.
    (sandbox.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    sandbox.variables |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    (session,) = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs" / "cluster.md").read_text(), re.DOTALL)
    for text, smaller in SMALLER.items():
        session = session.replace(text, smaller)
    sandbox.run("bash", "-ec", f"{session}\nray job submit -- launch/sample.py --shots 20")
    results = sandbox.folder / "out" / "quickstart"
    assert qdist.verify(results / "dataset").shots().sum() == 90 * 500
    assert Run.open(results / "run").metrics[-1]["step"] == 5
    assert qdist.verify(sandbox.folder / "shared" / "samples").shots().tolist() == [20] * 3
    assert qdist.verify(results / "samples").shots().tolist() == [20] * 90
