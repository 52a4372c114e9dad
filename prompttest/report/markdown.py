"""The pull request comment."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import assert_never

from prompttest.core.text import clip, plural, printable, some
from prompttest.gate.findings import Verdict
from prompttest.gate.result import CaseResult, Change, Result, SuiteResult
from prompttest.gate.runs import TEST_CHECK, Run
from prompttest.report import answers, blocks, cases, measures, outline, wording
from prompttest.report.findings import describe
from prompttest.report.gfm import block, code, folded, prose, table
from prompttest.report.outline import OPEN_ROWS
from prompttest.report.spending import usage_text

# GitHub allows 65,536 characters. This counts bytes, and leaves room for the lead and the hidden state.
SIZE_LIMIT_BYTES = 52_000
ICONS: dict[Verdict, str] = {
    "blocked": "⛔",
    "undecided": "❔",
    "needs_acceptance": "❌",
    "accepted": "☑️",
    "pass": "✅",
}
_CASE_ICONS = {"undecided": "❔", "regressed": "⚠️", "flaky": "⚠️", "still_failing": "➖", "fixed": "✅"}
# With more suites that are not green, only the worst is open, and a table lists the others.
MAX_OPEN_SUITES = 3
MAX_TOOL_CALLS = 20
# Of a longer answer, the start and the end are shown.
MAX_LINES = 13
_LEFT_OUT = "> [!NOTE]\n> Parts were left out to fit GitHub's size limit. The JSON report has everything."


@dataclass(frozen=True)
class Detail:
    """How much of each part a comment shows. Over GitHub's size limit, the least useful parts go first."""

    small_print: bool = True
    defect_reports: bool = True
    # Failing cases with their answers.
    examples: int = 25
    characters: int = 2_000
    rows: int = 2_000
    suites: int = 200


LEVELS = (
    Detail(),
    Detail(rows=200),
    Detail(small_print=False, examples=12, rows=200),
    Detail(False, False, examples=8, characters=800, rows=100),
    Detail(False, False, examples=3, characters=400, rows=30, suites=30),
    Detail(False, False, examples=1, characters=200, rows=8, suites=8),
    Detail(False, False, examples=1, characters=100, rows=3, suites=1),
)


def _more(hidden: int, noun: str) -> str:
    return f"… and {plural(hidden, f'more {noun}')}." if hidden > 0 else ""


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def render_markdown(result: Result) -> str:
    lead = render_lead(result.verdict, wording.headline(result), wording.step_after(result))
    return f"{lead}\n\n{render_details(result)}\n"


def render_lead(verdict: Verdict, headline: str, *parts: str) -> str:
    """The parts are markdown already."""
    return _paragraphs(f"## {ICONS[verdict]} {headline}", *parts)


def render_details(result: Result) -> str:
    """All that follows the verdict and the next step. It does not change when a result is accepted."""
    for detail in LEVELS:
        text = _details(result, detail)
        if len(text.encode()) <= SIZE_LIMIT_BYTES:
            break
    return text


def _details(result: Result, detail: Detail) -> str:
    suites = outline.suites_worst_first(result)
    not_green = [suite for suite in suites if suite.verdict != "pass"]
    green = [suite for suite in suites[: detail.suites] if suite.verdict == "pass"]
    has_several = len(suites) > 1
    green_part = _paragraphs(*(_suite(suite, detail, has_several) for suite in green))
    if green and (not_green or len(green) > 3):
        green_part = folded(plural(len(green), "passing suite"), green_part)
    usage = f" {html.escape(usage_text(result.usage))}" if result.suites else ""
    return _paragraphs(
        _not_green(not_green, detail, has_several),
        _reasons(outline.reasons(result.findings), detail),
        green_part,
        _more(len(suites) - len(not_green) - len(green), "passing suite"),
        *(prose(note) for note in result.notes[:5]),
        "" if detail is LEVELS[0] else _LEFT_OUT,
        f"<sub>{prose(wording.base_text(result))}{usage}</sub>",
    )


def _not_green(suites: list[SuiteResult], detail: Detail, with_headings: bool) -> str:
    """`suites` has the worst first."""
    if len(suites) <= min(MAX_OPEN_SUITES, detail.suites):
        return _paragraphs(*(_suite(suite, detail, with_headings) for suite in suites))
    worst, *others = suites
    count = plural(len(others), "more suite")
    rows = [
        [f"{ICONS[suite.verdict]}\u00a0{code(suite.name)}", measures.passing(suite), _why(suite, worst)]
        for suite in others[: max(detail.rows, OPEN_ROWS)]
    ]
    in_full = [_suite(suite, detail, with_heading=True) for suite in others[: detail.suites - 1]]
    left_out = _more(len(others) - len(in_full), "suite")
    return _paragraphs(
        f"### {ICONS[worst.verdict]} {code(worst.name)}, and {count} below",
        _suite(worst, detail, with_heading=False),
        f"### {count}",
        _table(["Suite", "Cases", "Why"], rows, "suite"),
        _more(len(others) - len(rows), "suite"),
        folded("Each of them in full", _paragraphs(*in_full, left_out)) if in_full else "",
    )


