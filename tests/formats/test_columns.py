"""Which columns of a table of counts are conditions."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qdist
from qdist.formats.quantities import quantity

NINE = ["".join(pair) for pair in product("XYZ", repeat=2)]
TURN = {"X": [[1, 1], [1, -1]] / np.sqrt(2), "Y": [[1, -1j], [1, 1j]] / np.sqrt(2), "Z": np.eye(2)}


def experiment(angles, bases, repeats=1, seed=0):
    """Counts of cos a·00 + sin a·11, with a little noise, and each row's `angle` and `job`."""
    rng, rows = np.random.default_rng(seed), []
    for job, (angle, _, basis) in enumerate(product(angles, range(repeats), bases)):
        chances = np.abs(np.kron(TURN[basis[0]], TURN[basis[1]]) @ [np.cos(angle), 0, 0, np.sin(angle)]) ** 2
        counts = rng.multinomial(500, 0.98 * chances + 0.005)
        rows += [(basis, f"{k:02b}", count, angle, job) for k, count in enumerate(counts) if count]
    return pd.DataFrame(rows, columns=["basis", "outcome", "count", "angle", "job"])


def of_job(table, values):
    return np.array([values(job) for job in range(table["job"].max() + 1)])[table["job"]]


def share(table):
    return table["count"] / table.groupby("job")["count"].transform("sum")


BOOKS = {
    "index": lambda t, rng: np.arange(len(t)),
    "row": lambda t, rng: t.groupby("job").cumcount() + 1,
    "probability": lambda t, rng: share(t),
    "frequency": lambda t, rng: share(t).round(2),
    "percent": lambda t, rng: (100 * share(t)).map("{:.1f}%".format),
    "error": lambda t, rng: np.sqrt(t["count"]).round(3),
    "parity": lambda t, rng: 1 - 2 * (t["outcome"].str.count("1") % 2),
    "time_taken": lambda t, rng: of_job(t, lambda _: round(1 + rng.random(), 4)),
    "timestamp": lambda t, rng: of_job(t, lambda job: 1_700_000_000 + 60 * job + rng.integers(30)),
    "job_id": lambda t, rng: of_job(t, lambda _: f"c{rng.integers(1 << 40):x}"),
    "date": lambda t, rng: of_job(t, lambda job: f"2026-03-01T10:{job // 60:02}:{job % 60:02}"),
}
DESIGNS = {
    "one histogram": ([0.6], ["ZZ"]),
    "tomography": ([0.6], NINE),
    "repeated jobs": ([0.6], ["ZZ"], 6),
    "a sweep in one basis": (np.linspace(0, 1.5, 7), ["ZZ"]),
    "a sweep in two": (np.linspace(0, 1.5, 7), ["ZZ", "XX"]),
    "a repeated sweep": ([0.1, 0.4, 0.5, 1.3], NINE, 2),
}


def states_in(source, tmp_path, **settings):
    """Each state's conditions by name, and its histogram."""
    dataset = qdist.import_data(source, out=tmp_path / f"data{len(list(tmp_path.iterdir()))}", settings=settings)
    histograms = np.zeros((len(dataset.conditions), 36), int)
    for block, records in dataset.blocks():
        histograms[block.condition] += np.bincount(records.astype(int) @ [6, 1], minlength=36)
    return dict(zip(dataset.space.geometry.condition_names, dataset.conditions.T.tolist(), strict=True)), histograms


def saved(table, tmp_path, name="counts.csv", **options):
    table.drop(columns="job", errors="ignore").to_csv(tmp_path / name, **{"index": False} | options)
    return tmp_path / name


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("column", [name for name in BOOKS if name not in ("error", "parity")])
def test_a_column_that_keeps_books_changes_no_state(tmp_path, design, column):
    table = experiment(*DESIGNS[design])
    clean = states_in(saved(table, tmp_path), tmp_path)
    table.insert(0, column, BOOKS[column](table, np.random.default_rng(1)))
    conditions, histograms = states_in(saved(table, tmp_path), tmp_path)
    assert conditions == clean[0]
    np.testing.assert_array_equal(histograms, clean[1])


