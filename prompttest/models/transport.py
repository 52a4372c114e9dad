"""What carries one attempt at one request."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from prompttest.core import limits
from prompttest.core.answer import Answer
from prompttest.core.text import well_formed
from prompttest.models.types import Request


@dataclass(frozen=True)
class Capacity:
    """What is known of a server before its first answer."""

    # A vendor refuses what it cannot take. Any other server may queue it instead.
    may_queue: bool = False
    first_round: int = 16
    max_concurrency: int = limits.CONCURRENCY


class Transport(Protocol):
    # Part of the cache key.
    address: str
    # Calls to one server share its queue.
    server: str
    capacity: Capacity

    async def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        """Makes one attempt. Gives the answer and the reply's headers, or raises Fault."""

    def uses_prompt_cache(self, request: Request) -> bool:
        """Whether the provider is asked to cache this request's system prompt."""


def cleaned(answer: Answer, seconds: float) -> Answer:
    """The answer with its time, and without characters that UTF-8 cannot hold."""
    calls = [
        replace(call, name=well_formed(call.name), arguments=well_formed(call.arguments))
        for call in answer.tool_calls
    ]
    return replace(
        answer,
        text=well_formed(answer.text),
        tool_calls=tuple(calls),
        defect=answer.defect and well_formed(answer.defect),
        # Thousands of answers then share one copy of the name.
        served_model=sys.intern(well_formed(answer.served_model)) if answer.served_model else None,
        seconds=round(seconds, 3),
    )
