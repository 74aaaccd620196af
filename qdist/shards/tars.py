"""A shard's tar: WebDataset's layout, in which a sample is the files that share a name before the first dot."""

import io
import tarfile
from collections.abc import Iterator
from itertools import groupby
from typing import IO, Any


def tar_writer(stream: IO[bytes]) -> Any:
    """With no times in it, so that equal samples give equal bytes."""
    import webdataset

    return webdataset.TarWriter(stream, encoder=False, mtime=0)


def samples_in(content: bytes) -> Iterator[tuple[str, dict[str, bytes]]]:
    """Each sample's key, and its files by ending. Nothing is decoded, so nothing can be unpickled."""
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
        for key, members in groupby(tar, lambda member: member.name.partition(".")[0]):
            yield key, {m.name.partition(".")[2]: content[m.offset_data : m.offset_data + m.size] for m in members}
