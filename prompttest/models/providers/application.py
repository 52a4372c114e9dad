"""The user's own application, as an HTTP endpoint or a Python function."""

from typing import Any

from prompttest.models.providers.dialect import Dialect
from prompttest.models.types import Answer, Request, ToolCall
from prompttest.nodes import show


def write(request: Request) -> tuple[str, dict[str, Any]]:
    return "", {"messages": request.messages, "vars": request.variables, "params": request.model.params}


def read(body: Any) -> Answer:
    if isinstance(body, str):
        return Answer(body)
    calls = body.get("tool_calls") or []
    return Answer(
        text=show((body.get("text") or "") if calls else body["text"]),
        tool_calls=tuple(ToolCall(call["name"], show(call.get("arguments", {}))) for call in calls),
    )


DIALECT = Dialect(write, read)
