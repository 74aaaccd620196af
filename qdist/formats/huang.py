"""The text of Huang, Kueng and Preskill's tool: the number of qubits, then a shot a line, as in `Z 1 X -1 Y 1`."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from qdist.errors import QdistError
from qdist.files import atomic, text_lines
from qdist.formats.base import Format, Hints, Records, pauli_records
from qdist.formats.spool import CHUNK_TOKENS, Spooled, check_size, chunks
from qdist.schema.povm import MISSING

_BLANKS = b' \t,;|"\r\n+'
_SHOT = re.compile(rb"([XYZI](-?1|\?))+")
_LIKE_A_SHOT = re.compile(rb"([XYZ]-?[01]){2}")
_WORDS = [b"X 1", b"X -1", b"Y 1", b"Y -1", b"Z 1", b"Z -1", b"I ?"]
_TOKENS = np.full(1 << 16, 254, np.uint8)  # by a site's two bytes, with - for -1
_TOKENS[np.frombuffer(b"X1X-Y1Y-Z1Z-X?Y?Z?I?", np.uint16)] = [*range(6), *[MISSING] * 4]


def _bare(text: str) -> bytes:
    return text.encode().upper().replace(b"1.0", b"1").translate(None, _BLANKS)


def _start(path: Path) -> tuple[int, bytes, bytes] | None:
    """The number of the first shot's line, that shot, and the last line before it that is not blank."""
    before = b""
    for number, line in enumerate(map(_bare, islice(text_lines(path), 50)), 1):
        # A first shot with a fault in it is no title.
        if _SHOT.fullmatch(line) or _LIKE_A_SHOT.match(line) or (before.isdigit() and line[:1] in (b"X", b"Y", b"Z")):
            return number, line, before
        before = line or before
    return None


class Huang(Format):
    endings = (".txt",)

    def recognises(self, path: Path) -> bool:
        return bool(
            self.is_text(path)
            and (start := _start(path))
            and (_SHOT.fullmatch(start[1]) or _LIKE_A_SHOT.match(start[1]))
        )

    def read(self, path: Path, hints: Hints) -> Records:
        if not (start := _start(path)):
            raise QdistError(f"{path} has no shot like 'Z 1 X -1' in its first lines; check the file and --format.")
        number, shot, before = start
        sites = int(before[:12]) if before.isdigit() else len(shot.replace(b"-", b"")) // 2
        check_size(1, sites, path)
        shots, lines = Spooled(hints.spool), islice(text_lines(path), number - 1, None)
        while some := list(islice(lines, CHUNK_TOKENS // (4 * sites + 16))):
            text = "\0".join("" if line.startswith("#") else line for line in some)
            bare = _bare(text).replace(b"-1", b"-").split(b"\0")
            lengths = np.fromiter(map(len, bare), int, len(bare))
            if not (wrong := (lengths != 0) & (lengths != 2 * sites)).any():
                tokens = _TOKENS[np.frombuffer(b"".join(bare), np.uint16)].reshape(-1, sites)
                wrong[lengths > 0] = (tokens == 254).any(1)
            for row in np.flatnonzero(wrong)[:1]:
                raise QdistError(
                    f"{path}, line {number + row}: {some[min(row, len(some) - 1)].strip()!r:.50} is not a shot of "
                    f"{sites} qubits; give X, Y or Z and then 1 or -1 for each (? for a lost one)."
                )
            check_size(len(shots) + len(tokens), sites, path)
            shots.append(tokens)
            number += len(some)
        return pauli_records([shots], hints)

    def write(self, path: Path, records: Records) -> None:
        records.require_pauli("huang", one_state=True)
        with atomic(path) as stream:
            stream.write(b"%d\n" % records.space.sites)
            for shots in chunks(records.records[0]):
                words = np.array(_WORDS, object).take(shots, mode="clip")
                stream.writelines(b" ".join(row) + b"\n" for row in words.tolist())
