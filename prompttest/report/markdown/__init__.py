"""The pull request comment."""

import html
from typing import get_args

from prompttest.gate.findings import Verdict
from prompttest.gate.result import Result, SuiteResult
from prompttest.report import wording
from prompttest.report.gfm import code, folded, prose
from prompttest.report.markdown.detail import LEVELS, Detail, more, paragraphs
from prompttest.report.markdown.suite import reason_list, render_suite

# GitHub allows 65,536 characters. This counts bytes, and leaves room for the lead and the hidden state.
SIZE_LIMIT_BYTES = 52_000
ICONS: dict[Verdict, str] = {
    "blocked": "⛔",
    "undecided": "❔",
    "needs_acceptance": "❌",
    "accepted": "☑️",
    "pass": "✅",
}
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
    not_green = [suite for suite in suites[: detail.suites] if suite.verdict != "pass"]
    green = [suite for suite in suites[: detail.suites] if suite.verdict == "pass"]
    has_several = len(suites) > 1
    green_part = paragraphs(*(_suite(suite, detail, has_several) for suite in green))
    if green and (not_green or len(green) > 3):
        green_part = folded(wording.plural(len(green), "passing suite"), green_part)
    usage = f" {html.escape(wording.usage_text(result.usage))}" if result.suites else ""
    return paragraphs(
        *(_suite(suite, detail, has_several) for suite in not_green),
        reason_list(result.findings, detail),
        green_part,
        more(len(suites) - detail.suites, "suite"),
        *(prose(note) for note in result.notes[:5]),
        "" if detail is LEVELS[0] else _LEFT_OUT,
        f"<sub>{prose(wording.base_text(result))}{usage}</sub>",
    )


def _suite(suite: SuiteResult, detail: Detail, with_heading: bool) -> str:
    body = render_suite(suite, detail)
    return f"### {ICONS[suite.verdict]} {code(suite.name)}\n{body}" if with_heading else body
