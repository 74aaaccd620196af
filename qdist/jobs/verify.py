"""`qdist verify`: is the dataset as its manifest says?"""

from tqdm.auto import tqdm

from qdist.errors import QdistError
from qdist.jobs.outputs import PathLike
from qdist.settings import Overrides, Settings, check
from qdist.shards.reader import Dataset


def verify(dataset: PathLike | Dataset, *, settings: Overrides | None = None) -> Dataset:
    """Check every file's SHA-256, and every block's shape and tokens."""
    check(Settings, settings)
    data = Dataset.open(dataset)
    data.check(labels=True)
    for stray in sorted({path.name for path in data.path.glob("*.tar")} - {shard.name for shard in data.shards()}):
        raise QdistError(f"{data.path / stray} is not in the manifest; move it out of the dataset.")
    for shard in tqdm(data.shards(), desc="verify", unit="shard", delay=3):
        if data.holds_maps:
            list(data.read_maps(shard))
            continue
        for block, records in data.read(shard):
            data.space.check_records(records, f"{data.path / shard.name}, block {block.key},")
    return data
