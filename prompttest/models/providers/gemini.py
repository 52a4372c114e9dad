"""Gemini's generateContent API, also on Vertex."""

from dataclasses import replace
from typing import Any
from urllib.parse import quote

from prompttest.core.answer import Answer, Tokens
from prompttest.core.media import MediaStore
from prompttest.core.messages import Message, json_object
from prompttest.models.faults import Fault, FaultKind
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
    unpack_turn,
)
from prompttest.models.providers.parameters import Api, folded
from prompttest.models.types import Request

# Gemini wants its signature on a call, and takes this one for calls that it did not write.
STAND_IN_SIGNATURE = "skip_thought_signature_validator"
# Every other parameter belongs under generationConfig, where Google's SDK puts it too.
_TOP_LEVEL = (
    *("tools", "toolconfig", "safetysettings", "cachedcontent", "cachecontrol"),
    *("generationconfig", "servicetier", "labels", "store", "modelarmorconfig"),
)
_DEFECTS = {"STOP": None, "FINISH_REASON_UNSPECIFIED": None, "MAX_TOKENS": CUT_OFF, "CONTINUATION": CUT_OFF}


def write(request: Request) -> tuple[str, Json]:
    name = request.model.name
    collection = "tunedModels" if name.startswith("tunedModels/") else "models"
    name = quote(name.removeprefix(f"{collection}/"), safe="")
    return f"/{collection}/{name}:generateContent", write_body(request)


def write_body(request: Request) -> Json:
    system, turns = split_system(request.messages)
    body = _write_params(request.model.params)
    body["contents"] = _write_contents(turns, request.media_store)
    if system:
        body["systemInstruction"] = {"parts": [{"text": text} for text in system]}
    if request.tools:
        # This API has no `strict`.
        tools = [describe_tool(replace(tool, strict=None), "parametersJsonSchema") for tool in request.tools]
        add_tools(body, [{"functionDeclarations": tools}])
    return body


def _write_params(params: Json) -> Json:
    body = {key: value for key, value in params.items() if folded(key) in _TOP_LEVEL}
    generation = {key: value for key, value in params.items() if key not in body}
    if generation:
        written = body.pop("generation_config", None) or body.get("generationConfig")
        if isinstance(written, dict):
            generation.update(written)
        body["generationConfig"] = generation
    return body


def _write_contents(turns: list[Message], store: MediaStore) -> list[Json]:
    contents: list[Json] = []
    # The latest turn's calls as they are sent, by the id that the messages know them by.
    calls: dict[str, Json] = {}
    for group in group_results(turns):
        turn = group[0]
        if turn["role"] == "tool":
            contents.append({"role": "user", "parts": _write_results(group, calls, store)})
            continue
        parts = unpack_turn(turn, Api.GEMINI) or _write_parts(turn, store)
        ids = [call["id"] for call in turn.get("tool_calls", [])]
        calls = dict(zip(ids, _function_calls(parts), strict=True))
        contents.append({"role": "model" if turn["role"] == "assistant" else "user", "parts": parts})
    return contents


def _write_parts(message: Message, store: MediaStore) -> list[Json]:
    parts = _write_media(message, store)
    calls: list[Json] = [
        {"functionCall": {"name": call["name"], "args": call_arguments(call["arguments"])}}
        for call in message.get("tool_calls", [])
    ]
    if calls:
        calls[0]["thoughtSignature"] = STAND_IN_SIGNATURE
    if message["content"] or not (parts or calls):
        parts.append({"text": message["content"]})
    return parts + calls


def _write_media(message: Message, store: MediaStore) -> list[Json]:
    return [
        {"inlineData": {"mimeType": media["mime_type"], "data": store.as_base64(media)}}
        for media in message.get("media", [])
    ]


def _write_results(results: list[Message], calls: dict[str, Json], store: MediaStore) -> list[Json]:
    """Writes results in the order of their calls, because that pairs them where a call has no id."""
    order = {call_id: place for place, call_id in enumerate(calls)}
    parts = []
    for result in sorted(results, key=lambda result: order[result["tool_call_id"]]):
        call = calls[result["tool_call_id"]]
        written = {"name": call["name"], "response": _write_response(result)}
        if call.get("id"):
            written["id"] = call["id"]
        if result.get("media"):
            written["parts"] = _write_media(result, store)
        parts.append({"functionResponse": written})
    return parts


def _write_response(result: Message) -> Json:
    """This API takes only an object as a result."""
    if result.get("is_error"):
        return {"error": result["content"]}
    value = json_object(result["content"])
    return {"output": result["content"]} if value is None else value


def read(body: Any) -> Answer:
    usage = body.get("usageMetadata")
    if body.get("candidates"):
        candidate = body["candidates"][0]
        parts, defect = (candidate.get("content") or {}).get("parts") or [], _read_defect(candidate)
    else:
        parts, defect = (
            [],
            f"the request was refused for its content ({body['promptFeedback']['blockReason']})",
        )
    return replace(
        read_turn(parts),
        defect=defect,
        served_model=body.get("modelVersion"),
        tokens=_read_tokens(usage) if usage else None,
    )


def read_turn(parts: list[Json]) -> Answer:
    """Reads the parts of a model's turn, in a reply or in a logged request."""
    calls = _function_calls(parts)
    return Answer(
        text="".join(part.get("text") or "" for part in parts if not part.get("thought")),
        tool_calls=tuple(read_call(call["name"], call.get("args"), call.get("id")) for call in calls),
        raw_turn=pack_turn(Api.GEMINI, parts),
    )


def _function_calls(parts: list[Json]) -> list[Json]:
    return [part["functionCall"] for part in parts if part.get("functionCall")]


def _read_defect(candidate: Json) -> str | None:
    """Raises Fault for the reasons that say nothing about the prompt."""
    reason = candidate.get("finishReason") or "STOP"
    if reason == "PUP_LIMITED_DISABLED":
        raise Fault(FaultKind.FATAL, f"the provider has limited or disabled the account ({reason})")
    if reason == "MISSING_THOUGHT_SIGNATURE":
        raise Fault(FaultKind.REJECTED, f"the request was rejected ({reason})")
    return _DEFECTS.get(reason, f"the provider stopped the answer ({reason})")


def _read_tokens(usage: Any) -> Tokens:
    return Tokens(
        input=count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
        output=count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
        cache_read=count(usage, "cachedContentTokenCount"),
    )


def resume(body: Any) -> Json:
    """Asks for the rest of an answer. Google's SDK does so by itself, so the application gets all of it."""
    candidate = (body.get("candidates") or [{}])[0]
    if candidate.get("finishReason") == "CONTINUATION" and candidate.get("continuationToken"):
        return {"continuationToken": candidate["continuationToken"]}
    return {}


DIALECT = Dialect(write, read, headers=lambda key: {"x-goog-api-key": key}, resume=resume)
