"""What every sampling policy works with: the runs so far, and a way to draw fresh ones."""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from prompttest.stats.rule import Tally

# Names of checks. A run is known by the checks that it failed, so an empty set is a pass.
Checks = frozenset[str]
# Awaits all its arguments, as `asyncio.gather` does.
RunAll = Callable[..., Awaitable[object]]
Conclusion = Literal[
    # The candidate is worse.
    "proved",
    # It is healthy, or close to the baseline.
    "noise",
    # The gap was neither proved nor closed when `follow_up` ran out. That needs acceptance.
    "open",
    # The same, where more runs could not settle it, as against a record, or a critical case's gap is small.
    "unproved",
    # `max-calls` left no room.
    "unexamined",
    # Calls failed.
    "incomplete",
]


@dataclass(frozen=True)
class CaseSample:
    """The first runs of one case on both versions."""

    # The kind of each check, by its name.
    checks: Mapping[str, str]
    baseline: Sequence[Checks]
    candidate: Sequence[Checks]
    # Cases that send the same request share their answers, so together they are one piece of evidence.
    request: Hashable
    critical: bool = False
    group: str | None = None
    # False where a record says only that a baseline run failed, and not which checks.
    names_failures: bool = True
    # Both versions send the same request, so they have the very same runs.
    is_shared: bool = False
    # Cases may share the baseline's answers alone, as when the candidate starts to place a variable.
    baseline_request: Hashable = None
    # Its id is under `known_failures`.
    is_listed: bool = False
    # An application's candidate failed only on answers that its baseline got too.
    shares_failures: bool = False

    @property
    def all_checks(self) -> Checks:
        return frozenset(self.checks)

    @property
    def baseline_failed(self) -> bool:
        """In any run."""
        return any(self.baseline)

    @property
    def candidate_failed(self) -> bool:
        return any(self.candidate)


def tally(runs: Sequence[Checks], checks: Checks) -> Tally:
    """How many of the runs pass all of these checks."""
    return Tally(sum(map(checks.isdisjoint, runs)), len(runs))


@dataclass(frozen=True, slots=True)
class Draw:
    """Asks for the first `runs` fresh runs of a case. Runs that were drawn before are not made again."""

    case: int
    # "baseline", "candidate", or a variant that the caller knows, such as the candidate with one edit undone.
    version: Hashable
    runs: int


class Sampler(Protocol):
    async def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        """Makes the draws together. Raises CannotDraw."""

    def can_draw(self, version: Hashable) -> bool:
        """False for a baseline that is only a record."""


class CannotDraw(Exception):
    def __init__(self, conclusion: Literal["unexamined", "incomplete"]) -> None:
        super().__init__(conclusion)
        self.conclusion: Conclusion = conclusion


def looks(first: int, last: int) -> list[int]:
    """The numbers of runs at which a policy stops to look: each is twice the one before."""
    found = []
    while first < last:
        found.append(first)
        first *= 2
    return [*found, last]
