"""Conditions are matched by name, and lie where their names say."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qdist
from qdist.formats.conditions import read_conditions
from qdist.formats.file_table import files_of
from qdist.formats.rows import Rows

RECORDS = np.random.default_rng(0).integers(6, size=(2, 30, 4))


def places(tmp_path, names, **settings):
    conditions = {name: [1, 2 + n] for n, name in enumerate(names)}
    geometry = qdist.import_data(
        RECORDS, conditions=conditions, out=tmp_path / "data", settings=settings
    ).space.geometry
    return [condition.sites for condition in geometry.conditions], geometry


@pytest.mark.parametrize(
    ("names", "settings", "expected"),
    [
        (["J_1_2", "h_3", "field", "omega_12"], {}, [(1, 2), (3,), (), ()]),
        (["J_2_3", "J_0_1", "J_1_2"], {"place": "edges"}, [(2, 3), (0, 1), (1, 2)]),
        (["J23", "J01", "J12"], {"place": "edges"}, [(2, 3), (0, 1), (1, 2)]),
        (["J_3", "J_1", "J_2"], {"place": "edges"}, [(2, 3), (0, 1), (1, 2)]),
        (["a", "b", "c"], {"place": "edges"}, [(0, 1), (1, 2), (2, 3)]),
        (["h_2", "h_0", "h_3", "h_1"], {"place": "sites"}, [(2,), (0,), (3,), (1,)]),
        (["h_4", "h_1", "h_3", "h_2"], {"place": "sites"}, [(3,), (0,), (2,), (1,)]),
        (["T_1", "T_2"], {"place": "global"}, [(), ()]),
    ],
)
def test_a_name_says_where_its_condition_lies(tmp_path, names, settings, expected):
    assert places(tmp_path, names, **settings)[0] == expected


def test_couplings_that_are_on_no_chain_give_the_edges(tmp_path):
    assert places(tmp_path, ["J_0_1", "J_0_2", "J_1_3", "J_2_3"])[1].edges == ((0, 1), (0, 2), (1, 3), (2, 3))


@pytest.mark.parametrize(
    ("names", "settings", "cause"),
    [
        (["J_0_1", "J_1_0"], {}, "lie in one place"),
        (["h_1", "h_2", "h_3", "h_4"], {}, "'h_4' names no site"),
        (["J_0_2"], {"geometry": "chain"}, "'J_0_2' must touch"),
    ],
)
def test_a_name_that_cannot_be_placed_is_refused(tmp_path, names, settings, cause):
    with pytest.raises(qdist.QdistError, match=cause):
        places(tmp_path, names, **settings)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Qubit 0 follows `time` and qubit 1 follows `h`, so that a swap of the two shows."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("lab")
    values = rng.uniform(0, 1, (60, 2))
    records = 4 + (rng.random((60, 200, 2)) < values[:, None])
    table = {"time": [f"{value} us" for value in values[:, 0]], "h": values[:, 1]}
    dataset = qdist.import_data(records, conditions=table, test_fraction=0.1, out=folder / "data")
    return dataset, records, qdist.train(dataset, model="rbf", out=folder / "run")


def test_predict_takes_conditions_by_name_in_every_form(lab, tmp_path):
    np.savez(tmp_path / "named.npz", conditions=[[0.8, 0.2]], condition_names=["h", "time"])
    np.savez(tmp_path / "apart.npz", H=[0.8], time=[0.2])
    np.save(tmp_path / "fields.npy", np.array([(0.8, 0.2)], [("h", float), ("time", float)]))
    (tmp_path / "table.csv").write_text("Tuesday\nh;label;TIME\n80%;x;0,2 µs")
    pd.DataFrame({"h": [0.8], "time": [0.2]}).to_excel(tmp_path / "table.xlsx")
    forms = [*tmp_path.iterdir(), pd.DataFrame({"h": [0.8], "time": [0.2]}).set_index("h"), [0.2, 0.8]]
    for conditions in forms:
        assert qdist.predict(lab[2], conditions=conditions).conditions.tolist() == [[0.2, 0.8]]
    swept = qdist.predict(lab[2], sweep="h=0:pi/4:2", conditions=tmp_path / "named.npz")
    assert swept.conditions.tolist() == [[0.2, 0], [0.2, np.pi / 4]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"conditions": [[0.8, 0.2]], "condition_names": ["h", "T"]}, "lacks the condition 'time'"),
        ({"h": [0.8], "time": ["200 ns"]}, "time in ns; give it in us"),
        ({"h": ["0.8 MHz"], "time": [0.2]}, "h in MHz; give it as plain numbers"),
    ],
)
def test_other_names_and_other_units_are_refused(lab, tmp_path, refused, arrays, cause):
    np.savez(tmp_path / "x.npz", **arrays)
    assert cause in refused("predict", lab[2].path, "--conditions", tmp_path / "x.npz", "--out", tmp_path / "a.csv")


def test_evaluate_matches_a_datasets_conditions_to_the_runs_by_name(lab, tmp_path, refused):
    dataset, records, run = lab
    time, h = dataset.conditions.T

    def imported(name, **conditions):
        return qdist.import_data(records, conditions=conditions, test_fraction=0.1, out=tmp_path / name)

    reports = [
        qdist.evaluate(run, data, out=tmp_path / f"report{n}")
        for n, data in enumerate([dataset, imported("swapped", h=h, time=time)])
    ]
    assert reports[0].models == reports[1].models
    other = imported("other", time=time, J=h)
    assert "lacks the condition 'h'" in refused("evaluate", run.path, other.path, "--out", tmp_path / "no")


def test_units_survive_an_export(lab, tmp_path):
    for name, ending in (("counts", "csv"), ("qiskit", "json"), ("npz", "npz")):
        again = qdist.import_data(qdist.export(lab[0], format=name, out=tmp_path / f"a.{ending}"), out=tmp_path / name)
        assert again.space.geometry == lab[0].space.geometry


def test_each_file_is_looked_at_a_fixed_number_of_times_when_many_share_their_name():
    class Counted(type(Path())):
        looks = 0

        def absolute(self):
            Counted.looks += 1
            return self

    files = [Counted(f"/lab/h0.{n}/counts.csv") for n in range(500)]
    table = Rows({"file": [f"H0.{n}\\counts" for n in reversed(range(500))]}, str)
    assert (files_of(table, files), Counted.looks) == (files[::-1], 500)


TABLE = pd.DataFrame({"b": [2.0, 4.0], "a": [1.0, 3.0]}, index=["first", "second"])


@pytest.mark.parametrize(
    "given", [TABLE.iloc[0], TABLE.reset_index(drop=True).iloc[0], pd.Series({"b": 2, "a": 1}), [{"b": 2, "a": 1}]]
)
def test_one_row_of_a_table_is_matched_by_name(given):
    geometry = qdist.import_data(RECORDS, conditions=TABLE[["a", "b"]]).space.geometry
    assert read_conditions(given, geometry).tolist() == [[1, 2]]


def test_one_column_of_a_table_keeps_its_name():
    geometry = qdist.import_data(RECORDS, conditions=TABLE["a"]).space.geometry
    assert read_conditions(TABLE["a"], geometry).tolist() == [[1], [3]]
    with pytest.raises(qdist.QdistError, match="lacks the condition 'a'"):
        read_conditions(TABLE["b"], geometry)
