"""The pull request comment."""

import html
from typing import get_args

from prompttest.gate.findings import Verdict
from prompttest.gate.result import Result, SuiteResult
from prompttest.report import wording
from prompttest.report.findings import describe
from prompttest.report.gfm import code, folded, prose, sentence
from prompttest.report.markdown.detail import LEVELS, Detail, more, paragraphs
from prompttest.report.markdown.suite import reason_list, render_suite
from prompttest.report.markdown.tables import OPEN_ROWS, open_then_folded

# GitHub allows 65,536 characters. This counts bytes, and leaves room for the lead and the hidden state.
SIZE_LIMIT_BYTES = 52_000
ICONS: dict[Verdict, str] = {
    "blocked": "⛔",
    "undecided": "❔",
    "needs_acceptance": "❌",
    "accepted": "☑️",
    "pass": "✅",
}
# With more suites that are not green, only the worst is open, and a table lists the others.
MAX_OPEN_SUITES = 3
_LEFT_OUT = "> [!NOTE]\n> Parts were left out to fit GitHub's size limit. The JSON report has everything."


def render_markdown(result: Result) -> str:
    lead = render_lead(result.verdict, wording.headline(result), wording.step_after(result))
    return f"{lead}\n\n{render_details(result)}\n"


def render_lead(verdict: Verdict, headline: str, *parts: str) -> str:
    """The parts are markdown already."""
    return paragraphs(f"## {ICONS[verdict]} {headline}", *parts)


def render_details(result: Result) -> str:
    """All that follows the verdict and the next step. It does not change when a result is accepted."""
    for detail in LEVELS:
        text = _details(result, detail)
        if len(text.encode()) <= SIZE_LIMIT_BYTES:
            break
    return text


def _details(result: Result, detail: Detail) -> str:
    suites = sorted(
        result.suites, key=lambda suite: (get_args(Verdict).index(suite.verdict), not suite.causes)
    )
    not_green = [suite for suite in suites if suite.verdict != "pass"]
    green = [suite for suite in suites[: detail.suites] if suite.verdict == "pass"]
    has_several = len(suites) > 1
    green_part = paragraphs(*(_suite(suite, detail, has_several) for suite in green))
    if green and (not_green or len(green) > 3):
        green_part = folded(wording.plural(len(green), "passing suite"), green_part)
    usage = f" {html.escape(wording.usage_text(result.usage))}" if result.suites else ""
    return paragraphs(
        _not_green(not_green, detail, has_several),
        reason_list(result.findings, detail),
        green_part,
        more(len(suites) - len(not_green) - len(green), "passing suite"),
        *(prose(note) for note in result.notes[:5]),
        "" if detail is LEVELS[0] else _LEFT_OUT,
        f"<sub>{prose(wording.base_text(result))}{usage}</sub>",
    )


def _not_green(suites: list[SuiteResult], detail: Detail, with_headings: bool) -> str:
    """`suites` has the worst first."""
    if len(suites) <= min(MAX_OPEN_SUITES, detail.suites):
        return paragraphs(*(_suite(suite, detail, with_headings) for suite in suites))
    worst, *others = suites
    count = wording.plural(len(others), "more suite")
    rows = [
        [f"{ICONS[suite.verdict]}\u00a0{code(suite.name)}", wording.passing(suite), _why(suite, worst)]
        for suite in others
    ]
    in_full = [_suite(suite, detail, with_heading=True) for suite in others[: detail.suites - 1]]
    left_out = more(len(others) - len(in_full), "suite")
    return paragraphs(
        f"### {ICONS[worst.verdict]} {code(worst.name)}, and {count} below\n{render_suite(worst, detail)}",
        f"### {count}",
        open_then_folded(["Suite", "Cases", "Why"], rows, max(detail.rows, OPEN_ROWS), "suite"),
        folded("Each of them in full", paragraphs(*in_full, left_out)) if in_full else "",
    )


def _why(suite: SuiteResult, worst: SuiteResult) -> str:
    if not suite.causes:
        return sentence(describe(suite.findings[0]), [], 120) if suite.findings else ""
    cause = suite.causes[0]
    place = code(f"{cause.path}:{cause.line}")
    is_shown = any((cause.path, cause.line) == (each.path, each.line) for each in worst.causes)
    return f"The same edit, at {place}" if is_shown else f"The edit at {place}"


def _suite(suite: SuiteResult, detail: Detail, with_heading: bool) -> str:
    body = render_suite(suite, detail)
    return f"### {ICONS[suite.verdict]} {code(suite.name)}\n{body}" if with_heading else body
