"""Training on a family, and setting `predict` against its exact values."""

from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import numpy as np

import qdist
from benchmarks.hostile import tuned, untuned


def families_in(module):
    own = (item for item in vars(module).values() if getattr(item, "__module__", None) == module.__name__)
    return {make.__name__.replace("_", "-"): make for make in own}


UNTUNED = families_in(untuned)
FAMILIES = UNTUNED | families_in(tuned)


@dataclass(frozen=True)
class Outcome:
    """Of every one- and two-site Pauli string, correlation and pair entropy, at every condition that was asked for."""

    errors: np.ndarray
    bars: np.ndarray
    checked: np.ndarray
    is_zero: np.ndarray
    """Whether the exact value is. Those are the most, and the easiest."""

    @classmethod
    def joined(cls, outcomes):
        return cls(*(np.concatenate([vars(one)[key].ravel() for one in outcomes]) for key in vars(outcomes[0])))

    def figures(self):
        errors, bars = self.errors[self.checked], self.bars[self.checked]
        rms, scores = np.sqrt(np.mean(errors**2)), np.abs(errors) / bars
        return {
            "values": self.errors.size,
            "checked": self.checked.mean(),
            "RMS error": rms,
            "within 2 bars": np.mean(scores <= 2),
            "of those not 0": np.mean(scores[~self.is_zero[self.checked]] <= 2),
            "worst, in bars": np.max(np.abs(self.errors) / self.bars),
            "median bar / RMS error": np.median(bars) / rms,
        }


def case_of(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    return FAMILIES[name](rng), rng


def trained(case, rng, folder: Path, **options):
    if not (folder / "dataset" / "manifest.json").exists():
        states = case.records(rng)
        starts = [(state, job * len(jobs[0])) for state, jobs in enumerate(states) for job in range(case.jobs)]
        arrays = {"records": [np.concatenate(jobs) for jobs in states], "jobs": starts, "povm": "pauli6"}
        arrays |= {"conditions": case.measured, "condition_names": case.names} if case.names else {}
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "shots.npz", **arrays)
        qdist.import_data(folder / "shots.npz", out=folder / "dataset", settings=case.settings)
    return qdist.train(folder / "dataset", out=folder / "run", **options)


def outcome(case, run, kinds=("strings", "correlation", "renyi2")):
    sites, conditions = run.space.sites, dict(zip(case.names, case.asked.T, strict=True)) or None
    paulis, (i, j) = np.array([case.paulis(row) for row in case.asked]), np.triu_indices(sites, 1)
    strings, of_pairs = exact_strings(paulis, "su2" in run.space.symmetries), qdist.predict(run, conditions=conditions)
    named = qdist.predict(run, conditions=conditions, observables=list(strings))
    found = {
        "strings": (named.estimates["observables"], np.transpose(list(strings.values()))),
        "correlation": (of_pairs.estimates["correlation"][:, i, j], np.einsum("npaa->np", paulis[:, i, j, 1:, 1:]) / 3),
        "renyi2": (of_pairs.estimates["renyi2"][:, i, j], -np.log(np.square(paulis[:, i, j]).sum((2, 3)) / 4)),
    }
    parts = [(own.value - exact, own.error, own.checked, np.abs(exact) < 1e-9) for own, exact in map(found.get, kinds)]
    return Outcome(*map(np.hstack, zip(*parts, strict=True)))


def exact_strings(paulis, is_isotropic):
    """By name, each (N,). Those that a declared symmetry makes 0 are left out: they would flatter any model."""
    sites, exact = paulis.shape[1], {}
    for i, a in product(range(sites * (not is_isotropic)), (1, 2, 3)):
        exact[f"{'IXYZ'[a]}{i}"] = paulis[:, 0, i, 0, a] if i else paulis[:, 0, 1, a, 0]
    for (i, j), a, b in product(combinations(range(sites), 2), (1, 2, 3), (1, 2, 3)):
        if a == b or not is_isotropic:
            exact[f"{'IXYZ'[a]}{i} {'IXYZ'[b]}{j}"] = paulis[:, i, j, a, b]
    return exact
