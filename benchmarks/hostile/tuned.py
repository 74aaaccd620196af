"""The families on whose seeds 0, 2 and 4 the error bars' method and constants were chosen."""

import numpy as np

from benchmarks.hostile.dense import (
    HEISENBERG,
    SQUARE,
    SQUARE_EDGES,
    Case,
    chain,
    couplings,
    evolution,
    exchange,
    graph_state,
    ground,
    product,
    string,
    summed,
    sweep,
    turned,
)


def cat(rng):
    sites, coherence, phase = rng.integers(8, 11), rng.uniform(0.4, 0.9), np.exp(2j * np.pi * rng.random())
    ends = np.eye(2**sites)[[0, -1]]
    vectors = [(ends[0] + sign * phase * ends[1]) * (1 + sign * coherence) ** 0.5 / 2 for sign in (1, -1)]
    return Case(lambda _: np.array(vectors), 10_000, kept=0.97)


def cluster(rng):
    sites = rng.integers(8, 11)
    return Case(lambda _: graph_state(sites, chain(sites)), 5000, kept=rng.uniform(0.93, 1))


def graph(rng):
    """A random tree, whose leaves are correlated with a far site."""
    order = rng.permutation(9)
    edges = [(order[n], order[rng.integers(n)]) for n in range(1, 9)]
    return Case(lambda _: graph_state(9, edges), 6000, kept=0.98)


def far_pairs(rng):
    pairs = product(*[[np.cos(angle), 0, 0, np.sin(angle)] for angle in rng.uniform(0.3, np.pi / 4, 5)])
    return Case(lambda _: pairs.reshape([2] * 10).transpose([*range(0, 10, 2), *range(1, 10, 2)]).reshape(1, -1), 8000)


def scrambled(rng):
    """A random vector: every pair is weakly correlated, at about the noise of the shots."""
    vector = rng.normal(size=(1, 2**7)) + 1j * rng.normal(size=(1, 2**7))
    return Case(lambda _: vector / np.linalg.norm(vector), 3000)


def level_crossing(rng):
    """A magnetisation that rises in steps."""
    bonds = sum(rng.uniform(0.8, 1.2) * exchange(4, *edge) for edge in chain(4))
    field = summed(4, "Z", range(4))
    return Case(lambda row: ground(bonds - row[0] * field), 1000, **sweep(rng, 0.1, 4.5, 24, 24), names=("h",))


def fringe(rng):
    """Two qubits, with eight times a period."""
    phase = rng.uniform(0, np.pi)

    def state(row):
        angle = np.pi * row[0] + phase
        return np.array([[np.cos(angle), 0, 0, np.sin(angle)]])

    return Case(state, 1500, **sweep(rng, 0, 7.5, 61, 40), names=("t",))


def beats(rng):
    """Three coupled qubits that precess at their own rates."""
    fields = sum(rate * string(3, "Z", site) for site, rate in enumerate(rng.uniform(1, 4, 3)))
    state = evolution(fields + 0.5 * summed(3, "ZZ", chain(3)), product(*[turned(np.pi / 2)] * 3))
    return Case(state, 1000, **sweep(rng, 0, 5, 48), names=("t",), kept=0.95)


def gap(rng):
    """The middle of a sweep is missing."""
    end, rate = rng.uniform(0.9, 1.2), rng.uniform(0.8, 1.3)
    angles = np.concatenate([np.linspace(0, end, 9), np.linspace(np.pi - end, np.pi, 9)])[:, None]

    def state(row):
        return np.cos(rate * row[0]) * np.eye(8)[:1] + np.sin(rate * row[0]) * np.eye(8)[-1:]

    return Case(state, 1000, angles, rng.uniform(0, np.pi, (24, 1)), ("angle",))


def zero_coupling(rng):
    """Chains that are cut, or even, after training on random ones that are neither."""
    unseen = rng.uniform(0.3, 2, (14, 5))
    unseen[0, 2] = unseen[1, 1] = 0
    unseen[2] = 1
    return Case(**couplings(rng, 6, chain(6), 60, 0.3), shots=500, unseen=unseen, settings=HEISENBERG)


def lattice(rng):
    """The transverse-field Ising model on 3×3 sites."""
    bonds, field, tilt = (
        summed(9, "ZZ", SQUARE_EDGES),
        summed(9, "X", range(9)),
        rng.uniform(0, 0.1) * string(9, "Z", 0),
    )
    swept = sweep(rng, 0.5, 5, 14, 6)
    return Case(lambda row: ground(-bonds - row[0] * field - tilt), 1000, **swept, names=("g",), settings=SQUARE)


def few_conditions(rng):
    bonds, field, tilt = summed(5, "ZZ", chain(5)), summed(5, "X", range(5)), rng.uniform(0.1, 0.3)
    bonds = bonds + tilt * summed(5, "Z", range(5))
    return Case(lambda row: ground(-bonds - row[0] * field), 2000, **sweep(rng, 0.4, 2, 5, 8), names=("g",))


def few_shots(rng):
    hamiltonian = summed(4, "ZZ", chain(4)) + rng.uniform(0.6, 1.2) * summed(4, "X", range(4))
    return Case(evolution(hamiltonian, np.eye(16)[0]), 60, **sweep(rng, 0, 2, 30), names=("t",))


def drift(rng):
    """Each of eight jobs at a condition has its own error in the angle."""

    def state(row):
        return np.kron([np.cos(row[0] / 2), 0, 0, np.sin(row[0] / 2)], turned(row[0]))[None]

    return Case(state, 2400, **sweep(rng, 0.3, 2.8, 12), names=("angle",), jobs=8, drift=rng.uniform(0.15, 0.25))


def ferromagnet(rng):
    """Declared `su2`, with the highest total spin."""
    given = couplings(rng, 6, chain(6), 44, 0.2)
    state = given.pop("state")
    return Case(lambda row: state(-row), 400, **given, unseen=rng.uniform(0.2, 2, (6, 5)), settings=HEISENBERG)


def phase_diagram(rng):
    """Two swept conditions, at random points."""
    bonds, across, along = summed(5, "ZZ", chain(5)), summed(5, "X", range(5)), summed(5, "Z", range(5))
    points = rng.uniform([0.3, 0.2], [1.5, 2.5], (62, 2))
    state = lambda row: ground(bonds - row[0] * across - row[1] * along)  # noqa: E731
    return Case(state, 600, points[:50], points[50:], ("g", "h"))
