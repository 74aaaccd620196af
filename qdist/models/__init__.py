"""The models, and the one table of their names."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from qdist.extensions import look_up
from qdist.schema.conditions import time_column
from qdist.schema.maps import MapSpace
from qdist.schema.space import RecordSpace

MODELS = {
    "born": "qdist.models.records.born.conditional:ConditionalBorn",
    "tomography": "qdist.models.records.tomography.model:Tomography",
    "dynamics": "qdist.models.records.dynamics.model:Dynamics",
    "masked-diffusion": "qdist.models.records.masked:MaskedDiffusion",
    "lattice": "qdist.models.records.lattice.model:Lattice",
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
_SMALL_REGISTER = 14
_MOST_FOR_PAIRS = 64  # sites; past them a network with features for every pair takes too long


def model_class(name: str, space: RecordSpace | MapSpace) -> Any:
    if isinstance(space, MapSpace):
        return look_up("model of maps", name, MAP_MODELS, resolve_name("qdist.models.maps.base:MapModel"))
    table = SEQUENCE_MODELS if space.alphabet else MODELS
    return look_up("model", name, table, resolve_name("qdist.models.records.base:ModelOfRecords"))


def default_model(space: RecordSpace | MapSpace, states: int, *, is_tuned: bool = False) -> tuple[str, str]:
    """Its name, and why. `is_tuned` says that settings were given which only a trained network has."""
    if isinstance(space, MapSpace):
        return ("lindblad", "the Hamiltonian is known") if space.hamiltonian else ("swin", "no Hamiltonian is given")
    if space.alphabet:
        return "born", "these are sequences"
    is_chain, has_all_bases = space.geometry.is_chain, space.povm.basis is None
    fits_a_chain = is_chain or space.sites <= _SMALL_REGISTER or space.has_local_bases
    if states == 1 and has_all_bases and fits_a_chain and not is_tuned and "su2" not in space.symmetries:
        return "tomography", "there is one state"
    # A matrix product state follows a chain; on a wider graph it would need bonds too large.
    if is_chain or space.sites <= 8:
        return "born", "the sites form a chain" if is_chain else "there are few sites"
    if space.povm.basis:
        return "lattice", "the sites form no chain, and are read in one basis"
    if space.has_local_bases and space.sites <= _SMALL_REGISTER + 2:
        return "born", "the shots are in local bases"
    if space.has_local_bases or space.sites > _MOST_FOR_PAIRS:
        return "lattice", "there are many sites, which form no chain"
    return "masked-diffusion", "the sites form no chain"


def may_be_dynamics(space: RecordSpace | MapSpace, conditions: np.ndarray) -> bool:
    """Whether a fit of `dynamics` to these training conditions (N, p) could prove itself, in a few minutes."""
    if isinstance(space, MapSpace) or (column := time_column(space.geometry.condition_names)) is None:
        return False
    hamiltonians = len(np.unique(np.delete(conditions, column, 1), axis=0))
    is_small = hamiltonians <= (32 if space.sites <= 6 else 4) and len(np.unique(conditions, axis=0)) <= 400
    return is_small and len(np.unique(conditions[:, column])) >= 3
