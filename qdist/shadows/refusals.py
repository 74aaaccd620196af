"""What a measurement, or its shots, cannot determine."""

import numpy as np

from qdist.errors import QdistError
from qdist.moments.frames import Frame
from qdist.properties.asked import Properties
from qdist.properties.base import MAX_COUNTED, MAX_MEASURED
from qdist.properties.spatial import SpatialProperty
from qdist.schema.estimate import Estimates
from qdist.schema.pauli import spell
from qdist.schema.readout import Readout
from qdist.schema.space import RecordSpace

_MAX_TABLE = 10**7
_MAX_RESULT_BYTES = 4 * 10**9


def require_measurable(space: RecordSpace, asked: Properties, frame: Frame) -> None:
    """Refuse what no number of these shots would determine."""
    povm, measured = space.povm, frame.weights.sum(2) > 0
    if space.readout and space.readout.dead.any():
        _require_alive(asked, set(np.flatnonzero(space.readout.dead).tolist()))
        measured[space.readout.dead] = True
    if povm.basis is not None:
        measured = np.arange(4) == povm.axes(space.sites)[:, None]
    unmeasured = {(site, axis) for site, axis in np.argwhere(~measured).tolist()}
    for observable in asked.observables if unmeasured else ():
        for _, string in observable.terms:
            if not unmeasured.isdisjoint(string):
                raise QdistError(f"shots in the {povm} cannot determine {spell(string)}; measure its bases.")
    for item in asked.spatial:
        if missed := [(site, axis) for site, axis in sorted(unmeasured) if axis in item.axes]:
            raise QdistError(
                f"{item.wanted} needs {spell((missed[0],))}, which shots in the {povm} cannot determine; name an axis "
                "that they measure on every site."
            )
    needs_all = any(item.needs_all_bases for item in asked.local) or (asked.all_pairs and povm.basis is None)
    if needs_all and not measured[:, 1:].all():
        raise QdistError(
            f"entropies and density matrices need an informationally complete measurement, which the {povm} "
            "POVM is not; ask for what it measures with --observable."
        )
    if any((space.tokens + 1) ** len(sites) > _MAX_TABLE for sites in asked.tables):
        raise QdistError(f"with {space.tokens} outcomes a subsystem may have 5 sites; ask for a smaller one.")


def require_within_reach(space: RecordSpace, asked: Properties) -> None:
    """Of shots, or of a model's samples. A model's state has no such limit."""
    most = MAX_MEASURED if space.has_bits else MAX_COUNTED
    for item in asked.local:
        if len(item.sites) > most:
            raise QdistError(
                f"{item.wanted:.70} is of {len(item.sites)} sites, past the limit of {most} for shots in {space.povm}; "
                "ask for fewer, or train a model that has a state (born, tomography) and use predict."
            )


def _require_alive(asked: Properties, dead: set[int]) -> None:
    for item in asked.named:
        if needed := dead.intersection(item.sites):
            raise QdistError(
                f"{item.wanted} needs qubit {min(needed)}, which the calibration shows to be dead; leave it out."
            )


def require_room(space: RecordSpace, asked: Properties, states: int) -> None:
    """Refuse a result of all pairs that would not fit in memory."""
    arrays = 6 if space.povm.basis is None else 2  # each property, and its error
    each = 8 * arrays * space.sites**2
    if asked.all_pairs and states * each > _MAX_RESULT_BYTES:
        raise QdistError(
            f"all pairs of {space.sites:,} sites for {states:,} states take {states * each / 1e9:,.1f} GB, past the "
            f"limit of {_MAX_RESULT_BYTES / 1e9:.0f} GB; name what you need with --observable or --subsystem, or take "
            f"{_MAX_RESULT_BYTES // each:,} states at a time."
        )


def require_determined(
    asked: Properties, estimates: Estimates, among: str = "", remedy: str = "add shots in those bases"
) -> None:
    """Refuse a named property that the shots said nothing of. Among all pairs, such a value stays NaN."""
    for name in asked.by_name:
        unknown = np.argwhere(np.isnan(estimates[name].value))
        if not len(unknown):
            continue
        *row, column = unknown[0]
        where = f" among {among}" * bool(among) + (f" of condition {row[0]}" if row else "")
        item = asked.columns(name)[column][0]
        if isinstance(item, SpatialProperty):
            raise QdistError(
                f"{item.wanted} needs shots of every pair of sites, and the shots{where} have too few of some pair; "
                f"{remedy}, or ask for all pairs."
            )
        if not item.is_linear and len(item.sites) > MAX_COUNTED:
            raise QdistError(
                f"{item.wanted} needs 20 or more random settings with many shots each, or far more shots than there "
                f"are{where}; ask for a smaller subsystem, or train a model that has a state and use predict."
            )
        if not item.is_linear:
            raise QdistError(
                f"{item.wanted} needs two shots in each of their bases, and the shots{where} miss a basis; {remedy}, "
                "or ask for a smaller subsystem."
            )
        raise QdistError(f"no shot{where} measures {item.wanted} or one of its terms; {remedy}, or leave it out.")


def require_uniform_bases(singles: np.ndarray, frame: Frame) -> None:
    """The factor 3 a qubit holds only when the bases are drawn uniformly. `singles` are counts of independent draws."""
    from scipy.special import chdtrc

    weights = frame.weights[:, 1, :6]  # without them, a loss that depends on the outcome would look like a bias
    bases = (singles[:, :6] * weights).reshape(-1, 3, 2).sum(-1)
    variance = np.maximum((singles[:, :6] * weights**2).sum(1, keepdims=True) / 3, 1e-300)
    if chdtrc(2 * len(bases), ((bases - bases.mean(1, keepdims=True)) ** 2 / variance).sum()) < 1e-9:
        raise QdistError(
            "estimator=inverse needs uniformly random settings, with the shots of each together, and these are "
            "biased or shuffled; leave it out to average over the shots that match."
        )


def require_lost_shots(singles: np.ndarray, readout: Readout) -> None:
    """Weights undo each qubit's own loss. They cannot undo the dropping of every shot in which any qubit was lost."""
    alive = ~readout.dead
    if singles[alive, -1].any():
        return
    counts, lost_for_each = singles[alive, :6], np.tile(readout.weights()[alive], 3) - 1
    expected = (counts * lost_for_each).sum()
    spread = np.sqrt((counts * lost_for_each**2).sum(1)).sum()
    if expected > max(30, 5 * spread, 0.005 * counts.sum()):
        raise QdistError(
            f"by the calibration about {expected:,.0f} qubits were lost in these shots, and they show none; import "
            "them with the shots that lost a qubit, whose absence biases every value."
        )
