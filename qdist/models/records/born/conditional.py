"""The conditional Born machine: a network maps the conditions to a matrix product state of the qubits.

The likelihood of a shot is exact, and so is every property, which is read from the state with no sampling.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from qdist.errors import QdistError
from qdist.models.base import matrices_named
from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch
from qdist.models.records.born.axial import AxialTensors
from qdist.models.records.born.free import FreeTensors
from qdist.models.records.born.machine import BornMachine
from qdist.models.records.born.symmetric import SymmetricTensors, ladder_size
from qdist.models.records.chain_network import ChainNetwork
from qdist.mps.conditioning import Mixture
from qdist.mps.likelihood import rank_one_log_weights
from qdist.mps.members import Member
from qdist.mps.noisy_likelihood import noisy_log_weights
from qdist.mps.sparse_likelihood import SparseTensors
from qdist.properties.asked import Properties
from qdist.properties.states import Depolarised, PairState, State
from qdist.schema.pairs import isotropic_paulis
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings

_LONGEST_PURE_LADDER, _LONGEST_MIXED_LADDER = 130, 16
"""Bond dimensions. A total spin S needs about S², and past these the tensors with no symmetry are the faster."""
_OF_THE_STATE = {"symmetry", "bond", "purification", "depolarised"}
_WHOLE_IN_A_SMALL_BOND = 5  # sites


class BornSettings(Settings):
    symmetry: Literal["su2", "axial", "none"] = "none"
    bond: int = Field(16, ge=2, le=256)
    purification: int = Field(1, ge=1, le=8)
    """The size of each site's traced-out leg, without `su2`."""
    mixture: int = Field(2, ge=1, le=256)
    """How many states the first bond mixes, without `su2`: a multiplet, or a broken symmetry's images."""
    spin: float = Field(0, ge=0, le=16, multiple_of=0.5)
    """The highest total spin that the state may have, with `su2`; 0 for the lowest alone."""
    depolarised: bool = False
    """Whether each member also learns a depolarising channel, which makes any small probability positive."""
    members: int = Field(6, ge=2, le=64)
    """Of the ensemble. Their mean is the prediction, and their spread shapes the error bars."""
    width: int = Field(32, ge=2, le=1024)
    depth: int = Field(3, ge=0, le=16)
    channels: int = Field(16, ge=1, le=256)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.symmetry != "none" and self.purification > 1:
            raise ValueError("model.purification needs model.symmetry=none")
        return self


