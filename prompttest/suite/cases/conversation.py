"""Reads a case's turns: `input`, `conversation`, a written history with tool calls, or a chat log."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from prompttest.core import documents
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
from prompttest.prompts.formats.structured import ROLES, read_content, read_message
from prompttest.suite.cases.file_variables import Attachments

TURN_KEYS = ("user", "checks", "attach")
MAX_TURNS = 200

_CALLS_KEYS = ("role", "content", "assistant", "tool_calls")
# A log repeats the tool's `name` in its result.
_RESULT_KEYS = ("role", "content", "tool", "tool_call_id", "is_error", "name")
_EXAMPLE = "write {tool_calls: [{name: look_up, arguments: {id: 7}}]}, and then {tool: RESULT} for each call"

# The fields that hold a record's conversation, in OpenAI's files and in ShareGPT's.
CHAT_LOG_FIELDS = ("messages", "conversations", "conversation")
_OTHER_ROLE_NAMES = {
    "human": "user",
    "function": "tool",
    **dict.fromkeys(("gpt", "ai", "model", "bot"), "assistant"),
}
# What a turn sends. Logs add names, weights and times, which no model sees.
_SENT = ("content", "tool_calls", "tool_call_id", "is_error")


@dataclass
class Conversation:
    # What the first request holds.
    turns: list[Message] = field(default_factory=list)
    later_turns: list[Message] = field(default_factory=list)
    # The checks that are written beside a turn, each with the number of its reply, from 1.
    checks: list[tuple[int, Node]] = field(default_factory=list)
    # For `{input}`: the first message, where it is the user's text and nothing else comes with it.
    input: str | None = None


def is_absent(node: Node | None) -> bool:
    """An export writes null for an empty field. In YAML or a table, someone typed the word."""
    if node is None:
        return True
    return is_blank(node) and (node == "" or node.path.lower().endswith(documents.JSON_ENDINGS))


def is_scripted(node: Node | None) -> bool:
    """Whether a dataset's `conversation` has a suite's shape, and not that of a chat log."""
    return isinstance(node, Items) and any(isinstance(turn, Fields) and "user" in turn for turn in node)


def read_conversation(case: Fields, attachments: Attachments) -> Conversation:
    """Raises InputError."""
    conversation = _read_input(case.get("input"), attachments)
    if not is_blank(case.get("conversation")):
        _add_turns(conversation, case["conversation"], attachments)
    if as_list(case.get("attach")):
        _attach(conversation.turns, case["attach"], attachments)
    return conversation


def _read_input(node: Node | None, attachments: Attachments) -> Conversation:
    if node is None or is_absent(node):
        return Conversation()
    if isinstance(node, Text):
        return Conversation([{"role": "user", "content": str(node)}], input=str(node))
    if isinstance(node, Fields):
        part = next(iter(node), "text")
        remedy = f"quote it if it starts with {{; for a part of it, write {{file: ..., input: input.{part}}}"
        raise error_at(node, "input must be text or a list of turns", remedy)
    return Conversation(_read_history(node, attachments.store))


def _add_turns(conversation: Conversation, node: Node, attachments: Attachments) -> None:
    if not isinstance(node, Items) or not 0 < len(node) <= MAX_TURNS:
        remedy = "write each turn on a line of its own, as in - user: Hello"
        raise error_at(node, f"conversation must be a list of 1 to {MAX_TURNS} turns", remedy)
    for item in node:
        turn = _as_turn(item)
        text = "" if is_absent(turn.get("user")) else str(as_text(turn["user"], "the user's message"))
        message = attachments.added_to({"role": "user", "content": text}, turn.get("attach"))
        if not text.strip() and "media" not in message:
            raise error_at(turn, "the turn has no message", "write it as in - user: Hello")
        if not conversation.turns:
            conversation.input = text or None
        # A written history may end in a reply, which this turn answers.
        if conversation.turns and conversation.turns[-1]["role"] in ("user", "tool"):
            conversation.later_turns.append(message)
        else:
            conversation.turns.append(message)
        reply = 1 + len(conversation.later_turns)
        conversation.checks += [(reply, check) for check in as_list(turn.get("checks"))]


def _as_turn(node: Node) -> Fields:
    """Reads `{user: TEXT}`, or the text alone, or a logged message of the user."""
    if isinstance(node, Fields) and node.get("role") == "user" and "content" in node:
        node = read_content(node["content"])
    if isinstance(node, Items) and len(node) == 1:
        # A column's path has led through a list of one part.
        node = node[0]
    if isinstance(node, Text):
        turn = Fields(node.path, node.line)
        turn["user"] = node
        return turn
    if isinstance(node, Fields) and node.keys() & {"role", "assistant", "system", "tool", "tool_calls"}:
        remedy = "write each turn as - user: TEXT, and put a written history under input"
        raise error_at(
            node, "a conversation holds only the user's turns, as the model writes the rest", remedy
        )
    return as_fields(node, "a turn", TURN_KEYS)


def _attach(turns: list[Message], node: Node, attachments: Attachments) -> None:
    """Adds a case's files to the last thing that the user says in the first request."""
    if not any(turn["role"] == "user" for turn in turns):
        turns.append({"role": "user", "content": ""})
    last = max(index for index, turn in enumerate(turns) if turn["role"] == "user")
    turns[last] = attachments.added_to(turns[last], node)


