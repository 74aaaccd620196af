"""Families that were written after the method. Their seeds up to 13 showed faults in it, which were then mended."""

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


def tilted_cat(rng):
    """Of two product states that are not opposite, at a random place on the Bloch sphere."""
    first, angle = rng.uniform(0, np.pi), rng.uniform(2.2, 2.8)
    vector = product(*[turned(first)] * 9) + 1j * product(*[turned(first + angle)] * 9)
    return Case(lambda _: vector[None] / np.linalg.norm(vector), 6000)


def w_state(rng):
    vector = np.zeros((1, 2**8), complex)
    vector[0, 2 ** np.arange(8)] = np.exp(2j * np.pi * rng.random(8)) / 8**0.5
    return Case(lambda _: vector, 4000, kept=0.96)


def square_cluster(rng):
    """A 3×3 cluster state, with a rotation of each qubit's own."""
    phases = product(*[np.exp([0, 1j * angle]) for angle in rng.normal(0, 0.3, 9)])
    return Case(lambda _: phases * graph_state(9, SQUARE_EDGES), 5000, settings=SQUARE)


def star_graph(rng):
    hub = rng.integers(8)
    return Case(lambda _: graph_state(8, [(hub, leaf) for leaf in range(8) if leaf != hub]), 3000, kept=0.9)


def rainbow(rng):
    """Nested far pairs, which entangle along a sweep."""
    rates = rng.uniform(0.6, 1, 4)

    def state(row):
        pairs = product(*[[0, np.cos(angle), -np.sin(angle), 0] for angle in rates * row[0]])
        return pairs.reshape([2] * 8).transpose(0, 2, 4, 6, 7, 5, 3, 1).reshape(1, -1)

    return Case(state, 1500, **sweep(rng, 0, 1, 7, 6), names=("angle",))


def dimer_crossing(rng):
    """A ring of four whose singlets change partners at one value of the diagonal coupling."""
    ring = sum(exchange(4, i, (i + 1) % 4) for i in range(4))
    diagonals = rng.uniform(0.8, 1.2) * (exchange(4, 0, 2) + exchange(4, 1, 3))
    points = rng.uniform(0, 2, (66, 1))
    return Case(lambda row: ground(ring + row[0] * diagonals), 800, points[:42], points[42:], ("ratio",))


def chirp(rng):
    """A decaying fringe whose frequency rises."""
    rate = rng.uniform(5, 8)

    def state(row):
        contrast, angle = np.exp(-row[0] / 4), rate * row[0] * (1 + row[0] / 8)
        kets = (np.kron(turned(angle + flip), turned(angle / 3 + flip)) for flip in (0, np.pi))
        return np.array(list(kets)) * np.sqrt([[1 + contrast], [1 - contrast]]) / 2**0.5

    return Case(state, 900, **sweep(rng, 0, 4, 56, 30), names=("t",))


def chevron(rng):
    """Rabi oscillations of two coupled qubits, on a grid of times and detunings."""
    drive = rng.uniform(1.5, 2) * summed(2, "X", range(2)) + string(2, "ZZ", 0, 1)
    grid = np.stack(np.meshgrid(np.linspace(0, 2.5, 15), np.linspace(-1.5, 1.5, 7)), -1).reshape(-1, 2)

    def state(row):
        return evolution(drive + row[1] * summed(2, "Z", range(2)), np.eye(4)[0])(row)

    return Case(state, 600, grid, rng.uniform([0, -1.5], [2.5, 1.5], (24, 2)), ("t", "detuning"))


def hidden_transition(rng):
    """The sweep skips the fields at which the chain orders."""
    bonds, field, tilt = summed(6, "ZZ", chain(6)), summed(6, "X", range(6)), 0.02 * summed(6, "Z", range(6))
    fields = np.concatenate([np.linspace(0.05, 0.55, 9), np.linspace(1.15, 2, 13)])[:, None]
    unseen = rng.uniform(0.05, 2, (20, 1))
    return Case(lambda row: ground(-bonds - tilt - row[0] * field), 800, fields, unseen, ("g",))


def cut_ring(rng):
    """XY rings with no declared symmetry, some of them cut open."""
    edges = [*chain(6), (0, 5)]
    terms = [string(6, "XX", *edge) + string(6, "YY", *edge) for edge in edges]
    measured, unseen = rng.uniform(0.5, 1.5, (50, 6)), rng.uniform(0.5, 1.5, (12, 6))
    unseen[0, 1] = unseen[1, [0, 3]] = 0

    def state(row):
        return ground(sum(value * term for value, term in zip(row, terms, strict=True)))

    return Case(state, 600, measured, unseen, tuple(f"J_{i}_{j}" for i, j in edges))


def square_heisenberg(rng):
    """Random couplings on 3×3 sites, whose ground level is a doublet."""
    given = couplings(rng, 9, SQUARE_EDGES, 48, 0.2)
    return Case(**given, shots=600, unseen=rng.uniform(0.2, 2, (6, 12)), settings=SQUARE | HEISENBERG)


def three_temperatures(rng):
    """Too few to say anything of another."""
    energies, vectors = np.linalg.eigh(sum(rng.uniform(0.5, 1) * exchange(5, *edge) for edge in chain(5)).toarray())

    def state(row):
        weights = np.exp(-energies / row[0])
        return vectors.T * np.sqrt(weights / weights.sum())[:, None]

    return Case(state, 3000, np.array([[0.5], [1.5], [4]]), np.array([[1.0]]), ("T",))


def scarce_shots(rng):
    """One state of a shallow random circuit, measured 250 times."""
    vector = product(*map(turned, rng.uniform(0, np.pi, 7))) * graph_state(7, chain(7))[0] * 2**3.5
    return Case(lambda _: vector[None], 250)


def decades(rng):
    """Dephasing at times that are spaced logarithmically."""
    start, lifetime = product(turned(1.2), turned(2)) * graph_state(2, [(0, 1)])[0] * 2, rng.uniform(0.5, 2)
    flips = [string(2, letters, 0, 1) @ start for letters in ("II", "ZI", "IZ", "ZZ")]

    def state(row):
        chances = (1 + np.array([1, -1]) * np.exp(-row[0] / lifetime)) / 2
        return np.array(flips) * np.sqrt(np.outer(chances, chances)).reshape(4, 1)

    return Case(state, 1200, np.geomspace(0.01, 100, 13)[:, None], 10 ** rng.uniform(-2, 2, (14, 1)), ("wait",))


def wandering_phase(rng):
    """A cat whose phase differs from job to job."""

    def state(row):
        return (np.eye(4)[:1] + np.exp(1j * row[0]) * np.eye(4)[-1:]) / 2**0.5

    return Case(state, 3600, **sweep(rng, 0, 5, 9), names=("phase",), jobs=12, drift=rng.uniform(0.3, 0.5))
