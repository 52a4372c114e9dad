"""One message of a conversation, in a form that belongs to no provider."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NotRequired

# pydantic, which reads stored messages, needs this one before Python 3.12.
from typing_extensions import TypedDict

from prompttest.core.media import Media

SYSTEM_ROLES = ("system", "developer")
# What every API takes as the id of a call.
CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


class MessageCall(TypedDict):
    """A tool call in an assistant's message."""

    id: str
    name: str
    # JSON text. A model may write text that does not parse.
    arguments: str


class Message(TypedDict):
    """Plain JSON, which ids and cache keys are made from. So leave out a key that is not needed."""

    # system, developer, user, assistant or tool.
    role: str
    content: str
    media: NotRequired[list[Media]]
    # For the assistant: its calls, and `Answer.raw_turn` if a model wrote this message.
    tool_calls: NotRequired[list[MessageCall]]
    raw_turn: NotRequired[str]
    # For a tool: the call that this message answers.
    tool_call_id: NotRequired[str]
    is_error: NotRequired[bool]


def tool_result(call_id: str, content: str, is_error: bool = False) -> Message:
    """Makes the message that answers one tool call."""
    message: Message = {"role": "tool", "content": content, "tool_call_id": call_id}
    if is_error:
        message["is_error"] = True
    return message


def without_raw_turn(message: Message) -> Message:
    """Returns the message as a case or a result keeps it. A signature holds only under its own prompt."""
    portable = message.copy()
    portable.pop("raw_turn", None)
    return portable


def media_in(messages: Iterable[Message]) -> list[Media]:
    return [media for message in messages for media in message.get("media", [])]


def without_media(messages: Iterable[Message]) -> list[dict[str, object]]:
    return [{key: value for key, value in message.items() if key != "media"} for message in messages]


def json_object(text: str) -> dict[str, Any] | None:
    """Parses text that holds one JSON object. Returns None for any other text."""
    try:
        value = json.loads(text)
        # Python reads NaN and 1e999, which no API takes.
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def find_history_mistake(messages: Sequence[Message]) -> tuple[int, str] | None:
    """Checks a written history of tool calls. Returns the index of the first message that an API would
    refuse, and why."""
    seen: set[str] = set()
    waiting: dict[str, int] = {}
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            call_id = message.get("tool_call_id", "")
            if waiting.pop(call_id, None) is None:
                return index, f'no call before this result is waiting under the id "{call_id}"'
            continue
        if waiting:
            break
        for call in message.get("tool_calls", []):
            if mistake := _call_mistake(call, seen):
                return index, mistake
            seen.add(call["id"])
            waiting[call["id"]] = index
    for call_id, index in waiting.items():
        return index, f'the call "{call_id}" has no result right after it'
    return None


def _call_mistake(call: MessageCall, seen: set[str]) -> str | None:
    if call["id"] in seen:
        return f'two calls have the id "{call["id"]}"'
    if not CALL_ID.fullmatch(call["id"]):
        return f'the id "{call["id"]}" is not made of 1 to 64 letters, digits, _ and -'
    if json_object(call["arguments"]) is None:
        return f'the arguments of the call "{call["id"]}" are not a JSON object'
    return None
