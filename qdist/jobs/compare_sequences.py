"""Models of sequences against a dataset's test split."""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpy as np
from tqdm.auto import tqdm

from qdist.jobs.drawing import DrawSettings, ModelShots, cut_into_blocks, work_on_blocks
from qdist.reports.page import Page
from qdist.reports.plots import draw
from qdist.reports.sequences import LetterCounts, sequence_figure
from qdist.shards.manifest import Block, Split
from qdist.shards.reader import Dataset
from qdist.training.runs import Run


def compare_sequence_models(
    runs: Mapping[str, Run], dataset: Dataset, samples: int, settings: DrawSettings, workers: int | None
) -> Page:
    def counts_of(split: Split) -> LetterCounts:
        return reduce(add, (LetterCounts.of(records, dataset.space.tokens) for _, records in dataset.blocks(split)))

    states, tested = list(dataset.manifest.splits["test"]), dataset.shots("test").sum()
    data, blocks = counts_of("test"), cut_into_blocks([[samples]] * len(states))
    drawn = {}
    for name, run in runs.items():
        counted = work_on_blocks(run, dataset.conditions_for(run.space)[states], settings, _counts, blocks, workers)
        drawn[name] = reduce(add, tqdm(counted, desc=f"sample {name}", total=len(blocks), unit="block", delay=1))
    baselines = {}
    if dataset.shards("train"):
        training = counts_of("train")
        independent = -(data.singles[:, :-1] * np.log(training.probabilities(0.5))).sum() / tested
        baselines = {
            "training sequences": training.errors_against(data),
            "independent sites": {"nll": float(independent)},
        }
    return Page(
        f"Sequences of {dataset.space.sites} sites, with {dataset.space.vocabulary}; {tested:,} for testing.",
        [
            "Each row sets a model's samples beside the test sequences. A perfect model would scatter as much as the "
            "training sequences do. Sites that pair in a fold show as short anti-diagonal lines."
        ],
        {name: counts.errors_against(data) | {"samples": samples} for name, counts in drawn.items()},
        baselines,
        {},
        draw(lambda: sequence_figure(drawn, data), {name: run.metrics for name, run in runs.items()}),
    )


def _counts(source: ModelShots, block: Block) -> LetterCounts:
    return LetterCounts.of(source.shots(block.condition, block.start, block.shots)[0], source.model.space.tokens)
