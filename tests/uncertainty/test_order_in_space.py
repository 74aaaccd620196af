"""Atoms that fall into either checkerboard: their order as predicted, checked and drawn.

Each atom follows a hidden sign with a chance that rises along the sweep, so ⟨Z_i Z_j⟩ = ε_i ε_j a for i ≠ j.
"""

import csv

import numpy as np
import pytest

import qdist
from qdist.cli import main
from qdist.inference.loaded import ModelShots
from qdist.properties.asked import Properties
from qdist.schema.estimate import Estimate
from qdist.shadows.kept import KeptShots
from qdist.uncertainty import blocks
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evidence import Comparison, Evidence, Measured, Opinion
from qdist.uncertainty.measuring import measure
from qdist.uncertainty.neighbours import Sweep
from qdist.uncertainty.swept import SweptStates
from tests.systems import chain_space
from tests.uncertainty.test_contract import BLIND

FIELDS = np.linspace(-2, 2, 20)
ASKED = {"connected": "Z", "structure_factor": "Z", "staggered": "Z"}


def order(fields):
    return 0.4 + 0.35 * np.tanh(fields)


def atoms(fields, shots, signs, rng):
    """Tokens (N, M, L)."""
    follows = rng.random((len(fields), shots, len(signs))) < (1 + order(fields)[:, None, None] ** 0.5) / 2
    return (4 + (follows ^ (signs < 0) ^ rng.integers(2, size=(len(fields), shots, 1)))).astype(np.uint8)


def lattice_of(conditions, shots, seed=0, **importing):
    fields = sum(conditions.values())
    records = atoms(fields, shots, (-1) ** np.indices((2, 4)).sum(0).ravel(), np.random.default_rng(seed))
    settings = {"geometry": "2x4"} | importing.pop("settings", {})
    return qdist.import_data(records, povm="Z", conditions=conditions, settings=settings, **importing)


@pytest.fixture(scope="module")
def blind():
    return qdist.train(lattice_of({"h": FIELDS}, 500), **BLIND)


def exact(found, fields):
    """By name. The structure factor is 1 − a, and a·|Σ ε e^(ik·r)|²/L besides."""
    a, points = order(fields)[:, None], np.indices((2, 4)).reshape(2, -1)[::-1]
    peaks = np.abs(np.exp(1j * (found["wavevectors"] + np.pi) @ points).sum(1)) ** 2 / 8
    return {
        "connected": a * (-1) ** found["displacements"].sum(1),
        "structure_factor": 1 - a + a * peaks,
        "staggered": 0 * a,
        "staggered_squared": a + (1 - a) / 8,
    }


def test_the_shots_correct_a_model_that_shows_no_order_within_bars_that_hold(blind):
    fields = np.concatenate([FIELDS, (FIELDS[1:] + FIELDS[:-1]) / 2])
    found, measured = blind.predict({"h": fields}, **ASKED), qdist.estimate(lattice_of({"h": FIELDS}, 500), **ASKED)
    scores = []
    for name, truth in exact(found, fields).items():
        estimate = found.estimates[name]
        assert estimate.checked.all() and (estimate.error[:20] <= 1.2 * measured.estimates[name].error).all()
        scores.append((estimate.value - truth) / estimate.error)
    # The values share their shots, and the conditions a curve, so these count as some 25 independent scores.
    assert np.abs(np.hstack(scores)).max() < 4
    assert np.sqrt(np.square(np.hstack(scores)).mean()) == pytest.approx(1, abs=3 / 50**0.5)


def test_far_from_the_sweep_the_order_is_unchecked_and_crossed_out(blind):
    found = blind.predict({"h": [9]}, **ASKED)
    assert not any(estimate.checked.any() for estimate in found.estimates.values())
    assert (found["structure_factor_error"] == 4).all() and found["staggered_squared_error"] == 0.5
    assert "not checked" in found.plot().axes[0].get_title()


def test_the_command_writes_each_value_with_its_place_and_draws_them(blind, tmp_path):
    words = ["predict", blind.path, "--sweep", "h=-1:1:5", "--connected", "z", "--structure-factor", "Z@pi,pi"]
    words += ["--staggered", "Z", "--plot", tmp_path / "order.png", "--out", tmp_path / "order.csv"]
    assert main(list(map(str, words))) == 0
    rows = {(row["property"], row["of"]): row for row in csv.DictReader((tmp_path / "order.csv").open())}
    peak, squared = rows["structure_factor", "Z at (1, 1) pi"], rows["staggered_squared", "Z"]
    assert float(peak["value"]) == pytest.approx(8 * float(squared["value"]), abs=float(peak["error"]))
    assert float(rows["connected", "Z at (-2, 1)"]["value"]) == pytest.approx(-order(1), abs=0.05)
    assert (tmp_path / "order.png").stat().st_size


