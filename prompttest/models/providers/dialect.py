"""What an adapter for a provider's wire format consists of."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from operator import add
from typing import Any

from prompttest.models.types import Answer, Message, Request, Tokens

CUT_OFF = "the answer was cut off at the token limit"
FILTERED = "the answer was withheld by the provider's filter"
# About 512 tokens, the least that any provider caches.
CACHEABLE_CHARACTERS = 2_048


@dataclass(frozen=True)
class Dialect:
    # Gives the path under the base address, and the JSON body.
    write: Callable[[Request], tuple[str, dict[str, Any]]]
    # May raise LookupError, TypeError or AttributeError on a body of another shape.
    read: Callable[[Any], Answer]
    headers: Callable[[str], dict[str, str]] = lambda key: {"Authorization": f"Bearer {key}"}
    # Whether `write` asks the provider to cache the start of this request.
    caches: Callable[[Request], bool] = lambda request: False
    # For a reply that is only a part: what to add to the request to get the next.
    resume: Callable[[Any], dict[str, Any]] = lambda body: {}


def joined(earlier: Answer, later: Answer) -> Answer:
    """Two parts of one answer. Each was billed."""
    one, two = earlier.tokens, later.tokens
    return replace(
        later,
        text=earlier.text + later.text,
        tool_calls=earlier.tool_calls + later.tool_calls,
        tokens=Tokens(*map(add, astuple(one), astuple(two))) if one and two else None,
    )


def split_system(messages: list[Message]) -> tuple[list[str], list[Message]]:
    """For formats that keep the system text apart from the turns."""
    system = [message["content"] for message in messages if message["role"] in ("system", "developer")]
    return system, [message for message in messages if message["role"] not in ("system", "developer")]


def starts_with_long_system(request: Request) -> bool:
    first = request.messages[0]
    return first["role"] in ("system", "developer") and len(first["content"]) >= CACHEABLE_CHARACTERS


def count(usage: Any, *path: str) -> int:
    """A token count, where any step of the path may be absent or null."""
    for key in path:
        usage = (usage or {}).get(key)
    return int(usage or 0)
