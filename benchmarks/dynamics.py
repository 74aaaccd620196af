"""Learning Hamiltonians with the default settings: of trapped ions, and of simulated chains with dephasing.

    python -m benchmarks.dynamics ions FOLDER | chains SITES [SEED...]

FOLDER has Brydges et al.'s shots as t0.npz to t4.npz, times.csv, and their couplings in published.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import qdist
from benchmarks.harness import ROOT, print_table, timed
from qdist.evolution.quench import Quench
from qdist.reports.metrics import rms


def ions(folder):
    """Trains on 0 to 3 ms, scores 4 ms, and draws the manual's figure."""
    data = qdist.import_data(folder, test_fraction=0.2)
    seconds, run = timed(qdist.train, data)
    scores, found = run.score(data), run.parameters()
    paper = np.array(json.loads(Path(folder, "published.json").read_text())["J"])
    pairs, places = np.triu_indices(len(paper), 1), {term: n for n, term in enumerate(found["terms"])}
    both = np.array([[places[f"{a}{i} {a}{j}"] for i, j in zip(*pairs, strict=True)] for a in "XY"])
    learned, errors = np.abs(found["coefficients"][both].mean(0)), found["magnitudes_error"][both].mean(0)
    distance = np.linalg.norm(learned - paper[pairs]) / np.linalg.norm(paper[pairs])
    nll = scores["nll"][scores["condition"] == 4].mean()
    print(run, found, sep="\n")
    print_table(["train, s", "nll at 4 ms", "distance from J"], [(seconds, f"{nll:.4f}", distance)])
    _draw(paper, pairs, learned, errors).savefig(ROOT / "docs" / "ion-couplings.png", dpi=100)


def _draw(paper, pairs, learned, errors):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    matrix = np.where(np.eye(len(paper)), np.nan, paper)
    matrix[pairs] = learned
    figure.colorbar(left.imshow(matrix, cmap="Blues", vmin=0), label="J, rad/ms")
    left.set(title="above: learned; below: published", xlabel="ion", ylabel="ion")
    right.axline((0, 0), slope=1, color="0.7", linewidth=1)
    right.errorbar(paper[pairs], learned, errors, fmt="o", markersize=3, linewidth=1)
    right.set(title="the 45 pairs", xlabel="published J, rad/ms", ylabel="learned J, rad/ms")
    return figure


def chains(sites, *seeds):
    """XYZ couplings and X and Z fields of 0.25 to 0.75, and dephasing of 0.05 to 0.15, from the Néel state."""
    sites = int(sites)
    last, count, shots = (1.5, 6, 5000) if sites <= 12 else (0.8, 6, 30_000)

    def row(seed):
        rng, times = np.random.default_rng([sites, int(seed)]), np.linspace(0, last, count)
        terms = [f"{a}{i} {a}{i + 1}" for i in range(sites - 1) for a in "XYZ"]
        terms += [f"{a}{i}" for i in range(sites) for a in "XZ"]
        truth = dict(zip(terms, rng.uniform(0.25, 0.75, len(terms)) * rng.choice([-1, 1], len(terms)), strict=True))
        rates, fixed = rng.uniform(0.05, 0.15, sites), " ".join(f"{c:+.12f} {term}" for term, c in truth.items())
        keys = {"family": "pauli", "sites": sites, "fixed": fixed, "initial": "neel", "times": times.tolist()}
        quench = Quench.of(keys | {"noise": {"dephasing": rates.tolist()}, "tolerance": 0.1, "max_bond": 400})
        *states, later = quench.states(np.zeros(0), np.append(times, 2 * last))
        records = [state.state.shots(quench.space.measurement.effects(), shots, rng) for state in states]
        seconds, run = timed(qdist.train, qdist.import_data(np.array(records), conditions={"t": times}))

        found, truth = run.parameters(), truth | {f"dephasing Z{site}": rate for site, rate in enumerate(rates)}
        names = [*found["terms"], *found["noise_terms"]]
        values, errors = (np.append(found[f"coefficients{end}"], found[f"noise_rates{end}"]) for end in ("", "_error"))
        exact = np.array([truth.get(name, 0) for name in names])
        scores, bars = ((values - exact) / errors)[exact != 0], (errors / np.abs(exact).clip(1e-9))[exact != 0]

        strings = [(i, i, a, 0) for i in range(sites) for a in (1, 2, 3)]
        strings += [
            (i, j, a, b) for j in range(sites) for i in range(max(j - 7, 0), j) for a in (1, 2, 3) for b in (1, 2, 3)
        ]
        spelt = [f"{'IXYZ'[a]}{i}" + f" {'IXYZ'[b]}{j}" * (b > 0) for i, j, a, b in strings]
        predicting, ahead = timed(run.predict, {"t": [2 * last]}, observables=spelt)
        misses = ahead["observables"][0] - later.paulis[*np.transpose(strings)]
        within = [(np.abs(z) < 2).mean() for z in (scores, misses / ahead["observables_spread"][0])]
        return seed, within[0], rms(scores), float(np.median(bars)), rms(misses), within[1], seconds, predicting

    header = ["seed", "in two bars", "r.m.s. z", "median bar", "RMSE later", "in two spreads", "train, s", "predict, s"]
    print_table(header, map(row, seeds or [0]))


if __name__ == "__main__":
    {"ions": ions, "chains": chains}[sys.argv[1]](*sys.argv[2:])
