"""qdist from Python: no folder is needed, a cell can be run twice, and the process is left as it was."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import quimb as qu
import quimb.tensor as qtn
from nbclient import NotebookClient

import qdist
from qdist.training.runs import StoredRun
from tests.conftest import snapshot
from tests.systems import PAULI6, chi_square_p, draw, outcome_probabilities, projector

RELEASED = Path(__file__).parent / "released" / "v1"
ANGLES = np.linspace(0, 1.5, 6)
SHORT = {"train.steps": 16, "train.folds": 0}


@pytest.fixture(scope="module")
def records():
    states, rng = [projector(np.array([np.cos(a), 0, 0, np.sin(a)])) for a in ANGLES], np.random.default_rng(0)
    return np.array([draw(outcome_probabilities(state, PAULI6), 300, rng) for state in states])


@pytest.fixture(scope="module")
def bell(records):
    return qdist.train(qdist.import_data(records, conditions={"angle": ANGLES}), settings=SHORT)


def test_the_cells_run_twice_and_leave_the_folder_empty_until_save(records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        before = snapshot(tmp_path)
        data = qdist.import_data(records, conditions={"angle": ANGLES})
        run = qdist.train(data, settings=SHORT)
        found = run.predict({"angle": [0.7]}, observables=["X0 X1"])
        assert list(map(type, (run, found))) == [qdist.Run, qdist.Results] and isinstance(data, qdist.Dataset)
        assert found["observables"].item() == found.to_pandas()["value"].item()
        assert found.plot().axes
        assert run.state({"angle": 0.7}).trace() == pytest.approx(1)
        assert snapshot(tmp_path) == before
        run.save("runs/bell")
        again = qdist.Run.open("runs/bell").predict(pd.DataFrame({"angle": [0.7]}), observables="X0 X1")
        assert again["observables"] == found["observables"]


def test_an_unsaved_folder_lives_as_long_as_its_object(records):
    data = qdist.import_data(records, conditions={"angle": ANGLES})
    kept, path = qdist.verify(data), data.path
    del data
    gc.collect()
    assert len(qdist.estimate(kept)["correlation"]) == len(ANGLES)
    del kept
    gc.collect()
    assert not path.parent.exists()


def test_save_replaces_only_work_of_its_kind_and_only_when_told(records, bell, tmp_path):
    first, second = (qdist.import_data(records[:n], conditions={"angle": ANGLES[:n]}) for n in (2, 3))
    first.save(tmp_path / "data")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("mine")
    before = snapshot(tmp_path)
    for thing, folder, overwrite in [(second, "data", False), (bell, "data", True), (first, "notes", True)]:
        with pytest.raises(qdist.QdistError):
            thing.save(tmp_path / folder, overwrite=overwrite)
        assert snapshot(tmp_path) == before
    second.save(tmp_path / "data", overwrite=True)
    assert len(qdist.verify(tmp_path / "data").conditions) == 3


def test_an_object_in_the_wrong_place_is_refused(records, bell):
    for call, given in [(qdist.train, records), (qdist.train, bell), (bell.score, records[0]), (qdist.predict, [])]:
        with pytest.raises(qdist.QdistError, match="does not belong here"):
            call(given)


def test_everything_prints_briefly_and_shows_users_text_as_text(records, bell):
    name = "<script>x"
    many = np.random.default_rng(0).integers(6, size=(200, 30, 40))
    data = qdist.import_data(many, conditions={name: np.arange(200.0)})
    shown = [data, bell, qdist.estimate(data), qdist.estimate(data, observables=[f"Z{i}" for i in range(40)])]
    shown += [bell.predict({"angle": np.linspace(0, 3, n)}, subsystems=["0"], densities=["0,1"]) for n in (1, 40)]
    shown += [qdist.score(RELEASED / "ising-rnn", RELEASED / "ising"), qdist.Dataset.open(RELEASED / "maps")]
    shown += [qdist.mitigate(RELEASED / "maps-lindblad", RELEASED / "maps")]
    for thing in shown:
        assert len(repr(thing)) < 1000
        assert "<table" in thing._repr_html_() and name not in thing._repr_html_()
    assert {"Dataset", "Run", "Results", "train"} <= set(dir(qdist))
    assert all(getattr(qdist, name) for name in dir(qdist))


@pytest.mark.parametrize("name", ["chains-born", "chains-born-free", "ising-rnn", "ising-rbf", "chains-bloch"])
def test_a_prediction_loads_each_model_once(name, monkeypatch):
    loaded, load = [], StoredRun.load_model
    monkeypatch.setattr(StoredRun, "load_model", lambda run, *rest: loaded.append(run.path) or load(run, *rest))
    qdist.predict(RELEASED / name, conditions=RELEASED / name.partition("-")[0] / "conditions.npy", observables="Z0 Z1")
    assert RELEASED / name in loaded and len(loaded) == len(set(loaded))


def test_the_error_that_training_stored_is_the_one_that_would_be_fitted(bell, tmp_path):
    saved = bell.save(tmp_path / "run")
    stored = saved.predict({"angle": [0.3]})
    assert (saved.path / "evidence.npz").exists()
    (saved.path / "evidence.npz").write_bytes(b"damaged")
    np.testing.assert_allclose(saved.predict({"angle": [0.3]})["correlation_error"], stored["correlation_error"])


def test_a_quimb_state_is_measured_and_serves_as_a_target(pool):
    state = 3 * qtn.MPS_rand_state(4, 3, dtype=complex, seed=1)
    density = projector(np.ravel(state.to_dense()) / 3)
    data = qdist.generate(state, shots=20_000, workers=1)
    shots = np.concatenate([records for _, records in data.blocks()])
    assert chi_square_p(shots, outcome_probabilities(density, PAULI6)) > 1e-3
    other = qtn.MPS_rand_state(4, 2, dtype=complex, seed=2)
    expected = [1, abs(other.H @ state / 3) ** 2]
    found = qdist.estimate(data, fidelities=[state, other])
    assert (abs(found["fidelities"][0] - expected) < 4 * found["fidelities_error"][0]).all()
    exact = qdist.estimate(state, observables="Y0 Z3", fidelities=other)
    string = qu.pauli("Y") & qu.eye(4) & qu.pauli("Z")
    assert [exact["observables"].item(), exact["fidelities"].item()] == pytest.approx(
        [np.trace(density @ string).real, expected[1]]
    )
    with pytest.raises(qdist.QdistError, match="open chain"):
        qdist.estimate(qtn.MPS_rand_state(4, 2, cyclic=True))


def test_calls_leave_the_process_as_it_was(tmp_path):
    code = """if True:
        import ctypes, logging, os, random, signal, sys, threading
        import matplotlib, numpy as np, threadpoolctl, torch

        def state():
            pools = {p["filepath"]: p["num_threads"] for p in threadpoolctl.threadpool_info()}
            return {
                "variables": dict(os.environ),
                "folder": os.listdir(),
                "blocked modules": [name for name, module in sys.modules.items() if module is None],
                "qdist's import hooks": [hook for hook in sys.meta_path if "qdist" in type(hook).__module__],
                "handlers": (sys.excepthook, *map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))),
                "logging": (list(logging.root.handlers), logging.root.level, logging.root.manager.disable),
                "threads": (torch.get_num_threads(), [pools[name] for name in first_pools]),
                "seeds": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
                "style": repr(dict.items(matplotlib.rcParams)),
                "calls to the allocator": list(opened),
            }

        opened = []
        sys.addaudithook(lambda event, about: event == "ctypes.dlsym" and about[1] == "mallopt" and opened.append(1))
        first_pools = [pool["filepath"] for pool in threadpoolctl.threadpool_info()]
        before = state()
        import qdist

        recipe = {"family": "heisenberg-chain", "sites": 4, "conditions": {"train": 8, "test": 2}, "shots": 100}
        data = qdist.generate(recipe, workers=1)
        run = qdist.train(data, settings={"train.steps": 16, "train.folds": 0})
        run.predict(data.conditions).plot(), run.state(data.conditions[0]), run.score(data)
        run.evaluate(data, settings={"samples": 100}), qdist.train(data, model="rbf")
        qdist.mitigate(sys.argv[1] + "/maps-lindblad", sys.argv[1] + "/maps")
        changed = [name for name, value in state().items() if value != before[name]]
        assert not changed, changed
    """
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "RAY_"))}
    subprocess.run([sys.executable, "-c", code, RELEASED], cwd=tmp_path, env=variables, check=True)


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # with it, the kernel would not show what subprocesses print
    notebook = nbformat.read(Path(__file__).parents[1] / "docs" / "tutorial.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
