"""`qdist verify`: is the dataset as its manifest says?"""

from qdist.errors import QdistError
from qdist.outputs import PathLike
from qdist.progress import progress
from qdist.settings import Overrides, Settings, check
from qdist.shards.dataset import Dataset


def verify(dataset: PathLike | Dataset, *, settings: Overrides | None = None) -> Dataset:
    """Check every file's SHA-256, and every block's shape and tokens."""
    check(Settings, settings)
    data = Dataset.open(dataset)
    data.check(labels=True)
    for stray in sorted({path.name for path in data.path.glob("*.tar")} - {shard.name for shard in data.shards()}):
        raise QdistError(f"{data.path / stray} is not in the manifest; move it out of the dataset.")
    for shard in progress(data.shards(), "verify", "shard"):
        data.verify_shard(shard)
    return data
