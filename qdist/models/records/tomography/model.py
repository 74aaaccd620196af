"""Maximum-likelihood tomography of one mixed state, as an ensemble of purified matrix product states."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from pydantic import Field
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from qdist.errors import QdistError
from qdist.models.base import SizedByFit
from qdist.models.records.base import Batch
from qdist.models.records.born.machine import BornMachine
from qdist.models.records.tomography.ansatz import Ansatz, Shape
from qdist.models.records.tomography.fitting import fitted, log_likelihoods
from qdist.models.records.tomography.likelihood import Likelihood
from qdist.models.records.tomography.search import Search
from qdist.mps.conditioning import Mixture
from qdist.mps.members import Member
from qdist.mps.state import Mps
from qdist.progress import progress
from qdist.properties.asked import Properties
from qdist.schema.axes import distinct_settings
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings

_SEARCH_WORK, _MEMBERS_WORK = 90, 70
"""At an `effort` of 1, as `Likelihood.work` counts it."""
_TOKENS_SEARCHED = 600_000
_HELD_OUT = 0.2
_MANY_SETTINGS = 50


class TomographySettings(Settings):
    members: int = Field(8, ge=2, le=64, multiple_of=2)
    """Each is fitted to half of the settings, and the next to the other half."""
    most_bond: int = Field(32, ge=1, le=64)
    effort: float = Field(1, gt=0, le=1000)
    """A factor on the most work that the fit may take. It counts operations, and not seconds."""


class Tomography(SizedByFit, BornMachine):
    settings_type = TomographySettings
    settings: TomographySettings
    shapes: Tensor
    trials: Tensor

    def __init__(self, space: RecordSpace, settings: TomographySettings) -> None:
        """Its arrays hold the fit to all shots and then the members, and take their sizes from the fit."""
        super().__init__(space, settings)
        self.tensors = nn.Parameter(torch.zeros(0, 2), requires_grad=False)
        self.noise = nn.Parameter(torch.zeros(0, space.sites + 1, 5), requires_grad=False)
        self.register_buffer("shapes", torch.zeros(0, 3, dtype=torch.long))
        self.register_buffer("trials", torch.zeros(0, 4))  # each shape that was tried, and its held-out loss
        self.register_buffer("is_cut_short", torch.tensor(False))

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: TomographySettings, shots: int) -> Overrides:
        """It holds out shots of its own to choose its size, so those of the run only check it."""
        return {"validation": float(np.clip(500 / shots, 0.03, 0.1))}

    @classmethod
    def default_folds(cls, space: RecordSpace, shots: int, states: int) -> int:
        if states > 1:
            raise QdistError(f"tomography fits one state, and these are {states}; use --model born, or import one.")
        return 0

    def fit_shots(self, records: np.ndarray, rng: np.random.Generator) -> None:
        units, settings = _units(records, self.space), self.settings
        lots = (rng.permutation(units.max() + 1)[units] + 0.5) / (units.max() + 1)
        share = _TOKENS_SEARCHED * max(settings.effort, 1) / records.size
        # The likelihoods have threads of their own, which the libraries' idle ones would slow.
        with threadpool_limits(1), progress(None, "fit", "state", total=1 + settings.members, delay=2) as bar:
            searches = [self._search(records, lots, min(share, 1), rng)]
            best, everything = searches[0].best(), Likelihood(self.space, records)
            if share < 0.7:
                searches.append(self._search(records, lots, 1, rng))
                best = searches[1].grown(searches[0], best)
            passes = 1.5 + settings.members / 2
            steps = 1 + int(_MEMBERS_WORK * settings.effort / passes / everything.work(best.shape))
            fits = [fitted(best.ansatz, everything, min(3 * steps // 2, 300)).ansatz]
            bar.update()
            for half in islice(_halves(records, units, rng), settings.members):
                fits.append(fitted(fits[0].with_some_noise(), Likelihood(self.space, half), min(steps, 200)).ansatz)
                bar.update()
        self._keep(fits, searches)

    def _search(self, records: np.ndarray, lots: np.ndarray, share: float, rng: np.random.Generator) -> Search:
        """On a `share` of the shots: those with the lowest `lots` (M,). No search fits what another holds out."""
        is_held = lots <= max(_HELD_OUT * share, lots.min())
        is_fitted = (lots > max(_HELD_OUT, lots.min())) & (lots < _HELD_OUT + (1 - _HELD_OUT) * share)
        shots, held_out = (Likelihood(self.space, records[chosen]) for chosen in (is_fitted, is_held))
        return Search(shots, held_out, self.settings.most_bond, _SEARCH_WORK * self.settings.effort, rng)

    def _keep(self, fits: list[Ansatz], searches: list[Search]) -> None:
        trials = [trial for search in searches for trial in search.trials]
        numbers = np.concatenate([tensor.ravel() for fit in fits for tensor in fit.tensors])
        self.load_state_dict(
            {
                "tensors": torch.view_as_real(torch.from_numpy(numbers)).float(),
                "noise": torch.from_numpy(np.array([fit.noise for fit in fits])).float(),
                "shapes": torch.tensor([fit.shape for fit in fits]),
                "trials": torch.tensor([[*trial.shape, -float(trial.held_out.mean())] for trial in trials]),
                "is_cut_short": torch.tensor(searches[-1].is_cut_short),
            }
        )

    @cached_property
    def fits(self) -> list[Ansatz]:
        numbers, found = torch.view_as_complex(self.tensors.detach().cpu().double()).numpy(), []
        for sizes, noise in zip(self.shapes.tolist(), self.noise.detach().cpu().double().numpy(), strict=True):
            shape, tensors = Shape(*sizes), []
            for legs in shape.legs(self.space.sites):
                tensor, numbers = np.split(numbers, [np.prod(legs)])
                tensors.append(tensor.reshape(legs))
            found.append(Ansatz(shape, tensors, noise))
        return found

    @cached_property
    def states(self) -> list[Mps]:
        """Of the members."""
        return [fit.state for fit in self.fits[1:]]

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        records = batch.records.flatten(0, 1).cpu().numpy().astype(self.space.token_type)
        shots = Likelihood(self.space, records)
        found = np.log(len(self.fits) - 1) - logsumexp([log_likelihoods(fit, shots) for fit in self.fits[1:]], 0)
        return torch.from_numpy(found).view(batch.records.shape[:2]).to(batch.records.device)

    def mixture(self, conditions: Tensor) -> Mixture:
        return Mixture.even(self.states, self.space.measurement.effects()[None])

    def members(self, conditions: Tensor) -> list[Member]:
        return [Member(state, 1 / len(self.states)) for state in self.states]

    def read_out(self, conditions: Tensor, properties: Properties) -> dict[str, np.ndarray]:
        """A fit mistakes some of each qubit's noise for the state's own, which adds up over many sites.

        Half of the shots give twice that bias, so it is taken out of wide values (Quenouille, 1956).
        """
        found = properties.of_states(self.states, self.space)
        if wide := tuple(item for item in properties.named if item.is_wide):
            for name, of_all in Properties(wide).of_states([self.fits[0].state], self.space).items():
                halves = found[name][:, is_wide := properties.wide_columns(name)]
                bias, deviations = halves.mean(0) - of_all, halves - halves.mean(0)
                widening = np.hypot(1, bias / 2 / deviations.std(0).clip(1e-12))
                found[name][:, is_wide] = of_all - bias + widening * deviations
        return found

    def extra_repr(self) -> str:
        if not len(self.shapes):
            return ""
        chosen, tried = self.fits[0].shape.described(self.space.sites), len(self.trials[:, :3].unique(dim=0))
        lines = [f"chose {chosen} among {tried} sizes, by the likelihood of held-out shots"]
        if self.is_cut_short:
            lines.append("a larger bond was left untried; raise model.effort or model.most_bond to try it")
        return "\n".join(lines)


def _units(records: np.ndarray, space: RecordSpace) -> np.ndarray:
    """Which shots (M,) stay together in a split. Those of one setting share its errors, if it is one of many."""
    if space.has_local_bases and (settings := distinct_settings(records)[1]).max() + 1 >= _MANY_SETTINGS:
        return settings
    return np.arange(len(records))


def _halves(records: np.ndarray, units: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A random half, the other half, and so on."""
    while True:
        in_first = rng.permutation(units.max() + 1)[units] % 2 == 0
        yield from (records[in_first], records[~in_first])
