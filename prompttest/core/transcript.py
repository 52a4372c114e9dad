"""What happened in one run of one case: each call that the target made, and its answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

# Always `models.types.Answer`, which this folder may not import.
AnswerT = TypeVar("AnswerT")
Number = TypeVar("Number", int, float)


@dataclass(frozen=True, slots=True)
class Step(Generic[AnswerT]):
    """One answered call. A count or cost is None where it is unknown."""

    messages: Sequence[Mapping[str, Any]]
    # With its text and its tool calls.
    answer: AnswerT
    input_tokens: int | None
    output_tokens: int | None
    # For an answer from the cache, these two are what it first took.
    cost_usd: float | None
    seconds: float
    cached: bool


@dataclass(frozen=True, slots=True)
class Transcript(Generic[AnswerT]):
    """One or more steps. A total is None if any step's value is unknown."""

    steps: tuple[Step[AnswerT], ...]

    @property
    def answer(self) -> AnswerT:
        """The last one."""
        return self.steps[-1].answer

    @property
    def input_tokens(self) -> int | None:
        return sum_if_known(step.input_tokens for step in self.steps)

    @property
    def output_tokens(self) -> int | None:
        return sum_if_known(step.output_tokens for step in self.steps)

    @property
    def cost_usd(self) -> float | None:
        return sum_if_known(step.cost_usd for step in self.steps)

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    @property
    def cached(self) -> bool:
        """Whether any step came from the cache, so that `seconds` was not all measured in this run."""
        return any(step.cached for step in self.steps)


def sum_if_known(values: Iterable[Number | None]) -> Number | None:
    total: Number = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total
