"""Quenches and circuits with their labels and shots, beside quimb alone and Qiskit Aer, which give only shots."""

import numpy as np

from benchmarks.harness import run_peer
from benchmarks.speed.measuring import Row, in_python
from qdist.simulation.generation import Generation
from qdist.simulation.recipes import resolve_recipe

SHOTS = 10_000
PEERS = {
    "quimb, with its own sampling": (None, "quimb_evolution.py"),
    "Qiskit Aer": ("qiskit-aer==0.18.4", "aer_evolution.py"),
}


def brickwork(sites, layers):
    rng, lines = np.random.default_rng(2028), ["OPENQASM 2.0;", 'include "qelib1.inc";', f"qreg q[{sites}];"]
    for layer in range(layers):
        lines += ["u3({}, {}, {}) q[{}];".format(*rng.uniform(0, np.pi, 3), site) for site in range(sites)]
        lines += [f"cx q[{site}], q[{site + 1}];" for site in range(layer % 2, sites - 1, 2)]
    return {"sites": sites, "circuit": "\n".join(lines)}


JOBS = {
    "Ising quench of 20 to t = 1": {"sites": 20, "time": 1},
    "Ising quench of 100 to t = 1": {"sites": 100, "time": 1},
    "random circuit of 20, 16 layers": brickwork(20, 16),
    "random circuit of 100, 8 layers": brickwork(100, 8),
}


def simulated(job):
    """⟨Z⟩ of the middle site."""
    quench = {"family": "ising", "sites": job["sites"], "conditions.ranges.field": 1, "initial": "0"}
    recipe = {"circuit": job["circuit"]} if "circuit" in job else quench | {"times": [job["time"]]}
    _, labels = Generation.checked(resolve_recipe(recipe, {"povm": "Z"}), None).source().shots(0, 0, SHOTS)
    return labels["density"][job["sites"] // 2, 0].diagonal().real @ [1, 1, -1, -1]


def rows(folder):
    simulated({"sites": 22, "time": 0.2})  # the compiled parts load
    simulated({"sites": 10, "time": 0.2})
    question = [job | {"shots": SHOTS} for job in JOBS.values()]
    answers = {peer: run_peer(*where, question) for peer, where in PEERS.items()}
    for number, (name, job) in enumerate(JOBS.items()):
        ours, value = in_python(simulated, job)
        for peer, answer in answers.items():
            seconds, theirs = answer[number]
            assert abs(value - theirs) < 2e-3, (name, peer, value, theirs)  # Aer has a Trotter error of 1e-3
            yield Row(f"{name}, and {SHOTS:,} shots", peer, seconds, **ours)
