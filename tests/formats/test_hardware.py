"""Files from machines and toolkits."""

import gzip
import json
import tracemalloc
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qdist
from qdist.cli import main
from qdist.formats import format_named, read_files
from qdist.formats.base import Hints, pauli_records
from qdist.formats.states import pooled, settled
from qdist.schema.conditions import ConditionTable

PEERS = Path(__file__).with_name("written_by_peers")
COUNTS = "basis,outcome,count,field\nXYZ,010,3,0.5\nZZX,001,2,0.5\nYYY,110,1,1.25\n"
COUNTS_TOKENS = [[[0, 3, 4]] * 3 + [[4, 4, 1]] * 2, [[3, 3, 2]]]
HUANG = "3\nZ 1 X -1 Y 1\nX -1 X -1 Z -1\n"


def read(path, text=None, name=None, **hints):
    if text is not None:
        path.write_bytes(text.encode())
    return pooled(settled(read_files([path], name, Hints(**hints))[1], None))


def tokens(data):
    return [shots[:].tolist() for shots in data.records]


def test_pennylanes_file_gives_pennylanes_values(tmp_path):
    theirs = json.loads((PEERS / "pennylane_values.json").read_text())
    dataset = qdist.import_data(PEERS / "pennylane.npz", out=tmp_path / "data")
    for key, groups in (("means", 1), ("medians_of_5", 5)):
        settings = {"estimator": "inverse", "median_of_means": groups}
        ours = qdist.estimate(dataset, observables=list(theirs[key]), densities=["0,2"], settings=settings)
        np.testing.assert_allclose(ours["observables"][0], list(theirs[key].values()), atol=1e-12)
        if groups == 1:
            np.testing.assert_allclose(
                ours["density_0_2"][0], np.tensordot([1, 1j], theirs["density_0_2"], 1), atol=1e-7
            )


def test_qiskits_file_gives_qiskits_values_with_the_qubits_and_y_the_right_way_round(tmp_path):
    theirs = json.loads((PEERS / "qiskit_values.json").read_text())
    strings = [f"{basis[2]}0 {basis[1]}1 {basis[0]}2" for basis in theirs["sampled"]]
    ours = qdist.estimate(qdist.import_data(PEERS / "qiskit.json", out=tmp_path / "data"), observables=strings)
    np.testing.assert_allclose(ours["observables"][0], list(theirs["sampled"].values()), atol=1e-12)
    assert (np.abs(ours["observables"] - list(theirs["exact"].values())) < 4 * ours["observables_error"]).all()


def test_python_objects_go_straight_in_and_a_table_comes_back():
    with np.load(PEERS / "pennylane.npz") as file:
        bits, recipes = file["bits"], file["recipes"]
    outcomes, bases = (["".join(row) for row in np.array(list(s))[a]] for s, a in (("01", bits), ("XYZ", recipes)))
    sources = [
        2 * recipes + bits,
        SimpleNamespace(bits=bits, recipes=recipes),
        np.stack([bits, recipes]),
        (outcomes, bases),
        [{"basis": basis[::-1], "counts": {outcome[::-1]: 1}} for basis, outcome in zip(bases, outcomes, strict=True)],
        pd.DataFrame({"basis": bases, "outcome": list(map(int, outcomes))}),
    ]
    tables = [qdist.estimate(source, observables=["X0 Y1", "Y2"]).to_pandas() for source in sources]
    assert tables[0]["of"].tolist() == ["X0 Y1", "Y2"]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_trapped_ions_give_the_published_values_and_a_born_machine_agrees(published, tmp_path):
    files = [published / "ion-tomography" / f"{name}.csv" for name in ("a1", "c1")]
    strings = ["X0 X1 X2", "X0 Y1 Y2", "Z0 Z1", "Z1 Z2"]
    shadows = qdist.estimate(qdist.import_data(files, out=tmp_path / "both"), observables=strings)
    np.testing.assert_allclose(shadows["observables"][0], [0.95, -0.84, -0.017, 0.883], atol=6e-4)
    np.testing.assert_allclose(shadows["observables"][1, 2:], [0.997, -1], atol=6e-4)
    assert shadows["observables_error"].min() > 0
    run = qdist.train(qdist.import_data(files[0], out=tmp_path / "a1"), out=tmp_path / "run")
    model = qdist.predict(run, observables=strings)
    bars = np.hypot(model["observables_error"][0], shadows["observables_error"][0])
    assert (np.abs(model["observables"][0] - shadows["observables"][0]) < 2.5 * bars).all()


