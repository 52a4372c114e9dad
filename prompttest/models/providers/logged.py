"""Reads the body of a request that an application sent, into messages and tools."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from prompttest.core.answer import Answer
from prompttest.core.media import Media, MediaStore
from prompttest.core.messages import SYSTEM_ROLES, Message, tool_result
from prompttest.core.nodes import show
from prompttest.core.text import clip
from prompttest.core.tools import Tool, ToolError, declarations, read_tool
from prompttest.models.providers import anthropic, chat, converse, gemini, responses
from prompttest.models.providers.dialect import Json
from prompttest.models.providers.parameters import RESERVED, Api

_ROUTES = {
    Api.CHAT: r"/chat/completions$",
    Api.RESPONSES: r"/responses$",
    Api.MESSAGES: (
        r"/v1/messages$|/anthropic/models/[^/]+:(streamR|r)awPredict$"
        r"|/model/[^/]*anthropic[^/]*/invoke(-with-response-stream)?$"
    ),
    Api.GEMINI: r":(streamG|g)enerateContent$",
    Api.CONVERSE: r"/model/[^/]+/converse(-stream)?$",
}
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document")
# With one of these, the provider adds to the prompt from what it has stored.
_STORED_CONTEXT = ("previous_response_id", "conversation", "prompt", "cachedContent", "thread")


@dataclass
class LoggedRequest:
    media_store: MediaStore
    # None where the name is in the path, as at Gemini and Vertex.
    model_name: str | None = None
    messages: list[Message] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    # The rest of the body, in the API's own spelling.
    params: Json = field(default_factory=dict)
    # What the model saw, but `messages` and `tools` cannot hold: an image by its address, a built-in tool.
    left_out: list[str] = field(default_factory=list)


def api_of_path(path: str) -> Api | None:
    """Names the API that a path belongs to. None is any other route, such as embeddings."""
    for api, route in _ROUTES.items():
        if re.search(route, path.partition("?")[0]):
            return api
    return None


def api_of_body(body: Json) -> Api | None:
    """Names the API of a body that was logged without its path."""
    match body:
        case {"contents": _}:
            return Api.GEMINI
        case {"messages": list(), "system": _}:
            return Api.MESSAGES
        case {"messages": list(messages)}:
            return Api.MESSAGES if any(map(_has_messages_block, messages)) else Api.CHAT
        case {"input": _}:
            return Api.RESPONSES
    return None


def _has_messages_block(message: Any) -> bool:
    match message:
        case {"content": list(blocks)}:
            return any(isinstance(block, dict) and block.get("type") in _MESSAGES_BLOCKS for block in blocks)
    return False


def read_request(api: Api, body: Any, media_store: MediaStore) -> LoggedRequest:
    """Reads a request, and adds its files to the store. Raises ValueError for a body of another shape."""
    logged = LoggedRequest(media_store)
    try:
        if api is Api.GEMINI:
            body = _camel_keys(body)
        elif api is Api.CONVERSE:
            body = _with_tools_on_top(body)
        _READERS[api](body, logged)
        _read_tools(body.get("tools") or [], logged)
        logged.model_name = body.get("model")
        logged.params = {key: value for key, value in body.items() if key not in (*RESERVED, "tools")}
        logged.left_out += [f"what {key} refers to" for key in _STORED_CONTEXT if body.get(key)]
        is_whole = all(_is_well_typed(message) for message in logged.messages)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        is_whole = False
    if not is_whole:
        raise ValueError(f"the body is no request to the {api} API")
    return logged


def _is_well_typed(message: Message) -> bool:
    texts = [message["content"], message.get("tool_call_id", "")]
    texts += [call["name"] for call in message.get("tool_calls", [])]
    is_known = message["role"] in (*SYSTEM_ROLES, "user", "assistant", "tool")
    return is_known and all(isinstance(text, str) for text in texts)


def _read_tools(declared: Any, logged: LoggedRequest) -> None:
    for declaration in declarations(declared):
        try:
            logged.tools.append(read_tool(declaration))
        except ToolError:
            logged.left_out.append(f"the tool {clip(show(declaration), 100)}")


def _add_answer(turn: Answer, logged: LoggedRequest) -> None:
    logged.messages.append(turn.as_message(len(logged.messages)))


def _add(message: Message, content: Any, logged: LoggedRequest) -> None:
    """Adds a message with this content, which is text or a list of any API's parts."""
    if not isinstance(content, list):
        content = [{"text": content or ""}]
    texts, files = [], []
    for part in content:
        if "text" in part:
            texts.append(part["text"])
        elif media := _read_media(part, logged.media_store):
            files.append(media)
        else:
            logged.left_out.append(f"the part {clip(show(part), 100)}")
    # The system text's parts are paragraphs, which applications split for the sake of caching.
    separator = "\n\n" if message["role"] in SYSTEM_ROLES else "\n"
    message["content"] = separator.join(texts)
    if files:
        message["media"] = files
    logged.messages.append(message)


def _read_media(part: Json, store: MediaStore) -> Media | None:
    """Reads a file whose content is in the part itself."""
    match part:
        case {"image_url": {"url": str(data)} | str(data)} if data.startswith("data:"):
            name = "image"
        case {"file": {"file_data": str(data)} as file} | ({"file_data": str(data)} as file):
            name = file.get("filename") or "file"
        case {"source": {"type": "base64", "data": str(data)}} | {"inlineData": {"data": str(data)}}:
            name = part.get("type", "file")
        case {"image": {"source": {"bytes": str(data)}}} | {"document": {"source": {"bytes": str(data)}}}:
            name = "file"
        case _:
            return None
    # Google's SDK writes the URL-safe alphabet, and this reads both.
    return store.add(base64.urlsafe_b64decode(data.rpartition(",")[2] + "=="), name)


