"""Evolution of matrix product states, pure or of Pauli values: by any gates, and by TEBD (Vidal 2004)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np
from scipy.linalg import expm

from qdist.errors import QdistError
from qdist.evolution.accuracy import MAX_SPLITS, Accuracy
from qdist.mps.density_chain import DensityChain
from qdist.mps.gated_chain import GatedChain, splits_in
from qdist.mps.gates import Gate, fused, routed
from qdist.mps.pauli_chain import PauliChain
from qdist.mps.state import Mps
from qdist.spins.states import Evolved

_MAX_BOND_BEFORE_NOISE = 32  # that of the density matrix is its square


def _sweep_weights(*alternating: float) -> list[float]:
    """Of forward and backward sweeps in turn, from the first half of a symmetric splitting e^(aA) e^(bB) e^(aA) …"""
    weights = [alternating[0]]
    for weight in alternating[1:]:
        weights.append(weight - weights[-1])
    weights.append(0.5 - sum(weights))
    return weights + weights[::-1]


# Two splittings of fourth order: Blanes and Moan (2002), and the rougher one of Omelyan, Mryglod and Folk (2002).
FINE = _sweep_weights(0.0792036964311957, 0.209515106613362, 0.353172906049774, -0.143851773179818, -0.0420650803577195)
ROUGH = _sweep_weights(0.1786178958448091, 0.7123418310626054, -0.06626458266981849)


def after(state: Mps, runs: Iterable[Iterable[Gate]], cutoff: float, max_bond: int) -> Iterator[Mps]:
    """The state after each run of gates on neighbours."""
    chain = GatedChain(state, cutoff, max_bond)
    for gates in runs:
        for gate in gates:
            chain.apply(gate)
        yield chain.state()


def evolved(state: Mps) -> Evolved:
    """The state that either kind of chain holds."""
    held = DensityChain.normalised(state.tensors) if state.tensors[0].shape[1] == 4 else state
    return Evolved(held, held.pair_paulis())


def as_pauli_values(state: Mps) -> Mps:
    if (bond := max(map(len, state.tensors))) > _MAX_BOND_BEFORE_NOISE:
        raise QdistError(
            f"the initial state has a bond of {bond}, past the limit of {_MAX_BOND_BEFORE_NOISE} for noise in the "
            "evolution; start from a less entangled one."
        )
    return Mps.canonical(PauliChain(state, range(state.sites)).tensors)


def in_order(state: Mps, order: Sequence[int], accuracy: Accuracy) -> Mps:
    """A chain that holds these sites, with them rising, and with no more bond than it needs."""
    if max(map(len, state.tensors)) == 1:
        return Mps([state.tensors[place] for place in np.argsort(order)])
    gates = [*routed([], order, 2), *(Gate((site, site + 1), np.eye(4)) for site in range(len(order) - 1))]
    return next(after(state, [gates], accuracy.pure_cutoff(100 * len(gates)), accuracy.max_bond))


@dataclass(frozen=True)
class Tebd:
    generators: Sequence[Gate]
    """Their sum is −iH, or the Lindbladian."""
    sites: int
    accuracy: Accuracy = Accuracy()  # noqa: RUF009 (it is frozen)

    def states(self, start: Mps, durations: Sequence[float]) -> Iterator[Evolved]:
        return self.accuracy.converged(lambda attempt, is_rough: self._run(start, durations, attempt, is_rough))

    @property
    def pace(self) -> float:
        """About how fast the terms on a site turn it, at most."""
        rates = np.zeros(self.sites)
        for generator in self.generators:
            rates[list(generator.sites)] += np.linalg.norm(generator.matrix, 2) * 2 / generator.physical
        return rates.max()

    def steps(self, durations: Sequence[float]) -> np.ndarray:
        """How many each duration takes at first: one for each radian."""
        steps = np.ceil(np.multiply(durations, self.pace))
        if steps.sum() * len(FINE) * len(self.generators) > MAX_SPLITS:
            raise QdistError(
                f"this quench takes {steps.sum():,.0f} steps with {len(self.generators):,} terms, past the limit of "
                f"{MAX_SPLITS:,} gates; use shorter times, or weaker or fewer couplings."
            )
        return steps.astype(int)

    def step(self, length: float, weights: Sequence[float], physical: int) -> list[Gate]:
        """Its gates, on neighbours."""
        return fused(routed(self._split(length, weights), range(self.sites), physical))

    def _run(self, start: Mps, durations: Sequence[float], attempt: int, is_rough: bool) -> Iterator[Evolved]:
        physical, counts = start.tensors[0].shape[1], self.steps(durations) * 2**attempt

        @lru_cache(maxsize=2)
        def step(length: float) -> list[Gate]:
            return self.step(length, ROUGH if is_rough else FINE, physical)

        if physical == 4:
            cutoff = self.accuracy.noisy_cutoff(attempt, is_rough)
        else:  # a hundredth of the tolerance is left for `in_order`
            cutoff = self.accuracy.pure_cutoff(int(1.02 * splits_in(step(0)) * counts.sum()))
        lengths = (float(f"{duration / max(count, 1):.13g}") for duration, count in zip(durations, counts, strict=True))
        runs = (step(length) * count for length, count in zip(lengths, counts.tolist(), strict=True))
        return map(evolved, after(start, runs, cutoff, self.accuracy.max_bond))

    def _split(self, length: float, weights: Sequence[float]) -> Iterator[Gate]:
        """The gates of a part commute. Even bonds rise and odd ones fall, so that the chain's centre never jumps."""
        bonds = [g for g in self.generators if g.sites == (g.sites[0], g.sites[0] + 1)]
        even, odd = ([bond for bond in bonds if bond.sites[0] % 2 == parity] for parity in (0, 1))
        parts = [even, odd[::-1], *([generator] for generator in self.generators if generator not in bonds)]
        numbers = range(len(parts))
        sweeps = [(n, weight) for k, weight in enumerate(weights) for n in (numbers[::-1] if k % 2 else numbers)]
        for number, repeats in groupby(sweeps, lambda pair: pair[0]):
            time = length * sum(weight for _, weight in repeats)
            yield from (Gate(generator.sites, expm(time * generator.matrix)) for generator in parts[number])
