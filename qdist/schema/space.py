"""Everything that says what a dataset's records and conditions mean."""

from itertools import zip_longest
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from qdist.errors import QdistError
from qdist.schema.alphabet import Alphabet
from qdist.schema.axes import TOKEN
from qdist.schema.geometry import Geometry
from qdist.schema.measurement import Measurement
from qdist.schema.povm import MISSING, Povm, make_povm
from qdist.schema.readout import Readout
from qdist.schema.survey import Survey
from qdist.schema.symmetries import Symmetry
from qdist.settings import Settings


class RecordSpace(Settings):
    vocabulary: Povm | Alphabet
    """What a token is: an outcome on a qubit, or a letter."""
    geometry: Geometry
    symmetries: tuple[Symmetry, ...] = ()
    readout: Readout | None = Field(None, exclude_if=lambda readout: readout is None)
    """Tokens are stored as they were read. Whatever interprets them undoes this."""
    survey: Survey = Field(Survey(), exclude=True)
    """Only in the space that a run gives to its model."""

    @model_validator(mode="after")
    def _is_calibrated_throughout(self) -> Self:
        if not self.readout:
            return self
        suits = not self.alphabet if self.readout.rates else self.has_bits
        if not suits or self.readout.sites != self.sites:
            raise ValueError(
                f"the calibration is of {self.readout.sites} qubits measured in Pauli bases, and the records of "
                f"{self.sites} with {self.vocabulary}; give one that fits"
            )
        if self.has_local_bases and self.readout.is_lossy:
            raise ValueError(
                "the calibration shows lost qubits, which shots in local bases cannot hold; drop those rows"
            )
        return self

    @property
    def measurement(self) -> Measurement:
        return Measurement(self.povm, self.sites, self.readout)

    @property
    def as_drawn(self) -> "RecordSpace":
        """That of a model's samples. A model of shots in local bases is measured in random Pauli bases."""
        return self.model_copy(update={"vocabulary": make_povm("pauli6", self.sites)}) if self.has_local_bases else self

    @property
    def sites(self) -> int:
        return self.geometry.sites

    @property
    def tokens(self) -> int:
        return self.vocabulary.outcomes

    @property
    def alphabet(self) -> Alphabet | None:
        return self.vocabulary if isinstance(self.vocabulary, Alphabet) else None

    @property
    def povm(self) -> Povm:
        if isinstance(self.vocabulary, Alphabet):
            raise QdistError(
                "this needs shots of qubits, and these records are sequences; use score, sample or evaluate."
            )
        return self.vocabulary

    @property
    def is_pauli(self) -> bool:
        return not self.alphabet and self.povm.is_pauli

    @property
    def has_local_bases(self) -> bool:
        return not self.alphabet and self.povm.is_local

    @property
    def has_bits(self) -> bool:
        """Whether a token is 2·basis + bit."""
        return self.is_pauli or self.has_local_bases

    @property
    def token_type(self) -> type[np.integer]:
        return TOKEN if self.has_local_bases else np.uint8

    def template(self, text: str, source: str = "the template") -> np.ndarray:
        """The record (L,) written as its letters or its tokens' digits, with '?' for a missing one."""
        if self.has_local_bases:
            raise QdistError(f"{source} cannot name shots in local bases, which have no digits; leave it out.")
        if self.alphabet:
            return self.alphabet.encode([text], self.sites, [source])[0]
        digits = Alphabet(letters="0123456789ABCDEF"[: self.tokens])
        return self.check_records(digits.encode([text], self.sites, [source])[0], source)

    def resized(self, sites: int) -> "RecordSpace":
        """The same kind of chain at another length."""
        if sites == self.sites:
            return self
        if "relabelling" not in self.symmetries or len(self.povm.basis or "") > 1:
            raise QdistError(
                f"sites={sites} needs data that treats all sites alike (the symmetry `relabelling`); leave it out."
            )
        if "su2" in self.symmetries and (sites - self.sites) % 2:
            raise QdistError(
                f"sites={sites} has another total spin than the {self.sites} sites trained on; "
                f"give an {'odd' if self.sites % 2 else 'even'} number."
            )
        # A recipe's rates hold for any qubit, and a calibration for its own alone.
        readout = Readout(rates=self.readout.rates[:1] * sites) if self.readout and self.readout.rates else None
        return self.model_copy(update={"geometry": self.geometry.resized_chain(sites), "readout": readout})

    def check_records(self, records: np.ndarray, source: str, first: tuple[int, ...] = ()) -> np.ndarray:
        """`records` (..., L) as uint8 tokens of this POVM. `first` is their place in a larger array."""
        if records.dtype.kind not in "fiub":
            raise QdistError(f"{source} holds {records.dtype} values; tokens must be whole numbers.")
        valid = (records >= 0) & (records < self.tokens)
        if records.dtype.kind == "f":
            valid &= records == np.round(records)
        basis = not self.alphabet and self.povm.basis
        if basis:
            valid &= records // 2 + 1 == self.povm.axes(self.sites)
        valid |= records == MISSING
        if not valid.all():
            index = tuple(int(i) for i in np.unravel_index(valid.argmin(), valid.shape))
            place = tuple(map(sum, zip_longest(index, first, fillvalue=0)))
            allowed = (
                "2·basis + bit for that site's basis (for plain 0s and 1s state one=-1 or one=1)"
                if basis
                else f"0 to {self.tokens - 1}"
            )
            raise QdistError(
                f"{source} has the token {records[index]:g} at index {place}; with {self.vocabulary} "
                f"tokens must be {allowed}, or {MISSING} where one is missing."
            )
        return records.astype(np.uint8, copy=False)

    def comparable(self, conditions: np.ndarray) -> np.ndarray:
        """Conditions (N, p) with the overall scale divided out, where the states do not depend on it."""
        if not (scaled := self.scaled).any() or not conditions.size:
            return conditions
        sizes = np.maximum(np.abs(conditions[..., scaled]).mean(-1, keepdims=True), 1e-300)
        return conditions / np.where(scaled, sizes, 1)

    @property
    def scaled(self) -> np.ndarray:
        """(p,): the conditions that can be multiplied by one number with no change of the state."""
        on_edges = np.array([len(condition.sites) == 2 for condition in self.geometry.conditions], bool)
        return on_edges & ("coupling-scale" in self.symmetries) | ("scale" in self.symmetries)