@settings(max_examples=120)
@given(
    st.sampled_from(list(DESIGNS)),
    st.lists(st.sampled_from(list(BOOKS)), min_size=1, max_size=2, unique=True),
    st.sampled_from(["job", "outcome", "count", "random"]),
    st.integers(0, 10**6),
)
def test_under_any_name_and_in_any_order_it_splits_no_state_without_a_question(
    tmp_path_factory, design, columns, order, seed
):
    folder, table, rng = (
        tmp_path_factory.mktemp("t"),
        experiment(*DESIGNS[design], seed=seed),
        np.random.default_rng(seed),
    )
    clean = states_in(saved(table, folder), folder)[1]
    for name, column in zip("uv", columns, strict=False):
        table[name] = BOOKS[column](table, rng)
    table = table.sample(frac=1, random_state=seed) if order == "random" else table.sort_values(order, kind="stable")
    try:
        histograms = states_in(saved(table, folder), folder)[1]
    except qdist.QdistError as error:
        assert "columns=" in str(error)
        histograms = states_in(saved(table, folder), folder, columns="angle")[1]
    assert sorted(histograms.tolist()) == sorted(clean.tolist())


@pytest.mark.parametrize("name", ["frequency", "duration", "probability", "index", "time_taken", "run", "shots_before"])
@pytest.mark.parametrize("bases", [["ZZ"], NINE])
@pytest.mark.parametrize("order", ["job", "outcome"])
def test_a_swept_column_is_a_condition_whatever_it_is_called(tmp_path, name, bases, order):
    table = experiment(np.arange(6) / 4, bases).sort_values(order, kind="stable")
    steps = {"frequency": 5.1e9 + 4e6 * table["angle"], "index": 4 * table["angle"], "run": 1 + 4 * table["angle"]}
    table[name] = steps.get(name, 40 * table["angle"] if name == "shots_before" else table["angle"] / 2)
    conditions, _ = states_in(saved(table.drop(columns="angle"), tmp_path), tmp_path)
    assert {key: sorted(values) for key, values in conditions.items()} == {name: sorted(set(table[name]))}


def test_random_couplings_are_conditions_also_with_one_setting_each(tmp_path):
    table = experiment(np.random.default_rng(0).uniform(0, 1.5, 8), ["ZZ"])
    table["J"] = of_job(table, lambda job: np.sin(job + 1.0))
    assert list(states_in(saved(table, tmp_path), tmp_path)[0]) == ["angle", "J"]


def test_pandas_index_is_none_also_after_sorting_and_filtering(tmp_path):
    table = experiment([0.3, 0.9], NINE).query("count > 4").sort_values("count")
    assert states_in(saved(table, tmp_path, index=True), tmp_path)[0].keys() == {"angle"}


def test_jobs_that_differ_are_not_joined_on_the_strength_of_a_columns_name(tmp_path):
    table = experiment([0.2, 1.2], NINE).drop(columns="angle")
    table["job_id"] = np.where(table["job"] < 9, "cz81", "cz99")
    with pytest.raises(qdist.QdistError, match=r"'job_id' sounds like bookkeeping.*columns=none"):
        states_in(saved(table, tmp_path), tmp_path)
    assert len(states_in(saved(table, tmp_path), tmp_path, columns="none")[1]) == 1


