"""`qdist import`: other people's files, or shots in Python, become a dataset."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qdist.formats.base import BitOrder
from qdist.formats.wigner import holds_maps
from qdist.importing.maps import import_maps
from qdist.importing.records import import_records
from qdist.importing.settings import ImportSettings
from qdist.outputs import PathLike
from qdist.settings import Overrides, check, stated
from qdist.shards.dataset import Dataset
from qdist.stored import Home


def import_data(
    paths: Any,
    *,
    out: PathLike | None = None,
    format: str | None = None,
    test_fraction: float | None = None,
    povm: str | None = None,
    conditions: Any = None,
    calibration: Any = None,
    bases: Any = None,
    bit_order: BitOrder | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Read shots into a dataset. Conditions keep their order; the last `test_fraction` are for testing.

    `paths` is a file or several; or else an array of tokens, a PennyLane shadow, a result of Qiskit or Braket, a
    Bloqade batch, Qiskit counts, Mitiq's pair of lists, or a pandas table. A table of `conditions` is joined to files
    by its column `file`. `bases`, a list or a file, has one for each circuit whose result names none. A bare dictionary
    of counts needs its `bit_order`: "qiskit" for qubit 0 on the right, or "left".
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    is_files = isinstance(listed, Sequence) and all(isinstance(path, str | os.PathLike) for path in listed)
    files = [Path(path).expanduser() for path in listed] if is_files else []
    home, flags = Home(out, "dataset"), stated(test_fraction=test_fraction, bit_order=bit_order)
    of_shots = {"povm": povm, "conditions": conditions, "calibration": calibration, "bases": bases}
    if files and (format.lower() == "wigner" if format else holds_maps(files)):
        return import_maps(files, home.path, settings, flags, stated(**of_shots)).at(home)
    chosen = check(ImportSettings, settings, flags)
    return import_records(paths, files, home.path, chosen, format=format, **of_shots).at(home)
