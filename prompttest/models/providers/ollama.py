"""Ollama's own chat API.

Its other APIs silently cut a prompt that is over the context, and only this one can be told not to. We
send what Ollama itself makes of a request for Chat Completions, so `params` mean the same as there.
"""

import re
from dataclasses import replace
from typing import Any

from prompttest.core.answer import Answer, Tokens
from prompttest.models.faults import Fault, FaultKind
from prompttest.models.providers import chat
from prompttest.models.providers.dialect import (
    CUT_OFF,
    Dialect,
    Json,
    add_tools,
    call_arguments,
    count,
    result_text,
    unpack_turn,
)
from prompttest.models.providers.parameters import Api
from prompttest.models.types import Request

# Any other parameter is one of the `options`, as `seed` and `num_ctx` are.
_TOP_LEVEL = ("format", "think", "tools", "keep_alive", "logprobs", "top_logprobs")
_CHAT_DEFAULTS = {"temperature": 1.0, "top_p": 1.0}
_THINK_BY_EFFORT = {"none": False, "minimal": "low", "xhigh": "max"}
# As many as `ollama list` shows.
_DIGEST_CHARACTERS = 12


def write(request: Request) -> tuple[str, Json]:
    if request.model.api not in (None, Api.CHAT):
        reason = f"through {request.model.api}, Ollama would cut a long prompt unseen; take api out of model"
        raise Fault(FaultKind.REJECTED, reason)
    body = {
        **_write_params(request.model.params),
        "model": request.model.name,
        "messages": _write_messages(request),
        "stream": False,
        "truncate": False,
        # Or else the start of the prompt is dropped once the answer has filled the context.
        "shift": False,
    }
    add_tools(body, [chat.write_tool(tool) for tool in request.tools])
    return "/api/chat", body


def _write_params(params: Json) -> Json:
    given = {name: value for name, value in params.items() if value is not None}
    body = {name: given.pop(name) for name in _TOP_LEVEL if name in given}
    match given.pop("response_format", None):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            body["format"] = schema
        case {"type": "json_object"}:
            body["format"] = "json"
    effort = given.pop("reasoning_effort", None)
    if isinstance(given.get("reasoning"), dict):
        effort = given.pop("reasoning").get("effort")
    if isinstance(effort, str):
        body["think"] = _THINK_BY_EFFORT.get(effort, effort)
    if "max_tokens" in given:
        given["num_predict"] = given.pop("max_tokens")
    if isinstance(given.get("options"), dict):
        given |= given.pop("options")
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]
    return {**body, "options": _CHAT_DEFAULTS | given}


def _write_messages(request: Request) -> list[Json]:
    messages: list[Json] = []
    tool_names: dict[str, str] = {}
    for message in request.messages:
        calls = message.get("tool_calls", [])
        tool_names |= {call["id"]: call["name"] for call in calls}
        if arrived := unpack_turn(message, Api.CHAT):
            messages.append(arrived[0])
            continue
        written: Json = {"role": message["role"], "content": result_text(message)}
        if message.get("media"):
            written["images"] = [request.media_store.as_base64(media) for media in message["media"]]
        if calls:
            written["tool_calls"] = [
                {
                    "id": call["id"],
                    "function": {"name": call["name"], "arguments": call_arguments(call["arguments"])},
                }
                for call in calls
            ]
        if call_id := message.get("tool_call_id"):
            written |= {"tool_call_id": call_id, "tool_name": tool_names.get(call_id, "")}
        messages.append(written)
    return messages


def read(body: Any) -> Answer:
    if not body["done"]:
        raise ValueError("the reply is not whole")
    return replace(
        chat.read_turn(body["message"]),
        defect=CUT_OFF if body.get("done_reason") == "length" else None,
        served_model=body.get("model"),
        tokens=Tokens(count(body, "prompt_eval_count"), count(body, "eval_count")),
    )


def release_of(name: str, listing: Any) -> str | None:
    """The tag with its digest. A reply only repeats the tag, which can be given to another model."""
    for model in listing["models"]:
        if model["name"].lower() in (name.lower(), f"{name.lower()}:latest"):
            return f"{name}@{model['digest'][:_DIGEST_CHARACTERS]}"
    return None


def check_version(body: Any) -> None:
    version = tuple(map(int, re.findall(r"\d+", body["version"])[:3]))
    # A build from source calls itself 0.0.0.
    if (0, 0, 0) < version < (0, 12, 6):
        reason = f"Ollama {body['version']} would cut a long prompt unseen; upgrade it to 0.12.6 or later"
        raise Fault(FaultKind.FATAL, reason)


DIALECT = Dialect(write, read, releases=("/api/tags", release_of), version=("/api/version", check_version))
