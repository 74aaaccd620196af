"""The models, and the one table of their names."""

from typing import TYPE_CHECKING

from qdist.extensions import look_up
from qdist.schema.space import RecordSpace

if TYPE_CHECKING:
    from qdist.models.records.base import RecordModel

MODELS = {
    "born": "qdist.models.records.born.conditional:ConditionalBorn",
    "quadim": "qdist.models.records.quadim.model:Quadim",
    "transformer": "qdist.models.records.transformer:Transformer",
}
SEQUENCE_MODELS = MODELS | {"born": "qdist.models.records.born.sequences:SequenceBorn"}


def model_class(name: str, space: RecordSpace) -> "type[RecordModel]":
    from qdist.models.records.base import RecordModel

    return look_up("model", name, SEQUENCE_MODELS if space.alphabet else MODELS, RecordModel)


def default_model(space: RecordSpace) -> str:
    """A matrix product state follows a chain; on a wider graph it would need bonds too large."""
    return "born" if space.geometry.is_chain or space.sites <= 8 else "quadim"
