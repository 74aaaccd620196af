"""The lattice data of Huang, Kueng, Torlai, Albert and Preskill, Science 377 (2022), and that of Lewis et al.

A folder of files heisenberg_<rows>x<columns>_id<N>_<part>.txt; those of Lewis et al. start with simulation_. `samples`
and `couplings` are needed; the exact values `E`, `XX`, `YY` and `ZZ` are optional.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from qdist.errors import QdistError
from qdist.formats.base import Format, Hints, Records
from qdist.number_tables import read_numbers
from qdist.schema.conditions import ConditionTable
from qdist.schema.geometry import Geometry, couplings_on, lattice_edges
from qdist.schema.povm import make_povm
from qdist.schema.space import RecordSpace
from qdist.schema.symmetries import HEISENBERG
from qdist.settings import check

_NAME = re.compile(r"(?:heisenberg|simulation)_(\d{1,3})x(\d{1,3})_id(\d+)_(\w+)\.txt", re.IGNORECASE)


class HuangLattice(Format):
    def recognises(self, path: Path) -> bool:
        return path.is_dir() and any(_NAME.fullmatch(file.name) for file in path.iterdir())

    def read(self, path: Path, hints: Hints) -> Records:
        (rows, columns), states = _find_files(path)
        sites, edges = rows * columns, lattice_edges(rows, columns)
        space = RecordSpace(
            vocabulary=make_povm("pauli6", sites),
            geometry=check(Geometry, {"sites": sites, "edges": edges, "conditions": couplings_on(edges)}),
            # An odd lattice was solved for one member of its doublet, which is magnetised along Z.
            symmetries=(*(("scale", "relabelling") if sites % 2 else HEISENBERG), "noiseless"),
        )
        if hints.povm is not None and make_povm(hints.povm, sites) != space.povm:
            raise QdistError(f"huang-lattice files hold Pauli-6 shots, not {hints.povm}; leave --povm out.")
        records, couplings = [], []
        for files in states:
            records.append(space.check_records(read_numbers(files["samples"], sites), str(files["samples"])))
            values = read_numbers(files["couplings"]).ravel()
            if len(values) != len(edges):
                raise QdistError(
                    f"{files['couplings']} has {len(values)} numbers, and a {rows}×{columns} lattice has "
                    f"{len(edges)} edges; give one a line, with a decimal point."
                )
            couplings.append(
                ConditionTable.of(values[None], str(files["couplings"])).values_for(space.geometry.conditions)[0]
            )
        return Records(
            space, records, np.array(couplings), _labels(states, sites), origin="simulated", is_laid_out=True
        )


def _find_files(folder: Path) -> tuple[tuple[int, int], list[dict[str, Path]]]:
    """The lattice's shape, and each state's files by part, in the order of the ids."""
    found: dict[int, dict[str, Path]] = defaultdict(dict)
    shapes = set()
    for file in sorted(folder.iterdir()) if folder.is_dir() else []:
        if match := _NAME.fullmatch(file.name):
            shapes.add((int(match[1]), int(match[2])))
            if (twin := found[int(match[3])].setdefault(match[4].lower(), file)) != file and len(shapes) == 1:
                raise QdistError(f"{twin} and {file.name} have one id; give each release a folder of its own.")
    if len(shapes) != 1:
        raise QdistError(
            f"{folder} holds {len(shapes)} lattice sizes; give a folder with files of one, named like "
            "heisenberg_4x5_id1_samples.txt."
        )
    for state, files in found.items():
        for part in {"samples", "couplings"} - set(files):
            raise QdistError(f"{folder} has no {part} file for id {state}; add it, or remove that id's other files.")
    return shapes.pop(), [found[state] for state in sorted(found)]


def _labels(states: list[dict[str, Path]], sites: int) -> dict[str, np.ndarray]:
    energy = np.full(len(states), np.nan)
    axes = np.full((len(states), 3, sites, sites), np.nan)
    for state, files in enumerate(states):
        if "e" in files:  # Huang's Hamiltonian is half of Σ J (XX + YY + ZZ), and Lewis's is all of it
            factor = 2 if files["e"].name.lower().startswith("heisenberg") else 1
            energy[state] = factor * _matrix(files["e"], 1).item()
        if {"xx", "yy", "zz"} <= set(files):
            axes[state] = [_matrix(files[part], sites) for part in ("xx", "yy", "zz")]
    labels = {"energy": energy, "correlation": axes.mean(1)}
    if sites % 2 == 0:  # in a singlet a pair has no other Pauli expectation values
        labels["renyi2"] = -np.log((1 + (axes**2).sum(1)) / 4)
        labels["renyi2"][:, np.arange(sites), np.arange(sites)] += np.log(2)
    return {name: values for name, values in labels.items() if not np.isnan(values).all()}


def _matrix(path: Path, size: int) -> np.ndarray:
    matrix = read_numbers(path, size)
    if len(matrix) != size or not np.isfinite(matrix).all():
        raise QdistError(f"{path} must hold {size} rows of finite numbers; restore it, or remove it.")
    return matrix
