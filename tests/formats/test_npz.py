import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qdist

RECORDS = np.random.default_rng(0).integers(6, size=(10, 30, 3))


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=4), st.integers(1, 4), st.integers(0, 2), st.integers(0, 99))
def test_records_survive_import_and_export(shots, sites, columns, seed):
    rng = np.random.default_rng(seed)
    records = rng.choice([0, 1, 2, 3, 4, 5, 255], (len(shots), max(shots), sites)).astype(np.uint8)
    records[np.arange(max(shots)) >= np.array(shots)[:, None]] = 255
    conditions = rng.normal(size=(len(shots), columns))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "in.npz", records=records, shots=shots, conditions=conditions)
        dataset = qdist.import_data(folder / "in.npz", out=folder / "data", povm="pauli6")
        with np.load(qdist.export(dataset, out=folder / "out.npz")) as exported:
            np.testing.assert_array_equal(exported["records"], records)
            np.testing.assert_array_equal(exported["conditions"], conditions)
            assert ("shots" in exported) == (len(set(shots)) > 1)


def test_an_export_carries_all_that_the_dataset_knows(chains, tmp_path):
    first = qdist.export(chains, out=tmp_path / "first.npz")
    again = qdist.import_data(first, out=tmp_path / "again")
    assert (again.space, again.manifest.splits, again.manifest.origin) == (
        chains.space,
        chains.manifest.splits,
        "simulated",
    )
    before, after = np.load(first), np.load(qdist.export(again, out=tmp_path / "second.npz"))
    assert {"energy", "correlation", "renyi2", "density"} <= set(before)
    for name in before:
        np.testing.assert_array_equal(before[name], after[name])


@pytest.mark.parametrize(("split", "tested"), [("last", (8, 9)), ("interleaved", (2, 7))])
def test_the_test_split_is_chosen_by_condition(imported, split, tested):
    dataset = imported(
        options={"test_fraction": 0.2, "settings": {"split": split}}, records=RECORDS, conditions=np.arange(10)
    )
    assert dataset.manifest.splits["test"] == tested


def test_one_states_shots_are_split_with_whole_settings_together(imported):
    dataset = imported(options={"test_fraction": 0.3}, records=RECORDS.reshape(-1, 3))
    train, test = (
        {tuple(shot // 2) for _, records in dataset.blocks(s) for shot in records} for s in ("train", "test")
    )
    assert (len(train), len(test), len(train & test)) == (19, 8, 0)
    assert dataset.shots().tolist() == [300]


def with_value(array, index, value):
    array = array.astype(type(value))
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"records": RECORDS[0, 0]}, "shape (3,)"),
        ({"records": RECORDS, "conditions": np.ones((9, 2))}, "give (10, p)"),
        ({"records": with_value(RECORDS, (1, 2, 0), 6)}, "token 6 at index (1, 2, 0)"),
        ({"records": with_value(RECORDS, (1, 2, 0), 260)}, "token 260"),
        ({"records": with_value(RECORDS, (1, 2, 0), -1)}, "token -1"),
        ({"records": with_value(RECORDS, (1, 2, 0), 0.5)}, "token 0.5"),
        ({"records": RECORDS, "conditions": with_value(np.ones((10, 2)), (4, 1), np.nan)}, "nan in row 4, column 1"),
        ({"records": RECORDS % 2}, "--povm"),
        ({"records": RECORDS, "shots": [31] * 10}, "from 1 to 30"),
        ({"records": RECORDS, "correlation": np.ones((10, 4, 4))}, "shape (10, 3, 3)"),
        ({"records": RECORDS, "symmetries": ["su3"]}, "su2"),
        ({"data": RECORDS}, "no array 'records'"),
        ({"records": np.array([{}], object)}, "Python objects"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, refused, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    line = refused("import", tmp_path / "bad.npz", "--out", tmp_path / "data")
    assert "bad.npz" in line
    assert message in line
