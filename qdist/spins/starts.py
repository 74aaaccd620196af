"""Changed weights for H's terms, under which a DMRG run begins so that it ends somewhere new."""

import numpy as np

TILTS = (0.6, 0.3, 0.15)
"""From one that reaches a distant phase to one that turns over only the regions that are nearly in balance."""
LINGERING = 1e-4
"""A tilted start that is still this energy a site from the best after one round trip under H has met a barrier."""
PATCHY_STARTS = 16
_JITTER = 0.15
_STRETCHES = (3, 10)


def tilted(weights: np.ndarray, expectations: np.ndarray, tilt: float | np.ndarray) -> np.ndarray:
    """Changed against a state: the terms that lower its energy are weakened, and the others strengthened.

    That costs the state energy at every site, so it moves H across a first-order transition nearby.
    """
    return weights + tilt * np.abs(weights) * expectations


def jittered(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With noise, which breaks most local conservation laws."""
    return weights * (1 + _JITTER * rng.standard_normal(len(weights)))


def patchy_tilt(spans: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each term: against a state and for it, in alternate stretches of random length. That seeds droplets."""
    stretch_of = np.cumsum(rng.random(spans.max() + 1) < 1 / rng.choice(_STRETCHES)) + rng.integers(2)
    return TILTS[0] * (-1) ** stretch_of[spans[:, 0]]


def spliced(weights: np.ndarray, spans: np.ndarray, expectations: np.ndarray) -> np.ndarray | None:
    """Changed in favour of a patchwork of states, each where it is lowest; None if no patchwork beats them all.

    With disorder each run gets other regions wrong. `spans` (terms, 2) has each term's first and last site, and
    `expectations` is (states, terms). A seam costs as much as the two states differ across it.
    """
    first, last = spans.T
    energies, states = expectations * weights, np.arange(len(expectations))
    least_seam = 1e-4 * np.abs(weights).max() * (states[:, None] != states)
    costs, origins = np.zeros(len(states)), []
    for site in range(last.max() + 1):
        across = energies[:, (first < site) & (site <= last)]
        arriving = costs + least_seam + np.abs(across[:, None] - across).sum(2)
        origins.append(arriving.argmin(1))
        costs = arriving.min(1) + energies[:, first == site].sum(1)
    path = [costs.argmin()]
    for origin in origins[:0:-1]:
        path.append(origin[path[-1]])
    if len(set(path)) == 1:
        return None
    chosen = np.array(path[::-1])[first]
    return tilted(weights, expectations[chosen, np.arange(len(weights))], -TILTS[0])
