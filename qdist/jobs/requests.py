"""The PROPERTIES and the FILE that `estimate` and `predict` take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qdist.formats.arrays import check_ending
from qdist.formats.properties import read_observables, read_subsystems
from qdist.formats.targets import read_target
from qdist.jobs.outputs import PathLike, output_file
from qdist.schema.pauli import PauliSum
from qdist.shadows.properties import Properties

Observables = str | Sequence[str | PauliSum | Path]
"""Pauli sums such as '0.5 Z0 Z1 - X2'. A `Path` stands for those that the file lists."""
Subsystems = Sequence[str | Sequence[int] | Path]
"""Lists of sites. A `Path` stands for those that the file lists."""
Parts = Sequence[str | Sequence[Sequence[int]]]
"""Pairs of subsystems, such as '0,1:2' or ([0, 1], [2])."""


def requested(
    observables: Observables,
    subsystems: Subsystems,
    mutual: Parts,
    densities: Sequence[str | Sequence[int]],
    fidelities: Any,
    sites: int,
) -> Properties:
    sums: list[str | PauliSum] = []
    for observable in [observables] if isinstance(observables, str) else observables:
        sums += read_observables(observable) if isinstance(observable, Path) else [observable]
    groups: list[str | Sequence[int]] = []
    for subsystem in subsystems:
        groups += read_subsystems(subsystem, sites) if isinstance(subsystem, Path) else [subsystem]
    targets = [
        read_target(given, sites) for given in (fidelities if isinstance(fidelities, list | tuple) else [fidelities])
    ]
    mutual, densities = ([one] if isinstance(one, str) else one for one in (mutual, densities))  # type: ignore[assignment]
    return Properties.checked(sums, groups, sites, mutual=mutual, densities=densities, targets=targets)


def results_file(out: PathLike | None, overwrite: bool) -> Path | None:
    if out is None:
        return None
    check_ending(path := output_file(out, overwrite))
    return path
