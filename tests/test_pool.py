import os
import signal
from functools import partial

from qdist.pool import map_on_pool
from qdist.pool.nodes import capacity


def square_after_freezing_once(marker, _, item):
    if item == 1 and not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return item**2


def test_a_frozen_actor_is_named_and_its_item_goes_to_another(pool, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("QDIST_STALL_SECONDS", "4")
    work = partial(square_after_freezing_once, tmp_path / "pid")
    assert list(map_on_pool(int, work, range(4), 2)) == [0, 1, 4, 9]
    assert f"pid {(tmp_path / 'pid').read_text()} on" in capsys.readouterr().err


def test_work_that_uses_no_gpu_gets_every_core_beside_one(monkeypatch):
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 64.0, "GPU": 1.0})
    assert capacity(None, uses_gpus=False) == (64, 0)
    assert [capacity(None), capacity(4)] == [(1, 1), (4, 0.25)]
