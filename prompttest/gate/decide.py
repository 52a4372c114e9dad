"""From counts to outcomes, and from findings to the verdict. Pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from prompttest.gate.result import CaseResult, CheckResult, Conclusion, Finding, FindingKind, Outcome, Verdict
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally

EXIT_CODES: dict[Verdict, int] = {
    "blocked": 1,
    "undecided": 3,
    "needs_acceptance": 1,
    "accepted": 0,
    "pass": 0,
}
_VERDICTS: dict[FindingKind, Verdict] = {"critical": "blocked", "version": "blocked", "missing": "undecided"}


def outcome_of(
    baseline: Tally | None, candidate: Tally, rule: Rule, critical: bool, conclusion: Conclusion | None = None
) -> Outcome:
    if candidate.runs < rule.runs or (baseline and baseline.runs < rule.runs) or conclusion == "incomplete":
        return "undecided"
    if baseline is None:
        return "new"
    passed, passes = (tally.passed >= rule.needed(critical) for tally in (baseline, candidate))
    if conclusion == "proved":
        return "regressed"
    if passed and not passes:
        return "flaky" if conclusion in ("noise", "unproved") else "regressed"
    return "unchanged_pass" if passed else "fixed" if passes else "still_failing"


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    verdicts = [_VERDICTS.get(finding.kind, "needs_acceptance") for finding in findings]
    return min(verdicts, key=get_args(Verdict).index, default="pass")


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(FindingKind).index(finding.kind))


def findings_of(cases: Sequence[CaseResult], checks: Sequence[CheckResult], rule: Rule) -> list[Finding]:
    findings = []
    for case in cases:
        if case.blocks:
            findings.append(Finding("critical", _critical_failure(case)))
        elif case.outcome == "regressed" and rule.decide_by != "checks":
            findings.append(Finding("regressed", _regression(case)))
        elif case.outcome == "new" and case.candidate.passed < rule.required:
            message = f"New case {case.id} fails: {case.candidate.tally} runs pass{_failed_checks(case)}"
            findings.append(Finding("new_failure", message))
    if rule.decide_by != "cases":
        findings += [
            Finding(
                "check",
                f"Check {check.name} got worse: {check.candidate_failed} of {check.answers} answers fail, "
                f"against {check.baseline_failed} before (p = {check.p_value:.3g})",
            )
            for check in checks
            if check.worse
        ]
    return findings


def _failed_checks(case: CaseResult) -> str:
    counts = Counter(name for run in case.candidate.answers for name in run.failures)
    return f" ({', '.join(name for name, _ in counts.most_common(3))})" if counts else ""


def _critical_failure(case: CaseResult) -> str:
    candidate, baseline = case.candidate.tally, case.baseline and case.baseline.tally
    message = (
        f"Critical case {case.id} fails {candidate.failed} of {candidate.runs} runs{_failed_checks(case)}"
    )
    if not baseline or not baseline.runs:
        return message
    return f"{message}; the baseline {'fails it too' if baseline.failed else 'passes it'} ({baseline})"


def _regression(case: CaseResult) -> str:
    assert case.baseline
    message = (
        f"Case {case.id} regressed from {case.baseline.tally} to {case.candidate.tally}{_failed_checks(case)}"
    )
    if case.follow_up and case.follow_up.conclusion == "proved":
        return f"{message}; fresh runs confirm it"
    return message
