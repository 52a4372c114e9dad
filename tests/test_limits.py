"""Input past a limit is refused. benchmarks/limits.py measures how fast, and in how much memory."""

import pytest

from benchmarks.limits import ORDINARY, OVERSIZED
from prompttest import limits
from prompttest.suite.templates import budget, jinja
from tests.suite_helpers import HEAD, ROOT, failures, load, refusal


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_input_is_refused(name):
    build, message = OVERSIZED[name]
    suite, files = build()
    assert message in refusal(load, suite, files)


@pytest.mark.parametrize("name", ORDINARY)
def test_large_but_real_input_is_taken(name):
    assert load(*ORDINARY[name]()).cases


def test_a_schema_of_doubling_references_cannot_hang_a_run(monkeypatch):
    monkeypatch.setattr("prompttest.checks.json_schema.SECONDS", 0.05)
    levels = [
        f"d{n}: {{allOf: [{{$ref: '#/$defs/d{n + 1}'}}, {{$ref: '#/$defs/d{n + 1}'}}]}}" for n in range(40)
    ]
    schema = f"{{$ref: '#/$defs/d0', $defs: {{{', '.join(levels)}, d40: {{}}}}}}"
    suite = load(HEAD + f"cases: [{{id: a, input: Hi, checks: [{{json_schema: {schema}}}]}}]")
    assert failures(suite.cases[0], "{}") == ["is too deep or too large for the schema"]


def test_a_pattern_that_backtracks_elsewhere_is_linear_here():
    suite = load(HEAD + "cases: [{id: a, input: Hi, checks: [{regex: '^(a+)+$'}]}]")
    assert failures(suite.cases[0], "a" * 100_000 + "!")


def test_time_spent_waiting_for_the_processor_does_not_count(monkeypatch):
    clock = iter(range(0, 10**9, 100))
    for name in ("monotonic", "perf_counter", "time"):
        monkeypatch.setattr(f"time.{name}", lambda: next(clock))
    assert load(*ORDINARY["a loop over 1,000 documents"]()).cases


def test_the_page_states_the_limits_in_force():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    stated = [
        *(limits.FILE_BYTES, limits.CASES, limits.NESTING, limits.EXPANDED_VALUES, limits.RUNS),
        *(limits.TEMPLATE_CHARACTERS, limits.TEMPLATE_SECONDS, limits.FOLLOW_UP_RUNS),
        *(budget.SOURCE_CHARACTERS, budget.TAGS, budget.MADE_CHARACTERS, jinja.TOKENS),
    ]
    assert [limit for limit in stated if f" {limit:,} " not in page] == []
