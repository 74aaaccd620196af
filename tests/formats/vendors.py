"""The files that vendors' libraries wrote, and ways to change and check them."""

import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PEERS = Path(__file__).with_name("written_by_peers")


def loaded(path):
    content = (PEERS / path).read_bytes()
    return json.loads(gzip.decompress(content) if str(path).endswith(".gz") else content)


def saved(content, path):
    path.write_text(json.dumps(content))
    return path


def as_objects(content):
    """With attributes in place of keys, as a vendor's classes have."""
    if isinstance(content, dict):
        return SimpleNamespace(**{key: as_objects(value) for key, value in content.items()})
    return list(map(as_objects, content)) if isinstance(content, list) else content


def shots_of(dataset):
    """The tokens (M, L) of each state."""
    blocks = sorted(dataset.blocks(), key=lambda pair: pair[0].start)
    states = range(len(dataset.conditions))
    return [np.concatenate([records for block, records in blocks if block.condition == state]) for state in states]


def signs(tokens):
    """The mean eigenvalue on each site."""
    return (1 - 2.0 * (tokens % 2)).mean(0)
