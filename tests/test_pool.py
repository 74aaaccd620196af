import os
import signal
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from qdist.inference import drawing
from qdist.inference.loaded import LoadedModel, ModelShots
from qdist.pool import map_on_pool
from qdist.pool.nodes import capacity
from qdist.shadows.estimator import ShadowEstimator
from qdist.training.runs import RecordRun


def square_after_freezing_once(marker, _, item):
    if item == 1 and not marker.exists():
        marker.write_text(str(os.getpid()))
        signal.raise_signal(signal.SIGSTOP)  # at this very thread, which could otherwise answer before it stops
    return item**2


def test_a_frozen_actor_is_named_and_its_item_goes_to_another(pool, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("QDIST_STALL_SECONDS", "4")
    work = partial(square_after_freezing_once, tmp_path / "pid")
    assert list(map_on_pool(int, work, range(4), 2)) == [0, 1, 4, 9]
    assert f"pid {(tmp_path / 'pid').read_text()} on" in capsys.readouterr().err


def test_workers_add_up_their_tallies_and_the_estimates_stay_the_same(pool, monkeypatch):
    loaded = LoadedModel(RecordRun.open(Path(__file__).parent / "released/v1/chains-born"))
    source, estimator = ModelShots(loaded, loaded.run.seen.conditions[:2], 0), ShadowEstimator(loaded.space)
    sizes, arrived = [[5000, 40_000], [12_000]], []

    def watched(*arguments):
        for result in map_on_pool(*arguments):
            arrived.append(result)
            yield result

    expected = drawing.sampled_estimates(source, sizes, estimator, None)
    monkeypatch.setattr(drawing, "_STRETCHES", 2)
    monkeypatch.setattr("qdist.inference.loaded.map_on_pool", watched)
    found = drawing.sampled_estimates(source, sizes, estimator, 2)
    # Of 14 blocks there come three tallies, and the finished estimates of the second condition.
    assert list(map(type, arrived)) == [tuple, tuple, tuple, dict]
    for ours, theirs in zip(chain(*found), chain(*expected), strict=True):
        np.testing.assert_array_equal(ours["correlation"].value, theirs["correlation"].value)


def test_a_later_pool_takes_over_the_actors_of_an_earlier_one_and_not_their_state(pool):
    def work(state, _):
        return os.getpid(), state

    (first, one), (second, two) = (found for n in (1, 2) for found in map_on_pool(partial(int, n), work, [0], 1))
    assert (first, one, two) == (second, 1, 2)


@pytest.mark.parametrize(("workers", "gpus", "share"), [(3, 2, 1 / 2), (7, 2, 1 / 4), (3, 1, 1 / 3), (2, 8, 1)])
def test_every_worker_fits_on_one_gpu_beside_the_others(monkeypatch, workers, gpus, share):
    """Three workers with ⅔ of a GPU each would not fit on two."""
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 64.0, "GPU": gpus})
    assert capacity(workers) == (workers, share)


def test_work_that_uses_no_gpu_gets_every_core_beside_one(monkeypatch):
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 64.0, "GPU": 1.0})
    assert capacity(None, uses_gpus=False) == (64, 0)
    assert [capacity(None), capacity(4)] == [(1, 1), (4, 0.25)]
