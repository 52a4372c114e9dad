"""Chat Completions: OpenAI, Azure, Bedrock, OpenRouter and every compatible server."""

import math
import re
from collections.abc import Callable
from typing import Any

from prompttest.core.answer import Answer, Tokens, ToolCall
from prompttest.core.media import PDF, Media, MediaStore
from prompttest.core.messages import Message
from prompttest.core.nodes import show
from prompttest.core.text import clip, well_formed
from prompttest.core.tools import Tool
from prompttest.models.faults import Fault, FaultKind
from prompttest.models.providers.dialect import (
    CUT_OFF,
    FILTERED,
    Dialect,
    Json,
    add_tools,
    count,
    describe_tool,
    pack_turn,
    read_call,
    result_text,
    starts_with_long_system,
    unpack_turn,
)
from prompttest.models.providers.parameters import Api
from prompttest.models.types import Request

FROM_GPT_5_6 = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_FAILURES = ("error", "abort")
_DEFECTS = {"length": CUT_OFF, "model_length": CUT_OFF, "content_filter": FILTERED}


def write(request: Request) -> tuple[str, Json]:
    messages = [_write_message(message, request.media_store) for message in request.messages]
    if needs_breakpoint(request):
        messages[0] = with_breakpoint(request.messages[0], "text")
    body = {**request.model.params, "model": request.model.name, "messages": messages}
    add_tools(body, [write_tool(tool) for tool in request.tools])
    return "/chat/completions", body


def needs_breakpoint(request: Request) -> bool:
    """From gpt-5.6 on, the automatic cache ends at the last message, which differs from case to case."""
    model = request.model
    if model.provider != "openai" or not FROM_GPT_5_6.match(model.name):
        return False
    return starts_with_long_system(request)


def with_breakpoint(system: Message, part_type: str) -> Json:
    part = {"type": part_type, "text": system["content"], "prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"role": system["role"], "content": [part]}


def write_tool(tool: Tool) -> Json:
    return {"type": "function", "function": describe_tool(tool, "parameters")}


def _write_message(message: Message, store: MediaStore) -> Any:
    if arrived := unpack_turn(message, Api.CHAT):
        return {"role": "assistant", **arrived[0]}
    written: Json = {"role": message["role"], "content": write_content(message, store, "text", _write_media)}
    if "tool_call_id" in message:
        written["tool_call_id"] = message["tool_call_id"]
    if message.get("tool_calls"):
        written["content"] = written["content"] or None
        written["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": call["arguments"]},
            }
            for call in message["tool_calls"]
        ]
    return written


def write_content(
    message: Message, store: MediaStore, text_type: str, write_media: Callable[[Media, str], Json]
) -> str | list[Json]:
    """Writes plain text, or parts if there are files. OpenAI's two APIs differ only in the parts' names."""
    text = result_text(message)
    if not message.get("media"):
        return text
    parts = [write_media(media, store.as_data_url(media)) for media in message["media"]]
    if text:
        parts.append({"type": text_type, "text": text})
    return parts


def _write_media(media: Media, url: str) -> Json:
    if media["mime_type"] == PDF:
        return {"type": "file", "file": {"filename": media["name"], "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def read(body: Any) -> Answer:
    choice = body["choices"][0]
    if choice.get("error") or choice.get("finish_reason") in _FAILURES:
        cause = clip(well_formed(show(choice.get("error") or choice["finish_reason"])), 300)
        raise Fault(FaultKind.TEMPORARY, f"the provider failed in mid-answer: {cause}")
    defect = _DEFECTS.get(choice.get("finish_reason"))
    if defect and not choice.get("message"):
        # Azure sends no message with a filtered answer.
        choice = {"message": {}}
    message = choice["message"]
    if message.get("refusal"):
        defect = f"the model refused: {message['refusal']}"
    turn, usage = read_turn(message), body.get("usage")
    return Answer(
        text=turn.text,
        tool_calls=turn.tool_calls,
        defect=defect,
        served_model=body.get("model"),
        tokens=_read_tokens(usage) if usage else None,
        cost=_read_cost(usage or {}),
        raw_turn=turn.raw_turn,
    )


def read_turn(message: Json) -> Answer:
    """Reads an assistant's message, in a reply or in a logged request."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    calls = [_read_call(call) for call in message.get("tool_calls") or []]
    if message.get("function_call"):
        calls.append(_read_call({"function": message["function_call"]}))
    return Answer(content, tuple(calls), raw_turn=pack_turn(Api.CHAT, [message]))


def _read_call(call: Json) -> ToolCall:
    function = call.get("function") or call["custom"]
    return read_call(function["name"], function.get("arguments", function.get("input", "")), call.get("id"))


def _read_tokens(usage: Any) -> Tokens:
    prompt = count(usage, "prompt_tokens")
    return Tokens(
        input=prompt,
        # Gemini's compatible endpoint counts thinking only in the total.
        output=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
        cache_read=count(usage, "prompt_tokens_details", "cached_tokens"),
        cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
    )


def _read_cost(usage: Json) -> float | None:
    cost = usage.get("cost")
    if isinstance(cost, int | float) and 0 <= cost < math.inf:
        return float(cost)
    return None


DIALECT = Dialect(write, read, caches=needs_breakpoint)
