"""The launch scripts under the real `ray job submit` and `deepspeed`."""

import qdist
from qdist.training.runs import Run
from tests.stack.sandbox import REPOSITORY, needs_namespace

pytestmark = needs_namespace

SESSION = """
set -e
ray get-auth-token --generate > /dev/null
ray start --head --num-cpus 2
ray job submit launch/gen_data.py
deepspeed --num_accelerators 2 launch/train.py train.steps=5
ray job submit -- launch/sample.py --shots 20
ray job submit -- launch/gen_data.py kerr states.train=2 states.test=0 states.named=[] times.horizon=0.2
deepspeed --num_accelerators 2 launch/train.py out/kerr/dataset --model swin train.steps=3
"""


def test_each_script_goes_on_from_the_one_before(sandbox):
    (sandbox.folder / "launch").symlink_to(REPOSITORY / "launch")
    # A head that the user starts is not qdist's to keep quiet; these do it for this one.
    (sandbox.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    sandbox.variables |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    sandbox.run("bash", "-c", SESSION)
    results = sandbox.folder / "out" / "quickstart"
    assert qdist.verify(results / "dataset").shots().sum() == 90 * 500
    assert Run.open(results / "run").metrics[-1]["step"] == 5
    assert Run.open(sandbox.folder / "out" / "kerr" / "run").metrics[-1]["step"] == 3
    assert qdist.verify(results / "samples").shots().tolist() == [20] * 90
