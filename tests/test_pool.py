import os
import signal
from functools import partial

from qdist.pool import map_on_pool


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
