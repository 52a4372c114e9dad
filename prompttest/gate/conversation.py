"""Takes a model through a case: its turns one at a time, and the tools that it calls on the way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from prompttest.checks.json_compare import EXACT, matches
from prompttest.checks.tools import arguments_of, describe_call
from prompttest.core.answer import Answer, ToolCall
from prompttest.core.messages import Message, tool_result
from prompttest.core.transcript import Step, Transcript, User
from prompttest.models.calls import Call
from prompttest.models.client import Client
from prompttest.models.reasoning import without_reasoning
from prompttest.suite.cases.case import Script, ToolRule


async def converse(script: Script, call: Call, client: Client, user: User | None) -> list[Transcript]:
    """Gives a transcript for each reply. It stops early at one that is unusable.

    Raises MissingAnswerError.
    """
    replies = [await _get_reply(script, call, client)]
    while user and not replies[-1].answer.unusable:
        reply = replies[-1]
        answer = reply.answer
        if answer.tool_calls and (script.simulation or len(replies) < script.replies):
            # No API takes another turn while a call is open, so the rest of the case would go untested.
            defect = f"no rule in tool_results answers the call of {describe_call(answer.tool_calls[0])}"
            replies[-1] = replace(reply, answer=replace(answer, defect=defect))
            break
        turn = await user(replies)
        if turn is None:
            break
        replies[-1] = replace(reply, next_turn=turn)
        said = answer.as_message(len(call.request.messages) + len(reply.messages))
        call = _continued(call, [*reply.messages, said, turn])
        replies.append(await _get_reply(script, call, client))
    return replies


async def _get_reply(script: Script, call: Call, client: Client) -> Transcript:
    """Answers the model's tool calls by the case's rules, until it replies in words.

    If that cannot go on, the last answer has the reason as its defect.
    """
    added: list[Message] = []
    steps = [await _ask(call, client)]
    answer = steps[-1].answer
    while script.rules and answer.tool_calls and not answer.defect:
        rules = [_find_rule(script.rules, each) for each in answer.tool_calls]
        defect = _unanswered(answer, rules)
        if not defect and len(steps) == script.max_steps:
            defect = f"the model is still calling tools at max_steps ({script.max_steps})"
        if defect:
            answer = replace(answer, defect=defect)
            break
        turn = answer.as_message(len(call.request.messages) + len(added))
        added.append(turn)
        for tool_call, rule in zip(turn["tool_calls"], filter(None, rules), strict=True):
            added.append(tool_result(tool_call["id"], rule.content, rule.is_error))
        steps.append(await _ask(_continued(call, added), client))
        answer = steps[-1].answer
    if len(steps) > 1:
        # A user waits for all the steps, so that is what a check of latency sees.
        answer = replace(answer, seconds=sum(step.seconds for step in steps))
    return Transcript(tuple(steps), answer, answer.seconds, tuple(added))


async def _ask(call: Call, client: Client) -> Step:
    step = await client.ask(call)
    # After the cache, which keeps the text as it came.
    answer = without_reasoning(call.request, step.answer)
    return step if answer is step.answer else replace(step, answer=answer)


def _continued(call: Call, messages: list[Message]) -> Call:
    return replace(call, request=replace(call.request, messages=[*call.request.messages, *messages]))


def _find_rule(rules: Sequence[ToolRule], call: ToolCall) -> ToolRule | None:
    arguments = arguments_of(call)
    if arguments is None:
        return None
    return next((rule for rule in rules if rule.tool == call.name and _contains(arguments, rule.when)), None)


def _contains(given: Any, wanted: Any) -> bool:
    """A mapping may have more keys than are wanted, at any depth."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return all(key in given and _contains(given[key], value) for key, value in wanted.items())
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_contains, given, wanted))
    return matches(given, wanted, EXACT)


def _unanswered(answer: Answer, rules: list[ToolRule | None]) -> str | None:
    if None not in rules:
        return None
    call = answer.tool_calls[rules.index(None)]
    if arguments_of(call) is None:
        return f"the model calls {describe_call(call)}, which is not a JSON object"
    return f"no rule in tool_results answers the call of {describe_call(call)}"


def joined(replies: Sequence[Transcript]) -> Transcript:
    """Makes one transcript of the replies, with the user's turns between them."""
    if len(replies) == 1:
        return replies[0]
    messages: list[Message] = []
    for reply in replies[:-1]:
        assert reply.next_turn
        messages += reply.messages
        messages += [reply.answer.as_message(len(messages)), reply.next_turn]
    return replace(
        replies[-1],
        steps=tuple(step for reply in replies for step in reply.steps),
        seconds=sum(reply.seconds for reply in replies),
        messages=(*messages, *replies[-1].messages),
    )
