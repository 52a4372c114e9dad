"""One suite's part of the comment, from the cause down to the small print."""

from prompttest.gate.findings import Finding
from prompttest.gate.result import Change, SuiteResult
from prompttest.report import wording
from prompttest.report.findings import ABOUT_ONE_CASE, describe
from prompttest.report.gfm import block, code, folded, prose, sentence
from prompttest.report.markdown import examples, tables
from prompttest.report.markdown.detail import Detail, more, paragraphs

OPEN_REASONS = 8
MAX_CHANGES = 5
# A longer diff is folded even where nothing else points to the cause.
OPEN_DIFF_LINES = 30


def render_suite(suite: SuiteResult, detail: Detail) -> str:
    failing = [(case, run) for case in wording.cases_to_show(suite) if (run := wording.failing_example(case))]
    shown = [examples.failing_case(case, suite, run, detail) for case, run in failing[: detail.examples]]
    other_examples = paragraphs(*shown[1:], more(len(failing) - len(shown), "failing case"))
    is_diff_open = bool(wording.no_cause_text(suite)) and not suite.causes
    body = [*shown[:1], tables.measures_rows(suite), tables.groups(suite, detail)]
    if suite.groups and not any(case.is_red for case in suite.cases):
        # Where groups decide, their figures say more than any one answer.
        body = [*body[-2:], *shown[:1]]
    return paragraphs(
        _causes(suite, detail),
        _prompt_diff(suite, detail, is_open=True) if is_diff_open else "",
        reason_list(suite.findings, detail),
        f"{wording.why_not_red(suite)} {wording.blind_spot(suite)}".strip()
        if suite.verdict == "pass"
        else "",
        *(prose(note) for note in wording.suite_notes(suite)[:5]),
        *body,
        _changes(suite.changes[:MAX_CHANGES], detail),
        tables.cases(suite, detail),
        folded("The answers of the other failing cases", other_examples) if other_examples else "",
        tables.checks(suite, detail),
        "" if is_diff_open else _prompt_diff(suite, detail, is_open=False),
        examples.passing_samples(suite, detail),
        _small_print(suite, detail),
    )


def reason_list(findings: list[Finding], detail: Detail) -> str:
    """The findings that the table of cases does not show."""
    reasons = [finding for finding in findings if finding.kind not in ABOUT_ONE_CASE]
    items = []
    for finding in reasons[: detail.findings]:
        names = [finding.group] if finding.group else finding.checks
        items.append(f"- {sentence(describe(finding), names, max(300, detail.characters))}")
    rest = paragraphs("\n".join(items[OPEN_REASONS:]), more(len(reasons) - len(items), "reason"))
    hidden = folded(wording.plural(len(reasons) - OPEN_REASONS, "more reason"), rest) if rest else ""
    return paragraphs("\n".join(items[:OPEN_REASONS]), hidden)


def _causes(suite: SuiteResult, detail: Detail) -> str:
    parts = []
    for cause in suite.causes[: detail.examples]:
        place = code(f"{cause.path}:{cause.line}")
        diff = block(wording.cause_diff(cause), "diff", detail.characters)
        parts.append(f"**Cause:** {place}. {prose(wording.cause_text(cause))}\n{diff}")
    if text := wording.no_cause_text(suite):
        parts.append(prose(text) if suite.causes else f"**Cause:** {prose(text)}")
    return paragraphs(*parts)


def _prompt_diff(suite: SuiteResult, detail: Detail, is_open: bool) -> str:
    # The only edit has been shown as the cause.
    if not suite.prompt_diff or (any(cause.is_only_edit for cause in suite.causes) and not suite.reason):
        return ""
    reason = f" Reason given: {prose(suite.reason)}" if suite.reason else ""
    diff = block(suite.prompt_diff, "diff", 4 * detail.characters)
    body = f"{prose(wording.diff_title(suite))}.{reason}\n{diff}"
    if is_open and suite.prompt_diff.count("\n") < OPEN_DIFF_LINES:
        return body
    return folded("The prompt's diff", body)


def _changes(changes: list[Change], detail: Detail) -> str:
    if not changes:
        return ""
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
    checks = "\n".join(wording.check_to_paste(change.check) for change in changes if change.check)
    offered = folded("Checks to paste under every_case", block(checks, "yaml", 4_000)) if checks else ""
    return paragraphs(
        "#### What else changed",
        "No check covers these, so they do not affect the verdict.",
        "\n".join(items),
        offered,
    )


def _small_print(suite: SuiteResult, detail: Detail) -> str:
    named = [("Suite", suite.path), *wording.facts(suite), *wording.version_ids(suite)]
    lines = [f"- {name}: {prose(value) if name == 'Rule' else code(value)}" for name, value in named]
    lines += [
        f"- Judge check {code(each.criterion, 100)} is {wording.calibration_text(each)}."
        for each in suite.calibrations[: min(detail.rows, 10)]
    ]
    return folded("What was tested", "\n".join(lines))
