"""A state's properties from a network's conditional probabilities, with no sampling.

A model that can reveal sites in any order can reveal the wanted ones first. The chain rule then gives their joint
distribution, and the POVM's dual frame turns that into Pauli expectation values.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qdist.errors import QdistError
from qdist.models.records.bloch.network import BlochNetwork
from qdist.moments.frames import make_frame
from qdist.properties.states import PairState
from qdist.schema.pauli import PauliString, PauliSum, spell
from qdist.schema.space import RecordSpace

MAX_PATHS = 1 << 16
_MAX_LONG_TERMS = 2000
_AT_ONCE = 256


class ConditionalState:
    def __init__(self, network: BlochNetwork, conditions: Tensor, space: RecordSpace) -> None:
        self.network, self.context = network, network.encode(conditions[None])
        self.dual = make_frame(space.measurement, "inverse", evened=True).values[..., :-1]
        """(L, 4, K): what each token says of I, X, Y and Z."""
        self._pairs = PairState(self.context.moments.pair_paulis())  # the chain rule for two sites, in closed form

    def pair_paulis(self) -> np.ndarray:
        return self._pairs.paulis

    def expectations(self, observable: PauliSum) -> np.ndarray:
        long_terms = sum(len(string) > 2 for _, string in observable.terms)
        if long_terms > _MAX_LONG_TERMS:
            raise QdistError(
                f"an observable has {long_terms:,} terms on three or more sites, and this model reads out up to "
                f"{_MAX_LONG_TERMS:,}; use --model born, or draw samples and `estimate` it on those."
            )
        return np.array([self.expectation(string) for _, string in observable.terms])

    def expectation(self, string: PauliString) -> float:
        if len(string) <= 2:
            return self._pairs.expectation(string)
        tokens = [np.flatnonzero(np.abs(self.dual[site, axis]) > 1e-9) for site, axis in string]
        if np.prod([float(len(choice)) for choice in tokens]) > MAX_PATHS:
            raise QdistError(f"{spell(string):.60} is too long to read out; draw samples, and `estimate` it on those.")
        value = self._joint([site for site, _ in string], tokens)
        for (site, axis), choice in zip(string, tokens, strict=True):
            value = np.tensordot(self.dual[site, axis, choice], value, 1)
        return float(value.clip(-1, 1))

    def pauli_values(self, sites: Sequence[int]) -> np.ndarray:
        """(4, …, 4)"""
        if len(sites) <= 2:
            return self._pairs.pauli_values(sites)
        values = self._joint(sites, [np.arange(self.dual.shape[2])] * len(sites))
        for site in sites:
            values = np.tensordot(values, self.dual[site], axes=(0, 1))
        return values

    def _joint(self, sites: Sequence[int], tokens: Sequence[np.ndarray]) -> np.ndarray:
        """The probability of each combination of these sites' `tokens`."""
        effects, joint = self.network.effects, np.ones(())
        one_hot = torch.eye(effects.shape[1], device=effects.device)
        for number, site in enumerate(sites):
            paths, found = np.indices(joint.shape).reshape(number, joint.size), []
            for start in range(0, joint.size, _AT_ONCE):
                some = paths[:, start : start + _AT_ONCE]
                likelihoods = effects.new_ones(1, *effects.shape[:2], some.shape[1])
                for known, choice, picked in zip(sites, tokens, some, strict=False):
                    likelihoods[0, known] = one_hot[:, choice[picked]]
                priors = self.network(likelihoods, self.context, slice(site, site + 1))[0, 0]
                found.append((priors / priors.sum(0))[tokens[number]].T.double().cpu().numpy())
            joint = joint[..., None] * np.concatenate(found).reshape(*joint.shape, -1)
        return joint
