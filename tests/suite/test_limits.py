"""Input past a limit is refused. benchmarks/limits.py measures how fast, and in how much memory."""

import pytest

from benchmarks.limits import ORDINARY, OVERSIZED
from prompttest.core import limits
from prompttest.models.calls import CodeError
from tests.support.suites import HEAD, ROOT, failures, load, refusal


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_input_is_refused(name):
    build, message = OVERSIZED[name]
    suite, files = build()
    assert message in refusal(load, suite, files)


@pytest.mark.parametrize("name", ORDINARY)
def test_large_but_real_input_is_taken(name):
    assert load(*ORDINARY[name]()).cases


def test_a_schema_of_doubling_references_cannot_hang_a_run(monkeypatch):
    monkeypatch.setattr("prompttest.checks.json_schema.MAX_SECONDS", 0.05)
    levels = [
        f"d{n}: {{allOf: [{{$ref: '#/$defs/d{n + 1}'}}, {{$ref: '#/$defs/d{n + 1}'}}]}}" for n in range(40)
    ]
    schema = f"{{$ref: '#/$defs/d0', $defs: {{{', '.join(levels)}, d40: {{}}}}}}"
    suite = load(HEAD + f"cases: [{{id: a, input: Hi, checks: [{{json_schema: {schema}}}]}}]")
    with pytest.raises(CodeError, match="json_schema took over"):
        failures(suite.cases[0], "{}")


def test_a_pattern_that_backtracks_elsewhere_is_linear_here():
    suite = load(HEAD + "cases: [{id: a, input: Hi, checks: [{regex: '^(a+)+$'}]}]")
    assert failures(suite.cases[0], "a" * 100_000 + "!")


def test_the_page_states_each_limit_in_force_in_its_own_row():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    rows = {
        "A file": f"{limits.FILE_BYTES:,} bytes",
        "Cases in a suite, and entries in any list": f"{limits.CASES:,}",
        "Nesting in YAML and JSON": f"{limits.NESTING} levels",
        "Values in a file, with keys counted and YAML aliases expanded": f"{limits.EXPANDED_VALUES:,}",
        "A filled-in prompt": f"{limits.TEMPLATE_CHARACTERS:,} characters",
        "Placeholders in a prompt": f"{limits.PLACEHOLDERS:,}",
        "A template with its includes, or a source file": f"{limits.SOURCE_CHARACTERS:,} characters",
        "Files that a template includes": f"{limits.INCLUDED_FILES}",
        "Reading a template": f"{limits.TEMPLATE_PARSE_SECONDS} s",
        "Filling in a template for one case": f"{limits.TEMPLATE_SECONDS} s",
        "Memory for templates": f"{limits.TEMPLATE_MEGABYTES} MB",
        "`runs`": f"{limits.RUNS}",
        "`follow_up`": f"{limits.FOLLOW_UP_RUNS:,}",
    }
    assert [what for what, limit in rows.items() if f"| {what} | {limit} |\n" not in page] == []
