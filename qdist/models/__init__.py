"""The models, and the one table of their names."""

from typing import TYPE_CHECKING, overload

from qdist.extensions import look_up
from qdist.schema.maps import MapSpace
from qdist.schema.space import RecordSpace

if TYPE_CHECKING:
    from qdist.models.maps.base import MapModel
    from qdist.models.records.base import RecordModel

MODELS = {
    "born": "qdist.models.records.born.conditional:ConditionalBorn",
    "masked-diffusion": "qdist.models.records.masked:MaskedDiffusion",
    "graph": "qdist.models.records.graph:GraphRegressor",
    "rnn": "qdist.models.records.rnn:Rnn",
    "rbf": "qdist.models.records.kernels:RbfRegressor",
    "ntk": "qdist.models.records.kernels:NtkRegressor",
    "lasso": "qdist.models.records.lasso:LassoRegressor",
    "quadim": "qdist.models.records.quadim.model:Quadim",
    "transformer": "qdist.models.records.transformer:Transformer",
}
SEQUENCE_MODELS = MODELS | {"born": "qdist.models.records.born.sequences:SequenceBorn"}
MAP_MODELS = {
    "lindblad": "qdist.models.maps.lindblad.model:Lindblad",
    "swin": "qdist.models.maps.swin.model:Swin",
    "unet": "qdist.models.maps.unet:Unet",
    "extrapolate": "qdist.models.maps.extrapolate:Extrapolate",
}


@overload
def model_class(name: str, space: RecordSpace) -> "type[RecordModel]": ...
@overload
def model_class(name: str, space: MapSpace) -> "type[MapModel]": ...
def model_class(name: str, space: RecordSpace | MapSpace) -> type:
    from qdist.models.maps.base import MapModel
    from qdist.models.records.base import RecordModel

    if isinstance(space, MapSpace):
        return look_up("model of maps", name, MAP_MODELS, MapModel)
    return look_up("model", name, SEQUENCE_MODELS if space.alphabet else MODELS, RecordModel)


def default_model(space: RecordSpace | MapSpace) -> str:
    """A matrix product state follows a chain; on a wider graph it would need bonds too large."""
    if isinstance(space, MapSpace):
        return "lindblad" if space.hamiltonian else "swin"
    return "born" if space.geometry.is_chain or space.sites <= 8 or space.alphabet else "masked-diffusion"
