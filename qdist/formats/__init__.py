"""Other people's files, in and out, and the one table of their names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from qdist.errors import QdistError
from qdist.extensions import look_up
from qdist.formats.base import Format, Hints, Records
from qdist.storage import STAMP

FORMATS = {
    "npz": "qdist.formats.npz:Npz",
    "pennylane": "qdist.formats.pennylane:PennyLane",
    "randommeas": "qdist.formats.randommeas:RandomMeas",
    "counts": "qdist.formats.counts:Counts",
    "qiskit": "qdist.formats.toolkits:Qiskit",
    "braket": "qdist.formats.braket:Braket",
    "bloqade": "qdist.formats.bloqade:Bloqade",
    "mitiq": "qdist.formats.toolkits:Mitiq",
    "huang": "qdist.formats.huang:Huang",
    "huang-lattice": "qdist.formats.huang_lattice:HuangLattice",
    "fasta": "qdist.formats.sequences:Fasta",
    "stockholm": "qdist.formats.sequences:Stockholm",
}


def format_named(name: str) -> Format:
    return look_up("format", name, FORMATS, Format)()


def recognise(paths: Sequence[Path]) -> str:
    """The name of the one format that all these files are in."""
    fitting = {name: format_named(name) for name in FORMATS}
    for path in paths:
        if not (fitting := {name: reader for name, reader in fitting.items() if reader.recognises(path)}):
            break
    if len(fitting) != 1:
        odd = ";" if fitting or path == paths[0] else f", or it is not that of {paths[0]}; leave it out, or"
        raise QdistError(f"cannot tell the format of {path}{odd} give --format, one of {', '.join(FORMATS)}, wigner.")
    return fitting.popitem()[0]


def files_in(folder: Path) -> list[Path]:
    """At any depth, in the order of their names with numbers by value. Hidden ones and qdist's own are left out."""
    files = []
    for parent, folders, names in os.walk(folder):
        if STAMP in names and parent != str(folder):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def unfolded(paths: Sequence[Path], name: str | None) -> list[Path]:
    """A folder stands for its files, unless its format takes it whole, as a user's own may."""
    if name and (name.lower() == "huang-lattice" or name.lower() not in FORMATS):
        return list(paths)
    loose = [path.is_dir() and not format_named("huang-lattice").recognises(path) for path in paths]
    return [file for path, opened in zip(paths, loose, strict=True) for file in (opened and files_in(path)) or [path]]


def read_files(paths: Sequence[Path], name: str | None, hints: Hints) -> tuple[str, Records]:
    """The files' format, and their records, with columns that are not yet `settled`."""
    for path in paths:
        if not path.exists():
            raise QdistError(f"{path} does not exist; check the path.")
    name = name or recognise(paths)
    return name, format_named(name).read_all(paths, hints)
