"""Searching shots for what a model gets wrong, and saying so in a sentence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from qdist.errors import QdistError
from qdist.inference.audit import Audit
from qdist.inference.loaded import LoadedModel
from qdist.models.capabilities import HasState
from qdist.properties.asked import Properties
from qdist.reports.page import Verdict
from qdist.schema.space import RecordSpace
from qdist.shadows.kept import KeptShots
from qdist.shadows.search import suspects
from qdist.shards.dataset import RecordDataset
from qdist.shards.manifest import Split
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.misfits import FALSE_ALARMS, TOLERANCE, Misfit, clearest_misfit
from qdist.uncertainty.neighbours import directions

_STRINGS_TIMES_STATES = 3000
_MOST_ON_A_LINE = 256
_MOST_TOKENS = 1 << 24


@dataclass(frozen=True)
class Finding:
    misfit: Misfit
    columns: Columns
    conditions: np.ndarray
    """Of the states that were compared."""
    is_asked: bool = False

    def __str__(self) -> str:
        misfit = self.misfit
        what = "the values of all pairs" if misfit.column is None else self.columns.label(misfit.column)
        if misfit.is_scatter:
            return f"it misses {what} by {misfit.model:.2g} r.m.s., where their noise is {misfit.noise:.2g}"
        digits = max(2, 1 - int(np.floor(np.log10(misfit.noise))))
        model, shots, noise = (f"{value:.{min(digits, 6)}f}" for value in (misfit.model, misfit.shots, misfit.noise))
        return f"it has {what} = {model}{self._where()}, where they give {shots} ± {noise}"

    def _where(self) -> str:
        names, rows = self.columns.space.geometry.condition_names, self.conditions[self.misfit.rows]
        if not 0 < len(names) <= 3:
            return f" on average over {len(rows)} states" if len(rows) > 1 else " in one state" * bool(names)
        spans = zip(names, rows.min(0), rows.max(0), strict=True)
        places = [f"{name} = {low:.6g}" + f" to {high:.6g}" * bool(high > low) for name, low, high in spans]
        return f"{' on average' * (len(rows) > 1)} at {', '.join(places)}"


def shots_in(dataset: RecordDataset, split: Split, space: RecordSpace, most_states: int) -> KeptShots:
    """With their conditions as a model of `space` takes them."""
    named = replace(dataset, conditions=dataset.conditions_for(space))
    rows = named.comparable_conditions()[named.shots(split) > 0]
    if len(rows) <= _MOST_ON_A_LINE or directions(rows) != 1:
        return KeptShots.of(named, split, most_states=most_states, most_tokens=_MOST_TOKENS)
    shots = KeptShots.of(named, split, most_tokens=_MOST_TOKENS)
    return shots.reduced(_MOST_ON_A_LINE, is_line=True).reduced(most_states)


def judge(
    name: str, audit: Audit, loaded: LoadedModel, dataset: RecordDataset, asked: Properties
) -> tuple[Verdict, Finding | None]:
    """Of the model itself, before `predict` corrects it; with the clearest misfit."""
    findings = [
        finding
        for model, shots in _trials(audit, loaded, dataset)
        for finding in _search(audit, model, shots, dataset.space, asked)
    ]
    if not findings:
        return Verdict(None, f"The shots measure nothing that could check {name}.", 1, 0), None
    # What was asked for by name has half of the false alarms to itself, however many other looks there are.
    families = [[f for f in findings if f.is_asked == is_asked] for is_asked in (False, True)]
    looks, clearest = sum(f.misfit.looks for f in findings), [_clearest(family) for family in families if family]
    chance, worst = min(clearest, key=lambda pair: (pair[0], -pair[1].misfit.score))
    if (chance := min(1, chance * len(clearest))) < FALSE_ALARMS:
        return Verdict(False, f"{name} is NOT consistent with the shots: {worst}.", chance, looks), worst
    sentence = (
        f"{name} is consistent with the held-out shots: none of {looks:,} looks finds it clearly off by more than "
        f"{TOLERANCE / 2:.1%} of a value's range."
    )
    return Verdict(True, sentence, chance, looks), worst


def _clearest(findings: list[Finding]) -> tuple[float, Finding]:
    """With the chance that all their looks find as much in a right model."""
    worst = max(findings, key=lambda finding: finding.misfit.score)
    return worst.misfit.chance(sum(finding.misfit.looks for finding in findings)), worst


def _trials(audit: Audit, loaded: LoadedModel, dataset: RecordDataset) -> Iterator[tuple[LoadedModel, KeptShots]]:
    """Shots that a model was fitted to cannot vouch for it, but they can refute it, and they are the most."""
    run, has_test = loaded.run, bool(dataset.shards("test"))
    most = int(np.clip(10**6 // loaded.space.sites**2, 4, 256))
    if has_test:
        yield loaded, shots_in(dataset, "test", loaded.space, most)
    if run.config.dataset_sha256 != dataset.sha256 or loaded.space.sites != run.space.sites:
        return
    if not audit.is_scattered or not has_test:
        yield loaded, shots_in(dataset, "train", loaded.space, min(most, 32) if audit.is_scattered else most)
    if not has_test:
        for check in audit.checks if audit.is_scattered else [loaded]:
            yield check, KeptShots.without_jobs(check.run.seen.held_conditions, check.run.seen.held_records)


def _search(
    audit: Audit, loaded: LoadedModel, shots: KeptShots, space: RecordSpace, asked: Properties
) -> Iterator[Finding]:
    # A read-out by the chain rule doubles its work with each site.
    longest = space.sites if isinstance(loaded.model, HasState) or not loaded.reads_out else 8 if space.is_pauli else 4
    short, long = suspects(shots, space, int(np.clip(_STRINGS_TIMES_STATES // len(shots), 100, 1000)), longest)
    questions = [(Properties(), 0), *([] if asked.all_pairs else [(asked, 0)])]
    questions += [(Properties().beside(found.strings), found.looks) for found in (short, long) if found.strings]
    for properties, chosen_from in questions:
        columns = Columns(space, properties)
        try:
            compared = audit.compare(loaded, shots, columns)
        except QdistError:
            if not chosen_from:
                raise
            continue  # a regressor, or a user's read-out, need not know long strings
        if misfit := clearest_misfit(compared, columns, chosen_from):
            yield Finding(misfit, columns, shots.conditions, bool(asked.named) and properties is asked)
