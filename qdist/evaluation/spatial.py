"""What a report shows of order in space: maps of the most ordered state, and their peaks along the sweep."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from qdist.errors import QdistError
from qdist.evaluation.curves import Along
from qdist.inference.prediction import Predictor
from qdist.properties.asked import Properties
from qdist.properties.base import Property
from qdist.reports.estimate_plots import Curves
from qdist.reports.spatial_plots import Field
from qdist.results.estimates import Results
from qdist.schema.space import RecordSpace
from qdist.shadows.kept import KeptShots

_FEWEST_SITES = 6


def spatial_properties(space: RecordSpace, asked: Properties) -> Properties:
    """Those that were asked for; or else all that have a meaning, unless the sites are few or a plain chain."""
    geometry = space.geometry
    if asked.spatial or space.sites < _FEWEST_SITES or (geometry.is_chain and not geometry.positions):
        return Properties(asked.spatial)
    found: list[Property] = []
    if len(space.povm.basis or "") <= 1:
        for keyword in ("connected", "structure_factor", "staggered"):
            with suppress(QdistError):
                found += Properties.read(geometry, **{keyword: space.povm.basis or "XYZ"}).named
    return Properties(tuple(found))


def order_in_space(
    name: str, predictor: Predictor, tested: KeptShots, swept: KeptShots | None, space: RecordSpace, shown: Properties
) -> tuple[list[list[Field]], dict[str, list[Curves]]]:
    """For each property, its maps from a `tested` state's shots and as predicted; and curves through those `swept`."""
    along = Along(predictor, swept or tested[np.arange(0)], space, shown)
    try:
        measured = along.measured(tested)
        state = _most_ordered(measured)
        predicted, own = along.predicted(np.concatenate([along.points, tested.conditions[[state]]]))
    except QdistError:  # as for any curve, or a qubit is dead
        return [], {}
    sides = {"the shots": measured.fields(state), f"predicted by {name}": predicted.fields(len(along.points))}
    columns = [[replace(field, title=f"{side}\n{field.title}") for field in fields] for side, fields in sides.items()]
    curves = along.curves(predicted.of_states(slice(-1)), own.of_states(slice(-1)))
    return [list(row) for row in zip(*columns, strict=True)], curves


def _most_ordered(measured: Results) -> int:
    """The state in which the last value that a plot follows stands furthest from 0."""
    return int(np.nan_to_num(np.abs(measured.by_label()[measured.telling()[-1]][1].value)).argmax())
