"""Other people's files, in and out, and the one table of their names."""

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
    fitting = [name for name in FORMATS if all(map(format_named(name).recognises, paths))]
    if len(fitting) != 1:
        raise QdistError(f"cannot tell the format of {paths[0]}; give --format, one of {', '.join(FORMATS)}, wigner.")
    return fitting[0]


def read_files(paths: Sequence[Path], name: str | None, hints: Hints) -> tuple[str, Records]:
    """The files' format, and their records."""
    for path in paths:
        if not path.exists():
            raise QdistError(f"{path} does not exist; check the path.")
    name = name or recognise(paths)
    return name, format_named(name).read_all(paths, hints)
