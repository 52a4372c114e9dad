"""The pull request comment. Over the size limit, the least useful parts go first."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from prompttest.core.text import clip
from prompttest.gate.findings import Verdict
from prompttest.gate.result import CaseResult, Result, SuiteResult
from prompttest.gate.runs import Run
from prompttest.report import wording
from prompttest.report.findings import reasons
from prompttest.report.gfm import block, code, folded, prose, table

# GitHub allows 65,536 characters. This counts bytes, and leaves room for the lead and the hidden state.
SIZE_LIMIT_BYTES = 52_000
ICONS: dict[Verdict, str] = {
    "blocked": "⛔",
    "undecided": "❔",
    "needs_acceptance": "❌",
    "accepted": "☑️",
    "pass": "✅",
}
_CASE_ICONS = {"regressed": "❌", "undecided": "❔", "flaky": "⚠️", "still_failing": "➖", "fixed": "✅"}


@dataclass(frozen=True)
class Detail:
    """How much of each part is shown."""

    samples: int = 3
    folded_rows: int = 2_000
    defect_reports: bool = True
    defects: int = 25
    characters: int = 2_000
    rows: int = 500
    findings: int = 200
    suites: int = 200


_LEVELS = (
    Detail(),
    Detail(samples=0, folded_rows=200),
    Detail(0, 0, defects=12, rows=200),
    Detail(0, 0, False, defects=8, characters=800, rows=100, findings=100),
    Detail(0, 0, False, defects=3, characters=400, rows=30, findings=60, suites=30),
    Detail(0, 0, False, defects=1, characters=200, rows=8, findings=20, suites=8),
    Detail(0, 0, False, defects=0, characters=100, rows=3, findings=8, suites=1),
)
FIRST_FINDINGS = 8


def render_markdown(result: Result) -> str:
    lead = render_lead(result.verdict, wording.headline(result), wording.step_after(result))
    return f"{lead}\n\n{render_details(result)}\n"


def render_lead(verdict: Verdict, headline: str, *paragraphs: str) -> str:
    """The paragraphs are markdown already."""
    return "\n\n".join([f"## {ICONS[verdict]} {headline}", *filter(None, paragraphs)])


def render_details(result: Result) -> str:
    """All that follows the verdict and the next step. It does not change when a result is accepted."""
    for level in _LEVELS:
        text = "\n\n".join(filter(None, _details(result, level)))
        if len(text.encode()) <= SIZE_LIMIT_BYTES:
            break
    return text


def _more(hidden: int, noun: str) -> str:
    return f"… and {wording.plural(hidden, f'more {noun}')}." if hidden > 0 else ""


def _details(result: Result, detail: Detail) -> Iterator[str]:
    findings = [f"- {prose(reason, max(300, detail.characters))}" for reason in reasons(result)]
    yield "\n".join(findings[:FIRST_FINDINGS])
    if rest := findings[FIRST_FINDINGS:]:
        shown = rest[: detail.findings - FIRST_FINDINGS]
        body = "\n".join(shown) + "\n\n" + _more(len(rest) - len(shown), "reason")
        yield folded(wording.plural(len(rest), "more reason"), body.strip())
    suites = sorted(result.suites, key=lambda suite: list(ICONS).index(suite.verdict))
    for suite in suites[: detail.suites]:
        yield from _suite(suite, detail, with_icon=len(suites) > 1)
    yield _more(len(suites) - detail.suites, "suite")
    yield from (prose(note) for note in result.notes[:5])
    if detail is not _LEVELS[0]:
        yield "> [!NOTE]\n> Parts were left out to fit GitHub's size limit. The JSON report has everything."
    usage = f" {wording.usage_text(result.usage)}" if result.suites else ""
    yield f"<sub>{prose(wording.base_text(result))}{html.escape(usage)}</sub>"


def _suite(suite: SuiteResult, detail: Detail, with_icon: bool) -> Iterator[str]:
    icon = f"{ICONS[suite.verdict]} " if with_icon else ""
    yield f"### {icon}{code(suite.name)}: {wording.passing(suite)}"
    blind_spot = wording.blind_spot(suite) if suite.verdict == "pass" else ""
    yield f"{wording.outcome_counts(suite)}. {blind_spot}".strip(". ") + "."
    yield from (prose(note) for note in wording.suite_notes(suite)[:5])
    yield from _case_tables(suite, detail)
    for cause in suite.causes[: max(1, detail.defects)]:
        yield f"**Cause:** {code(f'{cause.path}:{cause.line}')}. {prose(wording.cause_text(cause))}"
        yield block(wording.cause_diff(cause), "diff", detail.characters)
    if suite.unexplained:
        yield prose(wording.unexplained_text(suite))
    yield from _check_tables(suite, detail)
    if suite.prompt_diff:
        yield "#### Prompt diff"
        yield f"Reason given: {prose(suite.reason)}" if suite.reason else ""
        yield block(suite.prompt_diff, "diff", 4 * detail.characters)
    yield from _defects(suite, detail)
    yield _samples(suite, detail)
    yield " · ".join(
        f"{name}: {prose(value) if name == 'Rule' else code(value)}" for name, value in wording.facts(suite)
    )


def _case_table(cases: list[CaseResult], most: int) -> str:
    rows = []
    for case in cases[:most]:
        icon = "⛔" if case.blocks else _CASE_ICONS.get(case.outcome, "")
        counts = [wording.counts(case.baseline), wording.counts(case.candidate)]
        run = wording.failing_example(case) if case.outcome in ("still_failing", "flaky") else None
        failed = f"fails {', '.join(code(name, 60) for name in list(run.failures)[:3])}" if run else ""
        notes = "; ".join(filter(None, [wording.remarks(case), failed]))
        name = code(case.id) + (f" {prose(case.group, 40)}" if case.group else "")
        rows.append([name, *counts, f"{icon} {wording.OUTCOMES[case.outcome]}".strip(), notes])
    shown = table(["Case", "Baseline", "Candidate", "Outcome", "Notes"], rows) if rows else ""
    return f"{shown}\n\n{_more(len(cases) - most, 'case')}".strip()


def _case_tables(suite: SuiteResult, detail: Detail) -> Iterator[str]:
    cases = wording.worst_first(suite.cases)
    yield _case_table([case for case in cases if wording.is_notable(case)], detail.rows)
    calm = [case for case in cases if not wording.is_notable(case)]
    if calm and detail.folded_rows:
        yield folded(f"{wording.plural(len(calm), 'passing case')}", _case_table(calm, detail.folded_rows))


def _check_tables(suite: SuiteResult, detail: Detail) -> Iterator[str]:
    checks, tables = wording.changed_checks(suite), []
    for title, judged in (("Exact check", False), ("Judge check", True)):
        rows = [wording.check_row(check) for check in checks if check.judged == judged]
        if rows:
            shown = [[code(name), *cells] for name, *cells in rows[: min(detail.rows, 20)]]
            tables += [
                table([title, *wording.CHECK_COLUMNS[1:]], shown),
                _more(len(rows) - len(shown), "check"),
            ]
    body = "\n\n".join(filter(None, tables))
    yield (
        body
        if any(check.worse for check in checks) or not body
        else folded("Each check, across all cases", body)
    )
    calibrations = suite.calibrations[: min(detail.rows, 10)]
    yield "\n".join(
        f"- Judge check {code(each.criterion, 100)} is {wording.calibration_text(each)}."
        for each in calibrations
    )


def _quote(label: str, text: str, detail: Detail) -> str:
    """In <pre>, unlike a fence, the direction can be set. It is one line, so markdown never resumes in it."""
    lines = _wrap(clip(wording.printable(text), detail.characters))
    wrapped = "<br>".join(html.escape(line, quote=False) for line in lines)
    # JSON keeps its brackets where they belong, whatever the language inside.
    direction = (
        ' dir="rtl"'
        if wording.direction(text) == "rtl" and not text.lstrip().startswith(("{", "[", "`"))
        else ""
    )
    return f"{label}\n\n<pre{direction}>{wrapped}</pre>"


def _wrap(text: str) -> Iterator[str]:
    """GitHub does not wrap code, and a reviewer should not have to scroll sideways to read an answer."""
    for line in text.split("\n"):
        yield from textwrap.wrap(
            line, 100, break_long_words=False, break_on_hyphens=False, replace_whitespace=False
        ) or [""]


def _defects(suite: SuiteResult, detail: Detail) -> Iterator[str]:
    cases = [case for case in wording.worst_first(suite.cases) if wording.is_defect(case)]
    if not cases and any(finding.kind in ("check", "group", "suite") for finding in suite.findings):
        # A rule that slipped a little everywhere regresses no case, and still needs its examples.
        cases = [case for case in wording.worst_first(suite.cases) if case.candidate.tally.failed][:3]
    now = {case.id for case in cases}
    cases += [case for case in suite.former_critical if case.blocks and case.id not in now]
    shown = [(case, run) for case in cases if (run := wording.failing_example(case))]
    for number, (case, run) in enumerate(shown[: detail.defects]):
        failures = "; ".join(
            f"{code(name)} {prose(reason)}" for name, reason in list(run.failures.items())[:5]
        )
        title = (
            f"#### {code(case.id)} fails {case.candidate_total.failed} of {case.candidate_total.runs} runs"
        )
        body = _defect_body(case, suite, run, detail)
        yield f"{title}\n\nFailed check: {failures}"
        yield body if number < 3 else folded("Input and answers", body)
    yield _more(len(shown) - detail.defects, "failing case") if detail.defects else ""


def _defect_body(case: CaseResult, suite: SuiteResult, run: Run, detail: Detail) -> str:
    parts = [_quote("Input", wording.input_text(case), detail)]
    if before := wording.example(case.baseline, passed=True):
        label = f"Baseline's answer ({'passes' if before.passed else 'fails too'})"
        if before.text or before.tool_calls:
            parts.append(_quote(label, wording.answer_text(before), detail))
    parts.append(_quote("Candidate's answer (fails)", wording.answer_text(run), detail))
    if detail.defect_reports:
        report = block(wording.defect_report(case, suite, run), limit=2 * detail.characters)
        parts.append(folded("Defect report to paste", report))
    return "\n\n".join(parts)


def _samples(suite: SuiteResult, detail: Detail) -> str:
    """Tone can drift while every check passes, so a few answers are there to be read."""
    pairs = [
        (case, before, after)
        for case in suite.cases
        if case.outcome == "unchanged_pass"
        and (before := wording.example(case.baseline, True))
        and (after := wording.example(case.candidate, True))
    ]
    pairs.sort(key=lambda pair: -abs(len(pair[1].text) - len(pair[2].text)))
    rows = [
        [
            code(case.id),
            *map(code, (wording.input_text(case), wording.answer_text(before), wording.answer_text(after))),
        ]
        for case, before, after in pairs[: detail.samples]
    ]
    return (
        folded("Passing answers, side by side", table(["Case", "Input", "Baseline", "Candidate"], rows))
        if rows
        else ""
    )
