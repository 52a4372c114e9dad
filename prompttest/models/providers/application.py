"""What the user's own application is sent, and how its reply is read."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from prompttest.core import placeholders
from prompttest.core.answer import Answer
from prompttest.core.errors import input_error
from prompttest.core.messages import media_in
from prompttest.core.nodes import show
from prompttest.models.providers.dialect import Dialect, Json, describe_tool, read_call, split_system
from prompttest.models.types import Model, Request


def describe(request: Request) -> Json:
    """Writes the request. `tools` and `media` (base64, by hash) are there only if it has any."""
    body: Json = {"messages": request.messages, "vars": request.variables, "params": request.model.params}
    if request.tools:
        body["tools"] = [describe_tool(tool, "parameters") for tool in request.tools]
    files = media_in(request.messages)
    if files:
        body["media"] = {media["sha256"]: request.media_store.as_base64(media) for media in files}
    return body


def write(request: Request) -> tuple[str, Json]:
    """Writes what an endpoint is sent. Raises InputError if its `body` names a value that is not there."""
    if "body" not in request.model.params:
        return "", describe(request)
    system, turns = split_system(request.messages)
    asked = [turn["content"] for turn in turns if turn["role"] == "user"]
    values = {"system": "\n\n".join(system), "messages": request.messages, **(request.variables or {})}
    if asked:
        values["input"] = asked[-1]
    return "", _filled(request.model.params["body"], values)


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


def check_params(params: Mapping[str, Any]) -> None:
    """Raises InputError for an endpoint's `body` or `answer` that cannot work."""
    if "body" in params:
        if not isinstance(params["body"], dict):
            raise input_error("params.body must be a mapping", 'write it as in {question: "{input}"}')
        if not any(map(placeholders.names_in, _texts_in(params["body"]))):
            raise input_error("params.body sends every case the same", 'place "{input}" in it, in quotes')
        if any("{{" in text for text in _texts_in(params["body"])):
            raise input_error("params.body is not a template", "write {name}, with single braces")
        for name in sorted(params.keys() - {"body", "answer"}):
            raise input_error(f"params.{name} is not sent beside params.body", "move it into the body")
    if "answer" in params:
        import jmespath

        try:
            jmespath.compile(str(params["answer"]))
        except ValueError:
            remedy = "write it as in choices[0].message.content"
            raise input_error("params.answer is not a JMESPath", remedy) from None


def dialect_for(model: Model) -> Dialect:
    if "answer" not in model.params:
        return DIALECT
    return Dialect(write, partial(_read_at, str(model.params["answer"])))


def _read_at(path: str, body: Any) -> Answer:
    import jmespath

    value = jmespath.search(path, body)
    if value is None:
        raise LookupError(path)
    return read_value(value)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _filled(value: Any, values: Mapping[str, Any]) -> Any:
    """Fills in each text at any depth. One that is only a placeholder becomes the value, with its type."""
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    if not isinstance(value, str):
        return value
    if value == f"{{{value[1:-1]}}}" and value[1:-1] in placeholders.names_in(value):
        return placeholders.look_up(value[1:-1], values)
    return placeholders.fill(value, values)


DIALECT = Dialect(write, read)
