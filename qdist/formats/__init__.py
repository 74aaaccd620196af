"""Other people's files, in and out, and the one table of their names."""

import re
from collections.abc import Sequence
from pathlib import Path

from qdist.errors import QdistError
from qdist.extensions import look_up
from qdist.formats.base import Format, Hints, Records

FORMATS = {
    "npz": "qdist.formats.npz:Npz",
    "pennylane": "qdist.formats.pennylane:PennyLane",
    "counts": "qdist.formats.counts:Counts",
    "qiskit": "qdist.formats.toolkits:Qiskit",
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
    """At any depth, but for hidden ones, in the order of their names with numbers by value."""
    files = (f for f in folder.rglob("*") if f.is_file() and "/." not in f"/{f.relative_to(folder).as_posix()}")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def unfolded(paths: Sequence[Path], name: str | None) -> list[Path]:
    """A folder stands for its files, unless its format takes it whole, as a user's own may."""
    if name and (name.lower() == "huang-lattice" or name.lower() not in FORMATS):
        return list(paths)
    loose = [path.is_dir() and not format_named("huang-lattice").recognises(path) for path in paths]
    return [file for path, opened in zip(paths, loose, strict=True) for file in (opened and files_in(path)) or [path]]


def read_files(paths: Sequence[Path], name: str | None, hints: Hints) -> tuple[str, Records]:
    """The files' format, and their records."""
    for path in paths:
        if not path.exists():
            raise QdistError(f"{path} does not exist; check the path.")
    name = name or recognise(paths)
    return name, format_named(name).read_all(paths, hints)
