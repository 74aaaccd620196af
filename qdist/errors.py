"""The one error that qdist raises for input that the user can mend."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class QdistError(Exception):
    """One line that says what is wrong, where, and the remedy."""


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> QdistError:
    """The error for a name that is not in its table, with the nearest one suggested."""
    names = sorted(known)
    close = get_close_matches(name.lower(), names, n=1)
    hint = f" did you mean {close[0]!r}?" if close else ""
    return QdistError(f"unknown {kind} {name!r};{hint} Choose from {', '.join(names)}{otherwise}.")


def some_of(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers[:10])) + (", …" if len(numbers) > 10 else "")


def first_line(error: BaseException) -> str:
    """A library's reason for failing, cut to fit inside a one-line error."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


def file_fault(error: OSError) -> str:
    return f"{error.filename or 'a file'}: {error.strerror or error}; mend that, and repeat the command."
