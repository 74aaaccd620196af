"""`evaluate` finds what a model gets wrong, and does not find what it gets right."""

import json

import numpy as np
import pytest

import qdist
from benchmarks.hostile.dense import chain, graph_state, measure, product, turned
from qdist.cli import main
from qdist.properties.asked import Properties
from qdist.schema.estimate import Estimate
from qdist.shadows.kept import KeptShots
from qdist.shadows.probes import short_strings
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evidence import Comparison, Opinion
from qdist.uncertainty.measuring import measure as measured
from qdist.uncertainty.misfits import FALSE_ALARMS, clearest_misfit
from tests.systems import chain_space, dense
from tests.uncertainty.test_contract import BLIND, SAMPLED, blind_run, cat


@pytest.mark.parametrize("options", [BLIND, SAMPLED], ids=["read out", "sampled"])
def test_a_ring_cluster_state_refutes_a_model_that_has_all_its_pairs_right(options):
    data, run = blind_run([graph_state(6, [*chain(6), (0, 5)])], 3000, options=options)
    (verdict,) = run.evaluate(data).verdicts.values()
    assert verdict.consistent is False
    assert verdict.sentence.count(" X") + verdict.sentence.count(" Y") + verdict.sentence.count(" Z") >= 2


def test_the_parity_of_a_chosen_setting_is_looked_at():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(300, 14))
    bits[:, -1] = bits[:, :-1].sum(1) % 2
    data = qdist.import_data(np.concatenate([bits, 4 + rng.integers(2, size=(300, 14))]))
    (verdict,) = qdist.train(data, **SAMPLED).evaluate(data).verdicts.values()
    assert verdict.consistent  # its samples never have that setting, so they cannot be wrong on it
    run = qdist.train(data, settings={"train.steps": 2, "model.bond": 2})
    assert "X12 X13>" in run.evaluate(data).verdicts["born"].sentence


def test_the_right_model_passes():
    data, run = blind_run([np.eye(16) / 4] * 12, 300, {"t": np.arange(12)}, test_fraction=0.25)
    (verdict,) = run.evaluate(data).verdicts.values()
    assert verdict.consistent and verdict.looks > 1000


def test_the_verdict_leads_the_report_with_the_sweep_and_the_asked_properties(tmp_path, capsys):
    angles = np.linspace(0, 3, 12)
    data, run = blind_run(map(cat, angles), 500, {"<b>angle": angles})
    words = ["evaluate", run.path, data.path, "--observable", "X0 X1", "--subsystem", "0", "--out", tmp_path / "report"]
    assert main(list(map(str, words))) == 0
    assert "is NOT consistent with the shots" in capsys.readouterr().out.splitlines()[0]
    content, page = json.loads((tmp_path / "report/report.json").read_text()), (tmp_path / "report/report.html")
    assert content["verdict"]["tests.own:Blind"]["consistent"] is False
    values = content["properties"]["tests.own:Blind"]["values"]
    assert [row["of"] for row in values] == ["<X0 X1>", "S2(0)"]
    assert values[0]["predicted"]["value"] == pytest.approx(np.sin(2 * angles), abs=0.35)
    body = page.read_text().partition("</h1>")[2]
    assert body.index("NOT consistent") < body.index('class="along"') < body.index("<h2>") and "<b>" not in body


def test_properties_are_refused_for_sequences(imported, refused, tmp_path):
    (tmp_path / "x.fasta").write_text("".join(f">s\n{a}{b}G{c}\n" for a in "ACGU" for b in "ACGU" for c in "ACGU"))
    data = qdist.import_data(tmp_path / "x.fasta", test_fraction=0.25)
    run = qdist.train(data, **SAMPLED)
    assert "needs shots of qubits" in refused(
        "evaluate", run.path, data.path, "--subsystem", 0, "--out", tmp_path / "r"
    )


@pytest.mark.parametrize("shots", [40, 900])
def test_false_alarms_are_rare_and_an_error_along_a_sweep_that_no_state_shows_is_found(shots):
    space, angles, rng = chain_space(2), np.linspace(0, 3, 32), np.random.default_rng(0)
    columns = Columns(space, Properties().beside(strings := short_strings(space, 4)))
    states = [product(turned(angle), turned(2 * angle))[None] for angle in angles]
    exact = np.array([[(ket.conj() @ dense(s, 2) @ ket.T).real.item() for s in strings] for ket in states])
    bump = (np.arange(len(strings)) == 1) * (np.abs(angles - 1.1)[:, None] < 0.4) * (0.05 + 2.6 * (3 / shots) ** 0.5)

    def chance(values, found):
        misfit = clearest_misfit(Comparison(angles[:, None], Opinion.of(Estimate.exact(values)), found), columns)
        return misfit.chance(misfit.looks)

    alarms = np.zeros(2)
    for _ in range(60):
        kept = KeptShots.without_jobs(angles[:, None], [measure(state, shots, 1, rng) for state in states])
        found = measured(kept, columns)
        alarms += [chance(values, found) < FALSE_ALARMS for values in (exact, exact + bump)]
    assert alarms[0] <= 2 and alarms[1] >= 54
