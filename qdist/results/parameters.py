"""A model's Hamiltonian and noise as a result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qdist.results.arrays import NamedArrays
from qdist.results.cavity import flat_keys
from qdist.schema.parameters import Physics, Quantities

if TYPE_CHECKING:
    from qdist.reports.plots import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Parameters(NamedArrays):
    """`terms` and `coefficients`, `noise_terms` and `noise_rates`; each of the numbers with `_error`, `_identified`."""

    physics: Physics

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        found: dict[str, np.ndarray] = {}
        for names, values, part in self._parts:
            found |= {names: np.array(part.names, str), values: part.estimate.value}
            found |= {f"{values}_error": part.estimate.error, f"{values}_identified": part.identified}
        if self.physics.magnitudes_error is not None:
            found["magnitudes_error"] = self.physics.magnitudes_error
        return found | flat_keys(self.physics.calibration)

    @property
    def _parts(self) -> list[tuple[str, str, Quantities]]:
        return [
            ("terms", "coefficients", self.physics.coefficients),
            ("noise_terms", "noise_rates", self.physics.rates),
        ]

    def about(self) -> dict[str, Any]:
        return {"notes": np.array(self.physics.notes, str)}

    def table(self) -> Iterator[Sequence[Any]]:
        yield ["kind", "term", "value", "error", "identified"]
        for _, kind, part in self._parts:
            for row in zip(part.names, part.estimate.value, part.estimate.error, part.identified, strict=True):
                yield [kind, *row]
        for name, estimate in self.physics.calibration.items():
            yield ["calibration", name, estimate.value, estimate.error, True]

    def described(self, room: int) -> str:
        notes = [f"note: {note}" for note in self.physics.notes]
        most, lines = max(0, room - sum(map(len, notes)) - 200) // 100, []
        for _, kind, part in self._parts:
            sizes = np.abs(part.estimate.value)
            shown = np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])
            if len(sizes):
                lines.append(
                    f"{kind.replace('_', ' ')}: {np.count_nonzero(sizes):,} of {len(sizes):,} are not 0, and "
                    f"{np.count_nonzero(~part.identified):,} are not identified"
                )
            for n in shown.tolist():
                lines.append(f"  {part.names[n]:16.40} {part.estimate[n]!r}{'' if part.identified[n] else '  (open)'}")
        lines += [f"{name}: {estimate!r}" for name, estimate in self.physics.calibration.items()]
        return "\n".join(lines + notes)

    def __str__(self) -> str:
        return self.described(3000)

    def plot(self) -> "Figure":
        """The coupling matrix, and the rates."""
        from qdist.reports.parameter_plots import parameters_figure
        from qdist.reports.plots import styled

        return styled(parameters_figure, self.physics)
