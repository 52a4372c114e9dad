"""Stored results and open acceptances rest on these ids. The values were made by release 0.1.0."""

import pytest

from tests.support.suites import HEAD, loaded

SUITE = f"""{HEAD}vars: {{shop: Pans, Order_Status: unknown}}
checks: {{short: {{max_words: 9}}}}
every_case: [{{not_contains: "{{shop}}"}}]
cases: """
PROMPT = "You answer for {shop}. The order is {Order_Status}."
INLINE = """
- {id: a, input: Où est 007?, expected: 1.10, checks: [equals_expected], critical: yes}
- id: b
  input: [{system: Be kind.}, {user: A}, {role: assistant, content: B}, {user: C}]
  vars: {n: 5, deep: {list: [1, no, null]}, tagged: !env HOME}
  expected: [x, y]
  held_out: true
  group: g
- {id: c, input: null, expected: null}
"""
CSV = """Support cases
ID,Input,Expected,checks,critical,order status,My Notes,vars,docs,phrase
007,"Two
lines",1.50,"short, equals_expected",WAHR,,TRUE,n: 5,"[""a"",""b""]",
b,Hi,"{""team"":""billing""}","equals: ""{expected}""
contains: 1.10
max_words: 5 # short",,late,12,,,
c,,,"[json, {contains: '{Phrase}'}]",,null,,,,"[""x""]"
d,Short row
"""
JSON = """{"cases": [
  {"id": 1, "input": "Hi", "expected": {"b": 1.0, "a": null}, "vars": {"Big": 1e3, "ok": true}},
  {"id": "b", "input": null, "expected": null, "checks": ["json"], "group": null}
]}"""
JSON_LINES = """\
{"id": "a", "input": [{"role": "system", "content": "S"}, {"role": "user", "content": "\\ud83d"}]}

{"id": "b", "input": "file://p.md", "expected": "", "critical": true, "vars": {"shop": null}}
"""
SOURCES = {
    "inline": (INLINE, {}),
    "csv": ("c.csv", {"c.csv": CSV}),
    "json": ("c.json", {"c.json": JSON}),
    "jsonl": ("c.jsonl", {"c.jsonl": JSON_LINES}),
}
# The test set's id, and each case's content id.
IDS = {
    "inline": (
        "43a101ae0ae7099d",
        {"a": "e7c804a1c19bbd16", "b": "263c7788fda24e35", "c": "6fd166e5e5cc85ee"},
    ),
    "csv": (
        "5059bc1687914c69",
        {
            "007": "7a1d1ba36b78b71f",
            "b": "8890de9f02284902",
            "c": "4d00c1ef8081be3b",
            "d": "f2d6518c7f107e4c",
        },
    ),
    "json": ("99f2a9a4dc55cd13", {"1": "5951ac27f54f76ff", "b": "c6e8e414cfb1356c"}),
    "jsonl": ("f75b0b9fb3687c07", {"a": "320657fe999b043f", "b": "b5a9545ea2ee93cd"}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_ids_are_those_of_the_first_release(name):
    cases, files = SOURCES[name]
    result = loaded(SUITE + cases, {"p.md": PROMPT, **files})
    assert not result.problems
    test_set_id, content_ids = IDS[name]
    assert {case.id: case.content_id for case in result.suite.cases} == content_ids
    assert result.suite.test_set_id == test_set_id
