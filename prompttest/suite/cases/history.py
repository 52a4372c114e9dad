"""Reads the turns that a case writes out, which may hold earlier tool calls and their results."""

from collections.abc import Sequence

from prompttest.core.media import MediaStore
from prompttest.core.messages import (
    CALL_ID,
    Message,
    MessageCall,
    find_history_mistake,
    tool_result,
    without_raw_turn,
)
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_flag,
    as_list,
    as_text,
    error_at,
    is_blank,
    require,
    show,
    typed,
)
from prompttest.prompts.formats.messages import read_content, read_message

_CALLS_KEYS = ("role", "content", "assistant", "tool_calls")
# A log repeats the tool's `name` in its result.
_RESULT_KEYS = ("role", "content", "tool", "tool_call_id", "is_error", "name")
_EXAMPLE = "write {tool_calls: [{name: look_up, arguments: {id: 7}}]}, and then {tool: RESULT} for each call"


def read_history(nodes: Sequence[Node], store: MediaStore) -> list[Message]:
    """Raises InputError, also for calls and results that do not pair up."""
    messages: list[Message] = []
    places: list[Node] = []
    for node in nodes:
        for message in _read_turn(node, store):
            messages.append(message)
            places.append(node)
    _settle_ids(messages)
    mistake = find_history_mistake(messages)
    if mistake:
        index, reason = mistake
        raise error_at(places[index], reason, _EXAMPLE)
    return messages


def _read_turn(node: Node, store: MediaStore) -> list[Message]:
    """Gives several messages for one of Anthropic's that holds several results."""
    if isinstance(node, Fields):
        if "tool" in node or str(node.get("role")).lower() == "tool":
            return [_read_result(node)]
        if "tool_calls" in node:
            return [_read_calls(node)]
        if "role" in node and _has_other_parts(node.get("content")):
            return _read_parts(node, store)
    role, text = read_message(node)
    return [{"role": role, "content": str(text)}]


def _read_calls(node: Fields) -> Message:
    as_fields(node, "a turn with tool calls", _CALLS_KEYS)
    if str(node.get("role", "assistant")).lower() != "assistant":
        raise error_at(node, "only the assistant calls tools", _EXAMPLE)
    message: Message = {"role": "assistant", "content": ""}
    content = node.get("content", node.get("assistant"))
    if content is not None and not is_blank(content):
        message["content"] = str(read_content(content))
    calls = [_read_call(call) for call in as_list(node["tool_calls"])]
    if calls:
        message["tool_calls"] = calls
    return message


def _read_call(node: Node) -> MessageCall:
    outer = as_fields(node, "a tool call", ("id", "type", "index", "function", "name", "arguments"))
    function = outer
    if "function" in outer:
        function = as_fields(outer["function"], "a call's function", ("name", "arguments"))
    name = as_text(require(function, "name", "a tool call", "look_up_order"), "the tool's name")
    arguments = function.get("arguments")
    text = "" if arguments is None or is_blank(arguments) else show(typed(arguments))
    return {"id": _written_id(outer.get("id")), "name": str(name), "arguments": text or "{}"}


def _read_result(node: Fields) -> Message:
    as_fields(node, "a tool's result", _RESULT_KEYS)
    content = node.get("content", node.get("tool", Text("")))
    if isinstance(content, Text) or (content and _is_text_parts(content)):
        text = str(read_content(content))
    else:
        text = show(typed(content))
    return tool_result(_written_id(node.get("tool_call_id")), text, as_flag(node.get("is_error"), "is_error"))


def _written_id(node: Node | None) -> str:
    return "" if node is None or is_blank(node) else str(as_text(node, "a call's id"))


def _is_text_parts(content: Node) -> bool:
    if not isinstance(content, Items):
        return False
    return all(isinstance(part, Fields) and part.get("type") == "text" for part in content)


def _has_other_parts(content: Node | None) -> bool:
    if not isinstance(content, Items):
        return False
    return any(isinstance(part, Fields) and "type" in part and "text" not in part for part in content)


def _read_parts(node: Fields, store: MediaStore) -> list[Message]:
    """Reads a logged message with images, or with Anthropic's blocks for calls and results."""
    from prompttest.models.providers import logged

    remedy = "write text, and name an image or a PDF under attach"
    body = {"messages": [typed(as_fields(node, "a message", ("role", "content")))]}
    api = logged.api_of_body(body)
    assert api
    try:
        request = logged.read_request(api, body, store)
    except ValueError:
        raise error_at(node, "the message's parts cannot be read", remedy) from None
    if request.left_out:
        raise error_at(node, f"{request.left_out[0]} cannot be sent", remedy)
    return [without_raw_turn(message) for message in request.messages]


def _settle_ids(messages: list[Message]) -> None:
    """Gives an id to each call whose own is missing, taken or unfit, and to the result that answers it."""
    used: set[str] = set()
    # The written id and the new one, of each call that has no result yet.
    waiting: list[tuple[str, str]] = []
    for index, message in enumerate(messages):
        for number, call in enumerate(message.get("tool_calls", [])):
            written = call["id"]
            if written in used or not CALL_ID.fullmatch(written):
                call["id"] = f"call_{index}_{number}"
            used.add(call["id"])
            waiting.append((written, call["id"]))
        if message["role"] == "tool":
            answered = next((ids for ids in waiting if message["tool_call_id"] in ("", ids[0])), None)
            if answered:
                waiting.remove(answered)
                message["tool_call_id"] = answered[1]
