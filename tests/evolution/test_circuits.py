"""Circuits against Qiskit's states and QuTiP's channels, and the reader of OpenQASM."""

import json
from pathlib import Path

import numpy as np
import pytest
import qutip

import qdist
from qdist.errors import QdistError
from qdist.evolution.qasm import Program
from qdist.evolution.standard_gates import GATES
from qdist.mps.dense_state import vector_of
from qdist.shards.labels import read_labels
from qdist.simulation.recipes import read_recipe, resolve_recipe

BY_QISKIT = json.loads((Path(__file__).parent / "written_by_qiskit.json").read_text())
LADDER = "qubit[{0}] q; h q[0]; for int i in [1:{0} - 1] cx q[i - 1], q[i];"


def state_of(text, row=(), **keys):
    return resolve_recipe({"circuit": text, **keys}).state(0, np.array(row))


@pytest.mark.parametrize("method", ["exact", "mps"])
@pytest.mark.parametrize("case", BY_QISKIT, ids=lambda case: case["name"])
def test_a_file_from_qiskit_gives_qiskits_state(case, method):
    vector = vector_of(state_of(case["text"], case["inputs"], method=method).state).ravel()
    assert abs(np.vdot(vector, np.array(case["state"]) @ [1, 1j])) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("method", ["exact", "mps"])
def test_noisy_gates_agree_with_qutip(method):
    text = "qreg q[4]; h q; rx(.3) q[2]; cy q[3], q[0]; t q[0]; ccx q[0], q[3], q[1]; rzx(1) q[2], q[1]; sx q[1];"
    density, dims = qutip.basis([2] * 4).proj(), [2] * 4
    for gate in Program.read(text, "").gates(np.zeros(0)):
        unitary = qutip.expand_operator(qutip.Qobj(gate.matrix, [[2] * len(gate.sites)] * 2), dims, list(gate.sites))
        density, chance = unitary * density * unitary.dag(), 0.02 if len(gate.sites) == 1 else 0.1
        for site in gate.sites:
            flips = [qutip.expand_operator(s(), dims, site) for s in (qutip.sigmax, qutip.sigmay, qutip.sigmaz)]
            density = (1 - 0.75 * chance) * density + chance / 4 * sum(flip * density * flip for flip in flips)
    labels = state_of(text, method=method, noise={"gates": [0.02, 0.1]}).labels(1)
    for i, j in zip(*np.triu_indices(4, 1), strict=True):
        assert labels["density"][i, j] == pytest.approx(density.ptrace([i, j]).full(), abs=1e-6)


def test_a_noisy_ghz_state_of_a_hundred_qubits_loses_coherence_at_each_gate():
    state = state_of(LADDER.format(100), noise={"gates": [0, 0.002]})
    assert state.expectation(tuple((site, 1) for site in range(100))) == pytest.approx(0.998 ** (2 * 99))


def test_truncation_moves_a_state_by_less_than_the_tolerance():
    text = "qubit[12] q; for l in [1:6] { ry(.2 * l) q; for i in [0:10] rzz(.3) q[i], q[i + 1]; }"
    exact, chain = (state_of(text, method=method, tolerance=1e-4).state for method in ("exact", "mps"))
    assert max(map(len, chain.tensors)) < 64
    assert (2 - 2 * abs(np.vdot(vector_of(exact), vector_of(chain)))) ** 0.5 < 1e-4


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("rx(-2^2 + 2**3**0 * (1 - .5e1) / sqrt(4)) q[0];", "rx(-8) q[0];"),
        ("const int n = 2; for i in [n:-2:0] { ry(i + π) q[i]; }", "ry(2 + pi) q[2]; ry(pi) q[-3];"),
        ("h q; gate g(a) x, y { rx(a) x; cy x, y; s y; } inv @ g(1) q[0], q[1]; g(1) q[0], q[1];", "h q;"),
        ("h q; gate g x { gphase(1); } negctrl @ g q[0], q[1];", "h q; p(-1) q[0];"),
        ("reset q; /* h q;\n */ x q[1]; // h q;\n barrier q; bit[3] c = measure q;", "X q[1];"),
    ],
)
def test_two_spellings_give_one_state(text, same):
    assert state_of(f"qubit[3] q; {text}").paulis == pytest.approx(state_of(f"qreg q[3]; {same}").paulis)


