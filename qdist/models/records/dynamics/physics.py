"""A fit's coefficients and rates by name, in the units of the data, with what a reader must know of them."""

import numpy as np

from qdist.errors import some_of
from qdist.models.records.dynamics.backtest import Trust
from qdist.models.records.dynamics.identification import MISSES, Errors, described_mirrors
from qdist.models.records.dynamics.problem import Clock
from qdist.models.records.dynamics.system import RATES
from qdist.models.records.dynamics.unknowns import CONSTANT, Unknowns
from qdist.schema.estimate import Estimate
from qdist.schema.parameters import Physics, Quantities
from qdist.schema.pauli import spell


def physics_of(
    unknowns: Unknowns, theta: np.ndarray, errors: Errors, clock: Clock, trust: Trust, *, is_lumped: bool
) -> Physics:
    conditions, count = unknowns.space.geometry.condition_names, len(unknowns.rows)
    terms = [("" if c == CONSTANT else f"{conditions[c]} * ") + spell(string) for string, c in unknowns.rows]
    rates = [f"{kind}{site}" for site in range(unknowns.space.sites) for kind in RATES]
    units = clock.span * np.append(unknowns.scales, 1)[[c for _, c in unknowns.rows] + [CONSTANT] * len(rates)]
    found = Estimate(unknowns.reported @ theta / units, errors.error / units)

    notes = []
    is_unbounded = (~errors.is_identified & (errors.error == errors.of_magnitude))[:count]
    if trust.misfit > MISSES:
        notes.append(
            f"no such Hamiltonian fits the shots, which it misses by {trust.misfit:.2g} r.m.s.; nothing is fixed"
        )
    elif is_unbounded.any():
        names = some_of([terms[n] for n in np.argsort(-np.abs(found.value[:count]), kind="stable") if is_unbounded[n]])
        notes.append(
            f"a continuous symmetry of the state or of the bases, or too few shots, leaves a combination of {names} "
            "open; measure more bases or times, or allow fewer terms with model.terms or model.reach"
        )
    if mirrors := described_mirrors(errors.open_mirrors):
        notes.append(
            f"signs are open, since the shots are as likely after {'; or '.join(mirrors)}; see magnitudes_error"
        )
    if is_lumped and found.value[count:].any():
        notes.append("the noise was fitted as if it acted at the measurement, so its rates are only rough")
    if delay := clock.delay * clock.span:
        notes.append(
            f"the Hamiltonian acts for {abs(delay):.2g} {'less' if delay > 0 else 'more'} than each stated time"
        )
    if trust.inflation > 1.05:
        notes.append(
            f"earlier and later times disagree, so all errors are {trust.inflation:.2g} times the statistical ones"
        )
    return Physics(
        Quantities(terms, found[:count], errors.is_identified[:count]),
        Quantities(rates, found[count:], errors.is_identified[count:]),
        tuple(notes),
        (errors.of_magnitude / units)[:count],
    )
