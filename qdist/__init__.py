"""qdist learns quantum states from measurement data.

    data = qdist.import_data(records, conditions={"angle": angles})   # a Dataset
    run = qdist.train(data)                                           # a Run
    run.predict({"angle": [0.7]}, observables=["X0 X1"])              # Results

Each command is a function of the same name here. All of it loads on first use, so importing qdist is free.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qdist.errors import QdistError

if TYPE_CHECKING:
    from qdist.api import Run, train, trial
    from qdist.jobs.estimate import estimate
    from qdist.jobs.evaluate import evaluate
    from qdist.jobs.export import export
    from qdist.jobs.generate import generate
    from qdist.jobs.import_data import import_data
    from qdist.jobs.mitigate import mitigate
    from qdist.jobs.parameters import parameters
    from qdist.jobs.predict import predict
    from qdist.jobs.run import run
    from qdist.jobs.sample import sample
    from qdist.jobs.score import score
    from qdist.jobs.sweep import sweep
    from qdist.jobs.verify import verify
    from qdist.results.estimates import Results
    from qdist.schema.estimate import Estimate
    from qdist.shards.dataset import Dataset

__version__ = "0.3.0"
__all__ = [
    "Dataset",
    "Estimate",
    "QdistError",
    "Results",
    "Run",
    "estimate",
    "evaluate",
    "export",
    "generate",
    "import_data",
    "mitigate",
    "parameters",
    "predict",
    "run",
    "sample",
    "score",
    "sweep",
    "train",
    "trial",
    "verify",
]
_MODULES = {"Dataset": "shards.dataset", "Estimate": "schema.estimate", "Results": "results.estimates"}
_MODULES |= dict.fromkeys(["Run", "train", "trial"], "api")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"qdist.{_MODULES.get(name, f'jobs.{name}')}"), name)
    raise AttributeError(f"module 'qdist' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
