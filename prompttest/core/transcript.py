"""What happened in one run of one case: each call that the target made, and its answer."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from prompttest.core.answer import Answer, ToolCall
from prompttest.core.messages import Message

Number = TypeVar("Number", int, float)

# What `setup` has made in a version's copy.
Built = Literal["nothing", "files", "virtualenv"]


@dataclass(frozen=True, slots=True)
class ApplicationTrace:
    """It covers all the turns of the run, and the run's last reply carries it."""

    # How many of its calls to a model passed the recorder, answered or not. Embeddings are not among them.
    recorded_calls: int = 0
    # The text of each different request, without keys. Only a case's first two runs keep them.
    prompts: tuple[str, ...] = ()
    # For a team's own test: how many of those come before its judge is asked. 0 where that is not known.
    own_prompts: int = 0
    # All that can change an answer in each recorded request, embeddings too, cut into hashed lines.
    sent: frozenset[int] = frozenset()
    # Each model that it asked for, with the one that answered.
    served_models: frozenset[tuple[str, str]] = frozenset()
    # The reason for each call that the provider rejected, cut off or filtered.
    spoiled_calls: tuple[str, ...] = ()
    # In every turn, its answer was the text of its model's last answer.
    passes_answer_on: bool = False
    # It raised, exited with an error or outlasted its time, or an endpoint answered with an error.
    crashed: bool = False
    # None without a `setup`.
    built: Built | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One answered call. A count or cost is None where it is unknown."""

    messages: Sequence[Message]
    # With its text and its tool calls.
    answer: Answer
    input_tokens: int | None
    output_tokens: int | None
    # For an answer from the cache, these two are what it first took.
    cost_usd: float | None
    seconds: float
    cached: bool


@dataclass(frozen=True, slots=True)
class Transcript:
    """A total is None if any step's value is unknown."""

    # The calls to a model.
    steps: tuple[Step, ...]
    # The last reply, which the checks look at.
    answer: Answer
    seconds: float
    # What the run added to the conversation before that reply: tool calls, their results and earlier turns.
    messages: tuple[Message, ...] = ()
    # Set where the target is an application.
    application: ApplicationTrace | None = None
    # What the user said to this reply, if the conversation went on.
    next_turn: Message | None = None

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Every call of the run, in order."""
        return (*calls_in(self.messages), *self.answer.tool_calls)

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
    def cached(self) -> bool:
        """Whether any step came from the cache, so that `seconds` was not all measured in this run."""
        return any(step.cached for step in self.steps)


# Gives the user's turn after these replies, or None at the end. It may replace the last with a defect.
User = Callable[[list[Transcript]], Awaitable[Message | None]]


@dataclass(frozen=True, slots=True)
class AnsweredCall(ToolCall):
    result: str = ""


def calls_in(
    messages: Iterable[Message], with_failed: bool = True, with_results: bool = False
) -> list[ToolCall]:
    """Lists the tool calls in order. A call has failed if its result is an error."""
    calls: list[ToolCall] = []
    failed: set[int] = set()
    # Some servers use the same id at every step, so a result answers the earliest open call with its id.
    waiting: dict[str, list[int]] = {}
    for message in messages:
        if "tool_calls" in message:
            waiting = {}
        for call in message.get("tool_calls", ()):
            waiting.setdefault(call["id"], []).append(len(calls))
            calls.append(ToolCall(call["name"], call["arguments"], call["id"]))
        open_calls = waiting.get(message["tool_call_id"]) if "tool_call_id" in message else None
        if open_calls:
            answered = open_calls.pop(0)
            if with_results:
                made = calls[answered]
                calls[answered] = AnsweredCall(made.name, made.arguments, made.id, message["content"])
            if message.get("is_error"):
                failed.add(answered)
    return [call for index, call in enumerate(calls) if with_failed or index not in failed]


def sum_if_known(values: Iterable[Number | None]) -> Number | None:
    total: Number = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total