def _read_chat(body: Json, logged: LoggedRequest) -> None:
    for message in body["messages"]:
        if message["role"] == "assistant":
            _add_answer(chat.read_turn(message), logged)
        elif message["role"] == "tool":
            _add(tool_result(message["tool_call_id"], ""), message["content"], logged)
        elif message["role"] == "function":
            # The older form of a result has no id, and follows its call.
            _add(tool_result(logged.messages[-1]["tool_calls"][0]["id"], ""), message["content"], logged)
        else:
            _add({"role": message["role"], "content": ""}, message["content"], logged)


def _read_responses(body: Json, logged: LoggedRequest) -> None:
    if body.get("instructions"):
        _add({"role": "system", "content": ""}, body["instructions"], logged)
    items = body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    for is_models, group in groupby(items, _is_models_item):
        if is_models:
            _add_answer(responses.read_turn(list(group)), logged)
            continue
        for item in group:
            if "role" in item:
                _add({"role": item["role"], "content": ""}, item["content"], logged)
            elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
                _add(tool_result(item["call_id"], ""), item["output"], logged)
            else:
                logged.left_out.append(f"the item {clip(show(item), 100)}")


def _is_models_item(item: Json) -> bool:
    return item.get("role") == "assistant" or item.get("type", "").endswith(("reasoning", "_call"))


def _read_messages(body: Json, logged: LoggedRequest) -> None:
    if body.get("system"):
        _add({"role": "system", "content": ""}, body["system"], logged)
    for message in body["messages"]:
        blocks = message["content"]
        if isinstance(blocks, str):
            logged.messages.append({"role": message["role"], "content": blocks})
            continue
        if message["role"] == "assistant":
            _add_answer(anthropic.read_turn(blocks), logged)
            continue
        for block in blocks:
            if block["type"] == "tool_result":
                is_error = bool(block.get("is_error"))
                _add(tool_result(block["tool_use_id"], "", is_error), block.get("content"), logged)
        if rest := [block for block in blocks if block["type"] != "tool_result"]:
            _add({"role": message["role"], "content": ""}, rest, logged)


def _with_tools_on_top(body: Json) -> Json:
    """Moves Converse's tools to where the other APIs have theirs."""
    config = dict(body.get("toolConfig") or {})
    rest = {key: value for key, value in body.items() if key != "toolConfig"}
    return {**rest, "tools": config.pop("tools", []), **config}


def _read_converse(body: Json, logged: LoggedRequest) -> None:
    if body.get("system"):
        _add({"role": "system", "content": ""}, body["system"], logged)
    for message in body["messages"]:
        if message["role"] == "assistant":
            _add_answer(converse.read({"output": {"message": message}}), logged)
            continue
        for result in (block["toolResult"] for block in message["content"] if "toolResult" in block):
            parts = [{"text": show(part["json"])} if "json" in part else part for part in result["content"]]
            _add(tool_result(result["toolUseId"], "", result.get("status") == "error"), parts, logged)
        if rest := [block for block in message["content"] if "toolResult" not in block]:
            _add({"role": message["role"], "content": ""}, rest, logged)


def _read_gemini(body: Json, logged: LoggedRequest) -> None:
    if body.get("systemInstruction"):
        _add({"role": "system", "content": ""}, _gemini_parts(body["systemInstruction"]), logged)
    unanswered = []
    # A chat that was streamed sends each chunk of a turn back as a content of its own.
    for is_models, contents in groupby(_as_list(body["contents"]), lambda each: each.get("role") == "model"):
        if is_models:
            _add_answer(gemini.read_turn([p for each in contents for p in _gemini_parts(each)]), logged)
            unanswered = list(logged.messages[-1].get("tool_calls", []))
            continue
        for parts in map(_gemini_parts, contents):
            for response in (part["functionResponse"] for part in parts if "functionResponse" in part):
                # A result without an id answers the first open call of its tool.
                calls = [call for call in unanswered if call["id"] == response.get("id")]
                calls += [call for call in unanswered if call["name"] == response["name"]]
                unanswered.remove(calls[0])
                _add_gemini_result(calls[0]["id"], response, logged)
            if rest := [part for part in parts if "functionResponse" not in part]:
                _add({"role": "user", "content": ""}, rest, logged)


def _add_gemini_result(call_id: str, response: Json, logged: LoggedRequest) -> None:
    value = response.get("response") or {}
    is_error = list(value) == ["error"]
    if is_error or list(value) == ["output"]:
        (value,) = value.values()
    parts = [{"text": show(value)}, *_gemini_parts(response)]
    _add(tool_result(call_id, "", is_error), parts, logged)


def _gemini_parts(content: Json) -> list[Json]:
    return [_camel_keys(part) for part in _as_list(content.get("parts") or [])]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _camel_keys(fields: Json) -> Json:
    """Gemini takes each field in two spellings. Only the outer keys change: inner ones may be the user's."""
    return {re.sub(r"_([a-z])", lambda match: match[1].upper(), key): value for key, value in fields.items()}


_READERS: dict[Api, Callable[[Json, LoggedRequest], None]] = {
    Api.CHAT: _read_chat,
    Api.RESPONSES: _read_responses,
    Api.MESSAGES: _read_messages,
    Api.GEMINI: _read_gemini,
    Api.CONVERSE: _read_converse,
}
