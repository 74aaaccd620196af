from collections import Counter
from itertools import chain, islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdist.training.batches import record_shares
from qdist.training.holdout import Holdout
from qdist.training.readers import Readers
from qdist.training.settings import Training


def global_batches(dataset, holdout, training, first_step=0, window_bytes=1 << 20):
    with patch("qdist.training.batches.WINDOW_BYTES", window_bytes):
        shares = record_shares(Readers(dataset), holdout, training, first_step)
        first = next(shares)
    return (share.parts[0] for share in chain([first], shares))


def shots_in(groups):
    return [
        (int(c), bytes(shot))
        for c, rows, n in zip(groups.conditions, groups.records, groups.shots, strict=True)
        for shot in rows[:n]
    ]


@given(st.integers(1, 7), st.sampled_from([7, 16, 500]), st.sampled_from([1, 15_000, 1 << 20]))
def test_any_number_of_ranks_see_each_training_shot_once_an_epoch(chains, ranks, group, window_bytes):
    holdout = Holdout.choose(chains, 0.1, 0)
    blocks = [(b, records) for b, records in chains.blocks("train") if b.condition not in holdout.conditions]
    expected = Counter((block.condition, bytes(shot)) for block, records in blocks for shot in records)
    batches = global_batches(chains, holdout, Training(batch=1000, group=group), 0, window_bytes)
    for _ in range(2):
        seen = Counter()
        while seen.total() < expected.total():
            groups = next(batches)
            seen.update(shot for rank in range(ranks) for shot in shots_in(groups.share(rank, ranks)))
        assert seen == expected


@pytest.mark.parametrize("window_bytes", [15_000, 1 << 20])
def test_a_stream_resumes_at_any_step(chains, window_bytes):
    arguments = (chains, Holdout.choose(chains, 0.1, 0), Training(batch=1000))
    unbroken = list(islice(global_batches(*arguments, 0, window_bytes), 25))
    for step in (1, 9, 13, 24):
        resumed = next(global_batches(*arguments, step, window_bytes))
        assert shots_in(resumed) == shots_in(unbroken[step])
        assert resumed.seeds.tolist() == unbroken[step].seeds.tolist()


def test_repeats_of_a_condition_are_held_out_together(imported):
    dataset = imported(records=np.full((20, 5, 2), 4), conditions=np.arange(20) % 10, povm="pauli6")
    first, second = sorted(Holdout.choose(dataset, 0.1, 0).conditions)
    assert second == first + 10


def test_with_one_state_shots_are_held_out(imported):
    records = np.stack(np.unravel_index(np.arange(200), [6] * 3), -1)
    dataset = imported(records=records)
    holdout = Holdout.choose(dataset, 0.1, 0)
    held = {bytes(shot) for shot in holdout.gather(dataset)[0]}
    trained = {shot for _, shot in shots_in(next(global_batches(dataset, holdout, Training(batch=1000))))}
    assert (len(held), len(trained), len(held & trained)) == (20, 180, 0)


def test_folds_share_out_the_conditions_and_the_kept_model_trains_on_them_all(chains):
    training = Training(folds=3)
    held = [Holdout.of(chains, training, fold).conditions for fold in range(3)]
    assert sorted(condition for fold in held for condition in fold) == list(range(24))
    assert not Holdout.of(chains, training).conditions
