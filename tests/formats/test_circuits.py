"""Results of gate circuits, from Qiskit and from Braket."""

import base64
import io
import re
import zlib
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import qdist
from qdist.cli import main
from qdist.errors import QdistError
from tests.formats.vendors import PEERS, loaded, saved, shots_of, signs

BASES = ["ZZZZZZZZZZ", "XZZYZZZZYX"]


def sampler_result(array, bits, **metadata):
    """As it is in Python."""
    data = {"meas": SimpleNamespace(array=np.array(array, np.uint8), num_bits=bits)}
    return SimpleNamespace(data=SimpleNamespace(items=data.items), metadata={"circuit_metadata": metadata})


@pytest.mark.parametrize(
    ("name", "values"), [("sampler", "sampler"), ("sweep", "sweep"), ("backend", "backend"), ("counts", "backend")]
)
def test_qiskits_files_give_qiskits_values(name, values):
    data = qdist.import_data(PEERS / f"qiskit_{name}.json", bases=BASES if name == "counts" else None)
    expected = loaded("qiskit_results_values.json")[values]
    for shots, state in zip(shots_of(data), expected, strict=True):
        for tokens, basis, theirs in zip(np.split(shots, 2), BASES, state, strict=True):
            assert (tokens // 2 == ["XYZ".index(letter) for letter in basis[::-1]]).all()
            np.testing.assert_allclose(signs(tokens), theirs, atol=1e-12)


def test_one_experiment_saved_in_three_ways_gives_a_direct_count_of_its_shots(published):
    if not (folder := published.parent / "cases" / "qiskit").is_dir():
        pytest.skip("the published data has no cases beside it")
    bases = ["ZZZZZZZZ", "ZZZZZZZX"]
    counted = [[int(key, 2) for key in Counter(own).elements()] for own in loaded(folder / "get-counts.json")]
    arrays = re.findall(r'"(eJ[^"]+)"', (folder / "sampler-v2.json").read_text())  # the sampler drew its own shots
    sampled = [np.load(io.BytesIO(zlib.decompress(base64.b64decode(text))))[:, 0] for text in arrays]
    for name, numbers in {"sampler-v2": sampled, "result": counted, "get-counts": counted}.items():
        (shots,) = shots_of(qdist.import_data(folder / f"{name}.json", bases=bases if name == "get-counts" else None))
        np.testing.assert_array_equal(shots % 2, np.ravel(numbers)[:, None] >> np.arange(8) & 1)
        assert (shots // 2).tolist() == [[2] * 8] * 64 + [[0] + [2] * 7] * 64


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bases.txt", "\ufeffzzzzzzzzzz\r\n\r\nX Z Z Y Z Z Z Z Y X  # turned\r\n"),
        ("bases.csv", "circuit;Basis\n0;ZZZZZZZZZZ\n1;XZZYZZZZYX\n"),
        ("bases.json", '["ZZZZZZZZZZ", "XZZYZZZZYX"]'),
    ],
)
def test_bases_come_from_a_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    words = ["import", PEERS / "qiskit_counts.json", "--bases", tmp_path / name, "--out", tmp_path / "data"]
    assert main(list(map(str, words))) == 0
    expected = qdist.import_data(PEERS / "qiskit_counts.json", bases=BASES)
    assert qdist.Dataset.open(tmp_path / "data").sha256 == expected.sha256


def test_several_files_take_their_bases_in_turn_or_each_take_all(tmp_path):
    files = [saved({"01": 3}, tmp_path / name) for name in ("a.json", "b.json")]
    for bases, tokens in ((["ZX", "YZ"], [[1, 4], [5, 2]]), (["ZX"], [[1, 4], [1, 4]])):
        assert [shots[0].tolist() for shots in shots_of(qdist.import_data(files, bases=bases))] == tokens


def test_a_list_of_plain_dictionaries_needs_its_order():
    with pytest.raises(QdistError, match="bit_order"):
        qdist.import_data([{"01": 1}], bases=["ZX"])
    for order, tokens in (("qiskit", [1, 4]), ("left", [4, 1])):
        assert shots_of(qdist.import_data([{"01": 1}], bases=["ZX"], bit_order=order))[0].tolist() == [tokens]


def test_a_qubit_that_was_not_measured_needs_no_bit():
    assert shots_of(qdist.import_data(sampler_result([[1]], 2, basis="ZIX")))[0].tolist() == [[1, 255, 4]]


def test_a_register_can_be_chosen():
    result = loaded("qiskit_backend.json")
    for circuit in result["results"]:
        circuit["header"]["metadata"]["basis"] = "Z"
    whole, high = (shots_of(qdist.import_data(result, settings=chosen))[0] for chosen in ({}, {"creg": "high"}))
    np.testing.assert_array_equal(high, whole[:, 1:])
    for circuit in result["results"]:
        circuit["header"]["creg_sizes"][1][0] = "meas"
    np.testing.assert_array_equal(shots_of(qdist.import_data(result))[0], high)


