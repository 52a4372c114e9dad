"""The user's own application, as an HTTP endpoint or a Python function."""

from typing import Any

from prompttest.core.answer import Answer
from prompttest.core.messages import media_in
from prompttest.core.nodes import show
from prompttest.models.providers.dialect import Dialect, Json, describe_tool, read_call
from prompttest.models.types import Request


def write(request: Request) -> tuple[str, Json]:
    """Writes the request. `tools` and `media` (base64, by hash) are there only if it has any."""
    body: Json = {"messages": request.messages, "vars": request.variables, "params": request.model.params}
    if request.tools:
        body["tools"] = [describe_tool(tool, "parameters") for tool in request.tools]
    files = media_in(request.messages)
    if files:
        body["media"] = {media["sha256"]: request.media_store.as_base64(media) for media in files}
    return "", body


def read(body: Any) -> Answer:
    if isinstance(body, str):
        return Answer(body)
    if not body.get("tool_calls"):
        return Answer(show(body["text"]))
    calls = [read_call(call["name"], call.get("arguments"), call.get("id")) for call in body["tool_calls"]]
    return Answer(show(body.get("text") or ""), tuple(calls))


DIALECT = Dialect(write, read)
