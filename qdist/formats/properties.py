"""Files that list observables or subsystems, one a line.

A line is as on the command line ('X0 Y1', '0,1,2'). A file that starts with the number of qubits alone is in the
layout of Huang, Kueng and Preskill's tool, where each line starts with its own length: '2 X 0 Y 1', '2 0 1'.
"""

from pathlib import Path

from qdist.errors import QdistError
from qdist.formats.text import split_lines
from qdist.schema.pauli import PauliSum


def read_observables(path: Path) -> list[PauliSum]:
    lines = _lines(path)
    counted = lines[0][1][0].isdecimal() and len(lines[0][1]) == 1
    observables = []
    for number, words in lines[counted:]:
        try:
            if counted:  # a trailing weight says how hard that tool should try, and is no coefficient
                size = int(words[0]) if words[0].isdecimal() else 0
                if not size or len(words) - 2 * size not in (1, 2):
                    raise QdistError("a line must be like '2 X 0 Y 1'.")
                words = [words[2 * k + 1] + words[2 * k + 2] for k in range(size)]
            observables.append(PauliSum.parse(" ".join(words)))
        except QdistError as error:
            raise QdistError(f"{path}, line {number}: {error}") from None
    if not observables:
        raise QdistError(f"{path} lists no observable; write one a line, as in 'X0 Y1'.")
    return observables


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
