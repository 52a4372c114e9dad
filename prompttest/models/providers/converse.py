"""Bedrock's Converse API, which serves every family of models there."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from prompttest.core.answer import Answer, Tokens
from prompttest.core.media import PDF
from prompttest.core.messages import Message
from prompttest.core.tools import Tool, ToolError, read_tool
from prompttest.models.providers import anthropic
from prompttest.models.providers.dialect import (
    CUT_OFF,
    FILTERED,
    Dialect,
    Json,
    add_tools,
    call_arguments,
    count,
    describe_tool,
    pack_turn,
    read_call,
    result_text,
    split_system,
    starts_with_long_system,
    unpack_turn,
)
from prompttest.models.providers.parameters import Api, parameter_name
from prompttest.models.types import Model, Request

_INFERENCE_CONFIG = ("maxTokens", "temperature", "topP", "stopSequences")
_MODEL_FIELDS = "additionalModelRequestFields"
_TOP_LEVEL = (
    *("inferenceConfig", "toolConfig", "guardrailConfig", "outputConfig", "performanceConfig", "serviceTier"),
    *(_MODEL_FIELDS, "additionalModelResponseFieldPaths", "promptVariables", "requestMetadata"),
    "projectIdentifier",
)
# Other models refuse a request with these fields.
_TAKES_CACHE_POINT = re.compile(r"anthropic\.claude-[a-z]+-\d")
_TAKES_RESULT_STATUS = re.compile(r"anthropic\.claude|amazon\.nova")
_DEFECTS = {
    "end_turn": None,
    "tool_use": None,
    "stop_sequence": None,
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": CUT_OFF,
    "guardrail_intervened": FILTERED,
    "content_filtered": FILTERED,
}


def write(request: Request) -> tuple[str, Json]:
    model = request.model
    system, turns = split_system(request.messages, keep_later=anthropic.has_system_role(model))
    body = _write_params(model)
    body["messages"] = _write_messages(turns, request)
    if any(system):
        body["system"] = [{"text": text} for text in system if text]
    if needs_cache_point(request):
        body["system"].insert(1, {"cachePoint": {"type": "default"}})
    if request.tools:
        body["toolConfig"] = dict(body.get("toolConfig") or {})
        add_tools(body["toolConfig"], [_write_tool(tool) for tool in request.tools])
    return f"/model/{quote(model.name, safe='')}/converse", body


def needs_cache_point(request: Request) -> bool:
    return bool(_TAKES_CACHE_POINT.search(request.model.name)) and starts_with_long_system(request)


def _write_params(model: Model) -> Json:
    """Sorts `params` into this API's sections. They may be written for Chat Completions or Messages."""
    body: Json = {}
    sections: dict[str, Json] = {"inferenceConfig": {}, "toolConfig": {}, _MODEL_FIELDS: {}}
    for key, value in model.params.items():
        name = parameter_name(key, Api.CONVERSE)
        if key in sections and isinstance(value, dict):
            sections[key].update(value)
        elif key in _TOP_LEVEL:
            body[key] = value
        elif name == "stopSequences" and isinstance(value, str):
            sections["inferenceConfig"][name] = [value]
        elif name in _INFERENCE_CONFIG:
            sections["inferenceConfig"][name] = value
        elif key == "tools" and isinstance(value, list):
            sections["toolConfig"]["tools"] = [_rewrite_tool(tool) for tool in value]
        elif key == "tool_choice" and (choice := _rewrite_tool_choice(value)):
            sections["toolConfig"]["toolChoice"] = choice
        elif key == "betas":
            sections[_MODEL_FIELDS]["anthropic_beta"] = anthropic.betas(model)
        else:
            sections[_MODEL_FIELDS][key] = value
    return body | {name: fields for name, fields in sections.items() if fields}


def _write_tool(tool: Tool) -> Json:
    fields = describe_tool(tool, "inputSchema")
    return {"toolSpec": {**fields, "inputSchema": {"json": fields["inputSchema"]}}}


def _rewrite_tool(declaration: Any) -> Any:
    """Rewrites a function from another API's shape. Anything else goes as written, for Bedrock to judge."""
    with suppress(ToolError):
        return _write_tool(read_tool(declaration))
    return declaration


def _rewrite_tool_choice(choice: Any) -> Json | None:
    match choice:
        case "auto" | {"type": "auto"}:
            return {"auto": {}}
        case "required" | {"type": "any"}:
            return {"any": {}}
        case {"function": {"name": name}} | {"name": name}:
            return {"tool": {"name": name}}
    return None


def _write_messages(turns: list[Message], request: Request) -> list[Json]:
    """Writes the turns. Roles must alternate here, so neighbours with one role become one message."""
    messages: list[Json] = []
    for index, turn in enumerate(turns):
        if turn["role"] == "tool":
            role, blocks = "user", [_write_result(turn, index, request)]
        else:
            role, blocks = (
                turn["role"],
                unpack_turn(turn, Api.CONVERSE) or _write_blocks(turn, index, request),
            )
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    return messages


def _write_result(result: Message, index: int, request: Request) -> Json:
    written: Json = {"toolUseId": result["tool_call_id"]}
    if result.get("is_error") and _TAKES_RESULT_STATUS.search(request.model.name):
        written["status"] = "error"
    else:
        result = {**result, "content": result_text(result)}
    written["content"] = _write_blocks(result, index, request)
    return {"toolResult": written}


def _write_blocks(message: Message, index: int, request: Request) -> list[Json]:
    blocks: list[Json] = []
    for number, media in enumerate(message.get("media", []), start=1):
        source = {"bytes": request.media_store.as_base64(media)}
        if media["mime_type"] == PDF:
            # A name must be unique in the request, and cannot hold a dot.
            name = f"document {index + 1}-{number}"
            blocks.append({"document": {"format": "pdf", "name": name, "source": source}})
        else:
            blocks.append({"image": {"format": media["mime_type"].removeprefix("image/"), "source": source}})
    calls = [
        {"toolUseId": call["id"], "name": call["name"], "input": call_arguments(call["arguments"])}
        for call in message.get("tool_calls", [])
    ]
    if message["content"].strip() or not (blocks or calls):
        blocks.append({"text": message["content"]})
    return blocks + [{"toolUse": call} for call in calls]


def read(body: Any) -> Answer:
    blocks, usage = body["output"]["message"]["content"], body.get("usage")
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    # Bedrock has run its built-in tools itself.
    uses = [use for use in uses if use.get("type") != "server_tool_use"]
    reason = body.get("stopReason") or "end_turn"
    return Answer(
        text="".join(_read_text(block) for block in blocks),
        tool_calls=tuple(read_call(use["name"], use.get("input"), use.get("toolUseId")) for use in uses),
        defect=_DEFECTS.get(reason, f"the provider stopped the answer ({reason})"),
        tokens=_read_tokens(usage) if usage else None,
        raw_turn=pack_turn(Api.CONVERSE, blocks),
    )


def _read_text(block: Json) -> str:
    if "citationsContent" in block:
        return "".join(_read_text(each) for each in block["citationsContent"].get("content") or [])
    return str(block.get("text") or "")


def _read_tokens(usage: Any) -> Tokens:
    cache_read, cache_write = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    total_input = count(usage, "inputTokens") + cache_read + cache_write
    return Tokens(total_input, count(usage, "outputTokens"), cache_read, cache_write)


DIALECT = Dialect(write, read, caches=needs_cache_point)
