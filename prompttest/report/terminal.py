"""The report for a terminal or a log. User text goes in as text, never as markup."""

import re
from collections.abc import Iterator, Sequence

from prompttest.core.text import clip
from prompttest.gate.result import CaseResult, Result, SuiteResult
from prompttest.gate.runs import Run
from prompttest.report import wording
from prompttest.report.findings import reasons

# A line or several, and the colour for them.
Styled = tuple[str, str | None]
MAX_ROWS = 30
MAX_EXAMPLES = 3
MAX_CHANGES = 5
_COLOURS = {
    "blocked": "red",
    "needs_acceptance": "red",
    "undecided": "yellow",
    "pass": "green",
    "accepted": "green",
}
_SIGNS = {"-": "red", "+": "green"}


def grid(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    from tabulate import tabulate

    cells = [[" ".join(wording.printable(str(cell)).split()) for cell in row] for row in rows]
    return tabulate(cells, header, disable_numparse=True)


def labelled(label: str, text: str) -> str:
    return f"  {label:<11}" + re.sub(r"\s*\n", "\n" + " " * 13, clip(text, 600))


def render_terminal(result: Result) -> Iterator[Styled]:
    """The cause and the verdict come last, where a terminal leaves the eye."""
    for suite in sorted(result.suites, key=lambda suite: suite.verdict != "pass"):
        yield from _suite(suite)
    yield from ((note, "yellow") for note in result.notes)
    if result.suites:
        yield wording.usage_text(result.usage), None
    yield wording.base_text(result) + "\n", None
    yield wording.headline(result), _COLOURS[result.verdict]
    found = reasons(result, with_cases=False)
    yield from ((f"  - {clip(reason, 1_000)}", None) for reason in found[:MAX_ROWS])
    if len(found) > MAX_ROWS:
        yield f"  … and {len(found) - MAX_ROWS} more; --json has them all", None
    if step := wording.step_after(result):
        yield step, None


def _suite(suite: SuiteResult) -> Iterator[Styled]:
    yield f"{suite.name}: {wording.passing(suite)}", _COLOURS[suite.verdict]
    yield "\n".join(labelled(name, value) for name, value in wording.facts(suite)) + "\n", None
    yield from _tables(suite)
    still_failing = [case for case in suite.cases if case.outcome == "still_failing" and not case.is_red]
    for case in [*wording.cases_to_show(suite), *still_failing][:MAX_EXAMPLES]:
        if run := wording.failing_example(case):
            yield from _example(case, run)
    yield from _changes(suite)
    yield from _causes(suite)
    for each in suite.calibrations[:10]:
        yield f'Judge check "{clip(each.criterion, 60)}" is {wording.calibration_text(each)}.', None
    yield from ((note, "yellow") for note in wording.suite_notes(suite))
    if suite.verdict == "pass":
        yield f"{wording.why_not_red(suite)} {wording.blind_spot(suite)}".strip() + "\n", None


def _tables(suite: SuiteResult) -> Iterator[Styled]:
    for row in map(dict, (wording.label_scores(suite), wording.measures(suite, with_cases=False))):
        if row:
            yield _table(list(row), [list(row.values())])
    header, groups = wording.group_table(suite)
    if len(groups) > 1:
        yield _table(header, groups)
    if mix_ups := wording.mix_ups(suite):
        yield _table(["Expected", "Answered", "Before", "Now"], mix_ups)
    if checks := wording.changed_checks(suite):
        yield _table(
            ["Check", *wording.POOL_COLUMNS], [[each.name, *wording.pool_row(each)] for each in checks]
        )
    notable = [case for case in wording.worst_first(suite.cases) if wording.is_notable(case)]
    if len(notable) > MAX_ROWS and not any(case.is_red for case in notable):
        yield f"Single cases: {wording.outcome_counts(suite)}. --json and --html list them.\n", None
    elif notable:
        yield _table(
            ["Case", "Passed before", "Passes now", "Outcome", "Notes"], list(map(_case_row, notable))
        )


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Styled:
    more = f"\n… and {len(rows) - MAX_ROWS:,} more" if len(rows) > MAX_ROWS else ""
    return grid(header, rows[:MAX_ROWS]) + more + "\n", None


def _case_row(case: CaseResult) -> list[str]:
    counts = [wording.counts(case.baseline), wording.counts(case.candidate)]
    return [case.id, *counts, wording.outcome_word(case), wording.remarks(case)]


def _example(case: CaseResult, run: Run) -> Iterator[Styled]:
    yield case.id, "red" if case.is_red else "yellow"
    for name, reason in wording.failed_checks(case, run)[:5]:
        yield labelled("Check", name), None
        yield labelled("Reason", reason), None
    yield labelled("Input", wording.input_text(case)), None
    before = wording.example(case.baseline, passed=True)
    if before and case.outcome != "still_failing" and (before.text or before.tool_calls):
        yield labelled("Before", wording.answer_text(before)), None
    yield labelled("Now", wording.answer_text(run)) + "\n", None


def _changes(suite: SuiteResult) -> Iterator[Styled]:
    if not suite.changes:
        return
    yield "What else changed", "cyan"
    for change in suite.changes[:MAX_CHANGES]:
        yield f"  - {change.description}", None
        if change.example:
            yield f"    Before  {clip(' '.join(change.example.baseline.split()), 160)}", None
            yield f"    Now     {clip(' '.join(change.example.candidate.split()), 160)}", None
        if change.check:
            yield f"    Check   {wording.check_to_paste(change.check)}", None
    yield "", None


def _causes(suite: SuiteResult) -> Iterator[Styled]:
    unexplained = wording.no_cause_text(suite)
    if unexplained and not suite.causes:
        yield f"Cause: {unexplained}", "cyan"
    if suite.prompt_diff and not any(cause.is_only_edit for cause in suite.causes):
        yield wording.diff_title(suite), "cyan"
        yield from _diff(suite.prompt_diff)
    for cause in suite.causes:
        yield f"Cause: {cause.path}:{cause.line}. {wording.cause_text(cause)}", "cyan"
        yield from _diff(wording.cause_diff(cause))
    if unexplained and suite.causes:
        yield unexplained + "\n", None


def _diff(text: str) -> Iterator[Styled]:
    lines = text.split("\n")
    yield from ((f"  {line}", _SIGNS.get(line[:1])) for line in lines[:MAX_ROWS])
    yield f"  … and {len(lines) - MAX_ROWS:,} more lines\n" if len(lines) > MAX_ROWS else "", None
