"""Logged conversations and fine-tuning examples: the last reply is `expected`, and the rest is the input."""

from dataclasses import dataclass

from prompttest.nodes import Fields, Items, Node, Text, error_at, is_blank

# The fields that hold a record's conversation, in OpenAI's files and in ShareGPT's.
FIELDS = ("messages", "conversations", "conversation")
_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant", "bot": "assistant"}
# What a turn sends. Logs add names, weights and times, which no model sees.
_SENT = ("content", "tool_calls", "tool_call_id")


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
    return all(isinstance(turn, Fields) and _is_turn(turn) for turn in node)


def _is_turn(turn: Fields) -> bool:
    if "role" in turn and "input" not in turn:
        return any(key in turn for key in _SENT)
    return "from" in turn and "value" in turn


def read_chat_log(conversation: Items) -> ChatLog:
    turns = Items(conversation.path, conversation.line)
    instructions: list[str] = []
    for logged in conversation:
        assert isinstance(logged, Fields)
        turn = _turn(logged)
        if not turns and turn["role"] in ("system", "developer"):
            instructions.append(text_of(turn) or "")
        else:
            turns.append(turn)
    reply = None
    if turns and isinstance(turns[-1], Fields) and turns[-1]["role"] == "assistant":
        reply = turns[-1]
        turns.pop()
    if not turns:
        raise error_at(conversation, "the conversation has no user's turn", "add one, or remove the row")
    system = Text("\n\n".join(instructions), turns.path, turns.line) if instructions else None
    first = turns[0]
    if len(turns) == 1 and isinstance(first, Fields) and first["role"] == "user":
        content = first.get("content")
        if isinstance(content, Text):
            return ChatLog(content, system, reply)
    return ChatLog(turns, system, reply)


def _turn(logged: Fields) -> Fields:
    turn = Fields(logged.path, logged.line)
    role = str(logged.get("role", logged.get("from"))).lower()
    turn["role"] = Text(_ROLES.get(role, role), logged.path, logged.line)
    if "value" in logged:
        turn["content"] = logged["value"]
    for key, value in logged.items():
        if key in _SENT and not is_blank(value) and value != []:
            turn[key] = value
    return turn


def text_of(turn: Fields) -> Text | None:
    """A turn's text, which may come in parts. None where it only calls tools."""
    content = turn.get("content")
    if isinstance(content, Items):
        texts = [str(part["text"]) for part in content if isinstance(part, Fields) and "text" in part]
        return Text("".join(texts), turn.path, turn.line) if texts else None
    return content if isinstance(content, Text) else None
