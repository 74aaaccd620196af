"""What a released version wrote opens in every later one. These files are never made again."""

import json
from pathlib import Path

import numpy as np
import pytest

import qdist

FOLDER = Path(__file__).parent / "released" / "v1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def test_a_dataset_opens_whole(tmp_path):
    exported = np.load(qdist.export(qdist.verify(FOLDER / "chains"), out=tmp_path / "chains.npz"))
    assert exported["records"].sum() == EXPECTED["token_sum"]
    np.testing.assert_allclose(exported["energy"], EXPECTED["energy"])


@pytest.mark.parametrize("name", EXPECTED["nll"])
def test_a_run_gives_the_likelihood_that_it_gave(name):
    nll = qdist.score(FOLDER / name, FOLDER / name.partition("-")[0])["nll"]
    # A diffusion bound is an average over torch's random numbers, which another version may draw differently.
    tolerance = 6 * nll.std() / len(nll) ** 0.5 if "quadim" in name else 1e-3
    assert nll.mean() == pytest.approx(EXPECTED["nll"][name], abs=tolerance)
