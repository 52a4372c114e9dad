"""Tokens and money."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from prompttest.models.types import Answer, Model, Tokens

_PRICE_LISTS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "google": "google",
    "azure": "azure",
    "bedrock": "aws",
    "openrouter": "openrouter",
}


@dataclass(frozen=True)
class Spend:
    """What this run paid for. Answers from the cache add only to `cached`."""

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # None where a price or a token count is unknown.
    cost_usd: float | None = 0.0


@dataclass(frozen=True)
class Usage:
    model: Spend = Spend()
    judge: Spend = Spend()


def has_price_list(model: Model) -> bool:
    return model.provider in _PRICE_LISTS


@lru_cache(maxsize=4096)
def price(provider: str, name: str, tokens: Tokens | None) -> float | None:
    """Dollars for one call. Never price a sum: some rates rise with the length of a call."""
    if tokens is None or provider not in _PRICE_LISTS:
        return None
    import genai_prices

    try:
        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        return float(genai_prices.calc_price(usage, name, provider_id=_PRICE_LISTS[provider]).total_price)
    except (LookupError, ValueError):
        return None


def total(costs: Iterable[float | None]) -> float | None:
    amount = 0.0
    for cost in costs:
        if cost is None:
            return None
        amount += cost
    return round(amount, 8)


def _cost(model: Model, answer: Answer) -> float | None:
    if answer.cost is not None:
        return answer.cost
    # On Azure the name is a deployment's, and only the reply tells the model.
    name = answer.served_model if model.provider == "azure" else None
    return price(model.provider, name or model.name, answer.tokens)


def spend(paid: list[tuple[Model, Answer]], cached: int) -> Spend:
    counts: Counter[str] = Counter()
    for _, answer in paid:
        if answer.tokens:
            counts.update(input_tokens=answer.tokens.input, output_tokens=answer.tokens.output)
    cost = total(_cost(model, answer) for model, answer in paid)
    return Spend(len(paid), cached, counts["input_tokens"], counts["output_tokens"], cost)
