"""The network for large graphs, and the encoder of couplings."""

from itertools import product

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import qdist
from qdist.models import default_model
from qdist.models.records.bloch.propagators import flux_signs
from qdist.models.records.lattice.model import Lattice, LatticeSettings
from qdist.models.records.lattice.windows import Windows
from qdist.schema.axes import tokens_along
from qdist.schema.geometry import Condition, Geometry, couplings_on, lattice_edges
from qdist.schema.povm import make_povm
from qdist.schema.space import RecordSpace
from qdist.training.holdout import Holdout
from tests.models.batches import batch_of
from tests.systems import chi_square_p

SQUARE, STAR = lattice_edges(2, 2), ((3, 0), (3, 1), (3, 2))
SCATTERED = {"positions": [(0.1, 7.0), (5.2, 0.3), (2.0, 2.4), (9.0, 6.0), (4.1, 5.5)]}


def space_of(povm, sites, **geometry):
    return RecordSpace(vocabulary=make_povm(povm, sites), geometry=Geometry(sites=sites, **geometry))


def square(side, povm="Z"):
    return space_of(povm, side**2, edges=lattice_edges(side, side))


def untrained(space, **settings):
    torch.manual_seed(0)
    model = Lattice(space, LatticeSettings(width=8, modes=2, **settings)).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    return model, torch.rand(len(space.geometry.conditions))


@pytest.mark.parametrize(
    "space",
    [
        space_of("pauli6", 4, edges=SQUARE, conditions=couplings_on(SQUARE)),
        space_of("tetrahedral", 4, edges=STAR, conditions=[Condition.at("t")]),
        space_of("ZXZYZ", 5, conditions=[Condition.at("h", site) for site in range(5)], **SCATTERED),
        space_of("Z", 1),
    ],
)
def test_the_sampler_follows_the_likelihood_which_sums_to_one(space):
    model, row = untrained(space, window=2)
    every = list(product(range(space.tokens), repeat=space.sites))
    exact = (-model.negative_log_likelihood(batch_of([every], row[None]))).exp().double()
    exact = torch.where(exact < 2e-7, 0, exact).view([space.tokens] * space.sites)
    assert exact.sum().item() == pytest.approx(1, abs=1e-4)
    assert (
        1e-3 < chi_square_p(model.sample(row, 30_000, torch.Generator().manual_seed(0)).numpy(), exact.numpy()) < 0.999
    )


def test_with_some_sites_missing_the_chances_of_the_rest_sum_to_one():
    model, row = untrained(square(2, "pauli6"))
    every = [(first, 255, second, third) for first, second, third in product(range(6), repeat=3)]
    assert (-model.negative_log_likelihood(batch_of([every], row[None]))).exp().sum() == pytest.approx(1, abs=1e-4)


def test_a_shot_along_pauli_axes_is_as_likely_in_local_bases():
    (pauli, row), (local, _) = untrained(square(2, "pauli6")), untrained(square(2, "haar"))
    records = np.random.default_rng(0).integers(6, size=(1, 20, 4))
    along = tokens_along(np.eye(3)[records // 2], records % 2)
    torch.testing.assert_close(
        local.negative_log_likelihood(batch_of(along, row[None])) + 4 * np.log(3),
        pauli.negative_log_likelihood(batch_of(records, row[None])),
    )


def test_the_work_grows_as_the_sites():
    def work(side):
        model, row = untrained(square(side))
        with FlopCounterMode(display=False) as counter:
            model.loss(batch_of(np.full((1, 8, side**2), 4), row[None]))
        return counter.get_total_flops()

    assert work(32) == pytest.approx(4 * work(16), rel=0.02)


def test_a_window_holds_the_nearest_earlier_sites_whatever_their_numbers():
    points = np.random.default_rng(0).permutation(np.indices((6, 6)).reshape(2, -1).T) * 5.5
    windows = Windows.of(Geometry(sites=36, positions=points.tolist()), 4)
    drawn = points[windows.order] / 5.5
    assert (drawn[windows.members[15]] - drawn[15]).tolist() == [[0, -1], [-1, 0], [-1, -1], [1, -1]]
    assert windows.members[1].tolist() == [0, 36, 36, 36]


@pytest.mark.parametrize("missing", [0, 0.2])
def test_it_is_the_default_and_carries_order_past_its_window(missing, tmp_path):
    """Each shot is one of two opposite patterns, with a third of its sites flipped."""
    rng = np.random.default_rng(0)
    pattern = rng.choice([-1, 1], 49)
    spins = rng.choice([-1, 1], (6000, 1)) * pattern * rng.choice([-1, 1], (6000, 49), p=[0.3, 0.7])
    records = np.where(rng.random(spins.shape) < missing, 255, 4 + (spins < 0)).astype(np.uint8)
    dataset = qdist.import_data(records, povm="Z", out=tmp_path / "data", settings={"geometry": "7x7"})
    run = qdist.train(dataset, settings={"model": {"window": 2, "width": 16}, "train.steps": 200})
    with torch.no_grad():
        drawn = (
            9 - 2 * run.load_model().sample(torch.zeros(0), 8000, torch.Generator().manual_seed(0)).numpy()
        ) * pattern
    assert run.config.model_name == "lattice"
    far = drawn[:, :14].mean(1) * drawn[:, -14:].mean(1)
    assert far.mean() == pytest.approx(0.4**2, abs=5 * far.std() / 6000**0.5)


def test_the_default_for_a_graph_follows_its_size_and_bases():
    spaces = [square(2), square(4), square(4, "pauli6"), square(16, "pauli6"), square(4, "haar"), square(8, "haar")]
    expected = ["born", "lattice", "masked-diffusion", "lattice", "born", "lattice"]
    assert [default_model(space, 9)[0] for space in spaces] == expected


def test_a_model_is_prepared_with_shots_of_every_condition(imported):
    dataset = imported(records=np.uint8([4, 5])[:, None, None].repeat(30_000, 1), conditions=[[0.0], [1.0]])
    assert (Holdout(frozenset(), 0.1, 0).some_training_shots(dataset) == 5).mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_fermions_signs_count_a_lattices_dimer_coverings_whatever_its_numbering(seed):
    """By Kasteleyn's theorem: a 4×4 lattice has 36 of them, and a 6×6 lattice 6,728."""
    for side, coverings in ((4, 36), (6, 6728)):
        edges = np.random.default_rng(seed).permutation(side**2)[np.array(lattice_edges(side, side))]
        signs = flux_signs(Geometry(sites=side**2, edges=edges.tolist()))
        assert abs(np.linalg.det(signs)) == pytest.approx(coverings**2)
