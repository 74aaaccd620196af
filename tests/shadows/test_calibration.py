import numpy as np
import pytest

from qdist.properties.asked import Properties
from qdist.schema.estimate import Estimate
from qdist.schema.geometry import chain_edges, couplings_on
from qdist.uncertainty.calibration import calibrate
from qdist.uncertainty.familiarity import outside_training_range
from tests.systems import chain_space


@pytest.mark.parametrize(("model_error", "resolved"), [(0.1, True), (0.001, False)])
def test_model_error_is_measured_where_the_shots_resolve_it_and_bounded_where_not(model_error, resolved):
    rng, shape = np.random.default_rng(0), (400, 1)
    truth = rng.uniform(-1, 1, shape)
    predicted = Estimate(truth + np.hypot(model_error, 0.02) * rng.normal(size=shape), np.full(shape, 0.02))
    measured = Estimate(truth + 0.05 * rng.normal(size=shape), np.full(shape, 0.05))
    asked = Properties.read(2, observables="Z0")
    found = calibrate({"observables": predicted}, {"observables": measured}, chain_space(2), asked)
    assert found.resolved == resolved
    uncertainty = (model_error**2 + 0.02**2 + 0.05**2) * (2 / 400) ** 0.5
    assert (
        max(model_error**2 - 3 * uncertainty, 1e-6)
        < found.variances["observables"][0]
        < model_error**2 + 5 * uncertainty
    )


def test_an_even_chain_is_out_of_range_after_disordered_ones():
    space = chain_space(41, conditions=couplings_on(chain_edges(41)), symmetries=("scale",))
    rng = np.random.default_rng(0)
    seen, asked = rng.uniform(0, 1.5, (100, 40)), np.array([rng.uniform(0, 1.5, 40), rng.uniform(1.5, 2, 40)])
    assert (outside_training_range(space, seen, space, asked) > 0).tolist() == [False, True]


def test_a_multiple_of_the_couplings_is_in_range_only_where_scale_is_a_symmetry():
    seen, conditions = np.random.default_rng(0).uniform(1, 2, (50, 3)), couplings_on(chain_edges(4))
    asked = np.array([seen[0], 10 * seen[0]])
    plain, scaling = (chain_space(4, conditions=conditions, symmetries=s) for s in ((), ("scale",)))
    assert (outside_training_range(plain, seen, plain, asked) > 0).tolist() == [False, True]
    assert not outside_training_range(scaling, seen, scaling, asked).any()
