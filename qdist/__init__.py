"""qdist learns quantum states from measurement data.

Each command is a function of the same name here. They load on first use, so importing qdist is free.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qdist.errors import QdistError

if TYPE_CHECKING:
    from qdist.jobs.estimate import estimate
    from qdist.jobs.evaluate import evaluate
    from qdist.jobs.export import export
    from qdist.jobs.generate import generate
    from qdist.jobs.import_data import import_data
    from qdist.jobs.mitigate import mitigate
    from qdist.jobs.predict import predict
    from qdist.jobs.run import run
    from qdist.jobs.sample import sample
    from qdist.jobs.score import score
    from qdist.jobs.sweep import sweep
    from qdist.jobs.train import train
    from qdist.jobs.trial import trial
    from qdist.jobs.verify import verify

__version__ = "0.3.0"
__all__ = [
    "QdistError",
    "estimate",
    "evaluate",
    "export",
    "generate",
    "import_data",
    "mitigate",
    "predict",
    "run",
    "sample",
    "score",
    "sweep",
    "train",
    "trial",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"qdist.jobs.{name}"), name)
    raise AttributeError(f"module 'qdist' has no attribute {name!r}")
