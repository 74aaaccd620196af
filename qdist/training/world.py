"""What the ranks of one training say to each other. Every rank must make each call, in the same order."""

import pickle
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
import torch.distributed as dist

from qdist.errors import QdistError, file_fault


@dataclass(frozen=True)
class World:
    """By default, a process on its own."""

    rank: int = 0
    size: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (it is immutable)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def announced(self, message: Any) -> Any:
        """Rank 0's."""
        box = [message]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def gathered[T](self, own: T) -> list[T]:
        """Every rank's."""
        return self.exchanged([own] * self.size)

    def exchanged[T](self, parcels: Sequence[T]) -> list[T]:
        """Each rank gives one for each rank, and gets one from each."""
        if self.size == 1:
            return list(parcels)
        packed = [pickle.dumps(parcel, pickle.HIGHEST_PROTOCOL) for parcel in parcels]
        given = torch.tensor(list(map(len, packed)), device=self.device)
        dist.all_to_all_single(taken := torch.empty_like(given), given)
        sizes, outgoing = taken.tolist(), torch.frombuffer(bytearray().join(packed), dtype=torch.uint8)
        incoming = torch.empty(sum(sizes), dtype=torch.uint8, device=self.device)
        dist.all_to_all_single(incoming, outgoing.to(self.device), sizes, given.tolist())
        content = incoming.cpu().numpy().data
        return [pickle.loads(content[start:stop]) for start, stop in pairwise(accumulate(sizes, initial=0))]

    def leader_does[T](self, action: Callable[[], T]) -> T:
        """Rank 0 acts, and its result or refusal is every rank's."""
        return result_of(self.announced(outcome_of(action) if self.leads else None))

    def each_does[T](self, action: Callable[[], T]) -> T:
        """Every rank acts, and the refusal of one is that of all."""
        if self.size == 1:
            return action()
        outcome = outcome_of(action)
        own = f"rank {self.rank} on {socket.gethostname()}: {outcome}" if isinstance(outcome, QdistError) else None
        if refusal := next(filter(None, self.gathered(own)), None):
            raise QdistError(refusal)
        return result_of(outcome)


def outcome_of[T](action: Callable[[], T]) -> T | QdistError:
    """A refusal is returned, so that it can be sent."""
    try:
        return action()
    except QdistError as refusal:
        return refusal
    except OSError as error:
        return QdistError(file_fault(error))


def result_of[T](outcome: T | QdistError) -> T:
    if isinstance(outcome, QdistError):
        raise outcome
    return outcome
