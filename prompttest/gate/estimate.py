"""What a run will cost, before it is made."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prompttest.checks.judge import INSTRUCTION
from prompttest.core.answer import Tokens
from prompttest.core.media import PDF
from prompttest.core.messages import Message, media_in
from prompttest.gate.users import INSTRUCTION as SIMULATOR_INSTRUCTION
from prompttest.models.cost import list_price, total
from prompttest.models.types import Model
from prompttest.suite.application import Application
from prompttest.suite.types import AnyRequest, Case

BYTES_PER_TOKEN = 4
ANSWER_TOKENS = 200
JUDGEMENT_TOKENS = 60
TURN_TOKENS = 30
# A file's size says nothing about its cost. These are for a photo, and for two or three pages.
IMAGE_TOKENS = 1_500
PDF_TOKENS = 5_000


@dataclass(frozen=True)
class Estimate:
    calls: int
    input_tokens: int
    # None where the price is unknown.
    cost_usd: float | None


def _tokens(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts) // BYTES_PER_TOKEN


def _price(model: Model | Application, tokens: Tokens) -> float | None:
    return list_price(model, tokens) if isinstance(model, Model) else None


def _estimate(calls: Sequence[tuple[Model | Application, int, int]], runs: int) -> Estimate:
    cost = total(_price(model, Tokens(sent, received)) for model, sent, received in calls)
    return Estimate(runs * len(calls), runs * sum(sent for _, sent, _ in calls), cost and runs * cost)


def estimate(
    work: Iterable[tuple[Case, AnyRequest]], judge: Model | None, runs: int
) -> tuple[Estimate, Estimate]:
    """For the model, and for the judge with the simulator. It guesses lengths, and counts on no cache."""
    answers, judgements = {}, []
    for case, request in work:
        first = _tokens(*(tool.text for tool in request.tools)) + _message_tokens(request.messages)
        added = _tokens_added(case)
        steps = [(request.model, first + tokens, ANSWER_TOKENS) for tokens in added]
        answers[request.key, case.script.id] = steps
        if simulation := case.script.simulation:
            asked = _tokens(SIMULATOR_INSTRUCTION, simulation.goal) + ANSWER_TOKENS
            turns = added[: simulation.max_turns]
            judgements += [(simulation.model, asked + tokens, TURN_TOKENS) for tokens in turns]
        for criterion in case.criteria if judge else ():
            assert judge
            sent = _message_tokens(case.turns, INSTRUCTION, criterion) + added[-1] + ANSWER_TOKENS
            judgements.append((judge, sent, JUDGEMENT_TOKENS))
    return _estimate([step for steps in answers.values() for step in steps], runs), _estimate(
        judgements, runs
    )


def _tokens_added(case: Case) -> list[int]:
    """For each likely step of a run: by how much the conversation has grown since the first request."""
    script = case.script
    growth = [_message_tokens([turn]) for turn in script.later_turns]
    if script.simulation:
        growth = [TURN_TOKENS] * (script.replies - 1)
    if script.rules:
        mean_result = sum(len(rule.content) for rule in script.rules) // len(script.rules) // BYTES_PER_TOKEN
        growth += [mean_result] * (case.steps_per_run - script.replies)
    return list(accumulate((ANSWER_TOKENS + tokens for tokens in growth), initial=0))


def _message_tokens(messages: Sequence[Message], *more: str) -> int:
    files = sum(PDF_TOKENS if media["mime_type"] == PDF else IMAGE_TOKENS for media in media_in(messages))
    return files + _tokens(*more, *(message["content"] for message in messages))
