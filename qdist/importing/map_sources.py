"""Maps as `estimate` and `mitigate` take them: a file, a folder of .npy files, their arrays, or a dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qdist.errors import QdistError
from qdist.formats.wigner import Conventions, holds_maps, names_maps, read_map_files, read_maps
from qdist.outputs import PathLike
from qdist.schema.maps import Maps
from qdist.settings import Overrides
from qdist.shards.dataset import Dataset, MapDataset
from qdist.storage import is_path, locate

MapSource = PathLike | Dataset | Mapping[str, ArrayLike]


def are_plain_maps(source: Any, settings: Overrides | None) -> bool:
    """Whether `estimate` is given maps. A dataset of them at several loss rates is for `mitigate`."""
    has_conventions = bool({"order", "units", "scale"} & {key.lower() for key in settings or {}})
    if isinstance(source, Mapping):
        return has_conventions or names_maps(source)
    if isinstance(source, Dataset) or (is_path(source) and Dataset.lies_at(source)):
        dataset = Dataset.open(source)
        return isinstance(dataset, MapDataset) and len(dataset.space.rates) < 2 and not dataset.has_references("test")
    if not is_path(source):
        return False
    path = locate(source)
    if path.is_dir():
        return has_conventions or any(file.stem != "conditions" for file in path.glob("*.npy"))
    return has_conventions or (path.is_file() and holds_maps([path]))


def read_map_source(source: MapSource, stated: Conventions) -> tuple[Maps, tuple[str, ...]]:
    """With notes on how they were read. Of a dataset, its test split."""
    if isinstance(source, Mapping):
        file = read_maps({str(name).lower(): np.asarray(array) for name, array in source.items()}, stated, "the maps")
    elif isinstance(source, Dataset) or Dataset.lies_at(source):
        if stated.model_fields_set & set(Conventions.model_fields):
            raise QdistError("a dataset already knows its grid, rates, times and calibration; state them to import.")
        return MapDataset.open(source).maps("test")[0], ()
    else:
        file = read_map_files([Path(source).expanduser()], stated)
    return file.maps, file.notes
