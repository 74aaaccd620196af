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
from qdist.uncertainty.relative import checked_to_scale
from qdist.uncertainty.swept import SweptStates
from tests.systems import chain_space
from tests.uncertainty.test_contract import BLIND

FIELDS = np.linspace(-2, 2, 20)
ASKED = {"connected": "Z", "structure_factor": "Z", "staggered": "Z"}


def order(fields):
    return 0.4 + 0.35 * np.tanh(fields)


def atoms(orders, shots, signs, rng):
    """Tokens (N, M, L)."""
    follows = rng.random((len(orders), shots, len(signs))) < (1 + orders[:, None, None] ** 0.5) / 2
    return (4 + (follows ^ (signs < 0) ^ rng.integers(2, size=(len(orders), shots, 1)))).astype(np.uint8)


def lattice_of(conditions, shots, seed=0, **importing):
    fields = sum(conditions.values())
    records = atoms(order(fields), shots, (-1) ** np.indices((2, 4)).sum(0).ravel(), np.random.default_rng(seed))
    settings = {"geometry": "2x4"} | importing.pop("settings", {})
    return qdist.import_data(records, povm="Z", conditions=conditions, settings=settings, **importing)


def swept(columns, fields, records, opinion):
    """The checker of a model with this `opinion`, which held out every fifth state; and what the shots say."""
    shots = measure(KeptShots.without_jobs(fields[:, None], list(records)), columns)
    trained = Comparison(fields[:, None], opinion(fields), shots)
    held = Comparison(fields[2::5, None], opinion(fields[2::5]), Measured(*(array[2::5] for array in shots)))
    teaching = np.ones(len(columns.traits.low), bool)
    return SweptStates(Evidence(held, trained), columns.traits, teaching, Sweep(fields[:, None]), False), shots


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


def test_the_bar_of_an_order_parameter_that_grows_twentyfold_is_tight_at_both_ends():
    rng, signs, space = np.random.default_rng(0), (-1) ** np.arange(100), chain_space(100, "Z")
    columns, fields = Columns(space, Properties.read(100, staggered="Z")), np.linspace(-4, 0, 24)

    def opinion(fields):
        """A tenth too low."""
        return Opinion.of(Estimate.exact(np.outer(0.99 * rising(fields) + 0.01, [0, 0.9])))

    def rising(fields):
        return 0.2 * np.exp(1.5 * fields)

    asked, errors, bars = fields[1:] - 0.08, [], []
    for _ in range(12):
        checker = swept(columns, fields, atoms(rising(fields), 400, signs, rng), opinion)[0]
        found = checked_to_scale(checker, asked[:, None], opinion(asked), np.zeros(len(asked), bool), None)
        errors.append(found.value[:, 1] - opinion(asked).value[:, 1] / 0.9)
        bars.append(found.variance[:, 1] ** 0.5)
    for end in (slice(5), slice(-5, None)):
        scores = (np.array(errors) / bars)[:, end]
        assert 0.35 < np.sqrt(np.square(scores).mean()) < 1 + 3 / 24**0.5 and np.abs(scores).max() < 4


@pytest.mark.parametrize("orders", [(0.01, 0.6), (0.1, 0.2)])
def test_the_bars_hold_a_jump_of_the_order_that_the_model_puts_in_the_wrong_place(orders):
    columns, asked = Columns(chain_space(40, "Z"), Properties.read(40, staggered="Z")), np.linspace(-0.3, 0.3, 25)

    def squares(fields, jump):
        return 1 / 40 + 39 / 40 * np.where(fields < jump, *orders)

    def opinion(fields):
        return Opinion.of(Estimate.exact(np.outer(squares(fields, 0.08), [0, 1])))

    records = atoms(np.where(FIELDS < -0.08, *orders), 500, (-1) ** np.arange(40), np.random.default_rng(0))
    checker = swept(columns, FIELDS, records, opinion)[0]
    found = checked_to_scale(checker, asked[:, None], opinion(asked), np.zeros(len(asked), bool), None)
    assert (np.abs(found.value[:, 1] - squares(asked, -0.08)) < 4 * found.variance[:, 1] ** 0.5).all()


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

    checker, shots = swept(columns, FIELDS, atoms(order(FIELDS), 400, signs, rng), opinion)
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
