"""PennyLane's classical shadows: `bits`, with 0 for the eigenvalue +1, and `recipes`, with X, Y, Z = 0, 1, 2."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, write_arrays
from qdist.formats.base import Format, Hints, Records, pauli_records
from qdist.formats.npz import named_conditions, with_other_arrays
from qdist.formats.spool import Spooled, check_size
from qdist.formats.stored import open_npz, pieces, shots_shape
from qdist.schema.povm import MISSING


class PennyLane(Format):
    def recognises(self, path: Path) -> bool:
        return path.suffix.lower() == ".npz" and "bits" in map(str.lower, read_arrays(path, names_only=True))

    def read(self, path: Path, hints: Hints) -> Records:
        return from_shadows(open_npz(path, {"bits", "recipes"}), hints, path)

    def write(self, path: Path, records: Records) -> None:
        records.require_pauli("pennylane")
        if len(set(map(len, records.records))) > 1:
            raise QdistError("the format pennylane needs equally many shots of each condition; use --format npz.")
        tokens, names = np.array([shots[:] for shots in records.records]), records.space.geometry.condition_names
        if MISSING in tokens:
            raise QdistError("the format pennylane has no place for missing tokens; use --format npz.")
        tokens = tokens[0] if len(tokens) == 1 else tokens
        arrays = {"bits": (tokens % 2).astype(np.int8), "recipes": (tokens // 2).astype(np.int8)}
        write_arrays(path, arrays | ({"conditions": records.conditions, "condition_names": names} if names else {}))


def from_shadows(arrays: Mapping[str, Any], hints: Hints, source: object) -> Records:
    """A bit that is NaN or 255 is a lost one."""
    if not {"bits", "recipes"} <= set(arrays):
        raise QdistError(f"{source} needs the arrays 'bits' and 'recipes', and has {', '.join(arrays):.80}.")
    shapes = [shots_shape(arrays[name], f"{source}: {name}") for name in ("bits", "recipes")]
    if shapes[0] != shapes[1]:
        raise QdistError(f"{source}: bits has shape {shapes[0]} and recipes {shapes[1]}; give one of each for each.")
    (states, most, sites), spool = shapes[0], hints.spool
    check_size(states * most, sites, source)
    shots = [Spooled(spool) for _ in range(states)]
    for (state, start, bits), (*_, axes) in zip(pieces(arrays["bits"]), pieces(arrays["recipes"]), strict=True):
        bits = np.where((bits != bits) | (bits == MISSING), np.uint8(MISSING), bits)
        for name, values, allowed in (("bits", bits, (0, 1, MISSING)), ("recipes", axes, (0, 1, 2))):
            for row, site in np.argwhere((values != allowed[0]) & (values != allowed[1]) & (values != allowed[2]))[:1]:
                raise QdistError(
                    f"{source}: {name} is {values[row, site]} at condition {state}, shot {start + row}, site {site}; "
                    "bits are 0 (for +1) or 1, and recipes 0, 1 or 2."
                )
        shots[state].append(hints.tokens(axes.astype(np.uint8), bits.astype(np.uint8)))
    data = pauli_records(shots, hints, named_conditions(arrays, states, source))
    return with_other_arrays(data, arrays, {"bits", "recipes"}, hints, source)
