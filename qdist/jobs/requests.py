"""The PROPERTIES and the FILE that `estimate` and `predict` take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qdist.formats.arrays import check_ending
from qdist.formats.operators import is_operator, observable_of
from qdist.formats.properties import read_observables, read_subsystems
from qdist.formats.targets import read_target
from qdist.jobs.outputs import PathLike, output_file
from qdist.schema.pauli import PauliSum
from qdist.shadows.properties import Properties

Observables = Any
"""One or several Pauli sums: text such as '0.5 Z0 Z1 - X2', or another library's operator. A `Path` is a file."""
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
    sums: list[PauliSum] = []
    for observable in [observables] if is_operator(observables) or isinstance(observables, Path) else observables:
        sums += read_observables(observable) if isinstance(observable, Path) else [observable_of(observable)]
    groups: list[str | Sequence[int]] = []
    for subsystem in subsystems:
        groups += read_subsystems(subsystem, sites) if isinstance(subsystem, Path) else [subsystem]
    targets = [
        read_target(given, sites) for given in (fidelities if isinstance(fidelities, list | tuple) else [fidelities])
    ]
    mutual, densities = ([one] if isinstance(one, str) else one for one in (mutual, densities))  # type: ignore[assignment]
    return Properties.checked(sums, groups, sites, mutual=mutual, densities=densities, targets=targets)


def results_file(out: PathLike | None, overwrite: bool, *inputs: Any) -> Path | None:
    if out is None:
        return None
    check_ending(path := output_file(out, overwrite, inputs))
    return path
