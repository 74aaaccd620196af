"""Files of shots in any local bases."""

import json

import numpy as np
import pytest

import qdist
from qdist import QdistError
from tests.bases import INTO_Z, haar, randommeas
from tests.systems import operator, random_vector

SETTINGS, RESULTS = "measurement_settings", "measurement_results"
KET = random_vector(3, 0)[None]
ARRAYS = randommeas(KET, haar(60, 3, np.random.default_rng(0)), 90, np.random.default_rng(1))


def imported(tmp_path, name="a", **arrays):
    np.savez(tmp_path / f"{name}.npz", **arrays)
    return qdist.import_data(tmp_path / f"{name}.npz")


def test_a_1_is_the_unitarys_first_row_and_qubit_0_comes_first(tmp_path):
    strings = {"X0": [(0, 1)], "Y1": [(1, 2)], "Z2": [(2, 3)], "Y0 Z1": [(0, 2), (1, 3)]}
    found = qdist.estimate(imported(tmp_path, **ARRAYS), observables=list(strings))
    exact = [(KET.conj() @ operator(string, 3) @ KET.T).item().real for string in strings.values()]
    assert (abs(found["observables"] - exact) < 4 * found["observables_error"]).all()
    assert found["observables_error"].max() < 0.06 < 0.5 < np.abs(exact[:3]).min()


@pytest.mark.parametrize(
    "change",
    [
        lambda bits: 2 - bits,
        lambda bits: 2 * bits - 1,
        lambda bits: bits.astype(bool),
        lambda bits: np.asfortranarray(bits.astype(float)),
    ],
)
def test_results_as_indices_eigenvalues_or_other_types_give_the_same_dataset(change, tmp_path):
    other = imported(tmp_path, "b", Measurement_Settings=ARRAYS[SETTINGS], measurement_results=change(ARRAYS[RESULTS]))
    assert other.sha256 == imported(tmp_path, **ARRAYS).sha256 == qdist.import_data(ARRAYS).sha256


def test_an_export_gives_back_the_very_arrays_also_through_the_own_format(tmp_path):
    qdist.export(qdist.import_data(ARRAYS), out=tmp_path / "own.npz")
    qdist.export(qdist.import_data(tmp_path / "own.npz"), out=tmp_path / "back.npz", format="randommeas")
    back = np.load(tmp_path / "back.npz")
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(back[name], array)
    assert (back["NU"], back["NM"], back["N"]) == (60, 90, 3)


def test_pauli_shots_are_exported_with_the_unitaries_of_their_bases(tmp_path):
    records = np.random.default_rng(0).integers(6, size=(500, 3))
    qdist.export(qdist.import_data(records), out=tmp_path / "x.npz", format="randommeas")
    written = np.load(tmp_path / "x.npz")
    np.testing.assert_allclose(
        abs(written[SETTINGS] @ INTO_Z[records // 2].conj().mT) ** 2, [[np.eye(2)] * 3] * 500, atol=1e-12
    )
    np.testing.assert_array_equal(written[RESULTS][:, 0], 1 - records % 2)


def test_a_test_split_takes_whole_settings():
    dataset = qdist.import_data(ARRAYS, test_fraction=0.25)
    train, test = (
        {row.tobytes() for _, records in dataset.blocks(s) for row in records // 2} for s in ("train", "test")
    )
    assert (len(train), len(test), train & test) == (45, 15, set())


def test_a_folder_is_read_by_its_own_table_of_files(tmp_path):
    for name in ("early", "late"):
        np.savez(tmp_path / f"{name}.npz", **ARRAYS)
    (tmp_path / "times.csv").write_text("file,t\nlate.npz,5\nearly.npz,1\n")
    (tmp_path / "notes.json").write_text("{}")
    assert qdist.import_data(tmp_path).to_pandas()[["t", "train"]].to_numpy().tolist() == [[5, 5400], [1, 5400]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({SETTINGS: ARRAYS[SETTINGS].real}, "not unitary for qubit 0 in setting 0"),
        ({SETTINGS: ARRAYS[SETTINGS] * np.nan}, "not unitary"),
        ({SETTINGS: ARRAYS[SETTINGS].T}, r"shape \(settings, qubits, 2, 2\)"),
        ({RESULTS: ARRAYS[RESULTS].mT}, r"give \(60, shots, 3\)"),
        ({RESULTS: ARRAYS[RESULTS].cumsum(2)}, "besides 1"),
        ({"NU": 59}, "NU is 59"),
        ({RESULTS: None}, "no array 'measurement_results'"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused_with_the_cause(changes, message, tmp_path):
    with pytest.raises(QdistError, match=message):
        imported(tmp_path, **{name: array for name, array in (ARRAYS | changes).items() if array is not None})


def test_formats_of_pauli_shots_refuse_local_bases(tmp_path):
    with pytest.raises(QdistError, match="not local bases"):
        qdist.export(qdist.import_data(ARRAYS), out=tmp_path / "x.csv")


def test_a_symmetry_that_the_shots_contradict_is_refused():
    with pytest.raises(QdistError, match="contradict the symmetry"):
        qdist.import_data(ARRAYS, settings={"symmetries": "time-reversal"})


def test_the_ions_purities_are_those_that_brydges_et_al_published_with_smaller_bars(published):
    folder = published / "ion-quench"
    paper = json.loads((folder / "published.json").read_text())
    found = qdist.estimate(qdist.import_data(folder), subsystems=[range(size) for size in range(1, 11)])
    purities = np.exp(-found["entropies"])
    errors = purities * found["entropies_error"]
    assert (abs(purities - paper["purity"]) < 2 * np.hypot(errors, paper["purity_error"])).all()
    assert 0.6 < (errors / paper["purity_error"]).mean() < 1