def test_every_standard_gate_is_unitary():
    for gate in GATES.values():
        matrix = gate.matrix(*np.arange(1, 1 + gate.angles))
        assert matrix @ matrix.conj().T == pytest.approx(np.eye(2**gate.qubits))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("rx(__import__('os')) q[0];", "unknown function '__import__'"),
        ("rx(9**9**9**9) q[0];", "not finite"),
        ("rx(1/0) q[0];", "not finite"),
        ("rx(theta) q[0];", "unknown name 'theta'"),
        ("rx q[0];", "rx takes 1 angles"),
        ("cx q[0], q[0];", "one qubit twice"),
        ("h q[2];", "past that register's 2 qubits"),
        ("h r;", "unknown register 'r'"),
        ("hh q;", "did you mean 'h'"),
        ("h q[0] h q[1];", "expected ';'"),
        ("h q; /* x q;", "found '/*'"),
        ("gate g a { h a;", "the end of the file"),
        ("creg c[2]; measure q -> c; h q[1];", "qubit 1 has been measured"),
        ("h q; reset q[0];", "a reset after a gate"),
        ("if (c == 1) x q;", "`if` cannot be simulated"),
        ('include "mine.inc";', "can be included"),
        ("input float a; h q[a];", "no input changes"),
        ("qreg q[3];", "declared twice"),
        ("qreg r[1e9];", "may have 1,024"),
        ("gate g a { g a; } g q;", "uses itself"),
        ("for i in [0:1e15] {}", "limit of 500,000 steps"),
        pytest.param(f"rx({'(' * 5000}1{')' * 5000}) q;", "nested too deeply", id="brackets"),
    ],
)
def test_a_faulty_program_is_refused_by_its_line(refused, tmp_path, text, problem):
    (tmp_path / "bad.qasm").write_text(f"OPENQASM 2.0;\nqreg q[2];\n{text}")
    line = refused("generate", tmp_path / "bad.qasm", "--out", tmp_path / "data")
    assert "bad.qasm, line 3: " in line
    assert problem in line


def test_a_circuit_is_found_beside_its_recipe_and_known_by_its_text(tmp_path):
    (tmp_path / "recipe.yaml").write_text("circuit: own.qasm")
    found = []
    for size in (2, 3):
        (tmp_path / "own.qasm").write_text(LADDER.format(size))
        found.append(resolve_recipe(read_recipe(tmp_path / "recipe.yaml")[0]).resolved())
    assert found[0] != found[1] == resolve_recipe({"circuit": LADDER.format(3)}).resolved()
    with pytest.raises(QdistError, match="declares no qubits"):
        resolve_recipe({"circuit": "OPENQASM 3;"})


def test_inputs_are_conditions_and_one_state_is_split_by_shots(pool, tmp_path):
    text, angles = "input float theta; qubit[2] q; ry(theta) q[0]; cx q[0], q[1];", np.array([0.4, 2.0])
    swept = qdist.generate({"circuit": text}, conditions={"theta": angles}, out=tmp_path / "swept", workers=1)
    assert read_labels(swept)["density"][:, 0, 1, 0, 3] == pytest.approx(np.sin(angles) / 2, abs=1e-6)
    single = qdist.generate("ghz-12", shots=500, out=tmp_path / "single", workers=1)
    assert (single.shots("train").tolist(), single.shots("test").tolist()) == ([450], [50])
    assert np.isfinite(read_labels(single, split="test")["correlation"]).all()
