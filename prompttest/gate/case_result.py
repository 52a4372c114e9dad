"""From the runs of one case to its outcome, and to its finding if it has one. Pure."""

from collections import Counter
from dataclasses import replace

from prompttest.gate.case_runs import CaseRuns, failed_checks
from prompttest.gate.findings import Finding, FindingKind, verdict_of
from prompttest.gate.result import CaseResult, CaseSide, FollowUp, LostCheck, Outcome
from prompttest.gate.runs import Run, tally_of
from prompttest.prompts.prompt import as_written
from prompttest.stats import suspects
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import Checks, tally
from prompttest.suite.types import AnyRequest


def decide_case(runs: CaseRuns, rule: Rule, new_must_pass: bool) -> tuple[CaseResult, Finding | None]:
    outcome = _outcome(runs, rule)
    kind = _finding_kind(runs, rule, outcome, new_must_pass)
    result = _result(runs, rule, outcome)
    if kind is None:
        return replace(result, verdict="undecided" if outcome == "undecided" else "pass"), None
    finding = _finding(kind, result)
    return replace(result, verdict=verdict_of([finding])), finding


def _outcome(runs: CaseRuns, rule: Rule) -> Outcome:
    if not runs.is_complete:
        return "undecided"
    if runs.baseline is None:
        return "new"
    is_critical = runs.case.critical
    if runs.evidence and runs.evidence.conclusion in ("incomplete", "unexamined") and not is_critical:
        return "undecided"
    if _regressed_checks(runs, rule) or _is_critical_and_worse(runs, rule):
        return "regressed"
    baseline_passes = rule.passes(tally_of(runs.baseline.first), is_critical)
    if rule.passes(tally_of(runs.candidate.first), is_critical):
        return "unchanged_pass" if baseline_passes else "fixed"
    return "flaky" if baseline_passes else "still_failing"


def _regressed_checks(runs: CaseRuns, rule: Rule) -> Checks | None:
    """Fresh runs decide where there were any, and otherwise the pass rule does."""
    if runs.evidence:
        return runs.evidence.checks if runs.evidence.conclusion in ("proved", "open") else None
    if not any(run.passed is False for run in runs.candidate.first):
        return None
    sample = runs.sample()
    return suspects.broken_by_rule(sample, rule) if sample else None


def _is_critical_and_worse(runs: CaseRuns, rule: Rule) -> bool:
    sample = runs.sample() if runs.case.critical else None
    return sample is not None and suspects.is_critical_case_worse(sample, runs.evidence, rule)


def _finding_kind(runs: CaseRuns, rule: Rule, outcome: Outcome, new_must_pass: bool) -> FindingKind | None:
    candidate = tally_of(runs.candidate.first)
    if _is_critical_and_worse(runs, rule):
        return "critical"
    # A failure that an application's versions share is a matter for `known_failures` alone.
    if runs.case.critical and candidate.failed and not runs.is_listed and not runs.shares_failures:
        if runs.baseline is None:
            return "critical"
        return "critical_on_both" if tally_of(runs.baseline.all).failed else "critical_unproved"
    if outcome == "regressed" and (rule.decide_by != "checks" or runs.case.critical):
        return "regressed"
    if outcome == "new" and new_must_pass and not rule.passes(candidate):
        return "new_failure"
    return None


def _finding(kind: FindingKind, case: CaseResult) -> Finding:
    conclusion = case.follow_up.conclusion if case.follow_up else None
    if lost := case.lost_check:
        checks = (lost.name,) if lost.name else ()
        return Finding(kind, "", case.id, checks, None, lost.baseline, lost.candidate, conclusion)
    fresh = case.follow_up.candidate.answers if case.follow_up else []
    counts = Counter(name for run in (*case.candidate.answers, *fresh) for name in run.failures)
    return Finding(
        kind,
        case=case.id,
        checks=tuple(name for name, _ in counts.most_common(3)),
        baseline=case.baseline_total if case.baseline else None,
        candidate=case.candidate_total,
        conclusion=conclusion,
    )


def _result(runs: CaseRuns, rule: Rule, outcome: Outcome) -> CaseResult:
    case, candidate = runs.case, tally_of(runs.candidate.first)

    def side(answers: list[Run], request: AnyRequest | None = None) -> CaseSide:
        counts = tally_of(answers)
        if case.held_out:
            return CaseSide(counts.passed, counts.runs)
        return CaseSide(counts.passed, counts.runs, list(request.messages) if request else [], answers)

    follow_up = None
    if runs.evidence and runs.baseline:
        # A pooled test may have drawn further runs, which this conclusion does not rest on.
        before = runs.baseline.fresh[: runs.evidence.baseline_runs]
        after = runs.candidate.fresh[: runs.evidence.candidate_runs]
        follow_up = FollowUp(runs.evidence.conclusion, side(before), side(after), runs.evidence.p_value)
    at_threshold = not case.critical and candidate.passed == rule.required < rule.runs
    result = CaseResult(
        id=case.id,
        critical=case.critical,
        outcome=outcome,
        baseline=side(runs.baseline.first, runs.pair.baseline) if runs.baseline else None,
        candidate=side(runs.candidate.first, runs.pair.candidate),
        follow_up=follow_up,
        lost_check=_lost_check(runs, rule) if outcome == "regressed" else None,
        watch=at_threshold and outcome in ("fixed", "unchanged_pass", "new"),
        group=runs.group,
        held_out=case.held_out,
        withheld=case.held_out,
    )
    if case.held_out:
        return result
    checks = [check.name for check in case.checks]
    variables = {name: as_written(value) for name, value in case.variables.items()}
    place = f"{case.path}:{case.line}" if case.line else case.path or None
    return replace(result, turns=list(case.turns), variables=variables, checks=checks, place=place)


def _lost_check(runs: CaseRuns, rule: Rule) -> LostCheck | None:
    """The one check that regressed, where the case's own counts do not show the fall."""
    checks = _regressed_checks(runs, rule)
    if not checks or len(checks) == len(runs.case.checks) or not runs.baseline:
        return None
    before, after = list(runs.baseline.first), list(runs.candidate.first)
    if runs.evidence:
        before += runs.baseline.fresh[: runs.evidence.baseline_runs]
        after += runs.candidate.fresh[: runs.evidence.candidate_runs]
    (name,) = checks
    shown_name = None if runs.case.held_out else name
    return LostCheck(shown_name, tally(failed_checks(before), checks), tally(failed_checks(after), checks))
