"""Results of Rydberg arrays, from Bloqade and from Braket."""

import gzip
from types import SimpleNamespace

import numpy as np
import pytest

import qdist
from qdist.errors import QdistError
from tests.formats.vendors import PEERS, as_objects, loaded, saved, shots_of, signs


def inner(tagged):
    return next(iter(tagged.values()))


def tasks_of(batch):
    return [inner(task) for _, task in inner(batch)["tasks"]]


@pytest.fixture
def batch():
    """Three tasks of 60 shots of four atoms."""
    return loaded("bloqade_braket.json.gz")


@pytest.mark.parametrize(("name", "filled"), [("python", [0, 1, 3, 4]), ("braket", ...), ("copies", ...)])
def test_bloqades_files_give_bloqades_densities(name, filled):
    data = qdist.import_data(PEERS / f"bloqade_{name}.json.gz")
    densities = np.array(loaded("bloqade_values.json")[name])[:, filled]
    np.testing.assert_allclose([signs(shots) for shots in shots_of(data)], 1 - 2 * densities, atol=1e-12)
    geometry = data.space.geometry
    assert geometry.positions == ((0, 0), (5, 0), (13, 0), (13, 9))
    assert geometry.is_chain
    assert geometry.condition_names == ["runtime", "total"]  # elsewhere these names would keep books
    assert data.conditions[:, 0].tolist() == [0.1, 0.35, 0.2]


def test_brakets_file_and_objects_give_brakets_densities():
    content, expected = loaded("braket_analog.json"), 1 - 2 * np.array(loaded("braket_values.json")["analog"])
    shots = [shot["shotResult"] for shot in content["measurements"]]
    live = SimpleNamespace(  # from the local simulator, with no program
        task_metadata=as_objects(content["taskMetadata"]),
        measurements=[
            SimpleNamespace(
                status="Success", pre_sequence=np.array(s["preSequence"]), post_sequence=np.array(s["postSequence"])
            )
            for s in shots
        ],
    )
    for given, positions in ((PEERS / "braket_analog.json", ((0, 0), (5, 0), (5, 12))), (live, ())):
        data = qdist.import_data(given)
        np.testing.assert_allclose(signs(shots_of(data)[0]), expected, atol=1e-12)
        assert data.space.geometry.positions == positions
    assert qdist.import_data([live, None, live]).shots().tolist() == [50, 50]


@pytest.mark.parametrize(
    ("name", "atoms", "edges"), [("ramsey", 1, 0), ("multi-qubit-blockaded", 7, 12), ("quantum-scar-dynamics", 11, 10)]
)
def test_aquilas_files_give_a_direct_count_of_their_shots(published, name, atoms, edges):
    path, expected = published / "aquila" / f"{name}-job.json.gz", {}
    for task in tasks_of(loaded(path)):
        copies = {}
        for trap in sorted(task["parallel_decoder"]["mapping"], key=lambda trap: trap["cluster_location_index"]):
            copies.setdefault(str(trap["cluster_index"]), []).append(trap["global_location_index"])
        ground = [
            [shot["post_sequence"][trap] for trap in traps]
            for shot in task["task_result_ir"]["shot_outputs"]
            for traps in copies.values()
            if all(shot["pre_sequence"][trap] for trap in traps)
        ]
        if ground:
            expected[float(task["metadata"]["run_time"])] = 2 * np.mean(ground, 0) - 1
    data = qdist.import_data(path)
    assert (data.space.sites, len(data.space.geometry.edges)) == (atoms, edges)
    assert data.conditions[:, 0].tolist() == list(expected)
    found = qdist.estimate(data, observables=[f"Z{site}" for site in range(atoms)])
    np.testing.assert_allclose(found["observables"], list(expected.values()), atol=1e-12)


def test_the_summary_counts_what_was_dropped_in_all_files(batch, tmp_path):
    first, second, _ = (task["task_result_ir"] for task in tasks_of(batch))
    first["shot_outputs"][0]["pre_sequence"][2] = 0
    first["shot_outputs"][1] = {"shot_status": "MissingPostSequence", "pre_sequence": [1] * 4, "post_sequence": []}
    second.update(task_status="Failed", shot_outputs=[])
    files = [saved(batch, tmp_path / name) for name in ("monday.json", "tuesday.json")]
    data = qdist.import_data(files)
    assert data.shots().tolist() == [116, 120]
    assert data.jobs(0).tolist() == [0, 58]
    assert "dropped 4 of 240 shots: 2 with the status MissingPostSequence, 2 with a vacancy before the run" in str(data)
    assert "dropped 2 of the tasks: 2 with the status Failed" in str(data)
    assert "dropped 2 of 120 shots" in str(qdist.estimate(batch, observables="Z0"))
    kept = shots_of(qdist.import_data(files[0], settings={"vacancies": "keep"}))[0]
    assert (len(kept), np.argwhere(kept == 255).tolist()) == (59, [[0, 2]])


