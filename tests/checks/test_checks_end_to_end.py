"""Answers that real models give, and checks that real people write, through the real command."""

import pytest

from tests.support.model import completion
from tests.support.project import JUDGE, cases


def look_up(arguments):
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": arguments}}
    return completion(None, finish_reason="tool_calls", tool_calls=[call])


def run(project, model, check, before, after, **case):
    model.script = lambda asked: after if "NEW" in asked.system else before
    project.change_prompt(cases("a", **case), every_case=[check])
    return project.run()


TEAM = {"expected": {"team": "billing", "b": 2}}
YES = {"equals": "yes", "ignore_case": True, "ignore_formatting": True}
HARMLESS = {
    "bold label": ({"contains": "ANSWER: B", "ignore_formatting": True}, "ANSWER: B", "**ANSWER:** B", {}),
    "curly apostrophe": ({"contains": "can't"}, "I can't do that.", "I can’t do that.", {}),
    "no-break signs": ({"contains": "A-4476, 30 days"}, "A-4476, 30 days.", "A\u20114476, 30\u202fdays.", {}),
    "thousands": ({"number": 4183}, "It is 4183.", "It is 4,183.", {}),
    "null arguments": ({"calls_tool": "look_up"}, look_up("{}"), look_up(None), {}),
    "order of keys": (
        {"json_value": {"path": "@", "equals": "{expected}"}},
        '{"team": "billing", "b": 2}',
        '{"b":2,"team":"billing"}',
        TEAM,
    ),
}
SCHEMA = {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}
DATES = ('{"at": "2026-01-05T10:00:00Z"}', '{"at": "next Tuesday"}')
REGRESSIONS = {
    "Japanese words": ({"max_words": 10}, "承知しました。", "お問い合わせありがとうございます。" * 30, {}),
    "expected mapping": ("equals_expected", '{"b":2,"team":"billing"}', '{"b":2,"team":"bugs"}', TEAM),
    "variable in a pattern": ({"not_regex": r"\b{rival}\b"}, "No.", "Try Acme.", {"vars": {"rival": "Acme"}}),
    "list of words": ({"not_contains": "{banned}"}, "No.", "A refund.", {"vars": {"banned": ["refund"]}}),
    "dotted name": (
        {"not_contains": "{{ a.word }}"},
        "No.",
        "A refund.",
        {"vars": {"a": {"word": "refund"}}},
    ),
    "part of a number": ({"number": "{expected}"}, "It is 5.", "It is 25.", {"expected": 5}),
    "date-time": ({"json_schema": SCHEMA}, *DATES, {}),
    "wrapped schema": ({"json_schema": {"name": "reply", "strict": True, "schema": SCHEMA}}, *DATES, {}),
    "final full stop": (YES, "Yes.", "No.", {}),
    "variable in arguments": (
        {"calls_tool": {"name": "look_up", "arguments": {"id": "{order}"}}},
        look_up('{"id": "5521"}'),
        look_up('{"id": "9999"}'),
        {"vars": {"order": "5521"}},
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_difference_passes(project, model, name):
    *arguments, case = HARMLESS[name]
    ran = run(project, model, *arguments, **case)
    assert (ran.code, ran.outcomes) == (0, {"a": "unchanged_pass"})


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression_is_found(project, model, name):
    *arguments, case = REGRESSIONS[name]
    ran = run(project, model, *arguments, **case)
    assert (ran.code, ran.outcomes) == (1, {"a": "regressed"})


@pytest.mark.parametrize(
    "check",
    [
        {"json_schema": {"handoff": {"type": "boolean"}}},
        {"json_schema": {"type": "object", "propertise": {}}},
        {"not_regex": "/refund/i"},
        {"not_contains": "refund\n"},
        {"javascript": "output.includes("},
    ],
)
def test_a_check_that_cannot_work_stops_the_run_before_any_call(project, model, check):
    ran = run(project, model, check, "ok", "ok")
    assert (ran.code, model.calls) == (2, []) and "support.prompttest.yaml:" in ran.output


@pytest.mark.parametrize(
    "check",
    [
        {"contains": "{order}"},
        {"not_contains": "{order}"},
        {"contains": "{order.id}"},
        {"javascript": "output.includes(context.vars.ordr)"},
    ],
)
def test_a_value_that_breaks_a_check_is_named_with_its_row(project, model, check):
    project.write({"c.csv": "id,input,order\na,hi,\n"})
    project.change_prompt(["c.csv"], every_case=[check])
    ran = project.run()
    assert (ran.code, model.calls) == (2, []) and "c.csv:2:" in ran.output


@pytest.mark.parametrize(
    "reply",
    [
        '{"reason": "It says "please".", "verdict": "PASS"}',
        'Here is my assessment:\n{"reason": "It is polite.", "verdict": "PASS"}',
    ],
)
def test_a_judge_that_strays_from_its_format_is_understood(project, model, reply):
    model.script = lambda asked: reply if asked.model == JUDGE["name"] else "ok"
    project.change_prompt(cases("a"), judge=JUDGE, every_case=[{"judge": "Polite"}])
    ran = project.run()
    assert (ran.code, ran.outcomes) == (0, {"a": "unchanged_pass"})


@pytest.mark.parametrize("is_negated", [False, True])
@pytest.mark.parametrize("seconds", [-1, 60], ids=["too slow", "too deep"])
def test_a_schema_that_cannot_be_decided_leaves_the_verdict_undecided(
    project, model, monkeypatch, seconds, is_negated
):
    monkeypatch.setattr("prompttest.checks.json_schema.MAX_SECONDS", seconds)
    model.script = lambda asked: "[" * 400 + "]" * 400
    check = {"json_schema": {"type": "array", "items": {"$ref": "#"}}}
    project.change_prompt(cases("a"), every_case=[{"not": check} if is_negated else check])
    ran = project.run()
    assert ran.verdict == "undecided" and "check a part of the answer with within" in ran.output
