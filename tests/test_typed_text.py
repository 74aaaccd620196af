"""A recipe's values, and `key=value` words, get their types from their settings."""

import json
import pickle

import pytest

import qdist
from qdist.jobs.import_data import ImportSettings
from qdist.jobs.sample import SampleSettings
from qdist.settings import check
from qdist.simulation.recipes import resolve_recipe
from qdist.training.settings import Training
from qdist.typed_text import read_words, read_yaml


def recipe(tmp_path, text):
    (tmp_path / "r.yaml").write_text(text)
    return resolve_recipe(read_yaml(tmp_path / "r.yaml"))


def test_a_leading_zero_makes_no_octal_and_a_word_stays_a_word(tmp_path):
    text = "family: pauli\nsites: 010\nshots: 1e3\nfixed: 2\nterms: {on: X0, no: Z1, 01: Y1}\nseed: 1_000"
    found = recipe(tmp_path, text)
    assert (found.space.sites, found.experiment.shots, found.experiment.seed) == (10, 1000, 1000)
    assert (found.space.geometry.condition_names, found.family.fixed) == (["on", "no", "01"], "2")


@pytest.mark.parametrize("text", ["0123", "1e5", "0012.", "?AC", "-AC", "*A", "NO", "1:30", "0x1F", "A#"])
def test_a_setting_that_wants_text_gets_it_as_it_was_written(text):
    assert check(SampleSettings, read_words(["shots=1", f"template={text}"])).template == text


def test_words_reach_settings_of_every_type():
    chosen = check(
        ImportSettings, read_words(["one=-1", "merge=yes", "columns=007", "geometry=[[0,01]]", "PLACE=Edges"])
    )
    assert (chosen.one, chosen.merge, chosen.columns) == (-1, True, ("007",))
    assert (chosen.geometry, chosen.place) == (((0, 1),), "edges")
    training = check(Training, read_words(["deepspeed={a: 010, b: 1e-3, c: true, d: '1'}", "learning_rate=1e-3"]))
    assert json.loads(pickle.loads(pickle.dumps(training)).model_dump_json())["deepspeed"] == {
        "a": 10,
        "b": 0.001,
        "c": True,
        "d": "1",
    }


def test_a_later_layer_changes_a_key_in_any_letter_case():
    assert check(Training, {"Steps": 5}, {"steps": 7}).steps == 7


def test_anchors_and_merged_tables_are_read(tmp_path):
    text = "family: xxz\nsites: 3\nconditions:\n ranges: &r {J: 1, anisotropy: 2}\n test_ranges: {<<: *r, J: 3}"
    assert recipe(tmp_path, text).draw_conditions()[0][[0, -1]].tolist() == [[1, 1, 2], [3, 3, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("family: ising\nsites: 4\nnoise: {depolarising: 0.2}\nnoise: {readout: 0.01}", "line 4: the key 'noise'"),
        ("family: ising\nsites: 4\nnoise: {readout: 0.2, readout: 0.1}", "line 3: the key 'readout'"),
        ("family: ising\nsites: 4\nnoise.readout: 0.2\nnoise: {readout: 0.1}", "noise.readout twice"),
        ("family: ising\nFamily: xxz\nsites: 4", "family twice"),
        ("shots 50\nfamily: ising\nsites: 4", "line 1: 'shots 50' is no `key: value`"),
        ("shots=50\nfamily: ising\nsites: 4", "line 1"),
        ("family: ising\nshots 50\nsites: 4", "line 3"),
        ("family: ising\nsites: 4\nshots: 1:30", "shots='1:30'"),
        ("family: ising\nsites: 4\nshots: true", "no number"),
        ("family: ising\nsites: 4\n---\nshots: 5", "not valid YAML"),
        ("family: &a [*a]", "holds itself"),
    ],
)
def test_no_line_or_key_of_a_recipe_is_lost(tmp_path, text, cause):
    with pytest.raises(qdist.QdistError) as refusal:
        recipe(tmp_path, text)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "words", ["shots=5 shots=6", "shots=5 SHOTS=6", "--shots 5 shots=6", "--seed 1 --seed 2", "noise=0 noise.readout=1"]
)
def test_a_setting_given_twice_is_refused(tmp_path, refused, words):
    line = refused("generate", "quickstart", *words.split(), "--out", tmp_path / "data")
    assert "twice" in line or "differ" in line