@pytest.mark.parametrize(
    ("bases", "shots"),
    [("Z Z Z", [1, 1, 1]), ("Z X Z X", [2, 2]), ("Z Z X X", [2, 2]), ("X Y Z", [3]), ("Z X Z Y", [4])],
)
def test_a_basis_that_comes_again_is_of_another_state_unless_bases_are_random(bases, shots):
    results = [sampler_result([[1]], 1, basis=basis) for basis in bases.split()]
    assert qdist.import_data(results).shots().tolist() == shots
    assert len(qdist.import_data(results, settings={"merge": True}).conditions) == 1


def test_conditions_come_from_metadata_or_from_a_row_for_each_state_or_circuit():
    results = [sampler_result([[0]], 1, basis=basis, t=time) for time in (0.5, 1.5) for basis in "ZX"]
    assert qdist.import_data(results).conditions.tolist() == [[0.5], [1.5]]
    for angles in ([1, 2, 3], [1, 2, 3, 1, 2, 3]):
        data = qdist.import_data(PEERS / "qiskit_sweep.json", conditions={"angle": angles})
        assert (data.conditions.tolist(), data.shots().tolist()) == ([[1], [2], [3]], [80] * 3)


def test_a_failed_circuit_is_dropped_and_keeps_its_basis():
    result = loaded("qiskit_backend.json")
    result["results"][0].update(success=False, status="ERROR", data={})
    data = qdist.import_data(result, bases=BASES)
    assert data.space.povm.basis == BASES[1][::-1]
    assert "dropped 1 of the circuits: 1 with the status ERROR" in str(data)


@pytest.mark.parametrize(("name", "basis"), [("shuffled", "Z"), ("turned", "XYZ")])
@pytest.mark.parametrize("as_hardware", [False, True])
def test_brakets_files_give_brakets_values(tmp_path, name, basis, as_hardware):
    """A machine leaves the observables in the program, and some give only probabilities."""
    result = loaded(f"braket_{name}.json")
    if as_hardware:
        keys = ["".join(shot) for shot in result.pop("measurements")]
        result.update(resultTypes=[], measurementProbabilities={key: keys.count(key) / 100 for key in keys})
    data = qdist.import_data(saved(result, tmp_path / "results.json"))
    assert data.space.povm.basis == basis
    np.testing.assert_allclose(signs(shots_of(data)[0]), loaded("braket_values.json")[name], atol=1e-12)


def test_a_machines_qubits_become_sites_in_ascending_order(tmp_path, refused):
    result = {"measurements": [[1, 0]], "measuredQubits": [17, 10]}
    data = qdist.import_data(first := saved(result, tmp_path / "a.json"))
    assert shots_of(data)[0].tolist() == [[4, 5]]
    assert "the machine's qubits 10, 17" in str(data)
    other = saved(result | {"measuredQubits": [17, 11]}, tmp_path / "b.json")
    assert "different qubits" in refused("import", first, other, "--out", tmp_path / "data")


def with_array(array, claimed=None):
    np.save(stream := io.BytesIO(), array)
    content = stream.getvalue().replace(b"(40, 1), }" + b" " * 10, claimed or b"(40, 1), }" + b" " * 10)
    result = loaded("qiskit_sampler.json")
    fields = result["__value__"]["pub_results"][0]["__value__"]["data"]["__value__"]["fields"]
    fields["low"]["__value__"]["array"]["__value__"] = base64.b64encode(zlib.compress(content)).decode()
    return result


def with_observable(name):
    return loaded("braket_turned.json") | {"resultTypes": [{"observable": [name], "targets": [0], "type": "sample"}]}


@pytest.mark.parametrize(
    ("content", "bases", "message"),
    [
        (loaded("qiskit_counts.json"), None, "--bases"),
        (loaded("qiskit_counts.json"), BASES[:1], "has 1 bases"),
        (loaded("qiskit_counts.json"), BASES * 2, "has 4 bases"),
        (loaded("qiskit_counts.json"), ["ZZ", "XX"], "circuit 0 has 10 bits"),
        (loaded("qiskit_sampler.json"), BASES[::-1], "PUB 0 has the basis ZZZZZZZZZZ"),
        ([{"010": 1, "1": 2}], ["ZZZ"], "the key '1'"),
        ([{"01": 0.5, "10": 0.5}], ["ZZ"], "no whole numbers"),
        ([{"01": 10**14}], ["ZZ"], "past the limits"),
        (with_array(np.zeros((40, 1), object)), None, "an array of bytes"),
        (with_array(np.zeros((39, 1), np.uint8)), None, "equally many shots"),
        (with_array(np.zeros((40, 1), np.uint8), b"(400000000000, 1), }"), None, "past the limit"),
        (with_observable("h"), None, "no Pauli basis"),
        ({"measurements": [[0, 1], [1]], "measuredQubits": [0, 1]}, None, "measurements must be 2 bits"),
    ],
)
def test_a_bad_result_is_refused_with_its_place(tmp_path, refused, content, bases, message):
    flags = ["--bases", saved(bases, tmp_path / "bases.json")] if bases else []
    assert message in refused("import", saved(content, tmp_path / "result.json"), *flags, "--out", tmp_path / "data")