def test_a_circuits_name_is_its_setting_and_a_states_name_stops_the_import(tmp_path):
    table = experiment([0.2, 1.2], NINE)
    table["circuit"] = "measure_" + table["basis"]
    assert states_in(saved(table, tmp_path), tmp_path)[0] == {"angle": [0.2, 1.2]}
    table["state"] = np.where(table.pop("angle") < 1, "ghz", "w")
    with pytest.raises(qdist.QdistError, match=r"line 2: state is 'ghz'.*columns="):
        states_in(saved(table, tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("cell", "value", "unit"),
    [
        ("pi/4", np.pi / 4, ""),
        ("-3π/2", -1.5 * np.pi, ""),
        ("0,25 * np.pi", np.pi / 4, ""),
        ("2π×5 MHz", 10 * np.pi, "MHz"),
        ("1/3", 1 / 3, ""),
        ("12.5 %", 0.125, "%"),
        ("20µs", 20, "us"),
        ("1e-3 rad/s", 1e-3, "rad/s"),
        ("45°", 45, "°"),
        ("3 pixels", 3, "pixels"),
        ("TRUE", 1, ""),
    ],
)
def test_a_quantity_is_read_as_it_is_meant(cell, value, unit):
    assert quantity(cell) == (pytest.approx(value), unit)


@pytest.mark.parametrize("cell", ["", "1/2pi", "pi/0", "01/02", "2026-01-04", "1:30", "1 2", "nan", "run3", "1+2j"])
def test_what_could_mean_two_things_or_none_is_no_quantity(cell):
    assert np.isnan(quantity(cell)[0])


HEAD = "basis,outcome,count"


@pytest.mark.parametrize(
    ("text", "words", "conditions", "z0"),
    [
        (f"{HEAD},time\nZZ,00,1000,10us\nZZ,11,1000,20 µs", [], [[10], [20]], [1, -1]),
        (f"{HEAD},drive\nZZ,00,1000,0\nZZ,11,1000,90%", [], [[0], [0.9]], [1, -1]),
        (f"{HEAD},h\nZZ,00,1000,0\nZZ,11,1000,1", [], [[0], [1]], [1, -1]),
        (f"{HEAD},\nZZ,00,9,0.5\nZZ,11,1,0.5\nZZ,00,1,1.5\nZZ,11,9,1.5", [], [[0.5], [1.5]], [0.8, -0.8]),
        (f"{HEAD},p\nZ,0,500,0.5\nZ,1,500,0.5\nZ,1,1000,1", [], [[0.5], [1]], [0, -1]),
        (f"index,{HEAD}\n0,ZZ,00,500\n1,ZZ,11,500", [], [[]], [0]),
        (f"k,{HEAD}\n1,ZZ,00,700\n2,ZZ,11,300", [], [[]], [0.4]),
        ("basis,outcome,counts,h\nZZ,00,99,1\nZZ,11,1,1\nZZ,00,9,2\nZZ,11,1,2", ["columns=h"], [[1], [2]], [0.98, 0.8]),
        ("basis,outcome,n,h\nZZ,00,99,1\nZZ,11,1,1\nZZ,00,9,2\nZZ,11,1,2", ["count=n"], [[1], [2]], [0.98, 0.8]),
        ("basis,outcome,h\nZZ,00,1\nZZ,00,1\nZZ,11,2\nZZ,11,2", ["count=none"], [[1], [2]], [1, -1]),
        ("shot,basis,outcome\n0,ZZ,00\n1,ZZ,00\n2,ZZ,00\n3,ZZ,11", [], [[]], [0.5]),
        (f"{HEAD}\nZZI,01,3\nZZI,10,1", [], [[]], [0.5]),
    ],
)
def test_a_small_table_gives_its_states(tmp_path, text, words, conditions, z0):
    (tmp_path / "a.csv").write_text(text)
    dataset = qdist.import_data(tmp_path / "a.csv", out=tmp_path / "data", settings=dict(w.split("=") for w in words))
    assert dataset.conditions.tolist() == conditions
    np.testing.assert_allclose(qdist.estimate(dataset, observables="Z0")["observables"][:, 0], z0)


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        (f"{HEAD},time\nZZ,00,5,500ns\nZZ,11,5,1us", [], "line 3: time is '1us'; give the whole column in one unit"),
        (f"{HEAD},drive\nZZ,00,5,10%\nZZ,11,5,0.5", [], "in one unit"),
        (f"{HEAD},angle\nZZ,00,5,pi/4\nZZ,11,5,pi/sqrt(2)", [], "line 3: angle is 'pi/sqrt(2)'"),
        (f"{HEAD},seed\nZZ,00,5,{2**60 + 1}\nZZ,11,5,{2**60 + 2}", [], "line 2: seed"),
        ("basis,outcome,n,h\nZZ,00,99,1\nZZ,11,1,1", ["columns=h"], "count=n"),
        ("basis,outcome,n,h\nZZ,00,50,1\nZZ,11,50,1", ["columns=h"], "count=n"),
        ("basis,outcome,p,h\nZZ,00,0.7,1\nZZ,11,0.3,1", ["columns=h"], "no column 'count'"),
        (f"{HEAD}\n# h = 1\nZZ,00,5\n# h = 2\nZZ,11,5", [], "line 4: a comment changes 'h'"),
        (f"{HEAD}\nZZZ,011,5\nZZZ,11,5", [], "line 3: the outcome is '11'"),
        (f"{HEAD}\nZIZ,10,5", [], "may lack the qubits that were not measured"),
        (f'{HEAD},note\nZZ,00,5,"a\nZZ,01,5,b\nZZ,11,5,c"', [], "line 2: a quotation mark"),
    ],
)
def test_a_small_table_that_could_mean_two_things_is_refused(tmp_path, refused, text, words, cause):
    (tmp_path / "a.csv").write_text(text)
    assert cause in refused("import", tmp_path / "a.csv", *words, "--out", tmp_path / "data")


def entries(table, **fields):
    return [
        {
            "basis": rows["basis"].iloc[0][::-1],
            "counts": dict(zip(rows["outcome"].str[::-1], rows["count"], strict=True)),
        }
        | {name: make(job, rows["angle"].iloc[0]) for name, make in fields.items()}
        for job, rows in table.groupby("job")
    ]


