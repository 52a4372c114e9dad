"""A check that cannot fail, cannot pass or would not test what it says is refused. A harmless one is not."""

import pytest

from tests.support.checks import mistakes

# The check, the case's variables, and a part of the message or of its remedy.
REFUSED = [
    ("{contains: '{a}'}", "a: ''", "cannot fail: {a} is empty"),
    ("{starts_with: '{a}'}", "a: ' '", "cannot fail"),
    ("{contains: '{expected}'}", "expected: [x, '']", "cannot fail"),
    ("{contains: '{expected}'}", "expected: []", "cannot pass"),
    ("{not_contains: '{a}'}", "a: null", "cannot pass"),
    ("{not_contains: '{a}'}", "a: []", "cannot fail"),
    ("{not: {contains: '{a}'}}", "a: ''", "cannot pass"),
    ("{any_of: [{contains: x}, {contains: '{a}'}]}", "a: ''", "cannot fail"),
    ("{contains: '{a}', within: {json: x}}", "a: ''", "cannot fail"),
    ("equals_expected", "expected: ''", "cannot pass"),
    ("{not_regex: '\\b{a}\\b'}", "a: ''", "cannot pass"),
    ("{number: '{a}'}", "a: ''", "cannot pass"),
    ("{judge: '{a}'}", "a: ''", "{a} is empty"),
    ("{contains: '{policy.wrod}'}", "policy: {word: x}", 'did you mean "word"?'),
    ("{contains: '{a.2}'}", "a: [x]", 'has no "a.2"'),
    ("{contains: '{a}'}", "a: [x, y]", "any_of or all_of"),
    ("{not_contains: '{a}'}", "a: {word: x}", "{a.word}"),
    ("{not_contains: '{{ a | upper }}'}", "a: x", "would not be filled in"),
    ("{not_contains: '{a[0]}'}", "a: [x]", "{items.0.id}"),
    ("not_contains: |\n  refund\n", "", "write |- for |"),
    ("not_regex: >\n  refund\n", "", ">- for >"),
    ("{contains: '?', ignore_formatting: true}", "", "cannot fail"),
    ("{not_regex: /refund/i}", "", "write '(?i)refund'"),
    ("{regex: /refund/}", "", "write 'refund'"),
    ("{regex: 'yes|no|'}", "", "cannot fail"),
    ("{regex: '^\\d*'}", "", "cannot fail"),
    ("{not_regex: '\\s*$'}", "", "cannot pass"),
    ("{not_regex: '\\\\d+'}", "", "write '\\d+'"),
    ("{not_regex: 'costs $\\d+'}", "", "write \\$"),
    ("{not_regex: '\\b{a}\\b'}", "a: Émile", "only ASCII"),
    ("{not_regex: '\\bcafé\\b'}", "", "only ASCII"),
    ("{min_words: 0}", "", "cannot fail"),
    ("{max_words: '{a}'}", "a: few", "must be a number"),
    ("{max_latency_seconds: 0}", "", "cannot pass"),
    ("{language: '{a}'}", "a: German", "two-letter code"),
    ("{number: five}", "", "not one number"),
    ("{number: 5, tolerance: -1}", "", "0 or more"),
    ("{contains: a, tolerance: 1}", "", "it is for number"),
    ("{regex: a, ignore_formatting: true}", "", "does not take ignore_formatting"),
    ("{contains: a, within: {regex: a, json: a}}", "", "either regex or json"),
    ("{contains: a, within: {path: a}}", "", 'unknown key "path"'),
    ("{calls_tool: f, within: {json: a}}", "", "no effect"),
    ("{not: {calls_tool: refund()}}", "", "no brackets"),
    ("{calls_tool: {name: f, arguments: {id: {order}}}}", "", 'write "{order}"'),
    ("{judge: 'file://rubric.md'}", "", "under vars"),
    ("{json_value: {path: 'score > `3`'}}", "", "add equals: true"),
    ("{json_value: {path: 'items[?urgent]'}}", "", "| [0]"),
    ("{json_value: {path: lenght(a), equals: 1}}", "", "Unknown function"),
    ("{json_schema: {handoff: {type: boolean}}}", "", "properties: {handoff:"),
    ("{json_schema: {type: object, handoff: {type: boolean}}}", "", "properties: {handoff:"),
    ("{json_schema: {answer: Paris}}", "", "properties: {answer:"),
    ("{json_schema: {type: object, propertise: {}}}", "", 'did you mean "properties"?'),
    ("{json_schema: {items: {type: string, max_length: 3}}}", "", 'did you mean "maxLength"?'),
    ("{json_schema: {$ref: '#/parts/a', parts: {a: {type: number, min: 3}}}}", "", 'did you mean "minimum"?'),
    ("{json_schema: {type: array, maxLength: 3}}", "", "maxItems"),
    ("{json_schema: {type: string, nullable: true}}", "", 'type: [string, "null"]'),
    ("{json_schema: {dependencies: {a: [b]}}}", "", "dependentRequired"),
    ("{json_schema: {format: datetime}}", "", 'did you mean "date-time"?'),
    ("{json_schema: {format: phone}}", "", "write a pattern"),
    ("{json_schema: {properties: {a: {}}, required: [b], additionalProperties: false}}", "", "not allow it"),
    ("{json_schema: {maximum: '{a}'}}", "a: many", "must be a number"),
]
HARMLESS = [
    ("{contains: '{title} Smith'}", "title: ''"),
    ("{regex: '{title} ?Smith'}", "title: ''"),
    ("{any_of: [{equals: '{a}'}, {equals: '{b}'}]}", "a: x, b: ''"),
    ("{all_of: [{min_words: 0}, {max_words: 5}]}", ""),
    ("{contains: '{a}'}", "a: 0"),
    ('{not_contains: "\\n"}', ""),
    ('{contains: "Dear Sam,\\n"}', ""),
    ("{not_contains: '{{'}", ""),
    ("""{contains: '{"a": [1]}'}""", ""),
    ("equals: |\n  billing\n", ""),
    ("{max_words: 0}", ""),
    ("{min_length: 1}", ""),
    ("{regex: /api/v1/}", ""),
    ("{regex: '\\/help/'}", ""),
    ("{regex: '^[^!]*$'}", ""),
    ("{not_regex: '^\\s*$'}", ""),
    ("{regex: '[$€]\\d|\\$5|a$'}", ""),
    ("{regex: '\\\\boxed\\{5\\}'}", ""),
    ("{json_value: {path: 'items[?urgent] | [0]'}}", ""),
    ("{json_schema: {}}", ""),
    ("{json_schema: {type: object, x-owner: {type: team}, version: 2, name: reply, examples: [{a: 1}]}}", ""),
    ("{json_schema: {properties: {format: {type: integer, format: int32, units: kg}, schema: {}}}}", ""),
    ("{json_schema: {$ref: '#/components/schemas/A', components: {schemas: {A: {type: string}}}}}", ""),
    ("{json_schema: {$schema: 'http://json-schema.org/draft-07/schema#', dependencies: {a: [b]}}}", ""),
]


@pytest.mark.parametrize(("check", "variables", "message"), REFUSED)
def test_a_mistake_is_named_with_its_remedy(check, variables, message):
    assert message in mistakes(check, variables)


@pytest.mark.parametrize(("check", "variables"), HARMLESS)
def test_a_harmless_check_is_taken(check, variables):
    assert mistakes(check, variables) == ""
