import gzip
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qdist
from qdist.formats import read_files
from qdist.formats.base import Hints

FASTA = ">a first\nACGU-A\n>b\nUUGNCA\n"
TOKENS = [[0, 1, 2, 3, 4, 0], [3, 3, 2, 255, 1, 0]]
STOCKHOLM = "# STOCKHOLM 1.0\n#=GF ID x\n\na ACG\nb UUG\n#=GC SS_cons <.>\n\na U.A\nb YCA\n//\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.fasta", FASTA.encode()),
        ("x.FA", b"\xef\xbb\xbfSequences of 3 May\r\n\r\n>a\r\nacg\r\nt.a\r\n\r\n>b\r\nUU GR\r\nCA \r\n"),
        ("x.fasta.gz", gzip.compress(FASTA.encode(), mtime=0)),
        ("x.sto", STOCKHOLM.encode()),
    ],
)
def test_sequences_read_alike_however_they_were_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    _, data = read_files([tmp_path / name], None, Hints())
    assert data.space.alphabet.letters == "ACGU-"
    assert data.records[0].tolist() == TOKENS


@given(
    st.sampled_from(["ACGU", "ACGT-", "ACGUN", "DEFHIKLMX"]).flatmap(
        lambda a: st.lists(st.text(a, min_size=1, max_size=200), min_size=1, max_size=5)
    )
)
def test_sequences_survive_import_and_export(sequences):
    sequences = [*sequences, "DEFL" * 50 if set("".join(sequences)) & set("DEFHIKLMX") else "ACG"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in.fasta").write_text("".join(f">{n}\n{sequence}\n" for n, sequence in enumerate(sequences)))
        dataset = qdist.import_data(folder / "in.fasta", out=folder / "data")
        again = qdist.import_data(qdist.export(dataset, out=folder / "data.npz"), out=folder / "again")
        written = qdist.export(again, out=folder / "out.fasta").read_text()
    assert ["".join(entry.splitlines()[1:]) for entry in written.split(">")[1:]] == sequences


def test_copies_of_a_sequence_fall_on_one_side_of_the_split(tmp_path):
    letters = np.random.default_rng(0).choice(list("ACGU"), (20, 12))
    (tmp_path / "x.fa").write_text("".join(f">s\n{''.join(row)}\n" for row in letters) * 3)
    dataset = qdist.import_data(tmp_path / "x.fa", out=tmp_path / "data", test_fraction=0.25)
    train, test = (
        {bytes(row) for _, records in dataset.blocks(split) for row in records} for split in ("train", "test")
    )
    assert (len(train), len(test), len(train & test)) == (15, 5, 0)


def test_rfams_seed_alignment_is_read_whole(published):
    _, data = read_files([published / "rna" / "RF00001.sto"], None, Hints())
    assert data.records[0].shape == (712, 231)
    assert (data.records[0] == 255).sum() == 30


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.fasta", FASTA + ">c\nACG7UA\n", "'c' has '7' at position 4"),
        ("x.fasta", FASTA + ">c\nACGÜUA\n", "'c' has 'Ü' at position 4"),
        ("x.fasta", FASTA + ">c\n", "'c' has 0 letters"),
        ("x.fasta", "ACGUACGUACGU\n" + FASTA, "line 1"),
        ("x.fasta", ">long\n" + "A" * 1025, "give 1 to 1024"),
        ("x.fasta", "", "no sequence"),
        ("x.fasta.gz", FASTA, "gzip"),
        ("x.sto", STOCKHOLM.replace("//", ""), "cut short"),
        ("x.sto", STOCKHOLM.replace("YCA", "YC"), "'b' has 5 columns"),
        ("x.sto", STOCKHOLM * 2, "one alignment"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, refused, name, text, message):
    (tmp_path / name).write_text(text)
    assert message in refused("import", tmp_path / name, "--out", tmp_path / "data")
