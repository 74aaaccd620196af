"""A run's model, loaded once in each process that uses it."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.models.capabilities import FitsShots, FitsTimes, Generates, HasMarginals, HasState, Horizon, ReadsOut
from qdist.pool import Needs, map_on_pool
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.seeds import Stream, stream
from qdist.settings import Settings
from qdist.training.runs import WEIGHTS, RecordRun

if TYPE_CHECKING:
    from torch import Tensor

    from qdist.mps.distribution import Distribution
    from qdist.mps.members import Member
    from qdist.mps.state import Mps


class DrawSettings(Settings):
    sampler: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Changes to the model's `sampler` settings."""
    bfloat16: bool | None = None
    """By default, where the hardware has it."""
    seed: int = Field(0, ge=0)
    sites: int | None = Field(None, ge=2)
    """Another chain length than the one trained on."""


@dataclass(frozen=True, eq=False)
class LoadedModel:
    run: RecordRun
    settings: DrawSettings = DrawSettings()  # noqa: RUF009 (it is frozen)
    drawn: dict[bytes, np.ndarray] | None = field(default=None, repr=False)
    """For a job with many questions: the samples so far, by their row of conditions, to be used again."""

    def __reduce__(self) -> Any:
        """A Ray actor loads its own."""
        return LoadedModel, (RecordRun(self.run.path, self.run.config), self.settings)

    @cached_property
    def model(self) -> Any:
        return self.run.load_model(self.settings.sampler, self.settings.sites)

    @property
    def space(self) -> RecordSpace:
        return self.run.space.resized(self.settings.sites or self.run.space.sites)

    @property
    def reads_out(self) -> bool:
        return isinstance(self.model, ReadsOut)

    @property
    def horizon(self) -> Horizon | None:
        """Of a model that follows a law of motion."""
        return self.model.horizon if issubclass(self.run.config.model_class, FitsTimes) else None

    @cached_property
    def device(self) -> Any:
        """The model moves there when it first works, so a process that only hands work out leaves its GPU alone."""
        from qdist.devices import default_device

        self.model.to(device := default_device())
        return device

    @property
    def needs(self) -> Needs:
        return Needs(reads=(self.run.path / WEIGHTS,), classes=(self.run.config.model_name,))

    def tensor(self, conditions: np.ndarray) -> "Tensor":
        import torch

        return torch.tensor(conditions, dtype=torch.float32, device=self.device)

    def require_generative(self) -> None:
        if not isinstance(self.model, Generates):
            raise QdistError(
                "a regressor has no samples or likelihood; use predict, or a generative model such as born."
            )

    def distribution(self, conditions: np.ndarray) -> "Distribution":
        if not isinstance(self.model, HasMarginals):
            raise QdistError("templates, orders and conditionals need exact marginals; train with --model born.")
        return self.model.distribution(conditions)

    @property
    def state_at(self) -> "Callable[[np.ndarray], Mps] | None":
        """One member's state for a row of conditions, if it was fitted to find even what few shots show.

        A network may miss a coherence altogether, and shots that look only along its state would then miss it too.
        """
        return (lambda row: self.members(row)[0].noisy_state) if isinstance(self.model, FitsShots) else None

    def members(self, conditions: np.ndarray) -> "list[Member]":
        import torch

        if not isinstance(self.model, HasState):
            raise QdistError(f"{self.run.config.model_name} holds no quantum state; train with --model born.")
        with torch.inference_mode():
            return self.model.members(self.tensor(conditions))


@dataclass(frozen=True, eq=False)
class ModelShots:
    """A model that draws any block of any of these conditions.

    A `template` (L,) with unknown tokens, or an `order` of sites, needs a Born machine.
    """

    loaded: LoadedModel
    conditions: np.ndarray
    seed: int
    template: np.ndarray | None = None
    order: Sequence[int] = ()

    def started(self) -> Self:
        self.loaded.tensor(self.conditions[0])
        return self

    def map[Item, T](
        self, work: Callable[[Self, Item], T], items: Sequence[Item], workers: int | None, *, is_small: bool
    ) -> Generator[T, None, None]:
        """On the pool or, for a small job that asks for no workers, in this process."""
        if workers is None and is_small:
            yield from map(partial(work, self), items)
        else:
            yield from map_on_pool(self.started, work, items, workers, self.loaded.needs)

    def shots(self, condition: int, start: int, count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Raw shots, which are misread and lost as the machine's are."""
        rng, readout = stream(self.seed, Stream.SAMPLES, condition, start), self.loaded.model.space.readout
        records = self._complete_shots(self.conditions[condition], count, rng)
        if readout and readout.is_lossy:
            lossy = readout.with_loss(records, rng)
            records = lossy if self.template is None else np.where(self.template == MISSING, lossy, records)
        return records, {}

    def _complete_shots(self, row: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        import torch

        from qdist.devices import has_bfloat16, precision

        loaded, device, space = self.loaded, self.loaded.device, self.loaded.model.space.as_drawn
        if self.template is not None or self.order:
            return loaded.distribution(row).sample(count, rng, self.template, self.order)
        bfloat16 = has_bfloat16(device) if loaded.settings.bfloat16 is None else loaded.settings.bfloat16
        generator = torch.Generator(device).manual_seed(int(rng.integers(1 << 62)))
        with torch.inference_mode(), precision(device, bfloat16):
            drawn = loaded.model.sample(loaded.tensor(row), count, generator)
        if drawn.shape != (count, space.sites):
            raise QdistError(
                f"the model's sample() returned shape {tuple(drawn.shape)}; it must return (shots, sites)."
            )
        records = space.check_records(drawn.cpu().numpy(), "the model's sample")
        return space.alphabet.closed(records) if space.alphabet else records