def test_qiskits_metadata_gives_conditions_and_its_wall_times_do_not(tmp_path):
    table, rng = experiment([0.2, 1.2], NINE), np.random.default_rng(0)
    listed = entries(
        table,
        metadata=lambda job, angle: {"angle": angle, "version": 2, "execution": {"time_taken": rng.random()}},
        params=lambda job, angle: [2 * angle, 7],
    )
    (tmp_path / "a.json").write_text(json.dumps(listed))
    conditions, histograms = states_in(tmp_path / "a.json", tmp_path)
    assert conditions == {"angle": [0.2, 1.2], "params[0]": [0.4, 2.4]}
    np.testing.assert_array_equal(histograms, states_in(saved(table, tmp_path), tmp_path)[1])
    with pytest.raises(qdist.QdistError, match=r"entry 1.*'x' would make states of jobs.*columns=none"):
        states_in(entries(experiment([0.2], ["ZZ", "XX"]), x=lambda job, _: 1.2 + job / 10), tmp_path)


def test_files_keep_their_states_whatever_books_they_keep(tmp_path):
    (folder := tmp_path / "shots").mkdir()
    (folder / "a.csv").write_text(f",{HEAD},probability,shots\n0,ZZ,00,1000,1.0,1000")
    (folder / "b.csv").write_text(f",{HEAD},probability,shots\n0,ZZ,00,300,0.3,1000\n1,ZZ,11,700,0.7,1000")
    dataset = qdist.import_data(folder, out=folder / "data")
    assert (dataset.space.geometry.condition_names, dataset.shots().tolist()) == (["file"], [1000, 1000])
    assert qdist.import_data(folder, out=folder / "data").sha256 == dataset.sha256


def test_a_table_of_files_has_an_index_too(tmp_path):
    table, rows = experiment([0.25, 0.5], ["ZZ", "XX"]), []
    for job, part in table.groupby("job"):
        saved(part.drop(columns="angle"), tmp_path, f"{job}.csv")
        rows.append({"file": job, "angle": f"{part['angle'].iloc[0]} rad", "id": job + 1, "note": f"try {job}"})
    pd.DataFrame(rows).to_excel(tmp_path / "table.xlsx", startrow=2)
    dataset = qdist.import_data(tmp_path, conditions=tmp_path / "table.xlsx", out=tmp_path / "data")
    assert (dataset.conditions.tolist(), dataset.jobs(1).tolist()) == ([[0.25], [0.5]], [0, 500])


def test_an_array_beside_the_records_is_a_condition_or_stops_the_import(imported):
    records = np.random.default_rng(0).integers(6, size=(3, 40, 2))
    dataset = imported(records=records, angle=[0.1, 0.2, 0.4], version=3)
    assert (dataset.space.geometry.condition_names, dataset.conditions[:, 0].tolist()) == (["angle"], [0.1, 0.2, 0.4])
    with pytest.raises(qdist.QdistError, match="'counts' has a value for each shot"):
        imported("weighted", records=records[0], counts=np.arange(40))


@pytest.mark.parametrize("order", ["job", "outcome", "count"])
def test_jobs_are_kept_through_a_split_and_an_export_and_are_never_rows_in_another_order(tmp_path, order):
    path = saved(experiment([0.6], ["ZZ", "XX", "XZ"], 4).sort_values(order, kind="stable"), tmp_path)
    dataset = qdist.import_data(path, out=tmp_path / "data", test_fraction=1 / 3)
    assert dataset.jobs(0).tolist() == list(range(0, 6000, 500 if order == "job" else 2000))
    for name in ("npz", "qiskit"):
        file = qdist.export(dataset, format=name, out=tmp_path / f"a.{'npz' if name == 'npz' else 'json'}")
        np.testing.assert_array_equal(qdist.import_data(file, out=tmp_path / name).jobs(0), dataset.jobs(0))


def test_a_workbook_gives_what_its_csv_gives(tmp_path, refused):
    table = experiment([0.2, 1.2], NINE).drop(columns="job")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["cold"]}).to_excel(book, sheet_name="about")
        table.astype({"outcome": int}).to_excel(book, sheet_name="counts", startrow=1, startcol=1)
    found, clean = states_in(tmp_path / "a.xlsx", tmp_path), states_in(saved(table, tmp_path), tmp_path)
    assert (found[0], found[1].tolist()) == (clean[0], clean[1].tolist())
    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        for name in ("monday", "tuesday"):
            table.to_excel(book, sheet_name=name)
    assert "monday, tuesday" in refused("import", tmp_path / "b.xlsx", "--out", tmp_path / "two")
    (tmp_path / "c.xlsx").write_text("basis,outcome")
    assert "not a readable workbook" in refused("import", tmp_path / "c.xlsx", "--out", tmp_path / "text")
