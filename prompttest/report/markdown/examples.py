"""A case's input, and its answers before and after."""

import html
import textwrap

from prompttest.core.text import clip
from prompttest.gate.result import CaseResult, SuiteResult
from prompttest.gate.runs import Run
from prompttest.report import wording
from prompttest.report.gfm import block, code, folded, prose, table
from prompttest.report.markdown.detail import Detail, paragraphs

MAX_TOOL_CALLS = 20
# Of a longer text, the start and the end are shown.
MAX_LINES = 13


def failing_case(case: CaseResult, suite: SuiteResult, run: Run, detail: Detail) -> str:
    failed = wording.failed_checks(case, run)[:5]
    reasons = "\n".join(f"- Failed check {code(name)}. Reason: {prose(reason)}" for name, reason in failed)
    parts = [f"#### {code(case.id)}", reasons, _quote("Input", wording.input_text(case), detail)]
    before = wording.example(case.baseline, passed=True)
    if before and not (before.text or before.tool_calls or before.defect):
        # A record keeps no answers.
        before = None
    if before and (before.tool_calls or run.tool_calls):
        parts.append(_tool_calls(before, run, detail))
    if before and before.text:
        parts.append(
            _quote(
                f"Before ({'passes' if before.passed else 'fails too'})", wording.replies_text(before), detail
            )
        )
    parts.append(
        _quote(
            "Now (fails)",
            (wording.replies_text(run) or "[no text]") if before else wording.answer_text(run),
            detail,
        )
    )
    if detail.defect_reports:
        report = block(wording.defect_report(case, suite, run), limit=2 * detail.characters)
        parts.append(folded("Defect report to paste", report))
    return paragraphs(*parts)


def _tool_calls(before: Run, after: Run, detail: Detail) -> str:
    pairs, parting = wording.tool_call_rows(before, after)
    # In a long run, the steps just before the parting matter more than the first ones.
    start = max(0, (parting or 0) - MAX_TOOL_CALLS // 2)
    rows = []
    for index, calls in enumerate(pairs[start : start + MAX_TOOL_CALLS], start):
        step = f"**{index + 1}: they part here**" if index == parting else str(index + 1)
        rows.append([step, *(code(call, detail.characters // 8) if call else "no call" for call in calls)])
    return table(["Tool call", "Before", "Now"], rows)


def _quote(label: str, text: str, detail: Detail) -> str:
    """In <pre>, unlike a fence, the direction can be set. It is one line, so markdown never resumes in it."""
    lines = _wrap(clip(wording.printable(text), detail.characters))
    if len(lines) > MAX_LINES:
        half = MAX_LINES // 2
        lines = [*lines[:half], f"[… {len(lines) - 2 * half} more lines]", *lines[-half:]]
    wrapped = "<br>".join(html.escape(line, quote=False) for line in lines)
    # JSON keeps its brackets where they belong, whatever the language inside.
    is_right_to_left = wording.direction(text) == "rtl" and not text.lstrip().startswith(("{", "[", "`"))
    direction = ' dir="rtl"' if is_right_to_left else ""
    return f"{label}\n\n<pre{direction}>{wrapped}</pre>"


def _wrap(text: str) -> list[str]:
    """GitHub does not wrap code, and a reviewer should not have to scroll sideways to read an answer."""
    wrapper = textwrap.TextWrapper(
        100, break_long_words=False, break_on_hyphens=False, replace_whitespace=False
    )
    return [piece for line in text.split("\n") for piece in wrapper.wrap(line) or [""]]


def passing_samples(suite: SuiteResult, detail: Detail) -> str:
    """Tone can drift while every check passes, so the answers whose length changed most are shown."""
    found = []
    for case in suite.cases:
        before, after = wording.example(case.baseline, True), wording.example(case.candidate, True)
        if (
            case.outcome == "unchanged_pass"
            and before
            and after
            and before.text != after.text
            and before.text
        ):
            found.append((abs(len(before.text) - len(after.text)), case, before, after))
    found.sort(key=lambda each: -each[0])
    rows = [
        [code(text) for text in (case.id, wording.input_text(case), before.text, after.text)]
        for _, case, before, after in found[: detail.samples]
    ]
    return (
        folded("Passing answers, side by side", table(["Case", "Input", "Before", "Now"], rows))
        if rows
        else ""
    )
