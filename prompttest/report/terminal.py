"""The report for a terminal or a log. User text goes in as text, never as markup."""

import re
from collections.abc import Iterator, Sequence
from typing import assert_never

from prompttest.core.text import clip, printable
from prompttest.gate.result import CaseResult, Change, Result, SuiteResult
from prompttest.report import answers, blocks, cases, measures, outline, wording
from prompttest.report.findings import reasons
from prompttest.report.spending import usage_text

# A line or several, and the colour for them.
Styled = tuple[str, str | None]
MAX_ROWS = 30
MAX_MORE_EXAMPLES = 2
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

    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    return tabulate(cells, header, disable_numparse=True)


def labelled(label: str, text: str) -> str:
    return f"  {label:<11}" + re.sub(r"\s*\n", "\n" + " " * 13, clip(text, 600))


def render_terminal(result: Result) -> Iterator[Styled]:
    """Draws the outline upside down: the cause and the verdict come last, where a terminal leaves the eye."""
    for suite in reversed(outline.suites_worst_first(result)):
        yield from _suite(suite)
    yield from ((note, "yellow") for note in result.notes)
    if result.suites:
        yield usage_text(result.usage), None
    yield wording.base_text(result) + "\n", None
    yield wording.headline(result), _COLOURS[result.verdict]
    found = reasons(result, with_cases=False)
    for reason in found[:MAX_ROWS]:
        sentence, _, yaml = reason.partition("\n")
        yield f"  - {clip(sentence, 2_000)}", None
        if yaml:
            # Not indented, so that it can be pasted as it is.
            yield f"\n{yaml}\n", "cyan"
    if len(found) > MAX_ROWS:
        yield f"  … and {len(found) - MAX_ROWS} more; --json has them all", None
    if step := wording.step_after(result):
        yield step, None


def _suite(suite: SuiteResult) -> Iterator[Styled]:
    yield f"{suite.name}: {measures.passing(suite)}", _COLOURS[suite.verdict]
    yield labelled("Model", outline.models(suite)) + "\n", None
    for section in reversed(outline.outline(suite)):
        if section.shown == "small_print":
            continue
        drawn = [lines for block in section.blocks if (lines := list(_block(block)))]
        if drawn and section.title:
            yield section.title, "cyan"
        for lines in drawn:
            yield from [*lines, ("", None)]


def _block(block: blocks.Block) -> Iterator[Styled]:
    match block:
        case blocks.Paragraph(text, label):
            yield (f"{label}: {blocks.plain(text)}", "cyan") if label else (blocks.plain(text), None)
        case blocks.Bullets(items):
            yield from ((f"  - {blocks.plain(item)}", None) for item in items)
        case blocks.Figures(values):
            yield grid([name for name, _ in values], [[value for _, value in values]]), None
        case blocks.Table(header, rows):
            yield from _table(header, [[blocks.plain([cell]) for cell in row] for row in rows])
        case blocks.Cases(listed):
            yield from _table(outline.CASE_COLUMNS, [_case_row(case) for case in listed])
        case blocks.Diff(diff):
            yield from _diff(diff)
        case blocks.Example(case):
            yield from _example(case)
        case blocks.ScoreExample():
            yield from _score_example(block)
        case blocks.MoreExamples(listed):
            for case in listed[:MAX_MORE_EXAMPLES]:
                yield from _example(case)
        case blocks.Changes(changes):
            for change in changes:
                yield from _change(change)
        case blocks.Reasons() | blocks.Matrices() | blocks.Distribution():
            # The reasons of all suites stand under the verdict, and a picture does not fit.
            pass
        case _:
            assert_never(block)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Styled]:
    if rows:
        yield grid(header, rows[:MAX_ROWS]), None
    if len(rows) > MAX_ROWS:
        yield f"… and {len(rows) - MAX_ROWS:,} more. --json and --html list them.", None


def _case_row(case: CaseResult) -> list[str]:
    counts = [cases.counts(case.baseline), cases.counts(case.candidate)]
    return [case.id, *counts, cases.outcome_word(case), cases.remarks(case)]


def _example(case: CaseResult) -> Iterator[Styled]:
    before, run = answers.example_before(case), answers.failing_example(case)
    assert run
    yield f"A failing case: {case.id}", "red" if case.is_red else "yellow"
    for name, reason in answers.failed_checks(case, run)[:5]:
        yield labelled("Check", name), None
        yield labelled("Reason", reason), None
    yield labelled("Input", answers.input_text(case)), None
    if before and before.context and before.context != run.context:
        yield labelled("Had", before.context), None
    if run.context:
        yield labelled("Context", run.context), None
    if before and case.outcome != "still_failing":
        yield labelled("Before", answers.answer_text(before)), None
    yield labelled("Now", answers.answer_text(run)), None


def _score_example(example: blocks.ScoreExample) -> Iterator[Styled]:
    yield f"{example.name} fell most in {example.case.id}", "red"
    yield labelled("Input", answers.input_text(example.case)), None
    for label, each in example.sides:
        if each.run.context:
            yield labelled("Context", each.run.context), None
        yield labelled(label, answers.answer_text(each.run)), None
        yield labelled("Score", f"{each.score:.3g}  {each.reason}".strip()), None


def _change(change: Change) -> Iterator[Styled]:
    yield f"  - {change.description}", None
    if change.example:
        yield f"    Before  {clip(' '.join(change.example.baseline.split()), 160)}", None
        yield f"    Now     {clip(' '.join(change.example.candidate.split()), 160)}", None
    if change.check:
        yield f"    Check   {answers.check_to_paste(change.check)}", None


def _diff(text: str) -> Iterator[Styled]:
    lines = text.split("\n")
    yield from ((f"  {line}", _SIGNS.get(line[:1])) for line in lines[:MAX_ROWS])
    if len(lines) > MAX_ROWS:
        yield f"  … and {len(lines) - MAX_ROWS:,} more lines", None
