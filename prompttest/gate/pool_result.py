"""The results of the tests that pool cases, and their findings. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from prompttest.gate.findings import Finding
from prompttest.gate.result import PoolResult
from prompttest.stats import significance
from prompttest.stats.decision import PoolDecision
from prompttest.stats.pooled import Scope
from prompttest.stats.rule import Rule
from prompttest.suite.types import Case


def pool_results(
    decisions: Sequence[PoolDecision], cases: Sequence[Case], rule: Rule
) -> dict[Scope, list[PoolResult]]:
    checks = {check.name: check for case in cases for check in case.checks}
    public = {check.name for case in cases if not case.held_out for check in case.checks}
    results: dict[Scope, list[PoolResult]] = defaultdict(list)
    for decision in decisions:
        pool, name = decision.pool, decision.pool.name
        if pool.scope == "check" and name not in public:
            # The name of a check that is written out holds its text.
            name = f"{checks[name].kind} (held out, {checks[name].id[:6]})"
        judged = all(checks[each].evaluator.criteria for member in pool.members for each in member.checks)
        results[pool.scope].append(_result(decision, name, judged, rule))
    return results


def _result(decision: PoolDecision, name: str, judged: bool, rule: Rule) -> PoolResult:
    pool = decision.pool
    rises = [member.baseline.rate - member.candidate.rate for member in pool.members]
    return PoolResult(
        name=name,
        cases=len(pool.members),
        answers=pool.candidate.runs,
        baseline_answers=pool.baseline.runs,
        baseline_failed=pool.baseline.failed,
        candidate_failed=pool.candidate.failed,
        test=pool.test,
        p_value=pool.p_value,
        p_adjusted=decision.p_adjusted,
        worse=decision.worse,
        judged=judged,
        change=pool.baseline.rate - pool.candidate.rate,
        interval=significance.rise_interval(pool.baseline, pool.candidate, rises if rule.runs > 1 else []),
        detectable=pool.visible_fall(rule) if pool.can_be_significant(rule) else None,
        follow_up=decision.evidence,
    )


def pool_findings(results: dict[Scope, list[PoolResult]]) -> list[Finding]:
    """The suite as a whole is named only where no check or group says more exactly what got worse."""
    checks = [each for each in (*results["check"], *results["kind"]) if each.worse]
    findings = [_finding(Finding("check", checks=(each.name,)), each) for each in checks]
    findings += [_finding(Finding("group", group=each.name), each) for each in results["group"] if each.worse]
    return findings or [_finding(Finding("suite"), each) for each in results["suite"] if each.worse]


def _finding(about: Finding, pool: PoolResult) -> Finding:
    conclusion = pool.follow_up.conclusion if pool.follow_up else None
    return replace(
        about, baseline=pool.baseline, candidate=pool.candidate, conclusion=conclusion, p_value=pool.p_value
    )