def test_a_grid_of_conditions_is_drawn_as_maps_and_as_a_curve_for_each_value_of_the_coarser():
    found = qdist.estimate(lattice_of({"g": np.repeat([0, 1], 5), "h": np.tile(FIELDS[::4], 2)}, 50), **ASKED)
    axes = found.plot(7).axes
    (cells,) = axes[0].collections
    centres = np.array([path.vertices[:4].mean(0) for path in cells.get_paths()])
    assert len(centres) == 7 * 3 - 1 and "g=1" in axes[0].get_title()
    assert (np.sign(cells.get_array()) == (-1) ** centres.sum(1).round()).all()
    assert axes[-1].get_xlabel() == "h" and len(axes[-1].containers) == 2


def test_a_report_on_a_lattice_draws_its_order_from_samples_that_it_draws_once(tmp_path, monkeypatch):
    data = lattice_of({"h": np.linspace(-2, 2, 24)}, 50, test_fraction=0.25, settings={"split": "interleaved"})
    run, drawn, shots = (
        qdist.train(data, model="lattice", settings={"train.steps": 1, "train.folds": 0}),
        [],
        ModelShots.shots,
    )

    def counted(source, condition, start, count):
        drawn.append(count)
        return shots(source, condition, start, count)

    monkeypatch.setattr(ModelShots, "shots", counted)
    run.evaluate(data, out=tmp_path / "report", settings={"samples": 2000})
    assert sum(drawn) == 24 * 2000 + 18 * 200  # the curves need more than the check of the training states did
    page = (tmp_path / "report/report.html").read_text()
    assert page.count("on the lattice") == 1 and page.count("along a swept condition") == 2


@pytest.mark.parametrize("is_measured", [False, True], ids=["between", "measured"])
def test_a_crowd_of_pairs_keeps_its_sum_and_gives_way_where_one_pair_is_wrong(is_measured, monkeypatch):
    monkeypatch.setattr(blocks, "_CROWD_COLUMNS", 0)
    monkeypatch.setattr(blocks, "_CROWD_VALUES", 0)
    monkeypatch.setattr(blocks, "_TEACHERS_OF_A_KIND", 20)
    rng, sites = np.random.default_rng(0), 64
    signs, (i, j) = (-1) ** np.arange(sites), np.triu_indices(sites, 1)
    columns, of_pairs = Columns(chain_space(sites, "Z"), Properties()), np.append(np.zeros(sites), signs[i] * signs[j])
    phases, wrong = rng.uniform(0, 2 * np.pi, len(of_pairs)), sites + 40

    def truth(fields):
        return np.outer(order(fields), of_pairs)

    def opinion(fields):
        """Each pair is off by 0.02 r.m.s., smoothly along the sweep; and one by far more."""
        values = truth(fields) + 0.028 * np.cos(fields[:, None] + phases)
        values[:, wrong] = 0
        return Opinion.of(Estimate.exact(values))

    shots = measure(KeptShots.without_jobs(FIELDS[:, None], list(atoms(FIELDS, 400, signs, rng))), columns)
    trained = Comparison(FIELDS[:, None], opinion(FIELDS), shots)
    held = Comparison(FIELDS[2::5, None], opinion(FIELDS[2::5]), Measured(*(array[2::5] for array in shots)))
    teaching = np.ones(len(of_pairs), bool)
    checker = SweptStates(Evidence(held, trained), columns.traits, teaching, Sweep(FIELDS[:, None]), False)
    fields = FIELDS if is_measured else FIELDS[1:] - 0.1
    flags, own = np.full(len(fields), is_measured), opinion(fields)
    found = blocks.checked_in_blocks(checker, fields[:, None], own, flags, shots if is_measured else None)

    errors = found.value - truth(fields)
    assert np.sqrt(np.square(errors).mean()) < 0.8 * 0.02 and np.abs(errors[:, wrong]).max() < 0.1
    assert found.is_checked.all() and np.abs(errors / found.variance**0.5).max() < 5
    assert (
        1 < np.sqrt(found.variance.mean() / np.square(errors).mean()) < 1.8
    )  # a single model answers for its held-out error
    of_shots, of_found = (np.sqrt(np.square(e @ of_pairs).mean()) for e in (shots.value - truth(FIELDS), errors))
    assert of_found < of_shots / 2
