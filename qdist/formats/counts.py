"""A table of `basis`, `outcome` and `count`, with qubit 0 on the left."""

from itertools import chain
from pathlib import Path

from qdist.formats.arrays import write_csv
from qdist.formats.base import Format, Hints, Records
from qdist.formats.strings import counted, from_rows
from qdist.formats.tables import find_header, read_table


class Counts(Format):
    endings = (".csv", ".tsv")

    def recognises(self, path: Path) -> bool:
        return super().recognises(path) or (self.is_text(path) and bool(find_header(path, ["outcome"])))

    def read(self, path: Path, hints: Hints) -> Records:
        return from_rows(read_table(path, ["outcome"]), hints, path)

    def write(self, path: Path, records: Records) -> None:
        records.require_pauli("counts", named_states=True)
        states = zip(records.records, records.conditions.tolist(), strict=True)
        rows = (
            [basis, outcome.replace("?", "L"), count, *values]
            for shots, values in states
            for basis, outcome, count in counted(shots)
        )
        write_csv(path, chain([["basis", "outcome", "count", *records.space.geometry.condition_names]], rows))
