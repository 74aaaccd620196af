"""Which rows of a table of counts came from one job."""

import numpy as np

_FEWEST_SHOTS = 50
"""Of a job. Shorter blocks of rows are more likely to be single shots in their order, or a shuffled table."""


def histogram_numbers(settings: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """A number for each row, which rises where the setting changes or an outcome comes again."""
    numbers, number, current, seen = [], -1, None, set[int]()
    for setting, outcome in zip(settings.tolist(), outcomes.tolist(), strict=True):
        if setting != current or outcome in seen:
            number, current, seen = number + 1, setting, set()
        seen.add(outcome)
        numbers.append(number)
    return np.array(numbers)


def jobs_in_table(settings: np.ndarray, outcomes: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """Each row's job, if the table shows them. `settings` tell states apart too.

    In a table sorted by outcome or by count, neighbouring rows are no job; all rows of a setting then stand for one.
    """
    blocks = histogram_numbers(settings, outcomes)
    totals = np.bincount(blocks, counts)
    if np.median(np.bincount(blocks)) >= 2 and np.quantile(totals, 0.1) >= _FEWEST_SHOTS:
        return blocks
    return settings if counts.mean() >= 5 else None


def thinned(starts: list[np.ndarray], most: int = 100_000) -> list[np.ndarray]:
    """Each state's first shots of jobs, with neighbouring jobs joined until there are about so many in all."""
    step = -(-sum(len(own) - 1 for own in starts) // most) or 1
    return [own[::step] for own in starts]
