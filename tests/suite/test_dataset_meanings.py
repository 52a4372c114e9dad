"""A dataset is sent as its writer meant it, or refused with the edit to make."""

import json

import pytest

from prompttest.gate.labels import groups_of
from tests.support.suites import HEAD, load, loaded, refusal, sent

SHORT = HEAD + "checks: {polite: {contains: please}}\nevery_case: [{max_words: 60}]\n"


def with_checks(cell):
    quoted = cell.replace('"', '""')
    return SHORT + "cases: c.csv", {"c.csv": f'input,checks\nHi,"{quoted}"\n'}


@pytest.mark.parametrize(
    "cell",
    [
        "not_contains: refund, language_is_en",
        "not_contains: refund; polite",
        "not_contains: refund | valid_json",
        "not_contains: refund,max_words:5",
        "not_contains: refund, ignore_case",
        'not_contains: "refund", json',
        "not: contains: refund, polite, json",
        "- not_regex: refund, polite",
        "polite\njudge: It is short, polite",
    ],
)
def test_two_checks_on_one_line_of_a_cell_are_refused(cell):
    assert "follows another check" in refusal(load, *with_checks(cell))
    assert not loaded(*with_checks(cell)).problems


@pytest.mark.parametrize(
    "cell",
    ["contains: Hello, world", 'contains: "short, polite"', "regex: xml|json", "contains: a, json file"],
)
def test_a_text_with_a_separator_is_one_check(cell):
    assert len(load(*with_checks(cell)).cases[0].checks) == 2


TURNS = ["Name a pan.", "And a lid?"]


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("c.jsonl", json.dumps({"turns": TURNS}), "turns"),
        ("c.jsonl", json.dumps({"conversation": TURNS}), "conversation"),
        ("c.jsonl", json.dumps({"t": [{"role": "user", "content": text} for text in TURNS]}), "t"),
        ("c.jsonl", json.dumps({"t": [{"parts": [{"text": text}]} for text in TURNS]}), "t.parts.text"),
        ("c.csv", f'id,Turns\na,"{TURNS}"', "turns"),
    ],
)
def test_a_column_of_turns_is_a_conversation(name, text, column):
    suite = load(SHORT + f"cases: [{{file: {name}, conversation: {column}}}]", {name: text})
    assert sent(suite) == [("system", "Be brief."), ("user", TURNS[0])]
    assert [turn["content"] for turn in suite.cases[0].script.later_turns] == TURNS[1:]


@pytest.mark.parametrize("entry", ["c.jsonl", "{file: c.jsonl, input: turns}"])
def test_the_help_for_a_column_of_turns_keeps_them_all(entry):
    errors = refusal(load, SHORT + f"cases: [{entry}]", {"c.jsonl": json.dumps({"turns": TURNS})})
    assert "{file: c.jsonl, conversation: turns}" in errors


@pytest.mark.parametrize("key", ["conversation", "dialogue"])
def test_a_conversation_of_an_unknown_shape_is_refused(key):
    rows = {"eval_cases": [{"eval_id": "a", key: [{"user_content": {"text": "Hi"}}]}]}
    assert "never sent" in refusal(load, SHORT + "cases: c.json", {"c.json": json.dumps(rows)})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "input,expected\n,\n"),
        ("c.jsonl", ""),
        ("c.json", "[]"),
        ("c.json", '{"examples": []}'),
        ("c.json", '{"input": {}, "expected": {}}'),
        ("c.yaml", "# None yet."),
        ("c.yaml", "cases:"),
        ("c.jsonl", '{"messages": [{"role": "assistant", "content": "Hello"}]}'),
    ],
)
def test_a_file_that_gives_no_cases_refuses_a_candidate_but_not_a_baseline(name, text):
    suite = SHORT + f"cases: [{{id: a, input: Hi}}, {name}]"
    assert f"{name} gives no cases" in refusal(load, suite, {name: text})
    assert not loaded(suite, {name: text}).problems


@pytest.mark.parametrize(
    ("name", "text", "plan"),
    [
        *[("c.csv", f"input,plan\nHi,{cell}", "free") for cell in ("NaN", "nan", "<NA>", "NaT")],
        *[
            ("c.jsonl", f'{{"input": "Hi", "plan": {v}}}', "free")
            for v in ("NaN", '"nan"', '"<NA>"', '"NaT"')
        ],
        ("c.yaml", "- {input: Hi, plan: .nan}", "free"),
        ("c.yaml", "- {input: Hi, plan: 'nan'}", "nan"),
        ("c.jsonl", '{"input": "Hi", "plan": "NaN"}', "NaN"),
        ("c.csv", "input,plan\nHi,None", "None"),
    ],
)
def test_what_pandas_writes_for_a_missing_value_is_missing(name, text, plan):
    suite = load(SHORT + f"vars: {{plan: free}}\ncases: {name}", {name: text, "p.md": "Plan: {plan}"})
    assert sent(suite)[0] == ("system", f"Plan: {plan}")


@pytest.mark.parametrize(
    ("check", "other_spelling", "is_one_class"),
    [
        ('{equals: "{expected}", ignore_case: true}', "Fraud 1", True),
        ('{equals: "{expected}", ignore_formatting: true, within: {json: a}}', "fraud 1.", True),
        ('{any_of: [{contains: "{expected}", ignore_case: true}, json]}', "FRAUD 1", True),
        ('{json_value: {path: a, equals: "{expected}"}, ignore_case: true}', "Fraud 1", True),
        ('{number: "{expected}"}', "1.0", True),
        ("equals_expected", "Fraud 1", False),
    ],
)
def test_spellings_that_the_check_takes_for_one_are_one_class(check, other_spelling, is_one_class):
    table = f"input,expected\na,fraud 1\nb,{other_spelling}\nc,bill 2\nd,bill 2\n"
    groups = groups_of(load(HEAD + f"every_case: [{check}]\ncases: c.csv", {"c.csv": table}).cases)
    assert groups[:2] == ["fraud 1", "fraud 1" if is_one_class else other_spelling]


def test_a_tools_name_that_the_provider_refuses_is_a_mistake():
    suite = SHORT + "tools: [{name: shop.hours}]\ncases: [{input: Hi}]"
    assert 'openai takes no tool named "shop.hours"' in refusal(load, suite)
    assert load(suite.replace("openai, name: gpt-6-luna", "gemini, name: gemini-3.8-flash")).cases
