"""Takes an application through the turns of a run, and reads what it answers."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from prompttest.core.answer import Answer
from prompttest.core.messages import Message, json_object
from prompttest.core.nodes import show
from prompttest.core.transcript import ApplicationTrace, Transcript
from prompttest.models.providers.dialect import read_call
from prompttest.suite.application import ApplicationRequest


class UnusableAnswerError(Exception):
    """The application returned something that is no answer."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"returned {what}; return text, a stream of text, a JSON value, "
            'or {"text": ..., "tool_calls": [{"name": ..., "arguments": ...}]}'
        )


def is_reply(value: Any) -> bool:
    """Whether it is the mapping with `text` and `tool_calls`, as opposed to any other JSON."""
    match value:
        case {"text": str()} | {"tool_calls": [_, *_]}:
            return True
    return isinstance(value, dict) and bool(value) and set(value) <= {"text", "tool_calls"}


def read_value(value: Any) -> Answer:
    """A value that has no text and no tool calls is checked as JSON."""
    if value is None:
        return Answer("")
    if not is_reply(value):
        return Answer(show(value))
    try:
        calls = [
            read_call(call["name"], call.get("arguments"), call.get("id"))
            for call in value.get("tool_calls") or ()
        ]
    except (LookupError, TypeError, AttributeError):
        raise UnusableAnswerError("a tool call without a name") from None
    text = value.get("text")
    return Answer("" if text is None else show(text), tuple(calls), context=value.get("context"))


def read_stream(pieces: Iterable[Any]) -> Answer:
    """Joins the pieces. One of nothing, as a stream's last often is, adds nothing."""
    answers = []
    for piece in pieces:
        if isinstance(piece, dict | list) and not is_reply(piece):
            raise UnusableAnswerError("a stream of something other than text")
        answers.append(read_value(piece))
    calls = tuple(call for answer in answers for call in answer.tool_calls)
    context = next((answer.context for answer in answers if answer.context is not None), None)
    return Answer("".join(answer.text for answer in answers), calls, context=context)


def read_printed(output: bytes) -> Answer:
    """Reads a command's output: text, or the mapping with `text` and `tool_calls` after any log lines."""
    text = output.decode("utf-8-sig", errors="replace").removesuffix("\n").removesuffix("\r")
    # Within indented JSON, no other line starts with a brace.
    for ending in (text, text[text.rfind("\n{") + 1 :]):
        match json_object(ending):
            case {"text": str()} | {"tool_calls": [_, *_]} as reply:
                return read_value(reply)
    return Answer(text)


@dataclass(frozen=True)
class ApplicationRun:
    """One run of an application of any kind."""

    # One for each turn.
    replies: list[Transcript]
    trace: ApplicationTrace
    # It outlasted its time.
    hung: bool


async def take_turns(
    request: ApplicationRequest, get_reply: Callable[[ApplicationRequest], Awaitable[Transcript]]
) -> list[Transcript]:
    """Gives a transcript for each reply. It stops early at one that is unusable."""
    replies = [await get_reply(request)]
    while request.user and not replies[-1].answer.unusable:
        turn = await request.user(replies)
        if turn is None:
            break
        replies[-1] = replace(replies[-1], next_turn=turn)
        # An application is handed what its user saw, and not its own inner steps.
        said: Message = {"role": "assistant", "content": replies[-1].answer.text}
        request = replace(request, messages=[*request.messages, said, turn])
        replies.append(await get_reply(request))
    return replies
