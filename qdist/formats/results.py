"""Properties with their errors, in memory and as .npz, .json or .csv."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qdist.errors import QdistError
from qdist.files import write_arrays, write_file
from qdist.shadows.properties import Estimates, Properties, value_names

ENDINGS = (".npz", ".json", ".csv")
ErrorKind = Literal["statistical", "sampling-only", "sampling and model"]
_MEANING = {
    "statistical": "one standard error of the measured shots",
    "sampling-only": "sampling error only: these are a model's samples, and its own error is not included "
    "(`qdist predict` includes it)",
    "sampling and model": "one standard error, with both sampling and model error",
}


@dataclass(frozen=True, eq=False)
class Results(Mapping[str, np.ndarray]):
    """Arrays by name, one row a condition: `results["correlation"]`, `results["correlation_error"]`, …"""

    arrays: Estimates
    conditions: np.ndarray
    condition_names: list[str]
    properties: Properties
    error_kind: ErrorKind
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def rows(self) -> Iterator[tuple[int, str, str, float, float]]:
        """(condition, property, what it is of, value, error), with each pair once."""
        for name in value_names(self.arrays):
            for condition, (values, errors) in enumerate(zip(self[name], self[f"{name}_error"], strict=True)):
                for index, label in self._labels(name):
                    yield condition, name, label, float(values[index]), float(errors[index])

    def write(self, path: Path) -> None:
        ending = check_ending(path)
        if ending == ".csv":
            write_file(path, self._csv())
            return
        arrays = self.arrays | {
            "conditions": self.conditions,
            "condition_names": np.array(self.condition_names, str),
            "error_kind": np.array(self.error_kind),
            "notes": np.array(self.notes, str),
        }
        for name, key in (("observables", "observable_names"), ("entropies", "subsystems")):
            if name in arrays:
                arrays[key] = np.array([label for _, label in self._labels(name)], str)
        write_named_arrays(path, arrays)

    def __str__(self) -> str:
        lines = []
        if self.properties.all_pairs or len(self.conditions) * len(self._labels(value_names(self.arrays)[0])) > 40:
            for name in value_names(self.arrays):
                errors = self[f"{name}_error"]
                typical = np.median(errors[errors > 0]) if (errors > 0).any() else np.nan
                lines.append(f"{name} {self[name].shape}: typical error {typical:.2g}")
        else:
            for condition, name, label, value, error in self.rows():
                what = f"S2({label})" if name == "entropies" else f"<{label:.60}>"
                lines.append(f"condition {condition}: {what} = {value:.5g} ± {error:.2g}")
        if unknown := sum(int(np.isnan(self[name]).sum()) for name in value_names(self.arrays)):
            lines.append(f"{unknown:,} values are NaN: too few shots measured the bases that they need")
        return "\n".join([*lines, f"error bars: {_MEANING[self.error_kind]}", *self.notes])

    def _labels(self, name: str) -> list[tuple[Any, str]]:
        if name == "observables":
            return list(enumerate(map(str, self.properties.observables)))
        if name == "entropies":
            return [(n, " ".join(map(str, sites))) for n, sites in enumerate(self.properties.subsystems)]
        sites = range(self[name].shape[1])
        if self[name].ndim == 2:
            return [(i, str(i)) for i in sites]
        return [((i, j), f"{i} {j}") for i in sites for j in sites[i + 1 :]]

    def _csv(self) -> str:
        # With many conditions a row, such as all the couplings, only the row's number is repeated.
        shown = len(self.condition_names) if len(self.condition_names) <= 8 else 0
        outside = self.arrays.get("outside_training_range")
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        header = [
            "condition",
            *map(as_text, self.condition_names[:shown]),
            "property",
            "of",
            "value",
            "error",
            "error_kind",
        ]
        writer.writerow(header if outside is None else [*header, "outside_training_range"])
        for condition, name, label, value, error in self.rows():
            row = [condition, *self.conditions[condition, :shown], name, as_text(label), value, error, self.error_kind]
            writer.writerow(row if outside is None else [*row, bool(outside[condition])])
        return text.getvalue()


def write_named_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """As .npz or .json."""
    if check_ending(path) == ".npz":
        write_arrays(path, arrays)
    else:
        write_file(path, json.dumps({name: _json_ready(array) for name, array in arrays.items()}, allow_nan=False))


def check_ending(path: Path) -> str:
    if path.suffix.lower() not in ENDINGS:
        raise QdistError(f"--out {path.name} has no known ending; end it with {', '.join(ENDINGS)}.")
    return path.suffix.lower()


def as_text(cell: str) -> str:
    """A spreadsheet would take such a cell for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _json_ready(array: np.ndarray) -> Any:
    return (np.where(~np.isfinite(array), None, array) if array.dtype.kind == "f" else array).tolist()  # type: ignore[call-overload]
