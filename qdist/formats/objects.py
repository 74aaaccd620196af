"""Shots that are already in Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.formats.base import Hints, Records, concatenate
from qdist.formats.bloqade import from_bloqade, is_bloqade
from qdist.formats.braket import from_braket, is_braket
from qdist.formats.counts import from_rows
from qdist.formats.npz import from_arrays
from qdist.formats.pennylane import from_shadows
from qdist.formats.qiskit_results import are_counts, from_counts, from_result, is_result
from qdist.formats.randommeas import from_settings, holds_settings
from qdist.formats.rows import Rows
from qdist.formats.toolkits import bare_counts, is_bare, mitiq_rows, order_of, qiskit_rows

_SOURCE = "the data"


def from_object(data: Any, name: str | None, hints: Hints) -> tuple[str, Records]:
    """The format that `data` is in, and its records."""
    listed = data if isinstance(data, list | tuple) else [data]
    present = next((part for part in listed if part is not None), None)
    if is_bloqade(present):
        return "bloqade", from_bloqade(data, hints, _SOURCE)
    if is_braket(present):
        return "braket", from_braket(data, hints, _SOURCE)
    if is_result(data):
        return "qiskit", from_result(data, hints, _SOURCE)
    if are_counts(data) and (listed is data or hints.bases):
        return "qiskit", from_counts(data, hints, _SOURCE, order_of(listed, hints))
    if hasattr(data, "bits") and hasattr(data, "recipes"):
        data = {"bits": data.bits, "recipes": data.recipes}
    if hasattr(data, "columns"):
        rows = Rows.of(data, _SOURCE)
        if not rows.name("outcome"):
            raise QdistError("the table has no column 'outcome'; give basis, outcome and count.")
        return "counts", from_rows([rows], hints, _SOURCE)
    if isinstance(data, Mapping) and holds_settings(data):
        return "randommeas", from_settings({key.lower(): _array(data[key]) for key in data}, hints, _SOURCE)
    if isinstance(data, Mapping) and {"records", "bits"} & set(data):
        arrays = {key: _array(value) for key, value in data.items()}
        return (
            ("npz", from_arrays(arrays, hints, _SOURCE))
            if "records" in data
            else ("pennylane", from_shadows(arrays, hints, _SOURCE))
        )
    if is_bare(data):
        return "qiskit", from_rows(bare_counts(data, _SOURCE, hints), replace(hints, one=hints.one or -1), _SOURCE)
    first = data[0] if isinstance(data, Sequence) and data else None
    if isinstance(data, Mapping) or isinstance(first, Mapping):
        return "qiskit", from_rows(qiskit_rows(data, _SOURCE), hints, _SOURCE)
    if hasattr(first, "recipes"):
        return "pennylane", concatenate([from_object(part, name, hints)[1] for part in data], [_SOURCE] * len(data))
    if first is not None and _array(first).dtype.kind == "U":
        return "mitiq", from_rows(mitiq_rows(data, _SOURCE), hints, _SOURCE)
    array = _array(data)
    # qml.classical_shadow returns its bits and recipes as one array, which also looks like two conditions' tokens.
    like_shadow = (
        array.ndim > 2 and len(array) == 2 and array.dtype.kind in "iu" and array[0].max() < 2 <= array[1].max() < 3
    )
    if name == "pennylane" or (like_shadow and not name and not hints.povm):
        return "pennylane", from_shadows(dict(zip(("bits", "recipes"), array, strict=False)), hints, _SOURCE)
    return "npz", from_arrays({"records": array}, hints, _SOURCE)


def is_unordered(data: Any) -> bool:
    """Whether it is counts that do not say where qubit 0 is."""
    return are_counts(data) or (is_bare(data) and not (is_result(data) or is_braket(data) or is_bloqade(data)))


def _array(values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise QdistError("the data's rows differ in length; pad them with 255, and give their 'shots' too.") from None