def _read_history(nodes: Sequence[Node], store: MediaStore) -> list[Message]:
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


@dataclass(frozen=True)
class ChatLog:
    """A logged conversation or a fine-tuning example. Its last reply is `expected`."""

    # Text where it is one message, so that it fills {input}.
    input: Text | Items
    # The prompt that the log was made with. Sent beside the prompt under test, it would hide a regression.
    system: Text | None
    # The last turn, if it is the assistant's.
    reply: Fields | None


def is_conversation(node: Node | None) -> bool:
    if not isinstance(node, Items) or not node:
        return False
    return all(isinstance(turn, Fields) for turn in node) and _is_turn(as_fields(node[0], "a turn"))


def _is_turn(turn: Fields) -> bool:
    return _role(turn) in (*ROLES, "tool") and any(key in turn for key in (*_SENT, "value"))


def _role(turn: Fields) -> str:
    role = str(turn.get("role", turn.get("from"))).lower()
    return _OTHER_ROLE_NAMES.get(role, role)


def read_chat_log(conversation: Items) -> ChatLog | None:
    """Gives None where nobody asks anything, as in a log that holds only the assistant's greeting."""
    turns = Items(conversation.path, conversation.line)
    instructions: list[str] = []
    for logged in conversation:
        turn = _as_written_turn(as_fields(logged, "a turn"))
        if not turns and turn["role"] in ("system", "developer"):
            instructions.append(text_of(turn) or "")
        else:
            turns.append(turn)
    reply = None
    if turns and isinstance(turns[-1], Fields) and turns[-1]["role"] == "assistant":
        reply = turns[-1]
        turns.pop()
    if not turns:
        return None
    system = Text("\n\n".join(instructions), turns.path, turns.line) if instructions else None
    first = turns[0]
    if len(turns) == 1 and isinstance(first, Fields) and first["role"] == "user":
        content = first.get("content")
        if isinstance(content, Text):
            return ChatLog(content, system, reply)
    return ChatLog(turns, system, reply)


def _as_written_turn(logged: Fields) -> Fields:
    turn = Fields(logged.path, logged.line)
    turn["role"] = Text(_role(logged), logged.path, logged.line)
    if "value" in logged:
        turn["content"] = logged["value"]
    for key, value in logged.items():
        if key in _SENT and not is_blank(value) and value != []:
            turn[key] = value
    # The older form of a call, which has no id.
    if isinstance(logged.get("function_call"), Fields):
        turn["tool_calls"] = logged["function_call"]
    return turn


def text_of(turn: Fields) -> Text | None:
    """A turn's text, which may come in parts. None where it only calls tools."""
    content = turn.get("content")
    if isinstance(content, Items):
        texts = [str(part["text"]) for part in content if isinstance(part, Fields) and "text" in part]
        return Text("".join(texts), turn.path, turn.line) if texts else None
    return content if isinstance(content, Text) else None
