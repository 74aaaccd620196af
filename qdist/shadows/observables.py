"""Weighted sums of Pauli strings of any length, from sums over the shots."""

from functools import reduce

import numpy as np

from qdist.schema.pauli import PauliSum
from qdist.shadows.frames import Frame
from qdist.shadows.moments import calibration_variance, unseen_variance

_AT_ONCE = 4096  # shots; each takes two numbers for each term


def observable_sums(symbols: np.ndarray, observable: PauliSum, frame: Frame) -> np.ndarray:
    """For n terms, the Gram matrix (2n, 2n) of the shots' values and weights, flat.

    With a readout correction there follows, for each factor of each term, that term's sum without the factor.
    """
    runs = np.split(symbols, range(_AT_ONCE, len(symbols), _AT_ONCE))
    return reduce(np.add, (_sums(run, observable, frame) for run in runs))


def _sums(symbols: np.ndarray, observable: PauliSum, frame: Frame) -> np.ndarray:
    columns, without = np.ones((2, len(observable.terms), len(symbols))), []
    for term, (_, string) in enumerate(observable.terms):
        factors = [frame.values[site, axis, symbols[:, site]] for site, axis in string]
        for factor, (site, axis) in zip(factors, string, strict=True):
            columns[0, term] *= factor
            columns[1, term] *= frame.weights[axis, symbols[:, site]]
        if frame.doubt is not None:
            without += [
                (np.prod(factors[:n] + factors[n + 1 :], 0) * columns[1, term]).sum() for n in range(len(string))
            ]
    flat = columns.reshape(-1, len(symbols))
    return np.append(flat @ flat.T, without)


def observable_value(observable: PauliSum, sums: np.ndarray, frame: Frame) -> tuple[float, float]:
    """The estimate and its standard error; NaN if no shot measures one of its terms."""
    terms, strings = len(observable.terms), [string for _, string in observable.terms]
    gram, without = sums[: 4 * terms**2].reshape(2 * terms, 2 * terms), sums[4 * terms**2 :]
    total, count = np.diag(gram, terms)[:terms], np.diag(gram)[terms:]
    if (count == 0).any():
        return np.nan, np.nan
    means, share = total / count, observable.weights / count
    influence = np.concatenate([share, -share * means])
    unseen = (observable.weights**2 * unseen_variance(total, count)) @ [bool(string) for string in strings]
    variance = max(influence @ gram @ influence, 0) + unseen
    if frame.doubt is not None and len(without):
        term, site = np.array([(n, site) for n, string in enumerate(strings) for site, _ in string]).T
        whole, rest = (np.bincount(site, share[term] * part, len(frame.doubt)) for part in (total[term], without))
        variance += calibration_variance(frame.doubt, whole, rest).sum()
    return observable.weights @ means, np.sqrt(variance)
