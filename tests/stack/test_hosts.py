"""The manual's cluster on three hosts, with the real Ray, DeepSpeed's launcher, ssh and an S3 server.

QDIST_KILLS=60 adds so many faults, and three more kinds.
"""

import os
import random
import re
from itertools import cycle, islice

import pytest

import qdist
from tests.stack.faults import RAY_WORKER, Generation, Training, plain_ranks
from tests.stack.hosts import Network, needs_hosts, until
from tests.stack.sandbox import REPOSITORY

pytestmark = needs_hosts

ENDPOINT = "http://node-1:9000"
S3 = {"AWS_ENDPOINT_URL": ENDPOINT}
KILLS = int(os.environ.get("QDIST_KILLS", 0))
OF_GENERATION = ["dead_host", "dead_actor", "dead_driver", "cut_link"]
OF_TRAINING = [
    "sigterm_to_deepspeed_over_ssh",
    "cut_link",
    "dead_host",
    "sigterm_to_deepspeed",
    "dead_rank",
    "full_disk",
]
OF_GENERATION += list(islice(cycle(OF_GENERATION), KILLS * 2 // 3))
OF_TRAINING += list(islice(cycle(["frozen_rank", "dead_trainer", "sigterm", *OF_TRAINING]), KILLS // 3))
TRAINING = "--model tests.own:Dawdling model.width=8 model.conditioning=global train.batch=32 train.validate_every=7"
TRAINING += f" train.validation=0.02 train.steps={15 * len(OF_TRAINING)}"
SMALLER = {
    "--head": "--head --num-cpus 0 --object-store-memory 100000000",
    "ray start --address node-1:6379": f"AWS_ENDPOINT_URL={ENDPOINT} {RAY_WORKER} --num-gpus 1",
    "node-2: ": "node-2:/run/disk ",  # these hosts have one home
    "infra/hostfile": "hostfile",
    " --out /shared/run": "",  # it lies beside the dataset
    "/shared/": "s3://lab/",
    "heisenberg-100": "quickstart",
    "--model quadim": TRAINING,
    "--shots 100000": "--shots 20",
}


def manual():
    """Its lines that start the cluster, and those that use it."""
    (session,) = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs" / "cluster.md").read_text(), re.DOTALL)
    for text, smaller in SMALLER.items():
        assert text in session
        session = session.replace(text, smaller)
    return [part.splitlines() for part in session.split("\n\n")]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    network = Network(tmp_path_factory.mktemp("hosts"))
    (network.shared / "launch").symlink_to(REPOSITORY / "launch")
    (network.shared / "hostfile").write_text("node-1 slots=1\nnode-2 slots=1\n")
    (network.home / ".aws").mkdir()
    (network.home / ".aws/credentials").write_text("[default]\naws_access_key_id = a\naws_secret_access_key = b\n")
    yield network
    network.close()


@pytest.fixture(scope="module")
def first_job(network):
    """It is submitted to a head with no CPUs, as an autoscaler's is, before node-2 joins."""
    (head, worker, variables), _ = manual()
    network["node-1"].run(head, **S3)
    job = network["node-1"].start("ray job submit launch/gen_data.py")
    until(lambda: "waiting for a node" in job.said, job)
    network["node-1"].run(worker)
    network["node-1"].run(variables, **S3)
    return job.ends()


@pytest.fixture(scope="module")
def bucket(network, first_job):
    """Runs the manual's jobs in it, and gives a copy."""
    host = network["node-1"]
    server = host.start("exec python -m moto.server --host node-1 --port 9000")
    until(lambda: "Running on" in server.said, server)
    s3 = 'python -c "import s3fs; s3fs.S3FileSystem().{}"'
    host.run(s3.format("mkdir('lab')"), **S3)
    for line in manual()[1]:
        host.run(line, **S3)
    host.run(s3.format("get('lab', 'bucket', recursive=True)"), **S3)
    return network.shared / "bucket"


def test_a_job_waits_for_the_first_node_of_an_empty_cluster(network, first_job):
    assert qdist.verify(network.shared / "out/quickstart/dataset").shots().sum() == 90 * 500


def test_the_manuals_jobs_run_on_two_hosts_with_their_data_in_a_bucket(network, bucket):
    assert qdist.verify(bucket / "h100").sha256 == qdist.verify(network.shared / "out/quickstart/dataset").sha256
    assert qdist.Run.open(bucket / "run").metrics[-1]["step"] == 15 * len(OF_TRAINING)
    assert qdist.verify(bucket / "samples").shots().tolist() == [20] * 90


def test_what_a_node_lacks_is_refused_before_any_work(network, first_job):
    def refusal(line):
        (said,) = network["node-1"].start(line, RAY_ADDRESS="node-1:6379").ends(2).errors
        return said

    (network.shared / "ring.yaml").write_text('{family: "ring:Ring", sites: 3}')
    network["node-1"].run("echo 'from qdist.spins.families import Xxz\nclass Ring(Xxz): ...' > /run/disk/ring.py")
    assert "node-2 cannot see /run/disk/data" in refusal("qdist generate quickstart --out /run/disk/data")
    assert "node-2 lacks a module" in refusal("PYTHONPATH=$PYTHONPATH:/run/disk qdist generate ring.yaml --out ring")
    assert network["node-1"].run("ls -d /run/disk/data ring 2> /dev/null; true") == ""


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("out/quickstart/dataset --out /run/disk/apart", "is not the folder that rank 0 sees"),
        ("/run/disk/own --out apart", "holds another dataset"),
        ("/run/disk/only --out apart", "is not a dataset"),
    ],
)
def test_ranks_that_see_different_folders_all_stop_before_the_first_step(network, first_job, words, cause):
    network["node-1"].run("for name in own only; do cp -rT out/quickstart/dataset /run/disk/$name; done")
    network["node-3"].run(f"cp -rT {REPOSITORY}/tests/released/v1/chains /run/disk/own")
    for job in plain_ranks(network, f"qdist train {words} {TRAINING}"):
        (line,) = job.ends(2).said.splitlines()
        assert line.startswith("qdist: error: rank 1 on node-3: ") and cause in line
    for name in ("node-1", "node-3"):
        assert network[name].run("ls -d /run/disk/apart apart 2> /dev/null; true") == ""


def test_generation_ends_with_the_same_bytes_whatever_dies(network, first_job, pool, tmp_path):
    """node-2 has a GPU, and node-3 none; each must have an actor."""
    recipe = tmp_path / "slow.yaml"
    states = {"train": 80 * len(OF_GENERATION), "test": 4}
    recipe.write_text(f"family: tests.stack.slow:Slow\nsites: 3\nshots: 100\nconditions: {states}")
    generation = Generation(network, recipe, random.Random(KILLS))
    for fault in OF_GENERATION:
        generation.suffer(fault)
    generation.finish()
    unbroken = qdist.generate(recipe, out=tmp_path / "unbroken", workers=1)
    assert qdist.verify(generation.out).manifest == unbroken.manifest


def test_training_ends_with_the_weights_of_an_unbroken_run_whatever_dies(network, bucket):
    training = Training(network, TRAINING, random.Random(KILLS))
    for fault in OF_TRAINING:
        training.suffer(fault)
    training.finish()
    assert qdist.Run.open(training.out).weights_sha256 == qdist.Run.open(bucket / "run").weights_sha256
    network["node-1"].run("ray job submit -- launch/sample.py --shots 20")
    assert qdist.verify(network.shared / "out/quickstart/samples").sha256 == qdist.verify(bucket / "samples").sha256
