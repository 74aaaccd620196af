import csv
from itertools import product

import numpy as np
import pytest

import qdist
from qdist.cli import main
from qdist.schema.pairs import correlation
from qdist.schema.pauli import PauliSum
from qdist.spins.families import HeisenbergChain
from qdist.spins.ground_state import ground_state
from tests.systems import PAULI6, dense, draw, outcome_probabilities, projector, random_vector

SMALL = {"model": {"members": 3, "width": 16, "channels": 6}, "train": {"steps": 250, "batch": 512, "group": 64}}


@pytest.fixture(scope="module")
def born(pool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("born")
    dataset = qdist.generate(
        {"family": "heisenberg-chain", "sites": 8, "conditions.train": 60, "shots": 300}, out=folder / "data", workers=2
    )
    return qdist.train(dataset, out=folder / "run", settings=SMALL)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """Hairpins of two lengths, whose first and fourth letters pair."""
    folder, rng = tmp_path_factory.mktemp("family"), np.random.default_rng(0)
    words = [
        f"{'ACGU'[k]}{rng.choice(list('AC'))}G{'UGCA'[k]}{'A' * rng.integers(2)}" for k in rng.integers(4, size=400)
    ]
    (folder / "family.fasta").write_text("".join(f">=s{n}\n{word}\n" for n, word in enumerate(words)))
    dataset = qdist.import_data(folder / "family.fasta", out=folder / "data")
    return qdist.train(dataset, out=folder / "run", settings={"model.members": 16, "train.steps": 60})


@pytest.mark.parametrize("sites", [8, 12])
def test_the_machine_predicts_unseen_chains_of_its_own_length_and_of_another(born, sites):
    couplings, upper = np.random.default_rng(1).uniform(0.2, 2, (12, sites - 1)), np.triu_indices(sites, 1)
    exact = np.array(
        [correlation(ground_state(HeisenbergChain(sites=sites).hamiltonian(x), sites).pair_paulis()) for x in couplings]
    )
    found = qdist.predict(born, conditions=couplings, settings={"sites": sites})
    difference = (found["correlation"] - exact)[:, *upper]
    assert born.config.model_name == "born"
    assert np.sqrt(np.mean(difference**2)) < 0.4 * exact[:, *upper].std(0).mean()
    assert (np.abs(difference) < 2 * found["correlation_error"][:, *upper]).mean() > 0.8


def test_an_energy_is_the_sum_of_its_correlations_within_its_bar(born):
    couplings = np.linspace(0.5, 1.5, 7)
    energy = qdist.predict(
        born, conditions=couplings, observables=[HeisenbergChain(sites=8).hamiltonian(couplings)], subsystems=[[2, 5]]
    )
    pairs = qdist.predict(born, conditions=couplings)
    assert energy["observables"][0, 0] == pytest.approx(
        3 * couplings @ np.diag(pairs["correlation"][0], 1), abs=energy["observables_error"][0, 0]
    )
    assert energy["entropies"][0, 0] == pytest.approx(pairs["renyi2"][0, 2, 5], abs=energy["entropies_error"][0, 0])


def test_an_odd_length_is_refused_after_even_ones(born, tmp_path, refused):
    np.save(tmp_path / "x.npy", np.ones(8))
    assert "give an even number" in refused(
        "predict", born.path, "--conditions", tmp_path / "x.npy", "sites=9", "--out", tmp_path / "p.npz"
    )


def test_with_no_conditions_it_is_tomography_of_a_mixed_state(imported, tmp_path):
    density = 0.75 * projector(random_vector(3, 1)) + 0.25 * projector(random_vector(3, 2))
    dataset = imported(records=draw(outcome_probabilities(density, PAULI6), 6000, np.random.default_rng(0)))
    strings = [" ".join(f"{a}{i}" for i, a in enumerate(letters)) for letters in product("XYZ", repeat=3)]
    found = qdist.predict(qdist.train(dataset, out=tmp_path / "run"), observables=strings)
    difference = found["observables"][0] - [np.trace(density @ dense(PauliSum.parse(s), 3)).real for s in strings]
    assert np.sqrt(np.mean(difference**2)) < (27 / 6000) ** 0.5  # the shadows' own error
    assert (np.abs(difference) < 2 * found["observables_error"][0]).mean() > 0.8


def test_sequences_of_all_lengths_have_probabilities_that_sum_to_one(family, tmp_path):
    words = ["".join(letters) for length in range(1, 6) for letters in product("ACGU", repeat=length)]
    (tmp_path / "all.fasta").write_text("".join(f">{word}\n{word}\n" for word in words))
    nll = dict(zip(words, qdist.score(family, tmp_path / "all.fasta")["nll"], strict=True))
    empty = family.load_model().distribution().marginal([0])[-1]
    assert np.exp(-np.array(list(nll.values()))).sum() + empty == pytest.approx(1, abs=1e-4)
    assert nll["AAGU"] == pytest.approx(np.log(16), abs=0.4)


def test_a_broken_pair_is_an_anomaly_at_its_sites(family, tmp_path):
    (tmp_path / "x.fasta").write_text(">=good\nCAGGA\n>bad\nCAGUA\n>part\nC??G?\n")
    assert (
        main(
            [
                "score",
                str(family.path),
                str(tmp_path / "x.fasta"),
                "--per-site",
                "--given",
                "C????",
                "--out",
                str(tmp_path / "s.csv"),
            ]
        )
        == 0
    )
    good, bad, part = csv.DictReader((tmp_path / "s.csv").open())
    assert good["record"] == "'=good"
    assert float(good["nll"]) == pytest.approx(np.log(4), abs=0.4)
    assert float(bad["site_3"]) > 3 > 1 > float(bad["site_1"])
    assert float(part["nll"]) < 0.2


def test_a_template_is_filled_in_and_written_as_fasta(pool, family, tmp_path):
    assert (
        main(
            [
                "sample",
                str(family.path),
                "--template",
                "?AGC?",
                "--shots",
                "300",
                "--workers",
                "1",
                "--out",
                str(tmp_path / "s"),
            ]
        )
        == 0
    )
    words = qdist.export(tmp_path / "s", out=tmp_path / "s.fasta").read_text().splitlines()[1::2]
    assert all(word[1:4] == "AGC" for word in words)
    assert np.mean([word in ("GAGC", "GAGCA") for word in words]) > 0.85


def test_evaluate_compares_models_of_sequences(pool, tmp_path):
    rng = np.random.default_rng(0)
    halves = rng.integers(4, size=(500, 3))
    rows = np.hstack([halves, 3 - halves[:, ::-1], rng.integers(4, size=(500, 3))])
    (tmp_path / "x.fasta").write_text("".join(f">s\n{''.join('ACGU'[k] for k in row)}\n" for row in rows))
    dataset = qdist.import_data(tmp_path / "x.fasta", out=tmp_path / "data", test_fraction=0.2)
    runs = [
        qdist.train(
            dataset, out=tmp_path / "paper", settings={"model.preset": "paper", "model.bond": 4, "train.steps": 20}
        ),
        qdist.train(
            dataset, out=tmp_path / "gpt", model="transformer", settings={"model.width": 32, "model.layers": 2}
        ),
    ]
    report = qdist.evaluate(runs, dataset, out=tmp_path / "report", settings={"samples": 500})
    assert report.baselines["independent sites"]["nll"] == pytest.approx(9 * np.log(4), abs=0.15)
    assert 6 * np.log(4) - 0.1 < report.models["transformer"]["nll"] < 7 * np.log(4) < report.models["born"]["nll"]


def test_what_needs_qubits_or_exact_marginals_is_refused(family, quadim, tmp_path, refused):
    np.save(tmp_path / "x.npy", np.ones(3))
    assert "these records are sequences" in refused("predict", family.path, "--out", tmp_path / "p.npz")
    assert "has 6 letters" in refused(
        "sample", family.path, "--template", "AC????", "--shots", 1, "--out", tmp_path / "s"
    )
    words = ["--conditions", tmp_path / "x.npy", "--template", "4???", "--shots", 1, "--out", tmp_path / "s"]
    assert "--model born" in refused("sample", quadim.path, *words)
