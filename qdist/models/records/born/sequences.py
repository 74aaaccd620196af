"""The Born machine for sequences: an isometric matrix product state, and a POVM that embeds the letters."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.errors import QdistError
from qdist.models.records.base import Batch
from qdist.models.records.born.clusters import start_from_clusters
from qdist.models.records.born.machine import BornMachine
from qdist.mps.conditioning import Mixture
from qdist.mps.likelihood import log_weights
from qdist.mps.members import Member
from qdist.mps.state import Mps
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings

_MAX_PARAMETERS = 2 * 10**8
_PAPER = {
    "embedding": "trainable",
    "physical": 4,
    "bond": 40,
    "field": "complex",
    "members": 1,
    "mutation": 0,
    "start": "random",
}


class SequenceSettings(Settings):
    preset: Literal["tuned", "paper"] = "tuned"
    embedding: Literal["one-hot", "trainable"] = "one-hot"
    """A trainable effect has full rank, which costs D³ a site where one-hot costs D²."""
    physical: int | None = Field(None, ge=1, le=64)
    """The physical dimension of the trainable embedding; by default the number of letters."""
    bond: int = Field(4, ge=1, le=512)
    field: Literal["real", "complex"] = "real"
    members: int = Field(1, ge=1, le=8192)
    """The model is a mixture of so many machines: one state whose tensors have that many diagonal blocks."""
    mutation: float = Field(0.01, ge=0, lt=1)
    """The chance that a training letter is redrawn at random, so that unseen variants keep some probability."""
    start: Literal["clusters", "random"] = "clusters"


class SequenceBorn(BornMachine):
    settings_type = SequenceSettings
    settings: SequenceSettings

    def __init__(self, space: RecordSpace, settings: SequenceSettings) -> None:
        super().__init__(space, settings)
        trainable, parts = settings.embedding == "trainable", 1 + (settings.field == "complex")
        self.physical = physical = (settings.physical if trainable else None) or space.tokens
        shape = (settings.members, space.sites, settings.bond, physical, settings.bond, parts)
        self.cores = nn.Parameter(torch.randn(shape) / (physical * settings.bond * parts) ** 0.5)
        self.logits = nn.Parameter(torch.zeros(settings.members))
        self.embedding = nn.Parameter(torch.randn(space.tokens * physical, physical, parts)) if trainable else None

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        if space.geometry.conditions:
            raise QdistError("born takes sequences without conditions only; use --model transformer.")
        if given.get("preset") == "paper":
            return _PAPER
        if given.get("embedding") == "trainable" or "physical" in given:
            return {"embedding": "trainable", "bond": 16}
        if "bond" in given:
            return {}
        # Families hold near copies, which many small blocks describe far better than one large one.
        return {"members": int(np.clip(shots // 4, 1, min(1024, 600_000 // (space.sites * space.tokens))))}

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: SequenceSettings, shots: int) -> Overrides:
        size = 2 * settings.members * space.sites * settings.bond**2 * (settings.physical or space.tokens)
        if size > _MAX_PARAMETERS:
            raise QdistError(
                f"this machine has {size:,} numbers, past the limit of {_MAX_PARAMETERS:,}; lower model.bond."
            )
        steps, batch = (60, 128) if settings.members > 64 else (600, 128)
        if settings.start == "random":
            steps *= 4
        # The gradient of an amplitude near zero is huge and rare; a large epsilon keeps Adam from chasing it.
        optimizer = {"optimizer": "adamw", "learning_rate": 3e-3, "epsilon": 1e-3, "weight_decay": 0, "clip": 0}
        checks = {"average": 0.9, "validation": 0.05, "validate_every": steps // 12, "log_every": 5}
        return {"steps": steps, "batch": batch, "group": 64, **optimizer, **checks}

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        if self.settings.start == "random":
            return
        tokens, physical, settings = self.space.tokens, self.physical, self.settings
        start, self.logits.data = start_from_clusters(
            torch.from_numpy(records).long(), tokens, settings.members, settings.bond
        )
        # The start is made for one-hot letters, so the embedding starts close to them too.
        letters = (
            torch.eye(tokens, physical) if physical >= tokens else torch.linalg.qr(torch.randn(tokens, physical))[0]
        )
        self.cores.data *= 0.003
        self.cores.data[..., 0] += torch.einsum("elakb,kd->eladb", start, letters)
        _canonicalise(_numbers(self.cores.data))
        if self.embedding is not None:
            self.embedding.data *= 0.03
            blocks = self.embedding.data.view(tokens, physical, physical, -1)[..., 0]
            blocks[:, 0] += letters
            blocks[:, tokens:, tokens:] += torch.eye(max(0, physical - tokens))

    def loss(self, batch: Batch) -> Tensor:
        records, shape = batch.records, batch.records.shape[1:]
        assert self.space.alphabet
        letters = len(self.space.alphabet.letters)
        redrawn = (batch.noise.uniform(*shape) < self.settings.mutation * self.training) & (records < letters)
        records = torch.where(redrawn, (letters * batch.noise.uniform(*shape)).long(), records)
        return self.negative_log_likelihood(replace(batch, records=records))

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        with torch.autocast(batch.records.device.type, enabled=False):
            # The contraction starts at its right end, which must be the start of the sequence.
            tensors = self._isometries().flip(1).permute(0, 1, 4, 3, 2)
            records, bras = batch.records.flatten(0, 1).flip(1)[None], None
            lost = torch.from_numpy(batch.tokens == MISSING).flatten(0, 1).flip(1)
            if self.embedding is None:
                bras = torch.eye(self.physical, dtype=tensors.dtype, device=records.device).expand(
                    self.space.sites, -1, -1
                )
            members = log_weights(tensors, records, self._site_effects, bras, lost, self.settings.bond)
        return -(members + self.logits.log_softmax(0)[:, None]).logsumexp(0).view(batch.records.shape[:2])

    def mixture(self, conditions: Tensor) -> Mixture:
        tensors = list(self._isometries(torch.float64).transpose(0, 1).contiguous().cpu().numpy())
        # The first site starts from one bond vector, and the last one's bond is traced out.
        tensors[0] = tensors[0][:, :1]
        tensors[-1] = tensors[-1].reshape(*tensors[-1].shape[:2], -1, 1)
        effects = self._site_effects(torch.float64)
        return Mixture(tensors, effects.cpu().numpy(), self.logits.double().log_softmax(0).cpu().numpy())

    def members(self, conditions: Tensor) -> list[Member]:
        mixture = self.mixture(conditions)
        states = (Mps(tensors) for tensors in zip(*mixture.tensors, strict=True))
        return [
            Member(state, weight, self.physical)
            for state, weight in zip(states, np.exp(mixture.log_weights), strict=True)
        ]

    def _isometries(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """(E, L, D, d, D) with Σ_s A_s A_s† = I (the paper's Eq. 5), so that no norm is ever computed."""
        cores = _numbers(self.cores.to(dtype))
        return _orthonormal_rows(cores.flatten(-2)).view(cores.shape)

    def _site_effects(self, dtype: torch.dtype = torch.float32) -> Tensor:
        return self._effects(dtype).expand(1, self.space.sites, -1, -1, -1)

    def _effects(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """(K, d, d): the paper's Eq. 3, M_k = Q_k† Q_k for the blocks Q_k of a QR decomposition."""
        if self.embedding is None:
            projectors = torch.eye(self.physical, dtype=dtype, device=self.cores.device).diag_embed()
            return _numbers(F.pad(projectors[..., None], (0, self.cores.shape[-1] - 1)))
        blocks = torch.linalg.qr(_numbers(self.embedding.to(dtype)))[0].unflatten(0, (self.space.tokens, -1))
        return blocks.mH @ blocks


def _canonicalise(cores: Tensor) -> None:
    """Make the tensors (E, L, D, d, D) isometries in place, and keep their state."""
    rest = torch.eye(cores.shape[2], dtype=cores.dtype).expand(len(cores), -1, -1)
    for tensor in cores.unbind(1)[::-1]:
        q, r = torch.linalg.qr((tensor @ rest[:, None]).flatten(2).mT)
        tensor.copy_(q.mT.reshape(tensor.shape))
        rest = r.mT / torch.linalg.matrix_norm(r, keepdim=True)


def _numbers(parts: Tensor) -> Tensor:
    """DeepSpeed takes no complex parameters, so they are kept as pairs."""
    return torch.view_as_complex(parts) if parts.shape[-1] == 2 else parts[..., 0]


def _orthonormal_rows(matrices: Tensor) -> Tensor:
    """The Q of a QR decomposition with a positive diagonal in R, by way of Cholesky's, which is faster."""
    factor = torch.linalg.cholesky_ex(matrices @ matrices.mH, check_errors=matrices.is_cpu).L  # a check waits for a GPU
    return torch.linalg.solve_triangular(factor, matrices, upper=False)
