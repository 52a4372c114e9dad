"""What the templates and the page's script are given, so that they need decide nothing."""

from collections import Counter
from itertools import groupby
from typing import Any, Literal, get_args

from prompttest.gate.findings import Verdict
from prompttest.gate.result import CaseResult, PoolResult, Result, SuiteResult
from prompttest.gate.runs import Run
from prompttest.report import wording

_DIFF_KINDS = {"-": "removed", "+": "added", "@": "hunk"}
_CHART_SCALES = (0.02, 0.05, 0.1, 0.25, 0.5, 1.0)


def suites_worst_first(result: Result) -> list[SuiteResult]:
    return sorted(result.suites, key=lambda suite: get_args(Verdict).index(suite.verdict))


def diff_blocks(diff: str) -> list[tuple[str, str]]:
    """Neighbouring lines of one kind, without their signs."""
    return [
        (kind, "\n".join(line if kind == "hunk" else line[1:] for line in lines))
        for kind, lines in groupby(diff.split("\n"), lambda line: _DIFF_KINDS.get(line[:1], "same"))
    ]


def checks_worst_first(suite: SuiteResult, judged: bool) -> list[PoolResult]:
    return wording.pools_worst_first(
        [check for check in (*suite.checks, *suite.check_kinds) if check.judged == judged]
    )


def chart_scale(checks: list[PoolResult]) -> float:
    """The share of failing answers that fills a bar. A few in a thousand would not show against 100%."""
    most = max(1 - min(check.baseline.rate, check.candidate.rate) for check in checks)
    return next((scale for scale in _CHART_SCALES if 0 < most <= scale), 1.0)


def outcome_choices(cases: list[CaseResult]) -> list[tuple[str, str, int]]:
    counts = Counter(case.outcome for case in cases)
    return [(outcome, word, counts[outcome]) for outcome, word in wording.OUTCOMES.items() if counts[outcome]]


def group_choices(cases: list[CaseResult]) -> list[tuple[str, int]]:
    """Cases without a group count under the empty name."""
    return sorted(Counter(case.group or "" for case in cases).items())


def case_details(cases: list[CaseResult], suite: SuiteResult) -> list[dict[str, Any] | None]:
    """Answers travel as data and are laid out when a case is opened, which keeps a large page quick."""
    return [None if case.withheld else _details(case, suite) for case in cases]


def _details(case: CaseResult, suite: SuiteResult) -> dict[str, Any]:
    failing = wording.failing_example(case)
    # The pair that is shown first should show what the outcome says.
    if case.outcome == "fixed":
        before, after = wording.example(case.baseline, False), wording.example(case.candidate, True)
    else:
        before = wording.example(case.baseline, passed=case.outcome != "still_failing")
        after = failing or wording.example(case.candidate, True)
    facts = {
        "Input": wording.input_text(case),
        "Variables": wording.variables_text(case) if case.turns else "",
        "Checks": ", ".join(case.checks),
    }
    is_defect = wording.is_defect(case)
    return {
        "facts": [(name, text) for name, text in facts.items() if text],
        "sides": [
            *([_side(case, "baseline", before)] if case.baseline else []),
            _side(case, "candidate", after),
        ],
        "defect": wording.defect_report(case, suite, failing) if failing and is_defect else None,
    }


def _side(case: CaseResult, name: Literal["baseline", "candidate"], shown: Run | None) -> dict[str, Any]:
    first: list[Run] = getattr(case, name).answers
    runs = [*first, *(getattr(case.follow_up, name).answers if case.follow_up else [])]
    return {
        "name": name.capitalize(),
        "runs": [_run(run) for run in runs],
        "firstRuns": len(first),
        "shown": next((index for index, run in enumerate(runs) if run is shown), 0),
    }


def _run(run: Run) -> dict[str, Any]:
    if run.passed is None:
        return {"state": "missing", "text": run.error or "", "failures": [], "judgements": []}
    return {
        "state": "passed" if run.passed else "failed",
        "text": wording.answer_text(run),
        # An empty or recorded answer has only a stand-in for its text, which is not to be compared.
        "hasWords": bool(run.text or run.tool_calls),
        "failures": list(run.failures.items()),
        "judgements": [(criterion, each.reason) for criterion, each in run.judgements.items() if each.passed],
    }
