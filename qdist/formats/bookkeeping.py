"""Signs that a column keeps books, and is no condition of the state.

None of them decides alone: `row_columns` and `job_columns` weigh them against what the shots show.
"""

import re
from collections.abc import Sequence

import numpy as np

from qdist.errors import QdistError
from qdist.formats.quantities import plain_number
from qdist.formats.rows import Rows

_COUNTERS = {"index", "idx", "id", "nr", "row", "unnamed", "job", "run", "repeat", "repetition", "trial", "batch"}
_COUNTERS |= {
    "shot",
    "shots",
    "total",
    "uuid",
    "note",
    "notes",
    "comment",
    "comments",
    "remark",
    "remarks",
    "user",
    "status",
}
_CLOCKS = re.compile(r"stamp|\bdate|created|elapsed|taken|wall ?(time|clock)|runtime|\bexec|queue|\b[cq]pu\b")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?:\d\d:\d\d.*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def sounds_like_bookkeeping(rows: Rows, name: str) -> bool:
    """By its name, or by cells that are dates. A counter has no fractions, so `modulation_index` is none."""
    words = re.sub(r"[^a-z]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    cells = set(rows[name])
    if _CLOCKS.search(words) or all(map(_STAMP.fullmatch, cells)):
        return True
    return bool(_COUNTERS.intersection(words.split())) and not any(plain_number(cell) % 1 > 0 for cell in cells)


def counts_up(values: np.ndarray) -> bool:
    """Whether its distinct values are consecutive whole numbers."""
    distinct = np.unique(values)
    return bool((distinct % 1 == 0).all() and (np.diff(distinct) == 1).all())


def is_swept(values: np.ndarray) -> bool:
    """Whether three or more distinct values come in order, in equal steps or ratios, as someone would set them."""
    _, firsts = np.unique(values, return_index=True)
    visited = values[np.sort(firsts)]
    if len(visited) < 3 or not np.isfinite(visited).all():
        return False
    scales = [visited, np.log(visited)] if visited.min() > 0 else [visited]
    return any(np.ptp(np.diff(scale)) <= 0.02 * abs(scale[1] - scale[0]) for scale in scales)


def cannot_tell(where: str, name: str, why: str, others: Sequence[str]) -> QdistError:
    without, with_it = ",".join(others) or "none", ",".join([*others, name])
    if len(with_it) > 80:
        return QdistError(f"{where}: {name!r:.40} {why}; name the conditions to keep with columns=.")
    return QdistError(
        f"{where}: {name!r} {why}; give columns={without} to leave it out, or columns={with_it} if it is a condition."
    )
