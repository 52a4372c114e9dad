"""Answers a model's tool calls by the case's rules, until it replies in words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from prompttest.checks.json_compare import matches
from prompttest.checks.normalise import EXACT
from prompttest.checks.tools import arguments_of, describe_call
from prompttest.core.answer import Answer, ToolCall
from prompttest.core.messages import Message, tool_result
from prompttest.core.transcript import Transcript
from prompttest.models.types import Request
from prompttest.suite.cases.script import Script, ToolRule
from prompttest.targets.target import RunCalls


async def run_tool_loop(script: Script, request: Request, calls: RunCalls) -> Transcript:
    """Gets one reply. If the loop cannot go on, the last answer has the reason as its defect."""
    added: list[Message] = []
    answer = await calls.ask(request)
    steps = 1
    while answer.tool_calls and not answer.defect:
        rules = [_find_rule(script.rules, call) for call in answer.tool_calls]
        defect = _unanswered(answer, rules)
        if not defect and steps == script.max_steps:
            defect = f"the model is still calling tools at max_steps ({script.max_steps})"
        if defect:
            answer = replace(answer, defect=defect)
            break
        turn = answer.as_message(len(request.messages) + len(added))
        added.append(turn)
        for call, rule in zip(turn["tool_calls"], filter(None, rules), strict=True):
            added.append(tool_result(call["id"], rule.content, rule.is_error))
        answer = await calls.ask(replace(request, messages=[*request.messages, *added]))
        steps += 1
    transcript = calls.transcript()
    # A user waits for all the steps, so that is what a check of latency sees.
    return replace(transcript, answer=replace(answer, seconds=transcript.seconds), messages=tuple(added))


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
