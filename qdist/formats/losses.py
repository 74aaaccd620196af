"""What a reader had to leave out, and why."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Losses:
    shots: Counter[str] = field(default_factory=Counter)
    """How many were dropped, by a reason such as "with a vacancy before the run"."""
    tasks: Counter[str] = field(default_factory=Counter)
    """The same, of whole tasks or circuits."""
    noun: str = "tasks"

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(self.shots + other.shots, self.tasks + other.tasks, other.noun)

    def described(self, kept_shots: int) -> list[str]:
        dropped = self.shots.total()
        lines = [f"dropped {dropped:,} of {dropped + kept_shots:,} shots{_reasons(self.shots)}"]
        if self.tasks.total():
            lines.append(f"dropped {self.tasks.total():,} of the {self.noun}{_reasons(self.tasks)}")
        return lines


def with_status(status: object) -> str:
    """The reason, for a status that is text or a member of the vendor's enumeration."""
    return f"with the status {getattr(status, 'value', status)!s:.60}"


def _reasons(counts: Counter[str]) -> str:
    listed = ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common(5) if count)
    return listed and f": {listed}"
