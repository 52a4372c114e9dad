"""Puts a streamed reply together into the body that the same request would have got without streaming."""

import base64
import json
import re
from collections.abc import Callable
from typing import Any

from prompttest.models.faults import Fault, FaultKind
from prompttest.models.providers.dialect import Json
from prompttest.models.providers.parameters import Api

# In a Chat Completions delta, these come whole, and some servers repeat them. Other text comes in pieces.
_WHOLE_FIELDS = ("role", "id", "type", "name", "format")
# What the errors in a stream of Bedrock's would be as a status. The others are its own failures.
_AWS_STATUSES = {"validationException": 400, "throttlingException": 429}


def assemble_stream(api: Api, stream: str) -> Json:
    """Turns a whole stream into the body that the API's `read` takes.

    A stream that reports an error gives a body with `error`. Raises Fault if it stops before its end.
    A binary stream comes as text too, decoded with `surrogateescape`.
    """
    try:
        events = _read_events(stream)
        for event in events:
            if event.get("error") or event.get("type") == "error":
                return {"error": event.get("error") or event}
        body = _ASSEMBLERS[api](events)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise Fault(FaultKind.TEMPORARY, "the streamed reply cannot be read") from None
    if body is None:
        raise Fault(FaultKind.TEMPORARY, "the streamed reply stopped before its end")
    return body


def _read_events(stream: str) -> list[Json]:
    # Each of AWS's events starts with its length, in four bytes.
    if stream.startswith("\0"):
        return _read_aws_events(stream.encode(errors="surrogateescape"))
    # Without `alt=sse`, Gemini streams one JSON array.
    if stream.lstrip().startswith("["):
        return list(json.loads(stream))
    events = []
    # Not `splitlines`, which also splits at separators that JSON text may hold.
    for event in re.sub(r"\r\n?", "\n", stream).split("\n\n"):
        lines = [line.removeprefix("data:") for line in event.split("\n") if line.startswith("data:")]
        data = "\n".join(lines).strip()
        if data and data != "[DONE]":
            events.append(json.loads(data))
    return events


def _read_aws_events(stream: bytes) -> list[Json]:
    from botocore.eventstream import EventStreamBuffer, ParserError

    buffer = EventStreamBuffer()
    buffer.add_data(stream)
    try:
        messages = list(buffer)
    except ParserError:
        raise ValueError("the stream is damaged") from None
    events = []
    for message in messages:
        headers: Any = message.headers
        kind, payload = headers.get(":event-type"), json.loads(message.payload)
        if kind is None:
            code = _AWS_STATUSES.get(headers.get(":exception-type"), 500)
            events.append({"error": {**payload, "code": code}})
        elif kind == "chunk":
            # InvokeModel wraps the events of the model's own API.
            events.append(json.loads(base64.b64decode(payload["bytes"])))
        else:
            events.append({**payload, "type": kind})
    return events


class _Pieces(list[str]):
    """Text that is still arriving. Adding to a string each time would take quadratic time."""


def _append_text(target: Json, key: str, text: str) -> None:
    if not isinstance(target.get(key), _Pieces):
        target[key] = _Pieces([target.get(key) or ""])
    target[key].append(text)


def _join_pieces(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, list):
        return [_join_pieces(each) for each in value]
    if isinstance(value, dict):
        return {key: _join_pieces(each) for key, each in value.items()}
    return value


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _assemble_chat(chunks: list[Json]) -> Json | None:
    body: Json = {}
    choices: dict[int, Json] = {}
    for chunk in chunks:
        # Azure's first chunk has an empty `model`.
        body.update({key: value for key, value in chunk.items() if value})
        for part in chunk.get("choices") or []:
            choice = choices.setdefault(part.get("index") or 0, {"message": {"role": "assistant"}})
            _merge_delta(choice["message"], part.pop("delta", None) or {})
            part.pop("message", None)
            choice.update(_without_nulls(part))
    if not choices or not all(choice.get("finish_reason") for choice in choices.values()):
        return None
    for choice in choices.values():
        for call in choice["message"].get("tool_calls", []):
            call.pop("index", None)
    ordered = [_join_pieces(choices[index]) for index in sorted(choices)]
    return {**body, "object": "chat.completion", "choices": ordered}


