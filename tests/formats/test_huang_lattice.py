import numpy as np
import pytest

import qdist
from qdist.formats.base import Hints
from qdist.formats.huang_lattice import HuangLattice

SHOTS = np.random.default_rng(0).integers(6, size=(5, 4))
TEXT = "".join("\t".join(map(str, shot)) + "\n" for shot in SHOTS)


def folder_with(tmp_path, samples=TEXT, couplings="0.5\n1.25\n1\n2\n", shape="2x2"):
    folder = tmp_path / "lattice"
    folder.mkdir()
    for number in (10, 9):
        (folder / f"heisenberg_{shape}_id{number}_samples.txt").write_bytes(samples.encode())
        (folder / f"heisenberg_{shape}_id{number}_couplings.txt").write_text(couplings.replace("1\n2", f"{number}\n2"))
    return folder


def test_the_published_shots_agree_with_the_published_correlations(published, tmp_path):
    dataset = qdist.import_data(published / "huang-heisenberg-4x5", out=tmp_path / "data", test_fraction=0.2)
    found, labels = qdist.estimate(dataset), np.load(qdist.export(dataset, out=tmp_path / "data.npz"))
    upper = np.triu_indices(20, 1)
    pulls = (found["correlation"] - labels["correlation"])[:, *upper] / found["correlation_error"][:, *upper]
    assert pulls.std() == pytest.approx(1, abs=0.03)
    # The couplings lie on the right edges only if they give the published energy.
    on_edges = labels["correlation"][:, *np.transpose(dataset.space.geometry.edges)]
    np.testing.assert_allclose(3 * (dataset.conditions * on_edges).sum(1), labels["energy"], atol=1e-5)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\t", ";"),
        "Run of 3 May\nq0,q1,q2,q3\n\n" + TEXT.replace("\t", ",") + ",,,\n",
    ],
)
def test_ids_are_in_numeric_order_and_labels_are_optional_however_the_text_was_saved(tmp_path, saved):
    data = HuangLattice().read(folder_with(tmp_path, saved), Hints())
    np.testing.assert_array_equal(data.records, [SHOTS, SHOTS])
    assert data.conditions.tolist() == [[0.5, 1.25, 9, 2], [0.5, 1.25, 10, 2]]
    assert not data.labels
    assert "su2" in data.space.symmetries


def test_an_odd_lattice_declares_no_spin_symmetry(tmp_path):
    assert "su2" not in HuangLattice().read(folder_with(tmp_path, "0 1 5\n", "1\n2\n", "1x3"), Hints()).space.symmetries


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"samples": TEXT + "0\t1\t2\n"}, "line 6: 3 values where 4"),
        ({"samples": TEXT + "0\t1\t2\tx\n"}, "line 6"),
        ({"samples": "0\t1\t2\tx\n" + TEXT}, "line 1"),
        ({"samples": "n/a\t1\t2\t3\n" + TEXT}, "line 1"),
        ({"samples": "#DIV/0!\t1\t2\t3\n" + TEXT}, "line 1"),
        ({"samples": TEXT + "0\t1\t2\t7\n"}, "token 7"),
        ({"couplings": "0.5\nnan\n1\n2\n"}, "nan"),
        ({"couplings": "0,5\n1,25\n1,0\n2,0\n"}, "decimal point"),
    ],
)
def test_a_bad_file_is_named(tmp_path, refused, files, message):
    line = refused("import", folder_with(tmp_path, **files), "--out", tmp_path / "data")
    assert f"id9_{next(iter(files))}.txt" in line
    assert message in line


@pytest.mark.parametrize(("name", "energy"), [("heisenberg", -3), ("simulation", -1.5)])
def test_each_release_has_its_own_name_and_unit_of_energy(tmp_path, name, energy):
    for part, text in {"samples": "0\t1\n4\t5\n", "couplings": "0.5\n", "E": "-1.5\n", "SvN": "0.69\n"}.items():
        (tmp_path / f"{name}_1x2_id1_{part}.txt").write_text(text)
    assert qdist.export(qdist.import_data(tmp_path))["energy"].tolist() == [energy]
