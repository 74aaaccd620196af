"""Single-qubit measurements. A shot holds one token a site: the index of the effect that occurred."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from qdist.errors import QdistError, unknown
from qdist.schema.pauli import PAULI
from qdist.settings import Settings

MISSING = 255
MAX_OUTCOMES = 16
_TOLERANCE = 1e-5

# Token 2·basis + bit, with bases X, Y, Z = 0, 1, 2 and bit 0 for the eigenvalue +1.
_OCTAHEDRON = np.kron(np.eye(3), [[1], [-1]]) + 0.0
_TETRAHEDRON = np.array(
    [
        [0, 0, 1],
        [np.sqrt(8) / 3, 0, -1 / 3],
        [-np.sqrt(2) / 3, np.sqrt(2 / 3), -1 / 3],
        [-np.sqrt(2) / 3, -np.sqrt(2 / 3), -1 / 3],
    ]
)
POVMS = {"pauli6": _OCTAHEDRON, "tetrahedral": _TETRAHEDRON}
"""Bloch vectors b_k of the POVMs with effects (I + b_k·σ) / K."""


class Povm(Settings):
    """Effects E_k = Σ_a components[k][a] σ_a, with σ_0 = I.

    Shots in a fixed basis keep the Pauli-6 tokens, so that every Pauli record reads alike. `basis` then
    has a letter for each site, or one for all. With `local`, each shot names its own axes (`qdist.schema.axes`), and
    the components are those of Pauli-6, in which a model of such shots draws its samples.
    """

    name: Literal["pauli6", "tetrahedral", "basis", "custom", "local"]
    components: tuple[tuple[float, float, float, float], ...]
    basis: str | None = None

    @property
    def outcomes(self) -> int:
        return len(self.components)

    @property
    def is_pauli(self) -> bool:
        return self.name in ("pauli6", "basis")

    @property
    def is_local(self) -> bool:
        return self.name == "local"

    def axes(self, sites: int) -> np.ndarray:
        """The fixed basis of each site (L,), with X, Y, Z = 1, 2, 3."""
        assert self.basis is not None
        return np.broadcast_to(["IXYZ".index(letter) for letter in self.basis], sites)

    def site_components(self, sites: int) -> np.ndarray:
        """Pauli components (L, K, 4) of each site's effects; a token that cannot occur has none."""
        components = np.broadcast_to(self.components, (sites, self.outcomes, 4))
        if self.basis is None:
            return components
        return 3 * components * (np.arange(6) // 2 + 1 == self.axes(sites)[:, None])[..., None]

    def effects(self, sites: int) -> np.ndarray:
        """The effects as matrices (L, K, 2, 2)."""
        return np.tensordot(self.site_components(sites), PAULI, 1)

    def __str__(self) -> str:
        if self.is_local:
            return "local bases"
        return f"fixed basis {self.basis}" if self.basis else self.name


LOCAL = Povm(name="local", components=(np.column_stack([np.ones(6), _OCTAHEDRON]) / 6).tolist())


def make_povm(description: str | Sequence[Any], sites: int) -> Povm:
    """A POVM from its name, a basis such as 'Z' or 'XZXZ', or a list of 2×2 effects."""
    if not isinstance(description, str):
        return Povm(name="custom", components=_checked_components(description))
    name = description.lower().replace("-", "")
    if name == "haar":
        return LOCAL
    if name in POVMS:
        return Povm.model_validate({"name": name, "components": _uniform(POVMS[name])})
    if not name or set(name) - set("xyz"):
        raise unknown("POVM", description, [*POVMS, "haar"], ", a fixed basis such as Z or XZXZ, or a list of effects")
    if len(name) not in (1, sites):
        raise QdistError(f"the basis {description!r} has {len(name)} letters; give 1, or {sites}: one a site.")
    basis = name[0] if len(set(name)) == 1 else name
    return Povm(name="basis", components=_uniform(_OCTAHEDRON), basis=basis.upper())


def _uniform(bloch: np.ndarray) -> Any:
    return (np.column_stack([np.ones(len(bloch)), bloch]) / len(bloch)).tolist()


def _checked_components(description: Sequence[Any]) -> Any:
    try:
        effects = np.array([[[complex(str(x).replace(" ", "")) for x in row] for row in e] for e in description])
    except (TypeError, ValueError):
        effects = np.empty(0)
    if effects.shape[1:] != (2, 2) or not 2 <= len(effects) <= MAX_OUTCOMES or not np.isfinite(effects).all():
        raise QdistError(
            f"povm must list 2 to {MAX_OUTCOMES} matrices of 2×2 numbers, as in [[0.25, -0.25j], [0.25j, 0.25]]."
        )
    for k, effect in enumerate(effects):
        if np.abs(effect - effect.conj().T).max() > _TOLERANCE or np.linalg.eigvalsh(effect)[0] < -_TOLERANCE:
            raise QdistError(f"povm effect {k} is not Hermitian and positive; check its entries.")
    if (excess := np.abs(effects.sum(0) - np.eye(2)).max()) > _TOLERANCE:
        raise QdistError(f"the povm effects sum to the identity only within {excess:.2g}; give 6 digits or more.")
    return (np.einsum("kij,aji->ka", effects, PAULI).real / 2).tolist()