def _merge_delta(target: Json, delta: Json) -> None:
    for key, value in _without_nulls(delta).items():
        if key in _WHOLE_FIELDS:
            target[key] = value or target.get(key)
        elif isinstance(value, str):
            _append_text(target, key, value)
        elif isinstance(value, dict):
            _merge_delta(target.setdefault(key, {}), value)
        elif isinstance(value, list):
            for item in value:
                _merge_item(target.setdefault(key, []), item)
        else:
            target[key] = value


def _merge_item(items: list[Any], delta: Any) -> None:
    """Continues the latest item with the same index, or starts a new one."""
    if isinstance(delta, dict) and "index" in delta:
        # Some servers write "null" for the id of a call that they continue.
        if delta.get("id") == "null":
            delta["id"] = None
        for item in reversed(items):
            if item.get("index") != delta["index"]:
                continue
            # Some servers give every call the index 0, and tell them apart by id.
            if all(not delta.get(key) or item.get(key) in (None, delta[key]) for key in ("id", "type")):
                _merge_delta(item, delta)
                return
            break
    items.append(delta)


def _assemble_responses(events: list[Json]) -> Json | None:
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    for event in events:
        if event["type"] in ("response.completed", "response.incomplete", "response.failed"):
            # Some servers do not repeat the items in the last event.
            return {**event["response"], "output": event["response"].get("output") or items}
    return None


def _assemble_messages(events: list[Json]) -> Json | None:
    message: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event["type"]:
            case "message_start":
                message = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _merge_block_delta(blocks[event["index"]], event["delta"])
            case "message_delta":
                message.update(event["delta"])
                # These counts are totals so far.
                message["usage"] = {**message.get("usage", {}), **_without_nulls(event.get("usage") or {})}
            case "message_stop":
                content = [_finish_block(block, message.get("stop_reason")) for block in blocks.values()]
                return {**message, "content": content}
    return None


def _merge_block_delta(block: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key == "citation":
            block["citations"] = [*(block.get("citations") or []), value]
        elif key != "type" and isinstance(value, str):
            _append_text(block, key, value)


def _finish_block(block: Json, stop_reason: str | None) -> Json:
    finished: Json = _join_pieces(block)
    arguments = finished.pop("partial_json", "")
    if arguments:
        try:
            finished["input"] = json.loads(arguments)
        except ValueError:
            # Arguments may break off in an answer that was cut short, and `read` reports that.
            if stop_reason in ("tool_use", "end_turn"):
                finished["input"] = arguments
    return finished


def _assemble_gemini(chunks: list[Json]) -> Json | None:
    body: Json = {}
    candidates: dict[int, Json] = {}
    for chunk in chunks:
        for part in chunk.pop("candidates", None) or []:
            index = part.get("index") or 0
            candidate = candidates.setdefault(index, {"content": {"role": "model", "parts": []}})
            candidate["content"]["parts"] += (part.pop("content", None) or {}).get("parts") or []
            candidate.update(_without_nulls(part))
        body.update(_without_nulls(chunk))
    if (body.get("promptFeedback") or {}).get("blockReason"):
        return body
    if not candidates or not all(candidate.get("finishReason") for candidate in candidates.values()):
        return None
    return {**body, "candidates": [candidates[index] for index in sorted(candidates)]}


def _assemble_converse(events: list[Json]) -> Json | None:
    body: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        if event["type"] in ("contentBlockStart", "contentBlockDelta"):
            block = blocks.setdefault(event["contentBlockIndex"], {})
            _merge_delta(block, event.get("start") or event.get("delta") or {})
        elif event["type"] in ("messageStop", "metadata"):
            body.update(event)
    if "stopReason" not in body:
        return None
    return {**body, "output": {"message": {"role": "assistant", "content": _join_pieces([*blocks.values()])}}}


_ASSEMBLERS: dict[Api, Callable[[list[Json]], Json | None]] = {
    Api.CHAT: _assemble_chat,
    Api.RESPONSES: _assemble_responses,
    Api.MESSAGES: _assemble_messages,
    Api.GEMINI: _assemble_gemini,
    Api.CONVERSE: _assemble_converse,
}
