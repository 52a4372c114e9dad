"""A count of runs, and the `pass_rule` that it must meet."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

# The default `alpha` of 0.05 gives a level of 0.003, which keeps false alarms under 1% in all.
LEVEL_PER_ALPHA = 0.06
# Runs of each case in a tag's record. With fewer, a drift check cannot prove a fall to 40%.
RECORDED_RUNS = 20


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


@dataclass(frozen=True)
class Rule:
    runs: int = 5
    required: int = 4
    # The most fresh runs that a case gets of each version.
    follow_up: int = 320
    alpha: float = 0.05
    decide_by: Literal["both", "cases", "checks"] = "both"

    def passes(self, tally: Tally, critical: bool = False) -> bool:
        """Whether enough runs passed. It goes by their share, as a record has more runs than the rule."""
        needed = self.runs if critical else self.required
        return tally.runs > 0 and tally.passed * self.runs >= needed * tally.runs

    @property
    def level(self) -> float:
        """The significance level that a pull request's suspects share, and that its pooled tests share."""
        return self.alpha * LEVEL_PER_ALPHA

    def identity(self) -> dict[str, Any]:
        """What goes into a test set's id. Tags store that id, and those made with the default hold 40."""
        fields = asdict(self)
        if self.follow_up == Rule.follow_up:
            fields["follow_up"] = 40
        return fields
