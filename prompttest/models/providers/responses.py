"""OpenAI's Responses API, for the requests that Chat Completions does not serve."""

from dataclasses import replace
from typing import Any

from prompttest.core.answer import Answer, Tokens
from prompttest.core.media import PDF, Media, MediaStore
from prompttest.core.messages import Message
from prompttest.models.faults import Fault, FaultKind
from prompttest.models.providers import chat
from prompttest.models.providers.dialect import (
    CUT_OFF,
    FILTERED,
    Dialect,
    Json,
    add_tools,
    count,
    pack_turn,
    read_call,
    unpack_turn,
)
from prompttest.models.providers.parameters import Api, for_responses, responses_tool
from prompttest.models.types import Request

_DEFECTS = {"max_output_tokens": CUT_OFF, "content_filter": FILTERED}


def write(request: Request) -> tuple[str, Json]:
    model = request.model
    params = model.params
    if not model.api:
        # We chose this API, so the user may have written for the other.
        params = for_responses(params)
    items = [item for message in request.messages for item in _write_items(message, request.media_store)]
    if chat.needs_breakpoint(request):
        items[0] = chat.with_breakpoint(request.messages[0], "input_text")
    # Unless told otherwise this API keeps every test answer in the user's account.
    body = {"store": False, **params, "model": model.name, "input": items}
    add_tools(body, [responses_tool(chat.write_tool(tool)) for tool in request.tools])
    return "/responses", body


def _write_items(message: Message, store: MediaStore) -> list[Any]:
    if arrived := unpack_turn(message, Api.RESPONSES):
        return arrived
    content = chat.write_content(message, store, "input_text", _write_media)
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}]
    calls = [
        {"type": "function_call", "call_id": call["id"], "name": call["name"], "arguments": call["arguments"]}
        for call in message.get("tool_calls", [])
    ]
    if calls and not content:
        return calls
    return [{"role": message["role"], "content": content}, *calls]


def _write_media(media: Media, url: str) -> Json:
    if media["mime_type"] == PDF:
        return {"type": "input_file", "filename": media["name"], "file_data": url}
    return {"type": "input_image", "image_url": url, "detail": "auto"}


def read(body: Any) -> Answer:
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        raise Fault(FaultKind.TEMPORARY, f"the response ended as {status}")
    answer = replace(read_turn(body["output"]), served_model=body.get("model"))
    if status == "incomplete":
        reason = (body.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        answer = replace(answer, defect=_DEFECTS.get(reason, f"the provider stopped the answer ({reason})"))
    if usage := body.get("usage"):
        answer = replace(answer, tokens=_read_tokens(usage))
    return answer


def read_turn(items: list[Json]) -> Answer:
    """Reads the items of a model's turn, in a reply or in a logged request."""
    parts, calls = [], []
    for item in items:
        kind = item.get("type", "message")
        # Commentary is what the model says while it works, and no part of its answer.
        if kind == "message" and item.get("phase") != "commentary":
            parts += _parts(item["content"])
        elif kind in ("function_call", "custom_tool_call"):
            arguments = item.get("arguments", item.get("input", ""))
            calls.append(read_call(item["name"], arguments, item.get("call_id")))
    refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
    return Answer(
        text="".join(part["text"] or "" for part in parts if part["type"] == "output_text"),
        tool_calls=tuple(calls),
        defect=f"the model refused: {refusals[0]}" if refusals else None,
        raw_turn=pack_turn(Api.RESPONSES, items),
    )


def _parts(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "output_text", "text": content}]
    return content


def _read_tokens(usage: Any) -> Tokens:
    return Tokens(
        input=count(usage, "input_tokens"),
        output=count(usage, "output_tokens"),
        cache_read=count(usage, "input_tokens_details", "cached_tokens"),
        cache_write=count(usage, "input_tokens_details", "cache_write_tokens"),
    )


DIALECT = Dialect(write, read, caches=chat.needs_breakpoint)
