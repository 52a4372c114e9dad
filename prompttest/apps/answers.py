"""Reads what an application answers."""

from typing import Any

from prompttest.core.answer import Answer
from prompttest.core.nodes import show
from prompttest.models.providers.dialect import read_call


def read(body: Any) -> Answer:
    if isinstance(body, str):
        return Answer(body)
    if not body.get("tool_calls"):
        return Answer(show(body["text"]))
    calls = [read_call(call["name"], call.get("arguments"), call.get("id")) for call in body["tool_calls"]]
    return Answer(show(body.get("text") or ""), tuple(calls))


def read_value(value: Any) -> Answer:
    """Reads what a function returned. A value that has no text and no tool calls is checked as JSON."""
    match value:
        case None:
            return Answer("")
        case {"text": str()} | {"tool_calls": [_, *_]}:
            return read(value)
        case dict() if value and set(value) <= {"text", "tool_calls"}:
            return read(value)
    return Answer(show(value))
