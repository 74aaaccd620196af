"""The two experiments: plain evolution, and the fiducial sequence of the paper's Algorithm 1."""

import numpy as np

from qdist.bosons.markov import Bath


def trajectory(bath: Bath, states: np.ndarray, step: float, count: int, stride: int = 1) -> list[np.ndarray]:
    """The lifted `states` now, and `count` times more, each `stride` steps after the last."""
    found = [states]
    for _ in range(count):
        for _ in range(stride):
            states = bath.advance(states, step)
        found.append(states)
    return found


def fiducial(bath: Bath, states: np.ndarray, step: float, count: int) -> np.ndarray:
    """Eq. 2 for τ = `step`, 2 `step`, …: +H for τ/2, then −H for τ/2, under noise. Gives (B, count, N²).

    All durations share the way out, and take the way back together until each is home.
    """
    away, home = np.concatenate(trajectory(bath, states, step / 2, count)[1:]), []
    while len(away):
        arrived, away = np.split(bath.advance(away, step / 2, -1), [len(states)])
        home.append(bath.reduce(arrived))
    return np.stack(home, 1)
