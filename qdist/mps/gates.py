"""Matrices on a few sites: on amplitudes (d = 2), or on a density matrix's Pauli values (d = 4)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product

import numpy as np

from qdist.schema.pauli import PAULI

MAX_GATE_SITES = 5


@dataclass(frozen=True, eq=False)
class Gate:
    sites: tuple[int, ...]
    matrix: np.ndarray
    """(d^k, d^k), with the first of `sites` leading."""

    @property
    def physical(self) -> int:
        return round(len(self.matrix) ** (1 / len(self.sites)))

    def on(self, array: np.ndarray) -> np.ndarray:
        """Applied to states (g, d, …, d)."""
        first, count = self.sites[0], len(self.sites)
        if self.sites == tuple(range(first, first + count)):
            stacked = array.reshape(len(array) * self.physical**first, len(self.matrix), -1)
            if stacked.shape[2] >= 16:  # otherwise the products are too small to be worth the copy that they save
                return (self.matrix @ stacked).reshape(array.shape)
        axes = [site + 1 for site in self.sites]
        tensor = self.matrix.reshape([self.physical] * 2 * count)
        return np.moveaxis(np.tensordot(array, tensor, (axes, range(count, 2 * count))), range(-count, 0), axes)

    def widened(self, sites: Sequence[int]) -> np.ndarray:
        """Its matrix on these sites, which include its own."""
        size = self.physical ** len(sites)
        basis = np.eye(size).reshape(size, *[self.physical] * len(sites))
        return Gate(tuple(map(sites.index, self.sites)), self.matrix).on(basis).reshape(size, size).T


def string_matrix(axes: Iterable[int]) -> np.ndarray:
    return reduce(np.kron, PAULI[list(axes)])


@cache
def _pauli_basis(sites: int) -> np.ndarray:
    return np.array([string_matrix(axes) for axes in product(range(4), repeat=sites)])


def transfer_matrix(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """What the Hermitian part of ρ → left ρ right does to the Pauli values: R_ab = Re tr(σ_a left σ_b right) / 2^k."""
    basis = _pauli_basis(len(left).bit_length() - 1)
    images = (left @ basis @ right).reshape(len(basis), -1)
    return (basis.conj().reshape(len(basis), -1) @ images.T).real / len(left)


def fused(gates: Iterable[Gate]) -> list[Gate]:
    """The same product, with each gate joined to the one before it if either's sites include the other's."""
    joined: dict[int, Gate] = {}
    latest: dict[int, int] = {}
    for number, gate in enumerate(gates):
        earlier = {latest.get(site, -1) for site in gate.sites}
        if len(earlier) == 1 and (host := joined.get(place := min(earlier))):
            joined[place] = Gate(host.sites, gate.widened(host.sites) @ host.matrix)
            continue
        for place in sorted(earlier):
            if place in joined and len(joined[place].sites) == 1:
                gate = Gate(gate.sites, gate.matrix @ joined.pop(place).widened(gate.sites))
        joined[number] = gate
        latest |= dict.fromkeys(gate.sites, number)
    return list(joined.values())


def routed(gates: Iterable[Gate], order: Sequence[int], physical: int) -> Iterator[Gate]:
    """As gates on rising neighbours of a chain that starts with its sites in `order`, and ends with them rising.

    A gate's sites are swapped up to the last of them, and go home only once another gate needs that.
    """
    swap = np.eye(physical**2).reshape(physical, physical, -1).swapaxes(0, 1).reshape(physical**2, -1)
    current, home = list(order), sorted(order)

    def swaps(wanted: list[int]) -> Iterator[Gate]:
        if current == wanted:
            return
        for place, site in enumerate(wanted):
            for step in range(current.index(site, place), place, -1):
                current[step - 1], current[step] = current[step], current[step - 1]
                yield Gate((step - 1, step), swap)

    for gate in gates:
        own = sorted(gate.sites)
        passed = [site for site in range(own[0], own[-1]) if site not in own]
        yield from swaps([*home[: own[0]], *passed, *own, *home[own[-1] + 1 :]])
        places = tuple(range(own[-1] + 1 - len(own), own[-1] + 1))
        yield Gate(places, gate.matrix if list(gate.sites) == own else gate.widened(own))
    yield from swaps(home)