@given(st.sampled_from(["counts", "qiskit", "mitiq", "huang", "pennylane", "npz"]), st.integers(0, 10**6))
def test_what_is_written_is_read_back(tmp_path_factory, name, seed):
    rng = np.random.default_rng(seed)
    states, sites = 1 if name in ("mitiq", "huang") else rng.integers(1, 4), rng.integers(1, 20)
    sizes = np.full(states, 5) if name == "pennylane" else rng.integers(1, 9, states)
    shots = [
        rng.choice([*range(6), 5 if name == "pennylane" else 255], (size, sites)).astype(np.uint8) for size in sizes
    ]
    names = [] if name in ("mitiq", "huang") else ["h", "J (MHz)"]
    data = pauli_records(shots, Hints(), ConditionTable.of(rng.normal(size=(states, len(names))), "", names))
    path = (
        tmp_path_factory.mktemp(name)
        / f"file.{ {'counts': 'csv', 'huang': 'txt', 'qiskit': 'json', 'mitiq': 'json'}.get(name, 'npz') }"
    )
    format_named(name).write(path, data)
    recognised, again = read_files([path], None, Hints(columns=names))
    again = settled(again, names)
    assert (recognised, again.space) == (name, data.space)
    assert list(map(sorted, tokens(again))) == list(map(sorted, tokens(data)))
    np.testing.assert_array_equal(again.conditions, data.conditions)


