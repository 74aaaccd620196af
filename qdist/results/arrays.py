"""Named arrays as a result: a mapping in memory, and .npz, .json or .csv on disk."""

import json
import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import atomic, write_arrays, write_csv
from qdist.outputs import PathLike, output_file
from qdist.storage import locate

if TYPE_CHECKING:
    from pandas import DataFrame

ENDINGS = (".npz", ".json", ".csv")
_ROOM = 950
_ROWS_SHOWN = 20


class NamedArrays(Mapping[str, np.ndarray]):
    arrays: dict[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    @abstractmethod
    def about(self) -> dict[str, Any]:
        """What an .npz or .json file says besides the arrays."""

    @abstractmethod
    def table(self) -> Iterable[Sequence[Any]]:
        """A .csv file's header, and then its rows."""

    @abstractmethod
    def described(self, room: int) -> str:
        """As text of about so many characters at most."""

    def __repr__(self) -> str:
        return self.described(_ROOM)[:_ROOM]

    def _repr_html_(self) -> str:
        from pandas import DataFrame

        header, *rows = islice(self.table(), 1 + _ROWS_SHOWN + 1)
        more = "<p>and more: see <code>to_pandas()</code></p>" if len(rows) > _ROWS_SHOWN else ""
        table = DataFrame(rows[:_ROWS_SHOWN], columns=header).to_html(index=False, max_cols=16)
        return f"{table}{more}<pre>{escape(self.described(0))}</pre>"

    def write(self, path: str | os.PathLike[str]) -> None:
        """As .npz, .json or .csv, by the ending."""
        path = locate(path)
        ending, arrays = check_ending(path), self.arrays | {name: np.array(v) for name, v in self.about().items()}
        if ending == ".npz":
            write_arrays(path, arrays)
        elif ending == ".json":
            _write_json(path, arrays)
        else:
            write_csv(path, self.table())

    def to_pandas(self) -> "DataFrame":
        """The table that a .csv file would hold."""
        from pandas import DataFrame

        header, *rows = self.table()
        return DataFrame(rows, columns=header)


def results_file(out: PathLike | None, overwrite: bool, *inputs: Any) -> Path | None:
    """Where a result may be written, checked before the work for it is done."""
    if out is None:
        return None
    check_ending(path := output_file(out, overwrite, inputs))
    return path


def check_ending(path: Path) -> str:
    if path.suffix.lower() not in ENDINGS:
        raise QdistError(f"--out {path.name} has no known ending; end it with {', '.join(ENDINGS)}.")
    return path.suffix.lower()


def _write_json(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """A row at a time where an array is large, since Python's numbers take ten times its memory."""

    def pieces(array: np.ndarray) -> Iterator[str]:
        if array.ndim < 2 or array.size <= 10_000 or array.dtype.kind == "c":
            yield json.dumps(_json_ready(array), allow_nan=False)
            return
        for number, row in enumerate(array):
            yield ", " if number else "["
            yield from pieces(row)
        yield "]"

    with atomic(path) as stream:
        for number, (name, array) in enumerate(arrays.items()):
            stream.write(f"{', ' if number else '{'}{json.dumps(name)}: ".encode())
            stream.writelines(map(str.encode, pieces(array)))
        stream.write(b"}")


def _json_ready(array: np.ndarray) -> Any:
    if array.dtype.kind == "c":
        return {"real": _json_ready(array.real), "imaginary": _json_ready(array.imag)}
    return (np.where(~np.isfinite(array), None, array) if array.dtype.kind == "f" else array).tolist()  # type: ignore[call-overload]
