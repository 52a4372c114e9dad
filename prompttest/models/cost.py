"""Tokens and money."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import get_args

from prompttest.core.answer import Answer, Tokens
from prompttest.core.transcript import sum_if_known
from prompttest.models.calls import Purpose
from prompttest.models.types import Model

_PRICE_LISTS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "google": "google",
    "vertex": "google",
    "azure": "azure",
    "bedrock": "aws",
    "openrouter": "openrouter",
    "groq": "groq",
}
# Groq's flex tier has the usual price. The library knows only OpenAI's discount, so it is not asked.
_HALF_PRICE_FLEX = ("openai", "azure", "gemini", "google")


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
    simulator: Spend = Spend()


def price(provider: str, name: str, tokens: Tokens | None) -> float | None:
    """Dollars for one call. Never price a sum: some rates rise with the length of a call's input."""
    if tokens is None or provider not in _PRICE_LISTS:
        return None
    prices = _prices_for_input(provider, name, tokens.input, tokens.cache_read, tokens.cache_write)
    if prices is None:
        return None
    of_input, of_each_output_token = prices
    return float(of_input + tokens.output * of_each_output_token)


@lru_cache(maxsize=16_384)
def _prices_for_input(
    provider: str, name: str, input_tokens: int, cache_read: int, cache_write: int
) -> tuple[Decimal, Decimal] | None:
    """Gives the price of this input, and that of each output token after it.

    The library is slow, and calls repeat their input's length far more often than their output's.
    """
    import genai_prices

    try:
        usage = genai_prices.Usage(
            input_tokens=input_tokens,
            output_tokens=1,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )
        prices = genai_prices.calc_price(
            usage, name.removeprefix("models/"), provider_id=_PRICE_LISTS[provider]
        )
    except (LookupError, ValueError):
        return None
    return prices.total_price - prices.output_price, prices.output_price


def total(costs: Iterable[float | None]) -> float | None:
    """Adds up dollars. None if any is unknown."""
    amount = sum_if_known(costs)
    return None if amount is None else round(float(amount), 8)


def cost_of(model: Model, answer: Answer) -> float | None:
    """Dollars for one answer: what the provider states, or else the list price."""
    if answer.cost is not None:
        return answer.cost
    # On Azure the name is a deployment's, and only the reply tells the model.
    if model.provider == "azure" and answer.served_model:
        model = replace(model, name=answer.served_model)
    return list_price(model, answer.tokens)


def list_price(model: Model, tokens: Tokens | None) -> float | None:
    """Dollars for one call, in the tier that the model's `params` ask for."""
    dollars = price(model.provider, model.name, tokens)
    if dollars and model.is_flex and model.provider in _HALF_PRICE_FLEX:
        return dollars / 2
    return dollars


class UsageMeter:
    """Adds up what a run spends."""

    def __init__(self) -> None:
        self._paid: dict[Purpose, Spend] = dict.fromkeys(get_args(Purpose), Spend())
        self._cached: dict[Purpose, int] = dict.fromkeys(get_args(Purpose), 0)

    def count_paid(self, purpose: Purpose, answer: Answer, cost_usd: float | None) -> None:
        tokens = answer.tokens or Tokens()
        before = self._paid[purpose]
        self._paid[purpose] = Spend(
            calls=before.calls + 1,
            input_tokens=before.input_tokens + tokens.input,
            output_tokens=before.output_tokens + tokens.output,
            cost_usd=sum_if_known((before.cost_usd, cost_usd)),
        )

    def count_cached(self, purpose: Purpose, change: int) -> None:
        self._cached[purpose] += change

    def usage(self) -> Usage:
        return Usage(
            model=self._spend("answer"), judge=self._spend("judge"), simulator=self._spend("simulator")
        )

    def _spend(self, purpose: Purpose) -> Spend:
        paid = self._paid[purpose]
        return replace(paid, cached=self._cached[purpose], cost_usd=total([paid.cost_usd]))
