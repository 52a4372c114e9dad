"""The report for a terminal or a log. User text goes in as text, never as markup."""

from collections.abc import Iterator, Sequence

from prompttest.core.text import clip
from prompttest.gate.result import Result, SuiteResult
from prompttest.report import wording
from prompttest.report.findings import reasons

# A line or several, and the colour for them.
Styled = tuple[str, str | None]
MAX_ROWS = 50
MAX_DEFECTS = 5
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
    return f"  {label:<11}" + clip(text, 600).replace("\n", "\n" + " " * 13)


def render_terminal(result: Result) -> Iterator[Styled]:
    """The verdict comes last, where a terminal leaves the eye."""
    for suite in result.suites:
        yield from _suite(suite)
    yield from ((note, "yellow") for note in result.notes)
    if result.suites:
        yield wording.usage_text(result.usage), None
    yield wording.base_text(result) + "\n", None
    yield wording.headline(result), _COLOURS[result.verdict]
    findings = reasons(result)
    yield from ((f"  - {clip(finding, 1_000)}", None) for finding in findings[:MAX_ROWS])
    if len(findings) > MAX_ROWS:
        yield f"  … and {len(findings) - MAX_ROWS} more; --json has them all", None
    if step := wording.step_after(result):
        yield step, None


def _diff(text: str) -> Iterator[Styled]:
    yield from ((f"  {line}", _SIGNS.get(line[:1])) for line in text.split("\n")[:MAX_ROWS])


def _suite(suite: SuiteResult) -> Iterator[Styled]:
    yield f"{suite.name}: {wording.passing(suite)} ({wording.outcome_counts(suite)})", _COLOURS[suite.verdict]
    yield "\n".join(labelled(name, value) for name, value in wording.facts(suite)) + "\n", None
    cases = wording.worst_first(suite.cases)
    rows = [
        [
            case.id,
            wording.counts(case.baseline),
            wording.counts(case.candidate),
            wording.OUTCOMES[case.outcome],
            wording.remarks(case),
        ]
        for case in cases
        if wording.is_notable(case)
    ]
    if rows:
        more = f"\n… and {len(rows) - MAX_ROWS} more" if len(rows) > MAX_ROWS else ""
        yield (
            grid(["Case", "Baseline", "Candidate", "Outcome", "Notes"], rows[:MAX_ROWS]) + more + "\n",
            None,
        )
    for title, judged in (("Exact check", False), ("Judge check", True)):
        if checks := [wording.check_row(c) for c in wording.changed_checks(suite) if c.judged == judged]:
            yield grid([title, *wording.CHECK_COLUMNS[1:]], checks[:10]) + "\n", None
    if suite.prompt_diff:
        yield "Prompt diff", "cyan"
        yield from _diff(suite.prompt_diff + "\n")
    for case in [case for case in cases if wording.is_defect(case) or case.outcome == "still_failing"][
        :MAX_DEFECTS
    ]:
        if run := wording.failing_example(case):
            yield f"{case.id} fails {case.candidate_total.failed} of {case.candidate_total.runs} runs", "red"
            yield from (
                (labelled("Check", f"{name}: {reason}"), None) for name, reason in run.failures.items()
            )
            yield labelled("Input", wording.input_text(case)), None
            if case.outcome != "still_failing" and (before := wording.example(case.baseline, passed=True)):
                yield labelled("Baseline", wording.answer_text(before)), None
            yield labelled("Candidate", wording.answer_text(run)) + "\n", None
    for cause in suite.causes:
        yield f"Cause: {cause.path}:{cause.line}. {wording.cause_text(cause)}", "cyan"
        yield from _diff(wording.cause_diff(cause) + "\n")
    if suite.unexplained:
        yield wording.unexplained_text(suite) + "\n", None
    for each in suite.calibrations[:10]:
        yield f'Judge check "{clip(each.criterion, 60)}" is {wording.calibration_text(each)}.', None
    yield from ((note, "yellow") for note in wording.suite_notes(suite))
    if suite.verdict == "pass":
        yield wording.blind_spot(suite) + "\n", None
