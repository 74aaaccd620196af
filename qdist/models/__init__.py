"""The models, and the one table of their names."""

from pkgutil import resolve_name
from typing import Any

from qdist.extensions import look_up
from qdist.schema.maps import MapSpace
from qdist.schema.space import RecordSpace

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


def model_class(name: str, space: RecordSpace | MapSpace) -> Any:
    if isinstance(space, MapSpace):
        return look_up("model of maps", name, MAP_MODELS, resolve_name("qdist.models.maps.base:MapModel"))
    table = SEQUENCE_MODELS if space.alphabet else MODELS
    return look_up("model", name, table, resolve_name("qdist.models.records.base:ModelOfRecords"))


def default_model(space: RecordSpace | MapSpace) -> str:
    """A matrix product state follows a chain; on a wider graph it would need bonds too large."""
    if isinstance(space, MapSpace):
        return "lindblad" if space.hamiltonian else "swin"
    return "born" if space.geometry.is_chain or space.sites <= 8 or space.alphabet else "masked-diffusion"