SAVED = {
    "as it is": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(" ", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t").replace(" ", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "padded": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "lower case": str.lower,
    "upper case": str.upper,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
    "a title": lambda text: "Run 12: basis and outcome of each shot\n" + text,
    "no leading zeros": lambda text: text.replace(",010,", ",10,").replace(",001,", ",1,"),
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, way):
    counts = read(tmp_path / "a.csv", SAVED[way](COUNTS))
    assert (tokens(counts), counts.conditions.tolist()) == (COUNTS_TOKENS, [[0.5], [1.25]])
    assert tokens(read(tmp_path / "b.txt", SAVED[way](HUANG))) == [[[4, 1, 2], [1, 1, 5]]]


@pytest.mark.parametrize("way", ["upper case", "BOM and CRLF", "a title", "as it is"])
def test_so_does_a_recipe(tmp_path, way):
    from qdist.simulation.recipes import read_recipe, resolve_recipe

    text = "family: heisenberg-chain\nsites: 4\n\nsolver: exact\nconditions:\n\ttrain: 3\n\tranges: {J: [1, 2]}\n"
    (tmp_path / "r.yaml").write_bytes(SAVED[way](text).replace("Run 12:", "# Run 12:").encode())
    conditions, tests = resolve_recipe(read_recipe(tmp_path / "r.yaml")[0]).draw_conditions()
    assert (conditions.shape, tests, conditions.min() > 1) == ((23, 3), 20, True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", COUNTS + "XYZ,0110,1,1\n", "line 5: the outcome is '0110'"),
        ("a.csv", COUNTS + "XYW,011,1,1\n", "line 5: the basis"),
        ("a.csv", COUNTS + "XYZ,011,-1,1\n", "line 5: the count"),
        ("a.csv", COUNTS + "XYZ,011,1.000,1\n", "thousands separator"),
        ("a.csv", COUNTS + 'XYZ,011,1,"1,250"\n', "line 5: the comma in 1,250"),
        ("a.csv", COUNTS.replace("XYZ", "basis X"), "line 2: the basis"),
        ("a.csv", COUNTS + "XYZ,011,1,\n", "line 5: field is ''"),
        ("a.csv", COUNTS + "XYZ,011,1,0,5\n", "line 5: 5 cells"),
        ("a.csv", COUNTS + "XYZ,011,9e14,1\n", "past the limits"),
        ("a.csv", "basis,outcome\nXYZXYZXYZXYZ,1.01E+11\n", "spreadsheet has rounded"),
        ("a.csv", f"basis,outcome\n{'X' * 18},11010111010111000\n", "kept only 15 digits"),
        ("a.csv", "basis,outcome\nZ,110\nZ,1\n", "line 3: the outcomes differ in length"),
        ("a.csv", COUNTS.replace("count", "shots"), "no column 'count'"),
        ("a.csv", "outcome,count\n010,4\n", "state the basis"),
        ("a.csv", f"basis,outcome\n{'X' * 1025},1\n", "1,025 sites"),
        ("a.txt", HUANG + "Z 1 X 0 Y 1\n", "line 4"),
        ("a.txt", HUANG + "Z 1 X 1\n", "line 4"),
        ("a.json", '[{"basis": "XY", "counts": {"0x4": 1}}]', "entry 0"),
        ("a.json", '[{"basis": "XY", "counts": {"01": 1, "01": 2}}]', "twice"),
        ("a.json", '[{"basis": "XY",\n"counts": }]', "line 2"),
        ("a.json", '[["01"], ["XY", "ZZ"]]', "two lists of one length"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line_and_cause(tmp_path, refused, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refused("import", tmp_path / name, "--out", tmp_path / "data")


def test_occupancies_need_their_basis_and_the_meaning_of_one(tmp_path, refused):
    np.savez(tmp_path / "atoms.npz", records=np.tile([1, 0, np.nan], (30, 1)))
    words = ["import", tmp_path / "atoms.npz", "--out", tmp_path / "data"]
    assert "one=" in refused(*words)
    assert "one=" in refused(*words, "--povm", "Z")
    assert main([*map(str, words), "--povm", "Z", "one=1"]) == 0
    np.testing.assert_array_equal(qdist.estimate(tmp_path / "data")["one_site"], [[1, -1, np.nan]])
    assert tokens(read(tmp_path / "a.csv", "outcome,count\n10L,2\n", povm="Z", one=-1)) == [[[5, 4, 255]] * 2]


def test_files_are_joined_to_their_conditions_by_name_and_never_by_order(tmp_path, refused):
    for name, row in {"run1": "ZZ,00,5", "run10": "ZZ,11,7", "run2": "XX,01,2"}.items():
        (tmp_path / f"{name}.csv").write_text(f"basis,outcome,count\n{row}\n")
    table, files = tmp_path / "conditions.txt", sorted(tmp_path.glob("run*"))
    table.write_text("File;h;Kelvin;note\nRUN2.csv;0,1;4;cold\nrun10;2;5;\nrun1.csv;0,1;6;x\n")
    dataset = qdist.import_data(files, conditions=table, out=tmp_path / "data", settings={"columns": "h"})
    assert (dataset.space.geometry.condition_names, dataset.conditions.tolist()) == (["h"], [[0.1], [2]])
    assert [records.tolist() for _, records in dataset.blocks()] == [[[0, 1]] * 2 + [[4, 4]] * 5, [[5, 5]] * 7]
    assert "(h=2): <Z0> = -1" in str(qdist.estimate(dataset, observables="Z0"))
    out = ["--out", tmp_path / "other"]
    assert "line 2: 'RUN2.csv' fits 0" in refused("import", *files[:2], "--conditions", table, *out)
    table.write_text("file,h\nrun1,1\nrun2,2\n")
    assert "run10.csv has no row" in refused("import", *files, "--conditions", table, *out)
    np.save(tmp_path / "x.npy", np.ones((3, 1)))
    assert "by name" in refused("import", *files, "--conditions", tmp_path / "x.npy", *out)


def test_geometry_places_conditions_and_a_contradicted_symmetry_is_refused(chains, tmp_path):
    records = np.array([records for _, records in chains.blocks()])
    settings = {"geometry": "chain", "symmetries": "su2,relabelling"}
    named = dict(zip(["J_0_1", "J_1_2", "J_2_3"], chains.conditions.T, strict=True))
    dataset = qdist.import_data(records, conditions=named, out=tmp_path / "named", settings=settings)
    assert dataset.space.geometry == chains.space.geometry
    placed = qdist.import_data(
        records, conditions=chains.conditions, out=tmp_path / "placed", settings={"place": "edges"}
    )
    assert [condition.sites for condition in placed.space.geometry.conditions] == [(0, 1), (1, 2), (2, 3)]
    turned = np.where(
        records // 2 == 2, records ^ np.uint8([1, 0, 0, 0]), records
    )  # no Bloch vector, but not isotropic
    with pytest.raises(qdist.QdistError, match=r"contradict the symmetry su2.*Y0 Y1 - Z0 Z1"):
        qdist.import_data(turned, out=tmp_path / "turned", settings=settings)
    leaning = np.where((records == 5) & (np.random.default_rng(0).random(records.shape) < 0.2), 4, records)
    with pytest.raises(qdist.QdistError, match="time-reversal"):
        qdist.import_data(leaning, out=tmp_path / "leaning", settings={"symmetries": ["time-reversal"]})


@pytest.mark.parametrize("name", ["big.npz", "big.txt.gz", "big.csv"])
def test_a_large_file_imports_in_a_small_part_of_its_size(tmp_path, name):
    path, shots = tmp_path / name, 1_200_000
    if name.endswith("npz"):
        np.savez_compressed(path, records=np.broadcast_to(np.uint8(4), (shots, 100)))
    elif name.endswith("gz"):
        path.write_bytes(
            gzip.compress(b"Z 1 " * 100 + b"\n", 1) + gzip.compress((b"Z 1 " * 100 + b"\n") * 10_000, 1) * 30
        )
    else:
        path.write_text(f"basis,outcome,count\n{'Z' * 100},0,{shots}\n")
    qdist.import_data(np.full((30, 1), 4), out=tmp_path / "libraries")
    tracemalloc.start()
    dataset = qdist.import_data(path, out=tmp_path / "data", test_fraction=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dataset.shots().sum() in (shots, 300_001)
    assert peak < 80e6


def test_a_file_that_would_unpack_past_the_limit_is_refused_from_its_header(tmp_path, refused):
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive, archive.open("records.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "u1", "fortran_order": False, "shape": (10**9, 100)})
    assert "past the limits" in refused("import", tmp_path / "bomb.npz", "--out", tmp_path / "data")
    np.savez(tmp_path / "pickled.npz", bits=np.array([[{}]]), recipes=np.zeros((1, 1)))
    assert "Python objects" in refused("import", tmp_path / "pickled.npz", "--out", tmp_path / "data")


def test_a_users_names_stay_text(tmp_path):
    (tmp_path / "a.csv").write_text('basis,outcome,count,"=SUM(A1)<b>"\nZ,0,3,1\n')
    dataset = qdist.import_data(tmp_path / "a.csv", out=tmp_path / "data")
    qdist.estimate(dataset, observables="-Z0", out=tmp_path / "result.csv")
    header, row = (tmp_path / "result.csv").read_text().splitlines()
    assert ("'=SUM(A1)<b>" in header, "'- Z0" in row) == (True, True)
    assert "'=SUM" in qdist.export(dataset, out=tmp_path / "again.csv").read_text()


def test_a_folder_stands_for_its_files_and_an_odd_one_among_them_is_named(tmp_path, refused):
    (folder := tmp_path / "shots").mkdir()
    for number in (10, 2):
        (folder / f"run{number}.csv").write_text(f"basis,outcome,count,h\nZZ,01,{number},{number}")
    (folder / ".DS_Store").write_bytes(b"\0")
    dataset = qdist.import_data(folder, out=tmp_path / "data")
    assert dataset.conditions[:, 0].tolist() == dataset.shots().tolist() == [2, 10]
    assert "given twice" in refused("import", folder, folder / "run2.csv", "--out", tmp_path / "again")
    (folder / "setup.md").write_text("notes")
    assert "setup.md, or it is not that of" in refused("import", folder, "--out", tmp_path / "again")


def test_files_whose_conditions_were_left_empty_do_not_become_one_state(tmp_path, refused):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("basis,outcome,count\nZZ,01,5")
    (table := tmp_path / "table.csv").write_text("file,h\na,\nb,")
    assert "merge=true" in refused("import", tmp_path, "--conditions", table, "--out", tmp_path / "data")


def test_json_in_a_markdown_fence_is_refused_as_no_json(tmp_path, refused):
    (tmp_path / "counts.json").write_text('```json\n[{"basis": "Z", "counts": {"0": 1}}]\n```')
    assert "line 1 is not JSON" in refused("import", tmp_path / "counts.json", "--out", tmp_path / "data")
