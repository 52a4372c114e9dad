"""Anthropic's Messages API, also on Bedrock and Vertex."""

import re
from dataclasses import replace
from typing import Any

from prompttest.core.answer import Answer, Tokens
from prompttest.core.media import PDF, MediaStore
from prompttest.core.messages import Message
from prompttest.models.providers.dialect import (
    CUT_OFF,
    Dialect,
    Json,
    add_tools,
    call_arguments,
    count,
    describe_tool,
    group_results,
    pack_turn,
    read_call,
    split_system,
    starts_with_long_system,
    unpack_turn,
)
from prompttest.models.providers.parameters import Api
from prompttest.models.types import Model, Request

# Later versions refuse `temperature`, and Bedrock allows them only for some models.
VERSION = "2023-06-01"
# The API requires a cap, and thinking counts toward it.
DEFAULT_MAX_TOKENS = 8_192
_FROM_CLAUDE_4_8 = re.compile(r"claude-[a-z]+-(4-[89]\b|[5-9])")
_DEFECTS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": CUT_OFF,
    "pause_turn": "the model paused before finishing its answer",
    "refusal": "the model refused",
    "schema_enforcement_failed": "the model could not produce the required schema",
}


def has_system_role(model: Model) -> bool:
    """Whether a system message can stand in mid-conversation. Earlier models take one only at the top."""
    return bool(_FROM_CLAUDE_4_8.search(model.name))


def betas(model: Model) -> list[str]:
    """Lists `params.betas`, which the SDK takes as a parameter and sends as a header."""
    given = model.params.get("betas") or []
    if not isinstance(given, list):
        given = [given]
    return [str(beta) for beta in given]


def write(request: Request) -> tuple[str, Json]:
    model = request.model
    system, turns = split_system(request.messages, keep_later=has_system_role(model))
    messages = [_write_message(group, request.media_store) for group in group_results(turns)]
    body = {"max_tokens": DEFAULT_MAX_TOKENS, **model.params, "model": model.name, "messages": messages}
    body.pop("betas", None)
    if starts_with_long_system(request):
        # Mark only the first: a later one may differ from case to case, and would spoil every hit.
        first, *rest = ({"type": "text", "text": text} for text in system if text)
        body["system"] = [{**first, "cache_control": {"type": "ephemeral"}}, *rest]
    elif system:
        body["system"] = "\n\n".join(system)
    add_tools(body, [describe_tool(tool, "input_schema") | tool.anthropic_fields for tool in request.tools])
    return "/v1/messages", body


def _write_message(group: list[Message], store: MediaStore) -> Json:
    message = group[0]
    if message["role"] == "tool":
        return {"role": "user", "content": [_write_result(result, store) for result in group]}
    content = unpack_turn(message, Api.MESSAGES) or _write_content(message, store)
    return {"role": message["role"], "content": content}


def _write_result(result: Message, store: MediaStore) -> Json:
    content = _write_content(result, store)
    block: Json = {"type": "tool_result", "tool_use_id": result["tool_call_id"], "content": content}
    if result.get("is_error"):
        block["is_error"] = True
    return block


def _write_content(message: Message, store: MediaStore) -> str | list[Json]:
    if not message.get("media") and not message.get("tool_calls"):
        return message["content"]
    blocks: list[Json] = []
    for media in message.get("media", []):
        source = {"type": "base64", "media_type": media["mime_type"], "data": store.as_base64(media)}
        blocks.append({"type": "document" if media["mime_type"] == PDF else "image", "source": source})
    if message["content"].strip():
        blocks.append({"type": "text", "text": message["content"]})
    for call in message.get("tool_calls", []):
        arguments = call_arguments(call["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": call["name"], "input": arguments})
    return blocks


def read(body: Any) -> Answer:
    usage = body.get("usage")
    return replace(
        read_turn(body["content"]),
        defect=_DEFECTS.get(body.get("stop_reason")),
        served_model=body.get("model"),
        tokens=_read_tokens(usage) if usage else None,
    )


def read_turn(blocks: list[Json]) -> Answer:
    """Reads the blocks of a model's turn, in a reply or in a logged request."""
    uses = [block for block in blocks if block["type"] == "tool_use"]
    return Answer(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        tool_calls=tuple(read_call(use["name"], use.get("input"), use.get("id")) for use in uses),
        raw_turn=pack_turn(Api.MESSAGES, blocks),
    )


def _read_tokens(usage: Any) -> Tokens:
    cache_read = count(usage, "cache_read_input_tokens")
    cache_write = count(usage, "cache_creation_input_tokens")
    total_input = count(usage, "input_tokens") + cache_read + cache_write
    return Tokens(total_input, count(usage, "output_tokens"), cache_read, cache_write)


DIALECT = Dialect(write, read, caches=starts_with_long_system)