class ConditionalBorn(BornMachine):
    settings_type = BornSettings
    settings: BornSettings
    bras: Tensor | None

    def __init__(self, space: RecordSpace, settings: BornSettings) -> None:
        super().__init__(space, settings)
        sites, members, width = space.sites, settings.members, settings.width
        by_site = not (space.geometry.is_chain and "relabelling" in space.symmetries and space.geometry.conditions)
        self.network = ChainNetwork(space, members, width, settings.depth, settings.channels)
        self.head: SymmetricTensors | FreeTensors
        if settings.symmetry == "su2":
            highest = round(2 * settings.spin)
            self.head = SymmetricTensors(sites, members, width, settings.bond, highest, by_site or highest > 0)
        elif settings.symmetry == "axial":
            self.head = AxialTensors(sites, members, width, settings.bond, by_site)
        else:
            legs = settings.bond, settings.purification, settings.mixture
            self.head = FreeTensors(sites, members, width, *legs, by_site)
        self.augment = SpinRotations(space)
        self.noise_logit = nn.Parameter(torch.full((members,), -0.3)) if settings.depolarised else None
        is_pure = settings.purification == 1 and not settings.depolarised
        self.register_buffer("bras", _bras(space) if is_pure else None, persistent=False)

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        spin, is_pure = space.survey.total_spin or 0, "noiseless" in space.symmetries
        has_rank_one = not space.survey.has_missing and _bras(space) is not None
        fits = ladder_size(round(2 * spin)) <= (_LONGEST_PURE_LADDER if has_rank_one else _LONGEST_MIXED_LADDER)
        symmetry = given.get("symmetry", "su2" if "su2" in space.symmetries and fits else "none")
        if symmetry == "su2" and "su2" not in space.symmetries:
            raise QdistError("model.symmetry=su2 needs a dataset that declares it; leave it out.")
        if symmetry == "axial" and not space.geometry.is_chain:
            raise QdistError("model.symmetry=axial needs a chain; leave it out.")
        whole = 2 ** min(space.sites // 2 + 1, 8)  # no state of so few sites needs more
        chosen: dict[str, Any] = {"symmetry": symmetry}
        if symmetry == "su2" and shots * space.sites < 2e6:  # a larger network would learn the shot noise
            chosen |= {"depth": 2, "members": 8}
        if symmetry == "axial":
            return chosen | {"bond": min(12, whole), "depolarised": not is_pure, "members": 6, "width": 24}
        # A mixture of all total spins can stand in for the channel, which would cost D³ on so long a ladder.
        if is_pure or (spin and symmetry == "su2" and has_rank_one):
            chosen["bond"] = min(32 if symmetry == "su2" else 12, whole)
        else:  # a mixed state costs D³ a site, where a pure one costs D²
            chosen |= {"bond": min(12, whole)} if symmetry == "su2" else {"bond": min(6, whole), "purification": 2}
            chosen |= {"depolarised": True, "members": 4}
        if spin and symmetry == "su2":
            chosen["spin"] = min(spin, 16)
        elif spin:
            chosen["mixture"] = chosen["bond"]
        return chosen

    @classmethod
    def varieties(cls, space: RecordSpace, given: Overrides) -> dict[str, Overrides]:
        if _OF_THE_STATE & {key.lower() for key in given} or "su2" in space.symmetries:
            return {}
        found: dict[str, Overrides] = {"axial symmetry": {"symmetry": "axial"}} if space.survey.is_axial else {}
        if "noiseless" in space.symmetries:
            found["no symmetry"] = {}
        else:
            found["a small bond with purification"] = {}
            if space.sites > _WHOLE_IN_A_SMALL_BOND:
                found["a large bond with local noise"] = {"bond": 12, "purification": 1}
        return found if len(found) > 1 else {}

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: BornSettings, shots: int) -> Overrides:
        fast = settings.symmetry == "su2" and not settings.depolarised
        # The noise of a step falls with the tokens in it, so a short chain takes more shots at once.
        groups = int(np.clip(800 // space.sites, 8, 32)) if fast else 8
        steps = int(
            np.clip(600 * (shots * space.sites / 1e6) ** 0.53, 400, 2000) if fast else np.clip(shots // 50, 400, 1000)
        )
        sizes = {"steps": steps, "batch": 64 * int(np.clip(shots // 256, 1, groups)), "group": 64}
        return sizes | {"learning_rate": 0.01, "weight_decay": 0.01, "average": 0.98, "validate_every": steps // 16}

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        self.network.features.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return matrices_named(self, "up.", "down.", "hidden.", "output.", "anisotropy.")

    def loss(self, batch: Batch) -> Tensor:
        """The members' own negative log-likelihoods: they never see each other, so that they stay independent."""
        is_relabelled = self.settings.symmetry == "none" and not self.space.has_local_bases
        records = self.augment(batch) if is_relabelled else batch.records
        if not self.training:
            return -self.member_log_probabilities(batch.conditions, records, batch.tokens).mean(0)
        stretch: Tensor | float = 1
        if self.space.scaled.any():  # what is learned at one energy then serves the others
            stretch = (2 * batch.noise.uniform(self.settings.members).T.reshape(-1, 1) - 1).exp()
        # Each shot goes to half of the members, always the same half, so that their spread shows shot noise too.
        members = torch.arange(self.settings.members, device=records.device)
        place = (batch.keys + members[:, None, None] * 0x9E3779B1) % (1 << 31)
        drawn = (place * place % 2147483629).argsort(0) < len(members) // 2
        losses = -self.member_log_probabilities(batch.conditions, records, batch.tokens, stretch, drawn)
        return (losses * drawn).sum(0) / (len(members) // 2)

    def member_log_probabilities(
        self,
        conditions: Tensor,
        records: Tensor,
        on_host: np.ndarray | None = None,
        stretch: Tensor | float = 1,
        wanted: Tensor | None = None,
    ) -> Tensor:
        """log p (E, G, S) of records (G, S, L) under each member; at least of those that are `wanted` (E, G, S).

        `on_host` are the records before any relabelling, as `Batch.tokens` gives them.
        """
        head, members = self.head, self.settings.members
        on_host = records.cpu().numpy() if on_host is None else on_host
        with torch.autocast(conditions.device.type, enabled=False):  # a product of L rounded tensors drifts
            tensors = head(self.network(conditions, stretch))
            full = head.full(tensors)
            if self.bras is not None and MISSING not in on_host:
                bras, repeated = torch.view_as_complex(self.bras), records.repeat(members, 1, 1)
                weights = rank_one_log_weights(full, bras, repeated, head.mixture)
            else:
                effects = (self.effects_of(records, on_host) * self._damping()[:, None, None, None]).flatten(0, 1)
                full = full.dense() if isinstance(full, SparseTensors) else full
                weights = noisy_log_weights(full, effects, head.bonds, None if wanted is None else wanted.flatten(0, 1))
            return (weights - head.log_norms(tensors)[:, None]).view(members, *records.shape[:2])

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        members = self.member_log_probabilities(batch.conditions, batch.records, batch.tokens)
        return np.log(len(members)) - members.logsumexp(0)

    def mixture(self, conditions: Tensor) -> Mixture:
        states = self.head.states(self.head(self.network(conditions[None])))
        return Mixture.even(states, np.array(list(map(self.space.measurement.effects, self._kept()))))

    def members(self, conditions: Tensor) -> list[Member]:
        states = self.head.states(self.head(self.network(conditions[None])))
        return [Member(state, 1 / len(states), kept=kept) for state, kept in zip(states, self._kept(), strict=True)]

    def read_out(self, conditions: Tensor, properties: Properties) -> dict[str, np.ndarray]:
        tensors = self.head(self.network(conditions[None]))
        states: Sequence[State]
        is_singlet = self.settings.symmetry == "su2" and not self.settings.spin
        if isinstance(self.head, SymmetricTensors) and is_singlet and properties.need_only_pairs:
            states = [PairState(isotropic_paulis(matrix)) for matrix in self.head.ensemble(tensors).correlations()]
        else:
            states = self.head.states(tensors)
        return properties.of_states(list(map(Depolarised, states, self._kept())), self.space)

    def _kept(self) -> list[float]:
        return self._damping()[:, 1].tolist()

    def _damping(self) -> Tensor:
        """The channel's factor on I, X, Y and Z (E, 4)."""
        kept = self.network.bonds.new_ones(self.settings.members)
        if self.noise_logit is not None:
            kept = 1 - torch.sigmoid(10 * self.noise_logit)  # scaled, so that it can cross decades in a short run
        return torch.stack([torch.ones_like(kept), kept, kept, kept], 1)


def _bras(space: RecordSpace) -> Tensor | None:
    """⟨e| (L, K, 2, 2), as pairs of real numbers, if all shots share their effects and each is some |e⟩⟨e|."""
    if space.has_local_bases:
        return None
    values, vectors = np.linalg.eigh(space.measurement.effects())
    bras = torch.tensor(np.sqrt(values[..., 1:]) * vectors[..., 1].conj(), dtype=torch.complex64)
    return torch.view_as_real(bras) if values[..., 0].max() < 1e-9 else None
