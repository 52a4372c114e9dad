import pytest

from prompttest.checks.check import Subject
from prompttest.core.answer import Answer
from tests.support.suites import HEAD, load

CALL = [{"id": "a", "name": "stock", "arguments": "{}"}]
MESSAGES = (
    {"role": "assistant", "content": "An earlier voucher."},
    {"role": "user", "content": "And now?"},
    {"role": "assistant", "content": "You will get a refund.", "tool_calls": CALL},
    {"role": "tool", "content": "A secret.", "tool_call_id": "a"},
)


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ("{not_contains: refund}", False),
        ("{not_regex: '^You will'}", False),
        ("{not: {any_of: [{contains: refund}, {regex: credit}]}}", False),
        ("{contains: refund}", False),
        ("{not: {not_contains: refund}}", False),
        ("{not_contains: refund, within: {regex: 'else'}}", True),
        ("{not_regex: 'voucher|secret|now'}", True),
    ],
)
def test_what_is_banned_is_looked_for_in_all_that_the_assistant_said_in_the_reply(check, passes):
    (case,) = load(HEAD + f"cases: [{{input: Hi, checks: [{check}]}}]").cases
    reason = case.checks[0].evaluator.failure(Subject(Answer("Anything else?"), messages=MESSAGES))
    assert (reason is None) == passes
