"""The models, and the one table of their names."""

from typing import TYPE_CHECKING

from qdist.extensions import look_up

if TYPE_CHECKING:
    from qdist.models.records.base import RecordModel

MODELS = {"quadim": "qdist.models.records.quadim.model:Quadim"}
DEFAULT_MODEL = "quadim"


def model_class(name: str) -> "type[RecordModel]":
    from qdist.models.records.base import RecordModel

    return look_up("model", name, MODELS, RecordModel)
