"""The right side of Schrödinger's or Lindblad's equation, as a sum of matrices on a few sites each."""

from collections.abc import Sequence

import numpy as np

from qdist.errors import QdistError
from qdist.mps.gates import MAX_GATE_SITES, Gate, string_matrix, transfer_matrix
from qdist.schema.pauli import PauliSum, spell

DEPHASING = np.diag([0.0, -1, -1, 0])
"""On Pauli values, of the jump operator Z / √2: coherences fall as e^(−t)."""
DECAY = np.array([[0, 0, 0, 0], [0, -0.5, 0, 0], [0, 0, -0.5, 0], [1, 0, 0, -1]])
"""Of the jump operator |0⟩⟨1|: the chance of 1 falls as e^(−t)."""


def generators(hamiltonian: PauliSum, sites: int, dissipators: Sequence[np.ndarray] | None) -> list[Gate]:
    """Of −iH on amplitudes; or, with each site's dissipator (4, 4), of the Lindbladian on Pauli values.

    Their sites rise. What acts on one site is shared among that site's bonds to its neighbours.
    """
    blocks: dict[tuple[int, ...], np.ndarray] = {}
    for weight, string in hamiltonian.terms:
        if len(string) > MAX_GATE_SITES:
            raise QdistError(
                f"the term {spell(string):.60} is on {len(string)} sites; with method=mps, or noise in the evolution, "
                f"the limit is {MAX_GATE_SITES}."
            )
        if string:
            support, axes = zip(*string, strict=True)
            blocks[support] = blocks.get(support, 0) - 1j * weight * string_matrix(axes)
    if dissipators is not None:
        blocks = {support: 2 * transfer_matrix(block, np.eye(len(block))) for support, block in blocks.items()}
        blocks |= {(site,): blocks.get((site,), 0) + dissipator for site, dissipator in enumerate(dissipators)}
    for site in range(sites):
        bonds = [bond for bond in ((site - 1, site), (site, site + 1)) if bond in blocks]
        if bonds and (site,) in blocks:
            share = Gate((site,), blocks.pop((site,)) / len(bonds))
            blocks |= {bond: blocks[bond] + share.widened(bond) for bond in bonds}
    return [Gate(support, blocks[support]) for support in sorted(blocks)]
