"""Reads what the user says in a case: `input`, `conversation` and `attach`."""

from dataclasses import dataclass, field

from prompttest.core import documents
from prompttest.core.messages import Message
from prompttest.core.nodes import Fields, Items, Node, Text, as_fields, as_list, as_text, error_at, is_blank
from prompttest.prompts.formats.messages import read_content
from prompttest.suite.cases.attachments import Attachments
from prompttest.suite.cases.history import read_history

TURN_KEYS = ("user", "checks", "attach")
MAX_TURNS = 200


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
    return Conversation(read_history(node, attachments.store))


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
