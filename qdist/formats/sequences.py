"""FASTA and Stockholm: named sequences, aligned or not."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from textwrap import wrap

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_text, write_file
from qdist.formats.base import Format, Hints, Records
from qdist.schema.alphabet import Alphabet
from qdist.schema.geometry import MAX_SITES, Geometry, chain_edges
from qdist.schema.space import RecordSpace


class _Sequences(Format):
    @abstractmethod
    def parse(self, path: Path) -> list[tuple[str, str]]:
        """Each sequence with its name before it."""

    def read(self, path: Path, hints: Hints) -> Records:
        return self.read_all([path], hints)

    def read_all(self, paths: Sequence[Path], hints: Hints) -> Records:
        """Several files are one family."""
        if hints.povm or (hints.space and not hints.space.alphabet):
            raise QdistError(f"{paths[0]} holds sequences, and no shots of qubits; give it no --povm and no qubit run.")
        names, sequences, places = [], [], []
        for path in paths:
            if not (entries := self.parse(path)):
                raise QdistError(f"{path} holds no sequence; check the file and --format.")
            for name, sequence in entries:
                places.append(f"{path}: sequence {name!r:.40}")
                if not 0 < len(sequence) <= MAX_SITES:
                    raise QdistError(f"{places[-1]} has {len(sequence)} letters; give 1 to {MAX_SITES}.")
                names.append(name)
                sequences.append(sequence)
        sites = max(map(len, sequences))
        space = hints.space or RecordSpace(
            vocabulary=Alphabet.of(sequences, hints.letters), geometry=Geometry(sites=sites, edges=chain_edges(sites))
        )
        assert space.alphabet
        return Records(space, [space.alphabet.encode(sequences, space.sites, places)], np.zeros((1, 0)), names=names)


class Fasta(_Sequences):
    endings = (".fasta", ".fa", ".fna", ".faa", ".fas", ".afa")

    def parse(self, path: Path) -> list[tuple[str, str]]:
        entries: list[tuple[str, list[str]]] = []
        for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
            if line.startswith(">"):
                entries.append((line[1:].strip(), []))
            elif line.startswith((";", "#")):
                continue
            elif entries:
                entries[-1][1].extend(line.split())
            elif len(line) > 9 and not set(line.upper()) - set("ACGTUN-."):  # any other text up here is a title
                raise QdistError(f"{path}, line {number}: letters come before any name; put a '>name' line above them.")
        return [(name, "".join(parts)) for name, parts in entries]

    def write(self, path: Path, records: Records) -> None:
        if not (alphabet := records.space.alphabet):
            raise QdistError("FASTA holds sequences, and these records are shots of qubits; export them as .npz.")
        rows = (record for group in records.records for record in group[:])
        lines = (
            line
            for n, row in enumerate(rows)
            for line in [f">seq{n}", *wrap(alphabet.decode(row), 80, break_on_hyphens=False)]
        )
        write_file(path, "\n".join(lines) + "\n")


class Stockholm(_Sequences):
    endings = (".sto", ".stk", ".sth", ".stockholm")

    def parse(self, path: Path) -> list[tuple[str, str]]:
        lines = list(enumerate(map(str.split, read_text(path).splitlines()), 1))
        headers = [number for number, words in lines if "".join(words).upper().startswith("#STOCKHOLM")]
        if len(headers) != 1:
            raise QdistError(f"{path} has {len(headers)} '# STOCKHOLM 1.0' lines; give a file with one alignment.")
        parts, closed = defaultdict(list), False
        for number, words in lines[headers[0] :]:
            closed |= words == ["//"]
            if words and words != ["//"] and not words[0].startswith("#"):
                if len(words) != 2 or closed:
                    raise QdistError(f"{path}, line {number}: expected a name and its letters, before '//'; mend it.")
                parts[words[0]].append(words[1])
        if not closed:
            raise QdistError(f"{path} does not end with '//', so it may be cut short; copy it again.")
        entries = [(name, "".join(pieces)) for name, pieces in parts.items()]
        for name, sequence in entries:
            if len(sequence) != len(entries[0][1]):
                raise QdistError(
                    f"{path}: {name!r:.40} has {len(sequence)} columns and {entries[0][0]!r:.40} has "
                    f"{len(entries[0][1])}; an alignment needs all alike."
                )
        return entries
