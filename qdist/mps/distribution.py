"""The distribution of records that measuring a mixture of matrix product states gives."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from qdist.errors import QdistError
from qdist.mps.conditioning import Evidence, Mixture
from qdist.mps.sampling import MpsSampler
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace

_MAX_TABLE = 10**5


class Distribution:
    """Exact marginals, conditionals and samples. A record is an array (L,) with 255 where unknown, or 'AC??G'."""

    def __init__(self, space: RecordSpace, mixture: Mixture, device: Any) -> None:
        self.space, self.mixture = space, mixture

        @lru_cache(maxsize=len(mixture.log_weights))
        def sampler(member: int, record: bytes) -> MpsSampler:
            return MpsSampler(*mixture.conditioned(member, np.frombuffer(record, np.uint8)), device)

        self._sampler = sampler

    def log_probability(self, record: str | np.ndarray) -> float:
        """Of the known tokens, with the others summed over."""
        return float(logsumexp(self._evidence(record).member_log_probabilities()))

    def marginal(self, sites: Sequence[int], given: str | np.ndarray | None = None) -> np.ndarray:
        """p(tokens of `sites` | the known tokens of `given` elsewhere), with an axis for each site in turn."""
        self.check_sites(sites)
        if not 1 < self.space.tokens ** len(sites) <= _MAX_TABLE:
            raise QdistError(
                f"a table over {len(sites)} sites must have 2 to {_MAX_TABLE:,} entries; use log_probability."
            )
        order = sorted(sites)
        return _normalised(self._evidence(given).log_probabilities(order)).transpose(
            [order.index(site) for site in sites]
        )

    def site_probabilities(self, record: str | np.ndarray) -> np.ndarray:
        """p(token k at site i | the known tokens at all other sites) (L, K)."""
        evidence = self._evidence(record)
        with np.errstate(invalid="ignore"):
            return softmax([evidence.log_probabilities([site]) for site in range(self.space.sites)], 1)

    def sample(
        self, shots: int, rng: np.random.Generator, template: str | np.ndarray | None = None, order: Sequence[int] = ()
    ) -> np.ndarray:
        """Records (shots, L) that agree with `template`.

        Sites in `order` are drawn first, in that order. The distribution is the same, and it is far slower.
        """
        self.check_sites(order)
        evidence = self._evidence(template)
        if order:
            return np.concatenate([self.sample(1, rng, self._filled(template, order, rng)) for _ in range(shots)])
        counts, record = (
            rng.multinomial(shots, _normalised(evidence.member_log_probabilities())),
            bytes(evidence.record),
        )
        parts = [self._sampler(member, record)(n, rng) for member, n in enumerate(counts) if n]
        drawn = rng.permutation(np.concatenate(parts))
        return self.space.alphabet.closed(drawn) if self.space.alphabet else drawn

    def check_sites(self, sites: Sequence[int]) -> None:
        if len(set(sites)) < len(sites) or not all(0 <= site < self.space.sites for site in sites):
            raise QdistError(f"the sites {list(sites)!r:.60} must differ, and lie from 0 to {self.space.sites - 1}.")

    def _filled(self, template: str | np.ndarray | None, order: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        evidence = self._evidence(template)
        for site in order:
            if evidence.record[site] == MISSING:
                evidence.set(site, rng.choice(self.space.tokens, p=_normalised(evidence.log_probabilities([site]))))
        return np.array(evidence.record, np.uint8)

    def _record(self, record: str | np.ndarray | None) -> np.ndarray:
        if record is None:
            return np.full(self.space.sites, MISSING, np.uint8)
        if isinstance(record, str):
            return self.space.template(record)
        if np.shape(record) != (self.space.sites,):
            raise QdistError(f"the record has shape {np.shape(record)}; give {self.space.sites} tokens.")
        return self.space.check_records(np.asarray(record), "the record")

    def _evidence(self, record: str | np.ndarray | None) -> Evidence:
        return Evidence(self.mixture, self._record(record))


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    if not np.isfinite(log_weights).any():
        raise QdistError("the model gives those tokens a probability of zero; fix fewer of them.")
    return softmax(log_weights)
