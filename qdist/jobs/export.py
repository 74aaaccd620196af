"""`qdist export`: a dataset becomes a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import write_arrays
from qdist.formats import FORMATS, format_named
from qdist.formats.base import Records
from qdist.formats.npz import Npz
from qdist.outputs import PathLike, output_file
from qdist.progress import say
from qdist.settings import Overrides, Settings, check, stated
from qdist.shards.dataset import Dataset, MapDataset, RecordDataset
from qdist.shards.labels import read_labels
from qdist.shards.manifest import Split

MAX_TOKENS = 4 << 30


class MapExportSettings(Settings):
    split: Split | None = None
    """The fiducial pairs, or the test maps as `mitigate` takes them; by default the first that there is."""


def export(
    dataset: PathLike | Dataset,
    *,
    out: PathLike | None = None,
    format: str | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Path | dict[str, Any]:
    """Write all splits, in the order of the conditions, with the exact labels where there are any.

    Without `out`, give the arrays that an .npz file would hold.
    """
    data, path = Dataset.open(dataset), None if out is None else output_file(out, overwrite, ())
    if isinstance(data, MapDataset):
        if path and (format or path.suffix[1:]).lower() not in ("wigner", "npz"):
            raise QdistError(f"maps are exported in the format wigner; end --out {out} with .npz.")
        arrays = _map_arrays(data, check(MapExportSettings, settings).split)
        if path:
            write_arrays(path, arrays)
        return path or arrays
    check(Settings, settings)
    if path is None:
        if (format or "npz").lower() != "npz":
            raise QdistError(f"the format {format} is that of a file; give out=.")
        return Npz.arrays(_records(RecordDataset.open(data)))
    endings = {ending: name for name in FORMATS for ending in format_named(name).endings}
    if not (name := format or endings.get(path.suffix.lower())):
        raise QdistError(f"--out {out} has no known ending; end it with .npz, .csv or .fasta, or give --format.")
    format_named(name).write(path, _records(RecordDataset.open(data)))
    if data.space.readout and name.lower() != "npz":
        say(f"{name} has no place for the readout calibration; import these raw shots with it again.")
    return path


def _records(data: RecordDataset) -> Records:
    shots = data.shots()
    if len(shots) * shots.max() * data.space.sites * np.dtype(data.space.token_type).itemsize > MAX_TOKENS:
        raise QdistError(
            f"{data.path} is past the limit of {MAX_TOKENS >> 30} GB for one file; read its shards instead."
        )
    records = [np.empty((count, data.space.sites), data.space.token_type) for count in shots]
    for block, block_records in data.blocks():
        records[block.condition][block.start : block.start + block.shots] = block_records
    labels, jobs = read_labels(data), [data.jobs(state) for state in range(len(shots))]
    found = Records(data.space, records, data.conditions, labels, data.manifest.origin, data.shots("test"), jobs=jobs)
    if not data.space.has_local_bases:
        return found
    unitaries = [arrays["unitaries"] for shard in data.shards() for _, arrays in data.read_arrays(shard)]
    return replace(found, unitaries=np.concatenate(unitaries))


def _map_arrays(dataset: MapDataset, split: Split | None) -> dict[str, Any]:
    split = split or dataset.shards()[0].split
    maps, others = dataset.maps(split)
    space, (q, p) = maps.space, maps.space.grid.axes
    arrays = {"noisy": maps.wigner, "tau": maps.time} if maps.fiducial else {"wigner": maps.wigner}
    ideal = {name: np.concatenate(rows) for name, rows in read_labels(dataset, ("ideal",), split).items()}
    about = stated(q=q, p=p, rates=space.rates, shots=space.shots, hamiltonian=space.hamiltonian)
    return arrays | others | ideal | about | ({} if space.echo else {"echo": False})
