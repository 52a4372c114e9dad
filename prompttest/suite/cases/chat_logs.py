"""Logged conversations and fine-tuning examples: the last reply is `expected`, and the rest is the input."""

from dataclasses import dataclass

from prompttest.core.nodes import Fields, Items, Node, Text, as_fields, is_blank
from prompttest.prompts.formats.messages import ROLES

# The fields that hold a record's conversation, in OpenAI's files and in ShareGPT's.
FIELDS = ("messages", "conversations", "conversation")
_OTHER_ROLE_NAMES = {
    "human": "user",
    "function": "tool",
    **dict.fromkeys(("gpt", "ai", "model", "bot"), "assistant"),
}
# What a turn sends. Logs add names, weights and times, which no model sees.
_SENT = ("content", "tool_calls", "tool_call_id", "is_error")


@dataclass(frozen=True)
class ChatLog:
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
        turn = _turn(as_fields(logged, "a turn"))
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


def _turn(logged: Fields) -> Fields:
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
