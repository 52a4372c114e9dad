"""What a run will cost, before it is made."""

from collections.abc import Iterable
from dataclasses import dataclass

from prompttest.checks.judge import INSTRUCTION
from prompttest.core.answer import Tokens
from prompttest.models.cost import price, total
from prompttest.models.types import Model, Request
from prompttest.suite.types import Case

BYTES_PER_TOKEN = 4
ANSWER_TOKENS = 200
JUDGEMENT_TOKENS = 60


@dataclass(frozen=True)
class Estimate:
    calls: int
    input_tokens: int
    # None where the price is unknown.
    cost_usd: float | None


def _tokens(*texts: str) -> int:
    return sum(len(text.encode()) for text in texts) // BYTES_PER_TOKEN


def _estimate(calls: list[tuple[Model, int, int]], runs: int) -> Estimate:
    cost = total(price(model.provider, model.name, Tokens(sent, received)) for model, sent, received in calls)
    return Estimate(runs * len(calls), runs * sum(sent for _, sent, _ in calls), cost and runs * cost)


def estimate(
    work: Iterable[tuple[Case, Request]], judge: Model | None, runs: int
) -> tuple[Estimate, Estimate]:
    """For the model and for the judge. It guesses the answers' length, and counts on no cache."""
    answers, judgements = {}, []
    for case, request in work:
        sent = _tokens(*(message["content"] for message in request.messages))
        answers[request.key] = (request.model, sent, ANSWER_TOKENS)
        for criterion in case.criteria if judge else ():
            assert judge
            sent = _tokens(INSTRUCTION, criterion, *(turn["content"] for turn in case.turns)) + ANSWER_TOKENS
            judgements.append((judge, sent, JUDGEMENT_TOKENS))
    return _estimate(list(answers.values()), runs), _estimate(judgements, runs)
