"""Files that list observables or subsystems, one a line.

A line is as on the command line ('X0 Y1', '0,1,2'). A Hamiltonian that a library has printed may run over many lines.
A file that starts with the number of qubits alone is in the
layout of Huang, Kueng and Preskill's tool, where each line starts with its own length: '2 X 0 Y 1', '2 0 1'.
"""

import re
from pathlib import Path

from qdist.errors import QdistError
from qdist.files import read_text
from qdist.number_tables import split_lines
from qdist.schema.pauli import PauliSum
from qdist.schema.terms import NUMBER

_WEIGHT_CELL = re.compile(rf"^([-+]?{NUMBER})\s*[,;|]\s*(?=[IXYZixyz])")
_UNFINISHED = ("+", "-", "*", "@", ":")


def read_observables(path: Path) -> list[PauliSum]:
    lines = _lines(path)
    is_counted = lines[0][1][0].isdecimal() and len(lines[0][1]) == 1
    listed = lines[1:] if is_counted else _operators(path)
    observables = []
    for number, written in listed:
        try:
            observables.append(PauliSum.parse(written if isinstance(written, str) else _counted(written)))
        except QdistError as error:
            raise QdistError(f"{path}, line {number}: {error}") from None
    if not observables:
        raise QdistError(f"{path} lists no observable; write one a line, as in 'X0 Y1'.")
    return observables


def _counted(words: list[str]) -> str:
    """A trailing weight says how hard that tool should try, and is no coefficient."""
    size = int(words[0]) if words[0].isdecimal() else 0
    if not size or len(words) - 2 * size not in (1, 2):
        raise QdistError("a line must be like '2 X 0 Y 1'.")
    return " ".join(words[2 * k + 1] + words[2 * k + 2] for k in range(size))


def _operators(path: Path) -> list[tuple[int, str]]:
    """The text of each, with the number of its first line."""
    operators: list[tuple[int, list[str]]] = []
    depth, previous = 0, ""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        line = line.partition("#")[0].strip()
        if depth <= 0 and not re.search(r"[(\[]", line):  # perhaps a spreadsheet's row: a weight, and a product
            line = _WEIGHT_CELL.sub(r"\1 ", line.replace('"', "").strip(",;| \t"))
        if not line:
            previous = previous if depth > 0 or previous.endswith(_UNFINISHED) else ""
            continue
        # PennyLane starts each further term of a sum with "+ ". A list of signed observables starts every line so.
        is_further_term = line.startswith("+ ") and previous and re.search(r"[(\[]|\bI$", line + previous)
        if depth > 0 or previous.endswith(_UNFINISHED) or is_further_term:
            operators[-1][1].append(line)
        elif line.startswith("+") and operators and not operators[0][1][0].startswith(("+", "-")):
            raise QdistError(
                f"{path}, line {number} starts with +, so it may be an observable or a term of the one above; remove "
                "the +, or move it to the end of the line above."
            )
        else:
            operators.append((number, [line]))
        depth, previous = depth + sum(map(line.count, "([")) - sum(map(line.count, ")]")), line
    return [(number, " ".join(lines)) for number, lines in operators]


def read_subsystems(path: Path, sites: int) -> list[str]:
    lines = _lines(path)
    counted = lines[0][1] == [str(sites)]  # no site has that number
    for number, words in lines[1:] if counted else ():
        if words[0] != str(len(words) - 1):
            raise QdistError(f"{path}, line {number}: the first number must count the sites after it, as in '2 0 1'.")
    if not lines[counted:]:
        raise QdistError(f"{path} lists no subsystem; write one a line, as in '0,1,2'.")
    return [",".join(words[counted:]) for _, words in lines[counted:]]


def _lines(path: Path) -> list[tuple[int, list[str]]]:
    lines = [(number, words) for number, words, _ in split_lines(path)]
    if not lines:
        raise QdistError(f"{path} is empty; write one entry a line.")
    return lines
