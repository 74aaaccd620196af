"""`qdist export`: a dataset becomes a file."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import write_arrays
from qdist.formats import FORMATS, format_named
from qdist.formats.base import Records
from qdist.jobs.outputs import PathLike, output_file
from qdist.settings import Overrides, Settings, check, stated
from qdist.shards.labels import read_labels
from qdist.shards.manifest import Split
from qdist.shards.reader import Dataset

MAX_TOKENS = 4 << 30


class MapExportSettings(Settings):
    split: Split | None = None
    """The fiducial pairs, or the test maps as `mitigate` takes them; by default the first that there is."""


def export(
    dataset: PathLike | Dataset,
    *,
    out: PathLike,
    format: str | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Path:
    """Write all splits, in the order of the conditions, with the exact labels where there are any."""
    data, path = Dataset.open(dataset), output_file(out, overwrite, ())
    if data.holds_maps:
        if (format or path.suffix[1:]).lower() not in ("wigner", "npz"):
            raise QdistError(f"maps are exported in the format wigner; end --out {out} with .npz.")
        write_arrays(path, _map_arrays(data, check(MapExportSettings, settings).split))
        return path
    check(Settings, settings)
    endings = {ending: name for name in FORMATS for ending in format_named(name).endings}
    if not (name := format or endings.get(path.suffix.lower())):
        raise QdistError(f"--out {out} has no known ending; end it with .npz, .csv or .fasta, or give --format.")
    writer = format_named(name)
    shots = data.shots()
    if len(shots) * shots.max() * data.space.sites > MAX_TOKENS:
        raise QdistError(
            f"{data.path} is past the limit of {MAX_TOKENS:,} tokens for one file; read its shards instead."
        )
    records = [np.empty((count, data.space.sites), np.uint8) for count in shots]
    for block, block_records in data.blocks():
        records[block.condition][block.start : block.start + block.shots] = block_records
    if data.space.readout and name.lower() != "npz":
        print(
            f"{name} has no place for the readout calibration; import these raw shots with it again.", file=sys.stderr
        )
    jobs = [data.jobs(state) for state in range(len(shots))]
    labels, origin = read_labels(data), data.manifest.origin
    writer.write(path, Records(data.space, records, data.conditions, labels, origin, data.shots("test"), jobs=jobs))
    return path


def _map_arrays(dataset: Dataset, split: Split | None) -> dict[str, Any]:
    split = split or dataset.shards()[0].split
    maps, others = dataset.maps(split)
    space, (q, p) = maps.space, maps.space.grid.axes
    arrays = {"noisy": maps.wigner, "tau": maps.time} if maps.fiducial else {"wigner": maps.wigner}
    ideal = {name: np.concatenate(rows) for name, rows in read_labels(dataset, ("ideal",), split).items()}
    about = stated(q=q, p=p, rates=space.rates, shots=space.shots, hamiltonian=space.hamiltonian)
    return arrays | others | ideal | about
