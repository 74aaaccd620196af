"""Mixed cavity states: whether the bars of `estimate` and `mitigate` hold, and tomography beside its peers.

python -m benchmarks.cavities [bars] [peers] [measured]

`measured` reads the published maps in QDIST_DATA.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import qutip

import qdist
from benchmarks.harness import ROOT, print_table, run_peer
from qdist.environment import tune_own_process
from tests.bosons.cavities import cat, displaced_thermal, evolved, exact, fock_mixture, measured

AXIS, SHOTS, RATES, LEVELS = np.linspace(-4, 4, 48), 1000, (0.3, 0.4, 0.5, 0.6, 0.7), 26
CALIBRATED = {"contrast": 1, "offset": 0, "shots": SHOTS}
STATES = [
    *(cat(alpha, coherence, LEVELS) for alpha in (1.4j, 2) for coherence in (0.3, 0.6, 0.8, 0.9, 1)),
    *(displaced_thermal(photons, alpha, LEVELS) for photons, alpha in ((0.05, 1.5), (0.15, 1j), (0.5, -0.8 + 0.5j))),
    *(fock_mixture(weights, LEVELS) for weights in ({0: 0.15, 1: 0.85}, {1: 0.1, 2: 0.9}, {2: 0.2, 3: 0.8})),
]


def maps_of(states):
    return np.array([qutip.wigner(state, AXIS, AXIS) for state in states])


def judged(name, found, states):
    truths, cells = [exact(state) for state in states], [name]
    for quantity in truths[0]:
        pulls = (found[quantity] - [truth[quantity] for truth in truths]) / found[f"{quantity}_error"]
        cells.append(f"{np.abs(pulls).max():.1f}")
    covered = (np.abs(found["wigner"] - maps_of(states)) < 2 * found["wigner_error"]).mean((1, 2))
    return [*cells, f"{np.median(found['purity_error']):.3f}", f"{found['purity_error'].max():.3f}", covered.min()]


def bars():
    rng, home = np.random.default_rng(7), ROOT / "out" / "wigner-paper" / "kerr-1000"
    arrays = {"wigner": measured(maps_of(STATES), SHOTS, rng), "q": AXIS, "p": AXIS}
    rows = [
        judged("`estimate`, contrast and offset stated", qdist.estimate(arrays, settings=CALIBRATED), STATES),
        judged("`estimate`, nothing stated", qdist.estimate(arrays), STATES),
    ]
    run = qdist.train(qdist.generate("kerr", shots=SHOTS, out=home / "dataset"), out=home / "lindblad")
    noisy, before = [[state] * len(RATES) for state in STATES], 0
    for now in (0.3, 1, 2, 4):
        noisy = [
            [evolved(*pair, kerr=1.2) for pair in zip(own, [now - before] * 5, RATES, strict=True)] for own in noisy
        ]
        wigner, before = measured(np.array(list(map(maps_of, noisy))), SHOTS, rng), now
        found = run.mitigate(arrays | {"wigner": wigner, "rates": RATES, "time": now, "shots": SHOTS})
        turn = (-1.2j * now * qutip.num(LEVELS) * (qutip.num(LEVELS) - 1)).expm()
        rows.append(judged(f"`mitigate` at t = {now:g}", found, [turn * state * turn.dag() for state in STATES]))
    print_table(["", "purity", "parity", "photons", "negativity", "median bar", "widest", "pixels"], rows)


def fidelity(density, state):
    weights, kets = np.linalg.eigh(state.full())
    root = (kets * np.sqrt(weights.clip(0)))[: len(density)]
    overlap = root.conj().T @ density[:LEVELS, :LEVELS] @ root
    return np.sqrt(np.linalg.eigvalsh(overlap).clip(0)).sum() ** 2


def peers():
    rng, rows = np.random.default_rng(8), []
    qdist.estimate({"wigner": maps_of(STATES[-1:]), "q": AXIS, "p": AXIS})  # imports count for nobody
    for name, index in (("cat, α = 2", 9), ("cat of coherence 0.6", 6), ("thermal", 11), ("impure photon", 13)):
        wigner, start = measured(maps_of([STATES[index]]), SHOTS, rng), time.process_time()
        density = qdist.estimate({"wigner": wigner, "q": AXIS, "p": AXIS}, settings=CALIBRATED)["density"][0]
        rows.append([name, time.process_time() - start, f"{fidelity(density, STATES[index]):.4f}"])
        question = {"axis": AXIS.tolist(), "levels": len(density), "parity": (np.pi * wigner).tolist()}
        for method, requirement in (("iterative", None), ("convex", "cvxpy")):
            seconds, real, imaginary = run_peer(requirement, "cavity_tomography.py", question | {"method": method})
            rows[-1] += [seconds, f"{fidelity(np.array(real) + 1j * np.array(imaginary), STATES[index]):.4f}"]
    print_table(["state", "qdist, s", "fidelity", "iterative, s", "fidelity", "CVXPY, s", "fidelity"], rows)


def measured_maps():
    folder, rows = Path(os.environ["QDIST_DATA"]), []
    for path in [*sorted(folder.glob("cavity-maps/*.npz")), folder / "wigner-experiment"]:
        scale = "density" if path.stem in ("cat_plus", "wigner-experiment") else "parity"
        settings = {"order": "qp" if path.stem.startswith("cat") else "pq", "units": "alpha", "scale": scale}
        start, found = time.process_time(), qdist.estimate(path, settings=settings)
        likeliest = ", ".join(map(str, found["density"][0].diagonal().real.argsort()[::-1][:2]))
        values = (f"{found[key][0]:.2f} ± {found[f'{key}_error'][0]:.2f}" for key in ("purity", "parity", "contrast"))
        ratio = found["residual"].std() / found["noise"][0]
        rows.append([path.stem, likeliest, *values, found["stretch"][0], ratio, time.process_time() - start])
    print_table(["map", "likeliest levels", "purity", "parity", "contrast", "stretch", "residual / noise", "s"], rows)


if __name__ == "__main__":
    tune_own_process()
    parts = {"bars": bars, "peers": peers, "measured": measured_maps}
    for part in sys.argv[1:] or parts:
        parts[part]()
