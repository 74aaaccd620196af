"""`qdist export`: a dataset becomes a file."""

from pathlib import Path

import numpy as np

from qdist.errors import QdistError
from qdist.formats import FORMATS, format_named
from qdist.formats.base import Records
from qdist.jobs.outputs import PathLike, output_file
from qdist.settings import Overrides, Settings, check
from qdist.shards.labels import read_labels
from qdist.shards.reader import Dataset

MAX_TOKENS = 4 << 30


def export(
    dataset: PathLike | Dataset,
    *,
    out: PathLike,
    format: str | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Path:
    """Write all splits, in the order of the conditions, with the exact labels where there are any."""
    check(Settings, settings)
    data, path = Dataset.open(dataset), output_file(out, overwrite)
    endings = {ending: name for name in FORMATS for ending in format_named(name).endings}
    if not (name := format or endings.get(path.suffix.lower())):
        raise QdistError(f"--out {out} has no known ending; end it with .npz or .fasta, or give --format.")
    writer = format_named(name)
    shots = data.shots()
    if len(shots) * shots.max() * data.space.sites > MAX_TOKENS:
        raise QdistError(
            f"{data.path} is past the limit of {MAX_TOKENS:,} tokens for one file; read its shards instead."
        )
    records = [np.empty((count, data.space.sites), np.uint8) for count in shots]
    for block, block_records in data.blocks():
        records[block.condition][block.start : block.start + block.shots] = block_records
    writer.write(
        path, Records(data.space, records, data.conditions, read_labels(data), data.manifest.origin, data.shots("test"))
    )
    return path
