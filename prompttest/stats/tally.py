"""How many runs passed."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Tally:
    """Calls that gave no answer are not runs."""

    passed: int = 0
    runs: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.passed + other.passed, self.runs + other.runs)

    def __str__(self) -> str:
        return f"{self.passed}/{self.runs}"

    @property
    def failed(self) -> int:
        return self.runs - self.passed

    @property
    def rate(self) -> float:
        return self.passed / self.runs if self.runs else 0.0


def total(tallies: Iterable[Tally]) -> Tally:
    passed = runs = 0
    for each in tallies:
        passed += each.passed
        runs += each.runs
    return Tally(passed, runs)
