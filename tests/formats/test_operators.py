"""Observables as other libraries print them, and counts whose qubit order is not known."""

import json
from pathlib import Path

import numpy as np
import pytest

import qdist
from qdist.cli import main
from qdist.properties.lists import read_observables
from qdist.properties.operators import observable_of
from qdist.schema.pauli import PauliSum

PRINTED = json.loads((Path(__file__).with_name("written_by_peers") / "operators.json").read_text())
TERMS = {(-0.5, ()), (0.25, ((0, 3),)), (-1.0, ((1, 2),)), (0.125, ((0, 1), (2, 2))), (2.0, ((0, 3), (1, 1), (11, 2)))}


def observables_in(tmp_path, text):
    (tmp_path / "h.txt").write_bytes(text.encode())
    return read_observables(tmp_path / "h.txt")


@pytest.mark.parametrize("name", PRINTED)
def test_a_printed_hamiltonian_is_one_observable_with_its_qubits_the_right_way_round(tmp_path, name):
    assert set(PauliSum.parse(PRINTED[name]).terms) == TERMS
    twice = f"\ufeff# two of them\n{PRINTED[name]}\n\n{PRINTED[name]}\n".replace("\n", "\r\n")
    assert [set(observable.terms) for observable in observables_in(tmp_path, twice)] == [TERMS, TERMS]


def test_their_objects_go_straight_in():
    for library in ("cirq", "openfermion", "pennylane", "qiskit"):
        pytest.importorskip(library)
    from tests.formats.written_by_peers.make_operators import OPERATORS

    assert [set(observable_of(operator).terms) for operator in OPERATORS.values()] == [TERMS] * len(OPERATORS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  (-0.5) [I0]\n+ (0.25) [Z0 X1]", ["- 0.5 + 0.25 Z0 X1"]),
        ("QubitOperator:\n0.5 [X0] +\n\n-1 [Y1]", ["0.5 X0 - Y1"]),
        ("(0.5 * (PauliX(wires=[0]) + Y(1))) @ Z(2)", ["0.5 X0 Z2 + 0.5 Y1 Z2"]),
        ("SparsePauliOp.from_list([('XZ', 1), ('IY', -0.5)])", ["Z0 X1 - 0.5 Y0"]),
        ("0.5 [X0]\n0.5 [X1]", ["0.5 X0", "0.5 X1"]),
        ("Z0\n- Z1", ["Z0", "- Z1"]),
        ("+0.5 Z0\n+2 Z1", ["0.5 Z0", "2 Z1"]),
        ('0.5,"Z0 Z1",\n-2;x1', ["0.5 Z0 Z1", "- 2 X1"]),
    ],
)
def test_lines_are_joined_only_where_a_sum_plainly_goes_on(tmp_path, text, expected):
    assert list(map(str, observables_in(tmp_path, text))) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Z0, Z1", "one observable at a time"),
        ("Z0;Z1", "one observable at a time"),
        ("0.5 Z0\n+ 0.3 Z1", "line 2 starts with +"),
        ("Z0 1", "character 4"),
        ("Z01", "character 1"),
        ("XZ", "letters with their sites"),
        ("0,5 Z0", "character 2"),
        ("0.5i Z0", "character 4"),
        ("0.5j [X0]", "not Hermitian"),
        ("0.5 [X0] +", "character 11"),
        ("1.0 [0^ 1]", "fermionic"),
        ("1.000*X(q(0, 1))", "number the qubits"),
        ("X('a')", "number the qubits"),
        ("[('XZ', 0.5)]", "where qubit 0 is"),
        ("SparsePauliOp(['X', 'Y', 'Z'],\n coeffs=[1.+0.j, ..., 2.+0.j])", "to_list"),
        ("(" * 100 + "X0" + ")" * 100, "character 21"),
    ],
)
def test_an_observable_that_could_mean_two_things_is_refused(tmp_path, text, cause):
    with pytest.raises(qdist.QdistError) as refusal:
        observables_in(tmp_path, text)
    assert cause in str(refusal.value)


def test_an_observable_may_start_with_a_minus(tmp_path):
    dataset = qdist.import_data({"Z": {"0": 7, "1": 3}}, bit_order="left", out=tmp_path / "data")
    assert main(["estimate", str(dataset.path), "--observable", "-Z0", "--out", str(tmp_path / "a.npz")]) == 0
    assert np.load(tmp_path / "a.npz")["observables"] == pytest.approx(-0.4)


def first_shot(counts, tmp_path, **options):
    dataset = qdist.import_data(counts, out=tmp_path / str(len(list(tmp_path.iterdir()))), **options)
    return next(dataset.blocks())[1][0].tolist()


def test_a_bare_dictionary_of_counts_needs_its_order(tmp_path):
    for counts, options in (({"XZ": {"01": 5}}, {}), ({"01": 5}, {"povm": "Z"})):
        with pytest.raises(qdist.QdistError, match="bit_order"):
            first_shot(counts, tmp_path, **options)
    assert first_shot({"XZ": {"01": 5}}, tmp_path, bit_order="left") == [0, 5]
    assert first_shot({"XZ": {"01": 5}}, tmp_path, bit_order="qiskit") == [5, 0]
    assert first_shot({"01": 5}, tmp_path, bit_order="qiskit", povm="XZ") == [1, 4]
    assert qdist.estimate({"ZZ": {"01": 5}}, observables="Z0", bit_order="qiskit")["observables"] == -1
    with pytest.raises(qdist.QdistError, match="qubit 0 on the right"):
        first_shot([{"basis": "XZ", "counts": {"01": 5}}], tmp_path, bit_order="left")


def test_so_does_a_bare_dictionary_of_calibration_counts(tmp_path):
    counts = [{"basis": "ZZ", "counts": {"01": 5}}]
    calibration = {"00": {"00": 90, "10": 10}, "11": {"11": 100}}
    with pytest.raises(qdist.QdistError, match="bit_order"):
        qdist.import_data(counts, calibration=calibration, out=tmp_path / "none")
    dataset = qdist.import_data(counts, calibration=calibration, bit_order="left", out=tmp_path / "left")
    assert dataset.space.readout.wrong == ((10, 0), (0, 0))


@pytest.mark.parametrize(
    ("basis", "key", "expected"),
    [
        ("ZIZ", "10", [4, 255, 5]),
        ("ZIZ", "1 0 0", [4, 255, 5]),
        ("ZIZ", "0x4", [4, 255, 5]),
        ("IZZ", "0x2", [4, 5, 255]),
        ("ZZZ", 1, [5, 4, 4]),
        ("ZZZ", "11", "has 2 bits"),
        ("ZZZ", "0011", "has 4 bits"),
        ("ZIZ", "1", "the 2 that were measured"),
        ("ZIZ", "0x2", "or only for those that were measured"),
    ],
)
def test_a_key_has_a_bit_for_each_qubit_or_for_each_measured_one(tmp_path, basis, key, expected):
    counts = [{"basis": basis, "counts": {key: 5}}]
    if isinstance(expected, list):
        assert first_shot(counts, tmp_path) == expected
    else:
        with pytest.raises(qdist.QdistError, match=expected):
            first_shot(counts, tmp_path)
