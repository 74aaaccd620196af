import os
import subprocess
import sys

from qdist.training.ranks import MEETING


def test_a_rank_that_is_told_to_stop_while_it_leaves_prints_no_traceback(tmp_path):
    code = """if True:
        import signal, sys
        from qdist.training import rank

        rank.join_world = lambda: open("no such file")
        status = rank.main()
        signal.raise_signal(signal.SIGTERM)
        sys.exit(status)
    """
    (tmp_path / "job.json").write_text("{}")
    with subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | {MEETING: str(tmp_path)},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as rank:
        assert (rank.stderr.read(), rank.wait()) == (b"", 1)
