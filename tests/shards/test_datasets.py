import io
import json
import shutil

import numpy as np
import pytest
import webdataset

import qdist
from tests.conftest import RECIPE, snapshot


def test_a_shard_is_a_plain_webdataset_tar_with_no_label_in_it(chains):
    with (chains.path / "test-000000.tar").open("rb") as stream:
        samples = list(
            webdataset.tariterators.group_by_keys(
                webdataset.tariterators.tar_file_expander([{"url": "", "stream": stream}])
            )
        )
    assert len(samples) == 4
    assert {key for key in samples[0] if not key.startswith("__")} == {"records.npy", "conditions.npy"}
    assert np.load(io.BytesIO(samples[0]["records.npy"])).shape == (400, 4)
    np.testing.assert_array_equal(np.load(io.BytesIO(samples[0]["conditions.npy"])), chains.conditions[24])


@pytest.mark.parametrize("workers", [1, 5])
def test_the_bytes_do_not_depend_on_the_workers(chains, tmp_path, workers):
    assert snapshot(qdist.generate(RECIPE, out=tmp_path / "again", workers=workers).path) == snapshot(chains.path)


def test_repeating_the_command_makes_only_what_is_missing_or_damaged(chains, tmp_path):
    copy = shutil.copytree(chains.path, tmp_path / "copy")
    (copy / "train-000001.tar").unlink()
    (copy / "train-000002.tar").write_bytes(b"spoilt")
    (copy / "train-000003.tar.1234.partial").write_bytes(b"half")
    untouched = (copy / "train-000000.tar").stat().st_mtime_ns
    qdist.generate(RECIPE, out=copy, workers=1)
    assert snapshot(copy) == snapshot(chains.path)
    assert (copy / "train-000000.tar").stat().st_mtime_ns == untouched


@pytest.mark.parametrize(
    "spoil", [lambda b: b[:2000] + bytes([b[2000] ^ 1]) + b[2001:], lambda b: b[:3584], lambda b: None]
)
@pytest.mark.parametrize(
    "command", [["verify"], ["train", "--out", "run"], ["estimate", "--out", "e.npz"], ["export", "--out", "e.npz"]]
)
def test_a_damaged_shard_is_named_by_every_reader(chains, tmp_path, refused, monkeypatch, spoil, command):
    monkeypatch.chdir(tmp_path)
    shard = shutil.copytree(chains.path, tmp_path / "copy") / "train-000002.tar"
    content = spoil(shard.read_bytes())
    shard.write_bytes(content) if content else shard.unlink()
    line = refused(command[0], "copy", *command[1:])
    assert "train-000002.tar" in line
    assert "repeat the command" in line


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=99), "upgrade qdist"),
        (lambda manifest: manifest["shards"][0].update(name="pipe:touch pwned"), "damaged"),
        (lambda manifest: manifest["shards"][0]["blocks"].pop(), "does not hold the blocks"),
    ],
)
def test_a_manifest_is_not_taken_on_trust(chains, tmp_path, refused, change, message):
    path = shutil.copytree(chains.path, tmp_path / "copy") / "manifest.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))
    assert message in refused("verify", path.parent)
