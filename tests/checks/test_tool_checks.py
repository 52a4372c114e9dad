import itertools
import json
import random

import pytest

from prompttest.checks.check import Subject
from prompttest.core.answer import Answer, ToolCall
from prompttest.core.messages import tool_result
from tests.support.checks import read


def run_with(calls):
    """`a1 b!` is a call of a with n: 1, and one of b that fails. All have the same id, as on some servers."""
    messages = []
    for word in calls.split():
        arguments = json.dumps({"n": int(word[1])} if word[1:2].isdigit() else {})
        messages.append(Answer("", (ToolCall(word[0], arguments, "id"),)).as_message())
        messages.append(tool_result("id", "result", is_error=word.endswith("!")))
    return Subject(Answer("Done."), messages=tuple(messages))


@pytest.mark.parametrize(
    ("check", "passing", "failing", "reason"),
    [
        ("{calls_tools: [a, b]}", "b a c b", "b a", "calls b before a, and not after it"),
        ("{calls_tools: [a, b], in_order: false}", "b a", "a", "does not call b"),
        ("{calls_tools: [a, a]}", "a a", "a a!", "calls a less often than it is listed"),
        ("{calls_tools: a}", "a! a", "a!", "calls a, but the call returns an error"),
        ("{calls_tools: [a], no_other: [a, b]}", "a c b!", "a a2", 'also calls a with {"n": 2}'),
        ("{calls_tools: [], no_other: true}", "a!", "c", "also calls c with {}"),
        (
            "{calls_tools: [a, {name: a, arguments: {n: 1}}], in_order: false}",
            *("a1 a2", "a2 a3", 'calls a, but not with {"n": 1}'),
        ),
        ("{calls_tool: a}", "a! b", "b", "does not call a"),
        ("{max_tool_calls: 1}", "a", "a! a", "makes 2 tool calls; at most 1 are allowed"),
    ],
)
def test_a_tool_check_tells_runs_apart(check, passing, failing, reason):
    evaluator = read(check).evaluator
    assert (evaluator.failure(run_with(passing)), evaluator.failure(run_with(failing))) == (None, reason)


def test_calls_tools_agrees_with_trying_every_assignment():
    chance, words = random.Random(0), ["a", "a1", "a2", "b", "b1"]
    for _ in range(300):
        wanted, made = (
            chance.choices(words, k=chance.randint(1, 3)),
            chance.choices(words, k=chance.randint(0, 5)),
        )
        in_order, barred = chance.random() < 0.5, chance.sample("ab", chance.randint(0, 2))
        ways = (itertools.combinations if in_order else itertools.permutations)(range(len(made)), len(wanted))
        is_possible = any(
            all(made[index].startswith(word) for index, word in zip(way, wanted, strict=True))
            and not any(word[0] in barred for index, word in enumerate(made) if index not in way)
            for way in ways
        )
        listed = [{"name": word[0], "arguments": {"n": int(word[1])} if word[1:] else {}} for word in wanted]
        check = read(json.dumps({"calls_tools": listed, "in_order": in_order, "no_other": barred}))
        assert (check.evaluator.failure(run_with(" ".join(made))) is None) == is_possible
