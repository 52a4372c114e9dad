"""One file of the cache. Format 1 may gain optional fields, but none of these may change:

{"answer": {"text", "tool_calls": [{"name", "arguments"}], "defect", "served_model", "cost", "seconds",
            "tokens": {"input", "output", "cache_read", "cache_write"}},
 "at", "latency_limit", "cost_usd" (optional), "stamp" (optional)}
"""

import json
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from prompttest.core.answer import Answer, Tokens, ToolCall

FORMAT = 1
_ANSWER_FIELDS = ("text", "tool_calls", "defect", "served_model", "tokens", "cost", "seconds")
_CALL_FIELDS = ("name", "arguments")
_TOKEN_FIELDS = ("input", "output", "cache_read", "cache_write")


@dataclass(frozen=True, slots=True)
class Entry:
    answer: Answer
    # Seconds since 1970. The time is in the entry, because copying a cache resets the file's own.
    stored_at: float
    # The latency check that the call was paced for.
    latency_limit_seconds: float | None = None
    cost_usd: float | None = None
    # For an application's whole answer: a hash of the dependencies that it ran on.
    stamp: str | None = None


def write_entry(entry: Entry) -> str:
    answer = _to_stored(entry.answer, _ANSWER_FIELDS)
    answer["tool_calls"] = [_to_stored(call, _CALL_FIELDS) for call in entry.answer.tool_calls]
    if entry.answer.tokens:
        answer["tokens"] = _to_stored(entry.answer.tokens, _TOKEN_FIELDS)
    stored = {
        "answer": answer,
        "at": entry.stored_at,
        "latency_limit": entry.latency_limit_seconds,
        "cost_usd": entry.cost_usd,
    }
    if entry.stamp:
        stored["stamp"] = entry.stamp
    return json.dumps(stored, ensure_ascii=False, separators=(",", ":"))


def read_entry(content: bytes) -> Entry | None:
    """None where the file is damaged."""
    try:
        stored = json.loads(content.decode())
        answer = _known_fields(stored["answer"], Answer)
        answer["tool_calls"] = tuple(
            ToolCall(**_known_fields(call, ToolCall)) for call in answer["tool_calls"]
        )
        if answer["tokens"] is not None:
            answer["tokens"] = Tokens(*(int(answer["tokens"][name]) for name in _TOKEN_FIELDS))
        answer["seconds"] = float(answer["seconds"])
        if not isinstance(answer["text"], str):
            return None
        limit, cost = _optional_number(stored, "latency_limit"), _optional_number(stored, "cost_usd")
        return Entry(Answer(**answer), float(stored["at"]), limit, cost, stored.get("stamp"))
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _optional_number(stored: dict[str, Any], name: str) -> float | None:
    value = stored.get(name)
    return None if value is None else float(value)


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _to_stored(value: Any, required: tuple[str, ...]) -> dict[str, Any]:
    """The format's own fields, and any other that is set. Those must hold plain JSON values."""
    stored = {name: getattr(value, name) for name in required}
    for name in _field_names(value.__class__):
        if name not in stored and getattr(value, name) is not None:
            stored[name] = getattr(value, name)
    return stored


def _known_fields(stored: dict[str, Any], kind: type) -> dict[str, Any]:
    """Leaves out what a later release has added."""
    known = _field_names(kind)
    return {name: value for name, value in stored.items() if name in known}
