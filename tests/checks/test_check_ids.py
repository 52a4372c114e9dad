"""Check ids are part of users' records and acceptances, so those that 0.1 gave must never change."""

import json

import pytest

from prompttest.checks.judge import INSTRUCTION, judge_id
from prompttest.core.serialize import short_id
from prompttest.models.types import Model
from tests.support.suites import HEAD, JUDGE, ROOT, loaded

# Written by the code of 0.1. Never regenerate it.
RELEASED_IDS = json.loads((ROOT / "tests/golden/check-ids-0.1.json").read_text(encoding="utf-8"))
FILES = {"c.py": "def f(answer, variables): ...", "schema.json": '{"required": ["a"], "type": "object"}'}
NAMED = "checks: {short: {max_words: 9}, both: [short, json], alias: short}\n"


def id_of(check):
    case = f"{{id: a, input: Hi, expected: x, vars: {{order: 5521}}, checks: [{check}]}}"
    suite = loaded(f"{HEAD}{JUDGE}{NAMED}cases: [{case}]", FILES).suite
    return suite.cases[0].checks[0].id


@pytest.mark.parametrize("check", RELEASED_IDS)
def test_a_check_keeps_its_released_id(check):
    assert id_of(check) == RELEASED_IDS[check]


def test_the_judge_keeps_its_released_instruction_and_id():
    assert short_id(INSTRUCTION) == "34b906f9e89f97ab"
    assert judge_id(Model("openai", "gpt-6.2-sol")) == "1259a6b45c9151ac"
