"""What carries one attempt at one request: HTTP, or a call of the user's function."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from prompttest.models.pace import Capacity
from prompttest.models.types import Answer, Request, ToolCall
from prompttest.nodes import well_formed


class Transport(Protocol):
    # Part of the cache key.
    address: str
    capacity: Capacity

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        """The answer and the reply's headers. Raises Fault."""

    def caches(self, request: Request) -> bool:
        """Whether the provider is asked to cache this request's system prompt."""


def cleaned(answer: Answer, seconds: float) -> Answer:
    return replace(
        answer,
        text=well_formed(answer.text),
        tool_calls=tuple(ToolCall(well_formed(c.name), well_formed(c.arguments)) for c in answer.tool_calls),
        defect=answer.defect and well_formed(answer.defect),
        served_model=well_formed(answer.served_model) if answer.served_model else None,
        seconds=round(seconds, 3),
    )
