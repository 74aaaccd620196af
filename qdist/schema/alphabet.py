"""The letters of sequences such as RNA."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.schema.povm import MISSING
from qdist.settings import Settings

GAP = "-"
UNKNOWN = "?"
_NUCLEOTIDE_CODES = "NRYSWKMBDHVX"
_AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
_AMINO_ACID_CODES = "XBZJUO"
_INVALID = 254


class Alphabet(Settings):
    """Token k is `letters[k]`.

    Where sequences differ in length, one more token ends those shorter than the record, and all after it are
    missing. Marginalising those makes the probabilities of all sequences up to that length sum to 1.
    """

    letters: str = Field(min_length=2, max_length=40, pattern=r"^[A-Z0-9*-]+$")
    ambiguous: str = ""
    """Codes that stand for an unknown letter, besides '?'."""
    ends: bool = False

    @classmethod
    def of(cls, sequences: Sequence[str], letters: str | None = None) -> "Alphabet":
        """Nucleotides or amino acids, as the sequences show, unless the `letters` are given."""
        counts = Counter("".join(sequences).upper().replace(".", GAP))
        ambiguous = ""
        if letters is None:
            known = counts.total() - counts[GAP] - counts[UNKNOWN]
            if sum(counts[letter] for letter in "ACGTUN") >= 0.8 * known:
                letters, ambiguous = "ACGT" if counts["T"] and not counts["U"] else "ACGU", _NUCLEOTIDE_CODES
            else:
                letters, ambiguous = _AMINO_ACIDS + "*" * ("*" in counts), _AMINO_ACID_CODES
            letters += GAP * (GAP in counts)
        elif not re.fullmatch(r"[A-Za-z0-9*-]{2,40}", letters) or len(set(letters.upper())) < len(letters):
            raise QdistError(f"alphabet={letters!r:.50} must be 2 to 40 different letters, digits, '*' or '-'.")
        return cls(letters=letters.upper(), ambiguous=ambiguous, ends=len(set(map(len, sequences))) > 1)

    @property
    def outcomes(self) -> int:
        return len(self.letters) + self.ends

    def encode(self, sequences: Sequence[str], sites: int, names: Sequence[str]) -> np.ndarray:
        """Records (M, sites). `names` say where each sequence is from."""
        table = np.full(256, _INVALID, np.uint8)
        meanings = dict.fromkeys(self.ambiguous + UNKNOWN, MISSING) | {c: k for k, c in enumerate(self.letters)}
        synonyms = [(".", GAP), *([("T", "U"), ("U", "T")] if self.ambiguous == _NUCLEOTIDE_CODES else [])]
        meanings = {other: meanings[letter] for other, letter in synonyms if letter in meanings} | meanings
        for letter, token in meanings.items():
            table[[ord(letter), ord(letter.lower())]] = token
        records = np.full((len(sequences), sites), MISSING, np.uint8)
        for record, sequence, name in zip(records, sequences, names, strict=True):
            if len(sequence) > sites or (len(sequence) < sites and not self.ends):
                wanted = f"at most {sites}" if self.ends else sites
                raise QdistError(f"{name} has {len(sequence)} letters; give {wanted}, as in the training data.")
            codes = np.frombuffer(sequence.encode("utf-32-le"), np.uint32)
            record[: len(sequence)] = table[np.minimum(codes, 255)]
            record[len(sequence) : len(sequence) + 1] = len(self.letters)
            if _INVALID in record:
                place = int((record == _INVALID).argmax())
                raise QdistError(
                    f"{name} has {sequence[place]!r} at position {place + 1}; the letters are {self.letters}, "
                    f"and {UNKNOWN} for an unknown one."
                )
        return records

    def decode(self, record: np.ndarray) -> str:
        unknown = self.ambiguous[:1] or UNKNOWN
        length = int(np.append(record == len(self.letters), True).argmax())
        return "".join(unknown if token == MISSING else self.letters[token] for token in record[:length].tolist())

    def closed(self, records: np.ndarray) -> np.ndarray:
        """Records (M, L) with whatever follows an end made missing."""
        ended = np.cumsum(records == len(self.letters), -1)
        return np.where(ended - (records == len(self.letters)) > 0, np.uint8(MISSING), records)

    def __str__(self) -> str:
        return f"letters {self.letters}{' and varying lengths' * self.ends}"
