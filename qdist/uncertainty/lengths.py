"""A chain of another length than any that was measured."""

import numpy as np

from qdist.uncertainty.blocks import few_teachers, restricted
from qdist.uncertainty.checking import Checked, Checker
from qdist.uncertainty.columns import Traits
from qdist.uncertainty.evidence import Opinion

_MOST_OCTAVES = 1.01
_FINITE_SIZE = 0.08
"""Of half the range, for sites a whole chain apart, and twice the length. Nearer sites feel the ends less."""


def at_another_length(of_pairs: Checker, trained: int, sites: int, traits: Traits, opinion: Opinion) -> Checked:
    """The error of pairs as far apart at the `trained` length, and more for what the ends do.

    No shot shows how a state changes with the length. So only values of near sites count as checked, and only up to
    twice or half the length.
    """
    of_pairs = restricted(of_pairs, few_teachers(of_pairs), np.zeros(0, int))
    known = of_pairs.evidence.held_out
    found = of_pairs.unseen(known.conditions, known.model)
    hidden = (
        (found.value - known.model.value) ** 2
        + found.variance
        - of_pairs.scale * known.model.spread
        - known.model.sampling
    ).mean(0)
    spans, which = np.unique(of_pairs.traits.spans, return_inverse=True)
    by_span = np.bincount(which, hidden.clip(0) / of_pairs.traits.half_range**2) / np.bincount(which)
    octaves, reach = abs(np.log2(sites / trained)), np.clip(traits.spans, 1, sites) / min(sites, trained)
    share = np.interp(traits.spans, spans, by_span) + (_FINITE_SIZE * octaves * reach) ** 2
    spread = of_pairs.scale * opinion.spread + opinion.sampling
    variance = (1 + 2 * octaves) * spread + share * traits.half_range**2
    is_checked = (reach <= 0.5) & (octaves < _MOST_OCTAVES) & found.is_checked.any()
    return Checked(
        opinion.value, variance, spread if spread.any() else variance, np.broadcast_to(is_checked, variance.shape)
    )
