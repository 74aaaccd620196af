"""What can be asked of a state, and the one table of it. A new property is a file here, and a line of the table."""

from typing import NamedTuple


class Entry(NamedTuple):
    flag: str
    example: str
    help: str
    kind: str
    """Its class in this package, as module:Class."""
    has_file: bool = False
    """Whether --KEYWORD FILE lists several."""


PROPERTIES = {
    "observables": Entry("observable", "'X0 Y1 - 0.5 Z2'", "a sum of Pauli strings", "observable:Observable", True),
    "subsystems": Entry("subsystem", "0,1,2", "or all: for its Rényi-2 entropy", "entropy:Entropy", True),
    "mutual": Entry("mutual", "0,1:2", "for two subsystems' Rényi-2 mutual information", "entropy:MutualInformation"),
    "negativities": Entry("negativity", "0,1:2", "for two subsystems' negativity", "negativity:Negativity"),
    "densities": Entry("density", "0,1", "for its reduced density matrix", "density:Density"),
    "fidelities": Entry(
        "fidelity", "STATE", "ghz, w, 010 or V.npy; of some sites with @0,1,2; of maps, 'cat 1.2'", "fidelity:Fidelity"
    ),
    "connected": Entry("connected", "Z", "an axis: for connected correlations by displacement", "spatial:Connected"),
    "structure_factor": Entry(
        "structure-factor", "Z", "an axis; or Z@pi,pi for one wavevector, and not a grid", "spatial:StructureFactor"
    ),
    "staggered": Entry(
        "staggered", "Z", "an axis: for the staggered magnetisation and its square", "spatial:Staggered"
    ),
}
"""By the keyword of `estimate` and `predict`."""