def test_the_decoder_says_which_trap_is_which_site():
    batch = loaded("bloqade_copies.json.gz")
    before = shots_of(qdist.import_data(batch))
    for task in tasks_of(batch):
        task["parallel_decoder"]["mapping"].reverse()
        for trap in task["parallel_decoder"]["mapping"]:
            trap["cluster_location_index"] = 3 - trap["cluster_location_index"]
    np.testing.assert_array_equal(shots_of(qdist.import_data(batch))[0], before[0][:, ::-1])


def test_a_live_batch_reads_as_its_file(batch):
    tasks = {number: as_objects(task) for number, task in enumerate(tasks_of(batch))}
    for task in tasks.values():
        task.metadata = vars(task.metadata)
    assert qdist.import_data(SimpleNamespace(tasks=tasks)).sha256 == qdist.import_data(batch).sha256


def test_different_pulses_are_never_one_state(batch):
    for task in tasks_of(batch):
        task["metadata"] = {}
    inner(batch)["tasks"].append(inner(batch)["tasks"][0])
    data = qdist.import_data(batch)
    assert (data.space.geometry.condition_names, data.shots().tolist()) == (["program"], [120, 60, 60])
    assert qdist.import_data(batch, settings={"merge": True}).shots().tolist() == [240]
    assert qdist.import_data(batch, conditions={"t": [1, 2, 3]}).shots().tolist() == [120, 60, 60]


def test_brakets_tasks_are_told_apart_by_their_duration_or_by_a_table(tmp_path):
    content = loaded("braket_analog.json")
    files = [saved(content, tmp_path / "short.json")]
    drive = content["additionalMetadata"]["action"]["hamiltonian"]["drivingFields"][0]
    drive["amplitude"]["time_series"]["times"][-1] = "0.0000012"
    files.append(saved(content, tmp_path / "long.json"))
    data = qdist.import_data(files)
    assert (data.conditions.tolist(), data.space.geometry.conditions[0].unit) == ([[0.5], [1.2]], "us")
    table = {"file": ["long", "short"], "step": [2, 1]}
    assert qdist.import_data(files, conditions=table).conditions.tolist() == [[2], [1]]


def test_a_table_adds_to_the_swept_parameters(batch, tmp_path):
    files = [saved(batch, tmp_path / name) for name in ("a.json", "b.json")]
    data = qdist.import_data(files, conditions={"file": ["a", "b"], "field": [0, 5]})
    assert (data.space.geometry.condition_names, len(data.conditions)) == (["runtime", "total", "field"], 6)


def test_atoms_that_move_are_told_of(batch):
    tasks_of(batch)[1]["task_ir"]["program"]["setup"]["ahs_register"]["sites"][0] = [-1e-6, 0]
    assert "positions differ from task to task" in str(qdist.import_data(batch))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda task: task["task_result_ir"]["shot_outputs"][5]["post_sequence"].pop(), "task 0, the post-sequence"),
        (lambda task: task["task_result_ir"]["shot_outputs"][5].update(pre_sequence=[1, 2, 1, 1]), "each 0 or 1"),
        (lambda task: task["task_result_ir"].update(task_status="Enqueued"), "3 with the status Enqueued"),
        (lambda task: task.update(task_result_ir=None), "fetch the results"),
        (lambda task: task["task_ir"]["program"]["setup"].clear(), "ahs_register.sites is missing"),
        (lambda task: [s.update(pre_sequence=[0, 1, 1, 1]) for s in task["task_result_ir"]["shot_outputs"]], "=keep"),
    ],
)
def test_a_bad_batch_is_refused_with_its_place(batch, tmp_path, refused, change, message):
    for task in tasks_of(batch):
        change(task)
    assert message in refused("import", saved(batch, tmp_path / "batch.json"), "--out", tmp_path / "data")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"settings": {"one": -1}}, "leave one= out"), ({"povm": "X"}, "--povm"), ({"bases": ["ZZZZ"]}, "leave it out")],
)
def test_what_the_file_says_cannot_be_overruled(batch, options, message):
    with pytest.raises(QdistError, match=message):
        qdist.import_data(batch, **options)


@pytest.mark.parametrize("limit", ["MAX_TEXT", "MAX_JSON_PARTS"])
def test_a_file_that_unpacks_without_end_is_refused(tmp_path, refused, monkeypatch, limit):
    monkeypatch.setattr(f"qdist.files.{limit}", 1 << 16)
    (path := tmp_path / "batch.json.gz").write_bytes(gzip.compress(b'{"bloqade.x": [' + b"[]," * (1 << 18)))
    assert "past the limit" in refused("import", path, "--out", tmp_path / "data")