def _why(suite: SuiteResult, worst: SuiteResult) -> str:
    if not suite.causes:
        return prose(describe(suite.findings[0]), 120) if suite.findings else ""
    cause = suite.causes[0]
    place = code(f"{cause.path}:{cause.line}")
    is_shown = any((cause.path, cause.line) == (each.path, each.line) for each in worst.causes)
    return f"The same edit, at {place}" if is_shown else f"The edit at {place}"


def _suite(suite: SuiteResult, detail: Detail, with_heading: bool) -> str:
    parts = [f"### {ICONS[suite.verdict]} {code(suite.name)}"] if with_heading else []
    for section in outline.outline(suite):
        if section.shown == "small_print" and not detail.small_print:
            continue
        is_open = section.shown == "open"
        shown = section.blocks[: 2 * detail.rows]
        body = _paragraphs(*(_block(each, suite, detail, is_open) for each in shown))
        if body and is_open:
            parts += [f"#### {section.title}" if section.title else "", body]
        elif body:
            parts.append(folded(section.title, body))
    return _paragraphs(*parts)


def _block(part: blocks.Block, suite: SuiteResult, detail: Detail, is_open: bool) -> str:
    match part:
        case blocks.Paragraph(text, label):
            return (f"**{label}:** " if label else "") + _text(text, max(300, detail.characters))
        case blocks.Bullets(items):
            return "\n".join(f"- {_text(item)}" for item in items)
        case blocks.Reasons():
            return _reasons(part, detail)
        case blocks.Figures(values):
            return table([name for name, _ in values], [[value for _, value in values]])
        case blocks.Table(header, rows, noun):
            cells = [[_text([cell]) for cell in row] for row in rows[: detail.rows]]
            return _paragraphs(_table(header, cells, noun, is_open), _more(len(rows) - len(cells), noun))
        case blocks.Cases(listed):
            cells = [_case_row(case) for case in listed[: detail.rows]]
            shown = _table(outline.CASE_COLUMNS, cells, "case", is_open)
            return _paragraphs(shown, _more(len(listed) - len(cells), "case"))
        case blocks.Diff(diff):
            return block(diff, "diff", 4 * detail.characters)
        case blocks.Example(case):
            return _example(case, suite, detail)
        case blocks.ScoreExample():
            return _score_example(part, detail)
        case blocks.MoreExamples(listed):
            examples = [_example(case, suite, detail) for case in listed[: detail.examples - 1]]
            return _paragraphs(*examples, _more(len(listed) - len(examples), "failing case"))
        case blocks.Changes(changes):
            return _changes(changes, detail)
        case blocks.Matrices() | blocks.Distribution():
            return ""
        case _:
            assert_never(part)


def _text(text: blocks.Text, limit: int = 300) -> str:
    parts = []
    for index, span in enumerate(text):
        if isinstance(span, blocks.Name):
            parts.append(code(span.text, min(limit, 300)))
        elif isinstance(span, blocks.Names):
            parts.append(some([code(name.text, 100) for name in span.names], blocks.MAX_NAMES))
        elif isinstance(span, blocks.Alert):
            parts.append(f"**{span.text}**")
        elif isinstance(span, str):
            # The spaces and marks that join a span to its neighbours are ours, and no word for `prose`.
            start = len(span) - len(span.lstrip(" ).,:")) if index else 0
            end = max(start, len(span.rstrip(" (")) if index < len(text) - 1 else len(span))
            parts.append(span[:start] + prose(span[start:end], limit) + span[end:])
        else:
            parts.append(blocks.plain([span]))
    return "".join(parts)


def _table(header: Sequence[str], rows: list[list[str]], noun: str, is_open: bool = True) -> str:
    """An open table folds all but its first rows."""
    if not rows:
        return ""
    if not is_open or len(rows) <= OPEN_ROWS:
        return table(list(header), rows)
    rest = rows[OPEN_ROWS:]
    hidden = folded(plural(len(rest), f"more {noun}"), table(list(header), rest))
    return _paragraphs(table(list(header), rows[:OPEN_ROWS]), hidden)


def _reasons(reasons: blocks.Reasons, detail: Detail) -> str:
    items = []
    for reason in reasons.items[: detail.rows]:
        item = f"- {_text(reason.text, max(300, detail.characters))}"
        if reason.yaml:
            item += "\n" + textwrap.indent(block(reason.yaml, "yaml", 10 * detail.characters), "  ")
        items.append(item)
    rest = items[OPEN_ROWS:]
    hidden = folded(plural(len(rest), "more reason"), "\n".join(rest)) if rest else ""
    return _paragraphs("\n".join(items[:OPEN_ROWS]), hidden, _more(len(reasons.items) - len(items), "reason"))


def _case_row(case: CaseResult) -> list[str]:
    icon = ICONS[case.verdict] if case.is_red else _CASE_ICONS.get(case.outcome, "")
    name = code(case.id) + (f" {prose(case.group, 40)}" if case.group else "")
    outcome = f"{icon}\u00a0{cases.outcome_word(case)}".strip()
    counts = [cases.counts(case.baseline), cases.counts(case.candidate)]
    return [name, *counts, outcome, _text(outline.case_notes(case))]


