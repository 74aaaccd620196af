"""The files in infra/, as far as they can be checked without Kubernetes, Docker or Slurm."""

import gzip
import re
import subprocess
from importlib.metadata import version

import jsonschema
import pytest
import yaml

from tests.stack.sandbox import REPOSITORY

INFRA = REPOSITORY / "infra"
JOB = yaml.safe_load((INFRA / "kuberay-job.yaml").read_text())


def strict(schema):
    """As kubectl reads it: a field that it does not name is an error."""
    schema = dict(schema)
    if "items" in schema:
        schema["items"] = strict(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: strict(part) for name, part in schema["properties"].items()}
        schema["additionalProperties"] = False
    return schema


def test_the_ray_job_follows_kuberays_schema(published):
    definition = yaml.load(gzip.decompress((published / "kuberay-rayjob-crd.yaml.gz").read_bytes()), yaml.CSafeLoader)
    (served,) = (one for one in definition["spec"]["versions"] if JOB["apiVersion"] == f"ray.io/{one['name']}")
    validator = jsonschema.Draft4Validator(strict(served["schema"]["openAPIV3Schema"]))
    validator.validate(JOB)
    with pytest.raises(jsonschema.ValidationError, match="backofLimit"):
        validator.validate(JOB | {"spec": JOB["spec"] | {"backofLimit": 1}})


def test_the_ray_job_has_a_token_this_ray_and_an_image_that_need_not_be_pulled():
    cluster = JOB["spec"]["rayClusterSpec"]
    assert (cluster["authOptions"]["mode"], cluster["rayVersion"]) == ("token", version("ray"))
    groups = cluster["headGroupSpec"], *cluster["workerGroupSpecs"]
    for pod in (JOB["spec"]["submitterPodTemplate"], *(group["template"] for group in groups)):
        assert [container["imagePullPolicy"] for container in pod["spec"]["containers"]] == ["IfNotPresent"]


def test_the_image_has_the_programs_that_a_hostfile_needs():
    (packages,) = re.findall(r"--no-install-recommends (.*)", (INFRA / "Dockerfile").read_text())
    assert {"openssh-client", "openssh-server", "pdsh", "procps"} <= set(packages.split())


def test_the_cluster_files_pass_their_own_parsers():
    from deepspeed.launcher.runner import fetch_hostfile
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepare_config(yaml.safe_load((INFRA / "ray-cluster.yaml").read_text())))
    assert dict(fetch_hostfile(INFRA / "hostfile")) == {"node-1": 8, "node-2": 8}
    subprocess.run(["bash", "-n", INFRA / "train.sbatch"], check=True)
