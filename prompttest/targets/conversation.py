"""Takes any target through a case's turns, one reply at a time."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from prompttest.checks.tools import describe_call
from prompttest.core.application_trace import ApplicationTrace
from prompttest.core.messages import Message
from prompttest.core.transcript import Transcript
from prompttest.models.types import Request


async def converse(
    request: Request, later_turns: Sequence[Message], get_reply: Callable[[Request], Awaitable[Transcript]]
) -> list[Transcript]:
    """Gives a transcript for each reply. It stops early at one that is unusable."""
    replies = [await get_reply(request)]
    for turn in later_turns:
        reply = replies[-1]
        answer = reply.answer
        if answer.unusable:
            break
        if answer.tool_calls and not request.model.is_application:
            # No API takes another turn while a call is open, so the rest of the case would go untested.
            defect = f"no rule in tool_results answers the call of {describe_call(answer.tool_calls[0])}"
            replies[-1] = replace(reply, answer=replace(answer, defect=defect))
            break
        request = replace(request, messages=[*request.messages, *_sent_back(reply, request), turn])
        replies.append(await get_reply(request))
    return replies


def _sent_back(reply: Transcript, request: Request) -> list[Message]:
    # An application is handed what its user saw, and not its own inner steps.
    if request.model.is_application:
        return [{"role": "assistant", "content": reply.answer.text}]
    return [*reply.messages, reply.answer.as_message(len(request.messages) + len(reply.messages))]


def joined(replies: Sequence[Transcript], later_turns: Sequence[Message]) -> Transcript:
    """Makes one transcript of the replies, with the user's turns between them."""
    if len(replies) == 1:
        return replies[0]
    messages: list[Message] = []
    for reply, turn in zip(replies[:-1], later_turns, strict=False):
        messages += reply.messages
        messages += [reply.answer.as_message(len(messages)), turn]
    return replace(
        replies[-1],
        steps=tuple(step for reply in replies for step in reply.steps),
        seconds=sum(reply.seconds for reply in replies),
        messages=(*messages, *replies[-1].messages),
        application=_joined_traces([reply.application for reply in replies if reply.application]),
    )


def _joined_traces(traces: Sequence[ApplicationTrace]) -> ApplicationTrace | None:
    if not traces:
        return None
    return replace(
        traces[-1],
        recorded_calls=sum(trace.recorded_calls for trace in traces),
        prompts=tuple(dict.fromkeys(prompt for trace in traces for prompt in trace.prompts)),
        served_models=frozenset().union(*(trace.served_models for trace in traces)),
        unwatched_files=frozenset().union(*(trace.unwatched_files for trace in traces)),
    )
