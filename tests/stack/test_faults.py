"""QDIST_KILLS=60 runs the long version."""

import ast
import os
import sys

from tests.stack.sandbox import REPOSITORY, needs_namespace

pytestmark = needs_namespace

TWO_NODES = """
ray start --head --num-cpus 1 --include-dashboard false --port 6399 --object-store-memory 100000000 > /dev/null
mkdir own-disk
unshare --mount bash -c 'mount -t tmpfs tmpfs own-disk; export PYTHONPATH= RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1
  ray start --address 127.0.0.1:6399 --node-ip-address 127.0.0.1 --num-cpus 1' > /dev/null
export RAY_ADDRESS=127.0.0.1:6399
qdist generate quickstart --out own-disk/data
echo '{family: "own:Tilted", sites: 3}' > ring.yaml
PYTHONPATH=$PYTHONPATH/tests qdist generate ring.yaml --out ring
qdist generate quickstart --workers 3 --out many
true
"""


def quiet_head(sandbox):
    (sandbox.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    sandbox.variables |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    sandbox.variables |= {
        "PYTHONPATH": str(REPOSITORY),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.urandom(16).hex(),
    }


def test_repeating_a_command_mends_every_fault(sandbox):
    quiet_head(sandbox)
    kills = int(os.environ.get("QDIST_KILLS", 4))
    job = sandbox.start("unshare", "--mount", sys.executable, "-m", "tests.stack.faults", sandbox.folder, kills)
    assert job.wait(400 + 30 * kills) == 0, sandbox.output
    survived = ast.literal_eval(sandbox.output.rpartition("survived: ")[2].splitlines()[0])
    print(survived)
    assert {"node", "driver", "rank", "full disk"} <= set(survived)
    assert sum(survived.values()) >= kills


def test_what_a_node_lacks_is_refused_before_any_work(sandbox):
    quiet_head(sandbox)
    sandbox.run("bash", "-c", TWO_NODES)
    unshared, missing, too_many = (line for line in sandbox.output.splitlines() if "qdist: error" in line)
    assert ("cannot see" in unshared, "lacks a module" in missing, "too few for 3" in too_many) == (True, True, True)
    assert not [*sandbox.folder.glob("own-disk/*"), *sandbox.folder.glob("ring/*"), *sandbox.folder.glob("many")]
