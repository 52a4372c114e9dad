"""Seeded properties: what is written in a check decides its id, and what it passes."""

import json
import random

import pytest

from prompttest.checks.check import Subject
from prompttest.core.answer import Answer, ToolCall
from tests.support.checks import read

LETTERS = "abcxyzéßж日.+(|[$\\'\" "


def word(chance):
    """A text with signs that patterns and JSON treat specially. None is part of another."""
    return "<" + "".join(chance.choices(LETTERS, k=chance.randint(1, 150))) + ">"


def number(chance):
    return chance.randint(1, 300)


def call(value):
    return Answer("", (ToolCall("f", json.dumps({"a": [value]})),))


# How to draw a value, the check for it, and an answer that passes that check and no other of its shape.
SHAPES = {
    "contains": (word, lambda v: {"contains": v}, lambda v: f"so {v}."),
    "starts_with": (word, lambda v: {"starts_with": v}, lambda v: f"{v} so"),
    "ends_with": (word, lambda v: {"ends_with": v}, lambda v: f"so {v}"),
    "equals": (word, lambda v: {"equals": v}, lambda v: f" {v}\n"),
    "equals_exactly": (word, lambda v: {"equals_exactly": v}, str),
    "not_contains": (word, lambda v: {"not": {"not_contains": v}}, str),
    "regex": (number, lambda v: {"regex": f"^a{{{v}}}$"}, lambda v: "a" * v),
    "number": (number, lambda v: {"number": v * 1001}, lambda v: f"It is {v * 1001:,}."),
    "words": (number, lambda v: {"all_of": [{"min_words": v}, {"max_words": v}]}, lambda v: "a " * v),
    "length": (number, lambda v: {"all_of": [{"min_length": v}, {"max_length": v}]}, lambda v: "é" * v),
    "json_value": (word, lambda v: {"json_value": {"path": "[0]", "equals": v}}, lambda v: json.dumps([v])),
    "json_schema": (word, lambda v: {"json_schema": {"const": v}}, json.dumps),
    "calls_tool": (word, lambda v: {"calls_tool": {"name": "f", "arguments": {"a": [v]}}}, call),
    "javascript": (word, lambda v: {"javascript": f"output === {json.dumps(v)}"}, str),
    "within": (number, lambda v: {"equals": "x", "within": {"json": f"k{v}"}}, lambda v: f'{{"k{v}": "x"}}'),
}
WRAPPERS = [
    lambda check: check,
    lambda check: {"not": {"not": check}},
    lambda check: {"any_of": [{"equals": "never"}, check]},
]


def passes(check, answer, **variables):
    answer = Answer(answer) if isinstance(answer, str) else answer
    return check.evaluator.failure(Subject(answer, (), variables)) is None


@pytest.mark.parametrize("shape", SHAPES)
def test_another_value_gives_another_id_and_name_and_passes_other_answers(shape):
    chance = random.Random(shape)
    draw, write, answer_for = SHAPES[shape]
    for _ in range(20):
        values, wrap = list({draw(chance): None for _ in range(3)}), chance.choice(WRAPPERS)
        checks = [read(json.dumps(wrap(write(value)))) for value in values]
        assert len({check.id for check in checks}) == len({check.name for check in checks}) == len(values)
        for check, own in zip(checks, values, strict=True):
            assert [value for value in values if passes(check, answer_for(value))] == [own]


@pytest.mark.parametrize(
    "shape", [name for name, row in SHAPES.items() if row[0] is word and name != "javascript"]
)
def test_a_variable_does_what_its_value_would(shape):
    chance = random.Random(shape)
    _, write, answer_for = SHAPES[shape]
    check = read(json.dumps(write("{a.b-c}")))
    for _ in range(20):
        own, other = word(chance), word(chance)
        assert passes(check, answer_for(own), a={"b-c": own})
        assert not passes(check, answer_for(other), a={"b-c": own})


def test_a_variable_in_a_pattern_is_literal():
    chance, check = random.Random(0), read("{regex: '^{a}$'}")
    for _ in range(200):
        text = word(chance)
        assert passes(check, text, a=text) and not passes(check, text[1:], a=text)


def test_each_option_is_part_of_the_id():
    written = [
        *("{equals: a}", "{equals: a, ignore_case: true}", "{equals: a, ignore_formatting: true}"),
        *("{equals: a, within: {json: a}}", "{equals: a, within: {regex: a}}"),
        *("{number: 1}", "{number: 1, tolerance: 1}", "{number: 1, tolerance: 2}"),
        *("{javascript: output.length}", "{javascript: output.length, threshold: 2}"),
    ]
    assert len({read(check).id for check in written}) == len(written)
    assert read("{equals: a, ignore_formatting: false}").id == read("{equals: a}").id
