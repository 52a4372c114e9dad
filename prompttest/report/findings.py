"""A finding as a sentence."""

from typing import get_args

from prompttest.gate.findings import Finding, FindingKind
from prompttest.gate.result import Result

_FRESH_RUNS = {"proved": "; fresh runs confirm it", "open": "; fresh runs did not clear it"}
# A pass rate that falls to this share of what it was has collapsed.
COLLAPSED = 0.25
# Reports list these in their table of cases.
ABOUT_ONE_CASE: tuple[FindingKind, ...] = (
    "critical",
    "critical_on_both",
    "critical_unproved",
    "regressed",
    "new_failure",
)
ACROSS_CASES: tuple[FindingKind, ...] = ("check", "group", "suite")


def describe(finding: Finding) -> str:
    """Gives a line of prose. Any further lines are YAML to paste."""
    if rise := finding.rise:
        what = "The cost of a run" if rise.measure == "cost" else "The time of a run"
        return f"{what} rose by {rise.ratio - 1:.0%}, and the budget allows {rise.budget:.0%}"
    if finding.kind == "score":
        return finding.detail + _FRESH_RUNS.get(finding.conclusion or "", "")
    if finding.candidate is None:
        return finding.detail
    case, before, after = finding.case, finding.baseline, finding.candidate
    checks = f" ({', '.join(finding.checks)})" if finding.checks else ""
    fresh_runs = _FRESH_RUNS.get(finding.conclusion or "", "")
    if finding.kind == "weakened":
        # Only the results of earlier releases have counts here.
        return f"As it was before, critical case {case} passes {after} runs now"
    if finding.kind == "new_failure":
        return f"New case {case} fails: {after} runs pass{checks}"
    if finding.kind == "regressed":
        return f"Case {case} regressed from {before} to {after}{checks}{fresh_runs}"
    if finding.kind in ("critical", "critical_on_both", "critical_unproved"):
        baseline = _critical_baseline(finding)
        return f"Critical case {case} fails {after.failed} of {after.runs} runs{checks}{baseline}"
    assert before
    earlier = f"{before.failed}" if before.runs == after.runs else f"{before.failed} of {before.runs}"
    counts = f"{after.failed:,} of {after.runs:,} answers fail, against {earlier} before"
    fell = "collapsed" if after.rate <= before.rate * COLLAPSED else "got worse"
    return f"{_pool_name(finding)} {fell}: {counts}{fresh_runs}"


def _critical_baseline(finding: Finding) -> str:
    before = finding.baseline
    if not before or not before.runs:
        return ""
    if finding.kind == "critical_on_both":
        return f"; the accepted version also fails this, in {before.failed} of {before.runs} runs"
    record = f"failed {before.failed} of {before.runs}" if before.failed else f"passed all {before.runs}"
    if finding.kind == "critical_unproved":
        return f"; the accepted version {record}, which does not show that the change is worse"
    return f"; the accepted version {record}"


def _pool_name(finding: Finding) -> str:
    if finding.kind == "check":
        # The cases' own checks are pooled under a name such as "contains (each case's own no. 2)".
        kind, is_pooled, number = finding.checks[0].removesuffix(")").partition(" (each case's own")
        return f"The cases' own {kind} checks{number}" if is_pooled else f"Check {finding.checks[0]}"
    if finding.kind == "group":
        return f"Group {finding.group}"
    return "The suite as a whole"


def all_findings(result: Result) -> list[Finding]:
    return [*(finding for suite in result.suites for finding in suite.findings), *result.findings]


def reasons(result: Result, with_cases: bool = True) -> list[str]:
    """The findings, worst first. Where there are several suites, each has its suite's name in front."""
    found = []
    for suite in result.suites:
        prefix = f"{suite.name}: " if len(result.suites) > 1 else ""
        found += [(finding, prefix) for finding in suite.findings]
    found += [(finding, "") for finding in result.findings]
    found.sort(key=lambda each: get_args(FindingKind).index(each[0].kind))
    return [
        prefix + describe(finding)
        for finding, prefix in found
        if with_cases or finding.kind not in ABOUT_ONE_CASE
    ]