def _example(case: CaseResult, suite: SuiteResult, detail: Detail) -> str:
    before, run = answers.example_before(case), answers.failing_example(case)
    assert run
    failed = answers.failed_checks(case, run)[:5]
    parts = [
        f"#### {code(case.id)}",
        _failures(failed, detail),
        _quote("Input", answers.input_text(case), detail),
    ]
    if before and (before.tool_calls or run.tool_calls):
        parts.append(_tool_calls(before, run, detail))
    if before and before.context and before.context != run.context:
        parts.append(_quote("Context before", before.context, detail))
    if run.context:
        parts.append(_quote("Context now", run.context, detail))
    if before and before.text:
        label = "Before (passes)" if before.passed else "Before (fails too)"
        parts.append(_quote(label, answers.replies_text(before), detail))
    # Beside the baseline's run, the table has shown the calls.
    now = answers.replies_text(run) if before else answers.answer_text(run)
    parts.append(_quote("Now (fails)", now or "[no text]", detail))
    if detail.defect_reports:
        report = block(answers.defect_report(case, suite, run), limit=2 * detail.characters)
        parts.append(folded("Defect report to paste", report))
    return _paragraphs(*parts)


def _failures(failed: list[tuple[str, str]], detail: Detail) -> str:
    """A test's reason is its runner's output, which makes no sense as a sentence."""
    if failed and failed[0][0] == TEST_CHECK:
        return _quote("Why it failed", failed[0][1], detail)
    return "\n".join(f"- Failed check {code(name)}. Reason: {prose(reason)}" for name, reason in failed)


def _score_example(example: blocks.ScoreExample, detail: Detail) -> str:
    parts = [
        f"#### {code(example.name)} fell most in {code(example.case.id)}",
        _quote("Input", answers.input_text(example.case), detail),
    ]
    for label, each in example.sides:
        if each.run.context:
            parts.append(_quote(f"Context {label.lower()}", each.run.context, detail))
        parts.append(_quote(f"{label} (scores {each.score:.3g})", answers.answer_text(each.run), detail))
        parts.append(f"Reason: {prose(each.reason)}" if each.reason else "")
    return _paragraphs(*parts)


def _tool_calls(before: Run, after: Run, detail: Detail) -> str:
    pairs = list(zip_longest(answers.shown_calls(before), answers.shown_calls(after)))
    differing = (index for index, (old, new) in enumerate(pairs) if not (old and new and old.key == new.key))
    parting = next(differing, None)
    # In a long run, the steps just before the parting matter more than the first ones.
    start = max(0, (parting or 0) - MAX_TOOL_CALLS // 2)
    rows = []
    for index, calls in enumerate(pairs[start : start + MAX_TOOL_CALLS], start):
        step = f"**{index + 1}: they part here**" if index == parting else str(index + 1)
        rows.append(
            [step, *(code(call.text, detail.characters // 8) if call else "no call" for call in calls)]
        )
    return table(["Tool call", "Before", "Now"], rows)


def _quote(label: str, text: str, detail: Detail) -> str:
    """In <pre>, unlike a fence, the direction can be set. It is one line, so markdown never resumes in it."""
    lines = _wrap(clip(printable(text), detail.characters))
    if len(lines) > MAX_LINES:
        half = MAX_LINES // 2
        lines = [*lines[:half], f"[… {len(lines) - 2 * half} more lines]", *lines[-half:]]
    wrapped = "<br>".join(html.escape(line, quote=False) for line in lines)
    # JSON keeps its brackets where they belong, whatever the language inside.
    is_right_to_left = answers.direction(text) == "rtl" and not text.lstrip().startswith(("{", "[", "`"))
    direction = ' dir="rtl"' if is_right_to_left else ""
    return f"{label}\n\n<pre{direction}>{wrapped}</pre>"


def _wrap(text: str) -> list[str]:
    """GitHub does not wrap code, and a reviewer should not have to scroll sideways to read an answer."""
    wrapper = textwrap.TextWrapper(
        100, break_long_words=False, break_on_hyphens=False, replace_whitespace=False
    )
    return [piece for line in text.split("\n") for piece in wrapper.wrap(line) or [""]]


def _changes(changes: Sequence[Change], detail: Detail) -> str:
    items = []
    for change in changes:
        item = f"- {prose(change.description)}"
        if example := change.example:
            limit = max(80, detail.characters // 8)
            before, after = (
                code(text or "[nothing]", limit) for text in (example.baseline, example.candidate)
            )
            item += f"<br><sub>Before: {before}<br>Now: {after}</sub>"
        items.append(item)
    checks = "\n".join(answers.check_to_paste(change.check) for change in changes if change.check)
    offered = folded("Checks to paste under every_case", block(checks, "yaml", 4_000)) if checks else ""
    return _paragraphs("\n".join(items), offered)
