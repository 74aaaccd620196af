import numpy as np

from qdist.schema.geometry import chain_edges, couplings_on
from qdist.uncertainty.familiarity import beyond_range, cuts_an_edge, scattered_novelty
from qdist.uncertainty.neighbours import Sweep, directions
from tests.systems import chain_space


def chains(sites, symmetries=("scale",)):
    return chain_space(sites, conditions=couplings_on(chain_edges(sites)), symmetries=symmetries)


def test_new_draws_are_familiar_and_new_patterns_of_the_same_values_are_not():
    space, rng = chains(41), np.random.default_rng(0)
    seen, drawn = rng.uniform(0, 1.5, (2, 100, 40))
    assert (scattered_novelty(space, seen, space, drawn) < 0.4).mean() > 0.95
    rising = np.sort(drawn[0])
    dimerised = np.column_stack([rising[:20], rising[:19:-1]]).ravel()
    patterns = np.array([np.ones(40), rising, np.tile([0.1, 1.4], 20), dimerised])
    assert (scattered_novelty(space, seen, space, patterns) > [0.99, 0.4, 0.99, 0.4]).all()


def test_a_multiple_of_the_couplings_is_in_range_only_where_scale_is_a_symmetry():
    seen = np.random.default_rng(0).uniform(1, 2, (50, 3))
    asked, plain, scaling = np.array([seen[0], 10 * seen[0]]), chains(4, ()), chains(4)
    assert (beyond_range(plain, seen, plain, asked) > 0).tolist() == [False, True]
    assert not beyond_range(scaling, seen, scaling, asked).any()


def test_a_coupling_of_zero_is_new_unless_one_was_seen():
    space, seen = chains(4), np.random.default_rng(0).uniform(0, 2, (500, 3))
    asked = np.array([[1, 0.001, 1], [1, 0, 1], [1, -0.001, 1]])
    assert cuts_an_edge(space, seen, space, asked).tolist() == [False, True, True]
    seen[0, 0] = 0
    assert cuts_an_edge(space, seen, space, asked).tolist() == [False, False, True]


def test_a_corner_that_two_swept_conditions_never_visit_is_new():
    arm = np.linspace(0, 1, 20)
    sweep = Sweep(np.concatenate([np.column_stack([arm, 0 * arm]), np.column_stack([0 * arm, arm])[1:]]))
    assert sweep.novelty(np.array([[0.52, 0], [0.8, 0.8]])).tolist() == [0, 1]


def test_couplings_that_move_together_are_one_direction():
    rng = np.random.default_rng(0)
    assert directions(np.outer(rng.uniform(size=9), np.arange(20)) + 1) == 1
    line = np.outer(np.linspace(0, 1, 9), [1, 2, 3])
    assert Sweep(line).novelty(np.array([[0.3, 0.6, 0.9], [0.3, 0.5, 0.9]])).tolist() == [0, 1]
    assert directions(rng.uniform(size=(4, 20))) == 20
