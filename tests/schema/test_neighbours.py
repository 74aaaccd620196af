from itertools import combinations

import numpy as np
import pytest

from qdist.errors import QdistError
from qdist.schema.neighbours import geometry_at, neighbours

TRIANGULAR = np.array([[1, 0], [0.5, np.sqrt(3) / 2]])


def lattice(cell, sites, size=5):
    return np.array([(np.add(index, site)) @ cell for index in np.ndindex(size, size) for site in sites])


def pairs_within(points, reach):
    return {(i, j) for i, j in combinations(range(len(points)), 2) if np.linalg.norm(points[i] - points[j]) < reach}


@pytest.mark.parametrize("jitter", [0, 0.02])
@pytest.mark.parametrize(
    ("points", "bond"),
    [
        (lattice(np.eye(2), [(0, 0)]), 1),
        (lattice(TRIANGULAR, [(0, 0)]), 1),
        (lattice(TRIANGULAR, [(0, 0), (1 / 3, 1 / 3)]), 1 / np.sqrt(3)),
        (lattice(TRIANGULAR, [(0, 0), (0.5, 0), (0, 0.5)]), 0.5),
        (lattice(np.eye(2), [(0, 0), (0.5, 0), (0, 0.5)]), 0.5),
        (np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(12) * np.pi / 6]), 0.52),
    ],
    ids=["square", "triangular", "honeycomb", "kagome", "lieb", "ring"],
)
def test_the_neighbours_on_a_lattice_are_its_bonds(points, bond, jitter):
    moved = points + np.random.default_rng(0).uniform(-1, 1, points.shape) * jitter * bond
    assert set(neighbours(moved * 6e-6)) == pairs_within(points, 1.1 * bond)


def test_a_stretched_lattice_of_1024_sites_keeps_its_shape():
    assert geometry_at(lattice(np.diag([1, 3]), [(0, 0)], 32), "").lattice_shape == (32, 32)


def test_a_chain_may_be_uneven():
    assert geometry_at(np.array([[0, 0], [1, 0], [9, 0], [10, 0.0]]), "").is_chain


def test_scattered_atoms_are_connected():
    geometry = geometry_at(np.random.default_rng(0).normal(size=(80, 2)) ** 3, "")
    assert geometry.distances().max() < 80
    assert len(geometry.edges) < 3 * 80


def test_two_atoms_cannot_share_a_place():
    with pytest.raises(QdistError, match="json: the positions must be 2 different points"):
        geometry_at(np.zeros((2, 2)), "job.json")
