"""Models of sequences against a dataset's test split."""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpy as np

from qdist.inference.drawing import cut_into_stretches, records_in, work_on_blocks
from qdist.inference.loaded import ModelShots
from qdist.inference.prediction import Predictor
from qdist.progress import progress
from qdist.reports.page import Page
from qdist.reports.plots import draw
from qdist.reports.sequences import LetterCounts, sequence_figure
from qdist.shards.dataset import RecordDataset
from qdist.shards.manifest import Block, Split


def compare_sequence_models(predictors: Mapping[str, Predictor], dataset: RecordDataset, samples: int) -> Page:
    def counts_of(split: Split) -> LetterCounts:
        return reduce(add, (LetterCounts.of(records, dataset.space.tokens) for _, records in dataset.blocks(split)))

    states, tested = list(dataset.manifest.splits["test"]), dataset.shots("test").sum()
    data, blocks = counts_of("test"), cut_into_stretches([[samples]] * len(states))
    drawn = {}
    for name, predictor in predictors.items():
        loaded = predictor.loaded
        source = ModelShots(loaded, dataset.conditions_for(loaded.space)[states], loaded.settings.seed)
        counted = work_on_blocks(source, _counts, blocks, predictor.workers)
        drawn[name] = reduce(add, progress(counted, f"sample {name}", "block", total=len(blocks), delay=1))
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
        draw(lambda: sequence_figure(drawn, data), {name: one.run.metrics for name, one in predictors.items()}),
    )


def _counts(source: ModelShots, stretch: Block) -> LetterCounts:
    return reduce(
        add, (LetterCounts.of(records, source.loaded.space.tokens) for _, records in records_in(source, stretch))
    )
