"""qdist uses a few private names of Ray and DeepSpeed. A version that has moved one fails here, by name."""

import inspect
import subprocess
import sys

from qdist.training.engine import _import_deepspeed
from qdist.training.world import World


def test_ray_has_the_switches_that_keep_a_cluster_private():
    code = """if True:
        import ray
        from ray._private import ray_constants, services

        assert "ray_constants.ENABLE_RAY_CLUSTER" in open(services.__file__).read()
        assert isinstance(ray_constants.ENABLE_RAY_CLUSTER, bool)
        ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_deepspeed_has_what_a_second_run_and_a_resumed_one_need():
    deepspeed = _import_deepspeed(World())
    from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer

    # qdist sets these, so only DeepSpeed's own source shows that it still reads them.
    assert "global _WORLD_GROUP" in inspect.getsource(deepspeed.utils.groups)
    assert "global cdb" in inspect.getsource(deepspeed.comm.comm)
    assert "__compatible_ops__" in inspect.getsource(sys.modules["deepspeed.comm.torch"])
    assert callable(DeepSpeedZeroOptimizer._relink_hp_params_optimizer_state)
