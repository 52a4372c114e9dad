"""Adds to a suite's result what its accepted tests showed, where the change edits them. Pure.

The accepted tests run as a comparison of their own, on the same answers wherever they send the same request.
Only a fall counts there: an accepted form that fails on both versions may be just what the edit corrects.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from prompttest.checks.check import Check
from prompttest.checks.function import edited_files
from prompttest.core.text import plural, some
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.comparison import Comparison, Pair
from prompttest.gate.edited_cases import CaseHistory
from prompttest.gate.findings import Finding, by_severity, verdict_of
from prompttest.gate.result import CaseResult, PoolResult, SuiteResult, VersionResult
from prompttest.gate.runs import Run
from prompttest.stats.rule import Rule
from prompttest.stats.significance import sign_flip

# A judge, or a check's code, may disagree with itself. These keep that from passing for a looser check.
CLEAR_LEVEL = 0.01
CLEAR_RUNS = 5
_POOLED = ("check", "group", "suite")


@dataclass(frozen=True)
class Tested:
    """One form of a suite's tests, once it has run."""

    result: SuiteResult
    # Unlike the result, these have the runs of held-out cases.
    cases: Sequence[CaseRuns]


def with_accepted_tests(comparisons: Sequence[Comparison], tested: Sequence[Tested]) -> list[SuiteResult]:
    """Gives one result for each comparison. In `tested`, its accepted tests come right after its own."""
    waiting, results = iter(tested), []
    for comparison in comparisons:
        edited = next(waiting)
        results.append(_joined(comparison, edited, next(waiting)) if comparison.accepted else edited.result)
    return results


def _joined(comparison: Comparison, edited: Tested, accepted: Tested) -> SuiteResult:
    edited_runs = {each.case.id: each for each in edited.cases}
    differing = {each.case.id for each in accepted.cases if _differs(each, edited_runs.get(each.case.id))}
    result = _with_hidden_falls(edited.result, accepted.result, differing) if differing else edited.result
    result = _with_hidden_score_falls(result, accepted.result)
    findings = [
        *result.findings,
        *_unfinished(edited, accepted),
        *_looser_checks(comparison, edited, accepted),
    ]
    notes = list(result.notes)
    is_complete = not any(finding.kind == "missing" for finding in findings)
    if is_complete and findings == edited.result.findings and (edits := _edits(comparison.histories)):
        notes.append(f"The edit of {edits} hides no regression: the accepted tests ran too.")
    return replace(result, verdict=verdict_of(findings), findings=by_severity(findings), notes=notes)


def _edits(histories: Sequence[CaseHistory]) -> str:
    """Names what was edited. Empty where the accepted tests ran only because checks are in code."""
    cases = []
    checks: dict[str, None] = {}
    scores: dict[str, None] = {}
    for each in histories:
        rewritten = [
            old
            for old, new in each.checks_and_scores
            if new
            and (old.id != new.id or edited_files(old.evaluator.own_code, new.evaluator.own_code, False))
        ]
        checks |= dict.fromkeys(each.name_of(old) for old in rewritten if old in each.old.checks)
        scores |= dict.fromkeys(old.name for old in rewritten if old not in each.old.checks)
        if each.new and (each.is_input_edited() or len(each.edited_checks) > len(rewritten)):
            cases.append(each.new.id)
    named = {"case": cases, "check": list(checks), "score": list(scores)}
    return " and ".join(
        f"{plural(len(names), what)} ({some(names)})" for what, names in named.items() if names
    )


def _differs(accepted: CaseRuns, edited: CaseRuns | None) -> bool:
    """Where both forms score the same answers alike, the case is decided once, as it is now."""
    if edited is None or _keys(accepted.pair) != _keys(edited.pair):
        return True
    for was, now in ((accepted.baseline, edited.baseline), (accepted.candidate, edited.candidate)):
        for old, new in zip(was.all, now.all, strict=False) if was and now else ():
            if old.failures.keys() != new.failures.keys():
                return True
    return False


def _keys(pair: Pair) -> list[object]:
    return [pair.key_of(request) for request in pair.requests]


def _with_hidden_falls(result: SuiteResult, accepted: SuiteResult, differing: set[str]) -> SuiteResult:
    """Adds the falls that only the accepted tests show. Their cases are then reported as accepted."""
    red = {case.id for case in result.cases if case.is_red and case.outcome == "regressed"}
    red |= {case.id for case in result.cases if case.blocks}
    hidden = differing - red
    in_cases = [each for each in accepted.findings if each.kind == "regressed" and each.case in hidden]
    known = {(each.kind, each.checks, each.group) for each in result.findings}
    pooled = [
        each
        for each in accepted.findings
        if each.kind in _POOLED and (each.kind, each.checks, each.group) not in known
    ]
    if not in_cases and not pooled:
        return result

    cases = {case.id: case for case in result.cases}
    regressed = {each.case for each in in_cases}
    for case in accepted.cases:
        present = cases.get(case.id)
        is_in_pool = bool(pooled and present and not present.is_red and _fall(case) > max(0, _fall(present)))
        if case.id in regressed or is_in_pool:
            cases[case.id] = replace(case, as_accepted=True, critical=bool(present and present.critical))
    shown = [case.id for case in cases.values() if case.as_accepted]
    findings = [*result.findings, *in_cases, *pooled]
    if shown:
        message = f"The edit hides a fall, so the report shows the accepted form of {some(shown)}"
        findings.append(Finding("weakened", message))
    overall = result.overall
    if any(each.kind == "suite" for each in pooled):
        overall = accepted.overall
    now = list(cases.values())
    return replace(
        result,
        findings=findings,
        cases=now,
        baseline=result.baseline and _recounted(result.baseline, now, "baseline", result.rule),
        candidate=_recounted(result.candidate, now, "candidate", result.rule),
        checks=_with_worse(result.checks, accepted.checks),
        check_kinds=_with_worse(result.check_kinds, accepted.check_kinds),
        groups=_with_worse(result.groups, accepted.groups),
        overall=overall,
        media={**accepted.media, **result.media},
    )


def _with_hidden_score_falls(result: SuiteResult, accepted: SuiteResult) -> SuiteResult:
    """A score that fell only in its accepted form is reported in that form."""
    known = {score.name for score in result.scores if score.worse}
    hidden = {score.name: score for score in accepted.scores if score.worse and score.name not in known}
    if not hidden:
        return result
    falls = [each for each in accepted.findings if each.kind == "score" and each.checks[0] in hidden]
    message = (
        f"The edit hides a fall, so the report shows the accepted form of the score {some(list(hidden))}"
    )
    scores = {score.name: score for score in result.scores} | hidden
    findings = [*result.findings, *falls, Finding("weakened", message)]
    fallen = {each.id for score in hidden.values() for each in score.cases if each.fall > 0}
    forms = {case.id: case for case in accepted.cases if case.id in fallen}
    cases = [
        replace(forms[case.id], as_accepted=True, critical=case.critical)
        if case.id in forms and not case.is_red and not forms[case.id].is_red
        else case
        for case in result.cases
    ]
    return replace(result, findings=findings, scores=[*scores.values()], cases=cases)


def _fall(case: CaseResult) -> int:
    return case.baseline.passed - case.candidate.passed if case.baseline else 0


def _recounted(version: VersionResult, cases: list[CaseResult], side: str, rule: Rule) -> VersionResult:
    passing = 0
    for case in cases:
        runs = case.baseline if side == "baseline" else case.candidate
        if runs and runs.runs >= rule.runs and rule.passes(runs.tally, case.critical):
            passing += 1
    return replace(version, passing=passing)


def _with_worse(pools: list[PoolResult], accepted: list[PoolResult]) -> list[PoolResult]:
    by_name = {pool.name: pool for pool in pools}
    for pool in accepted:
        if pool.worse and not (pool.name in by_name and by_name[pool.name].worse):
            by_name[pool.name] = pool
    return list(by_name.values())


def _unfinished(edited: Tested, accepted: Tested) -> Iterator[Finding]:
    """What kept the accepted tests from an answer, unless the edited ones met the same."""
    undecided = {case.id for case in edited.result.cases if case.outcome == "undecided"}
    broken, has_missing_runs = defaultdict(list), False
    for each in accepted.cases:
        if each.case.id in undecided:
            continue
        missing = [run for run in _all_runs(each) if run.passed is None]
        if lasting := [run for run in missing if run.permanent or run.check_crashed]:
            # An error can quote the request.
            broken["it meets an error" if each.case.held_out else lasting[0].error].append(each.case.id)
        elif each.baseline is None:
            broken["the baseline cannot run it"].append(each.case.id)
        elif missing:
            has_missing_runs = True
    for reason, ids in list(broken.items())[:3]:
        yield Finding("weakened", f"The accepted form of {some(ids)} can no longer run: {reason}")
    kinds = {"limit", "missing"} if has_missing_runs else {"limit"}
    kinds -= {finding.kind for finding in edited.result.findings}
    yield from (finding for finding in accepted.result.findings if finding.kind in kinds)


def _all_runs(case: CaseRuns) -> list[Run]:
    return [*(case.baseline.all if case.baseline else []), *case.candidate.all]


@dataclass
class _Disagreement:
    """How the two forms of one check differed on the same answers."""

    # For each answer: 1 if only the edited form passed it, and -1 if only the accepted one did.
    signs: list[int] = field(default_factory=list)
    # Those in which only the edited form passed an answer.
    cases: dict[str, None] = field(default_factory=dict)
    is_proved: bool = False

    @property
    def is_clear(self) -> bool:
        return self.is_proved or (sum(self.signs) > 0 and sign_flip(self.signs) <= CLEAR_LEVEL)


def _looser_checks(comparison: Comparison, edited: Tested, accepted: Tested) -> list[Finding]:
    """The edited checks that clearly pass answers which their accepted forms fail."""
    edited_runs = {each.case.id: each for each in edited.cases}
    accepted_runs = {each.case.id: each for each in accepted.cases}
    by_name: dict[str, _Disagreement] = defaultdict(_Disagreement)
    for history in comparison.histories:
        if not history.new or history.new.id not in accepted_runs:
            continue
        answers = _same_answers(accepted_runs[history.new.id], edited_runs[history.new.id])
        for old, new in history.checks:
            if not new or not _is_to_compare(history, old, new):
                continue
            found = by_name[history.name_of(old)]
            is_steady = not old.evaluator.criteria and not old.evaluator.functions
            for runs in answers:
                signs = [(old.name in was.failures) - (new.name in now.failures) for was, now in runs]
                found.signs += filter(None, signs)
                if 1 in signs:
                    found.cases[history.new.id] = None
                    is_every_run = sum(signs) == len(signs) >= CLEAR_RUNS
                    # A critical case is red on one failure, so one is too many to lose.
                    found.is_proved |= is_steady or is_every_run or history.old.critical
    return [
        Finding(
            "weakened",
            f"Check {name} now passes {plural(found.signs.count(1), 'answer')} "
            f"that its accepted form fails: {some(list(found.cases))}",
        )
        for name, found in by_name.items()
        if found.is_clear
    ]


def _is_to_compare(history: CaseHistory, old: Check, new: Check) -> bool:
    """A corrected `expected` is meant to pass other answers."""
    sees_expected = old.evaluator.reads_any_variable or "expected" in old.evaluator.variables
    if sees_expected and "expected" in history.changed_variables:
        return False
    return bool(old.evaluator.functions) or history.is_check_edited(old, new)


def _same_answers(accepted: CaseRuns, edited: CaseRuns) -> list[list[tuple[Run, Run]]]:
    """For each version on which both forms send the same request, each first answer as both scored it."""
    was, now = accepted.pair, edited.pair
    versions = []
    if was.key_of(was.candidate) == now.key_of(now.candidate):
        versions.append((accepted.candidate, edited.candidate))
    is_same_baseline = was.key_of(was.requests[0]) == now.key_of(now.requests[0])
    if accepted.baseline and edited.baseline and is_same_baseline and not was.is_shared:
        versions.append((accepted.baseline, edited.baseline))
    return [
        [
            (old, new)
            for old, new in zip(before.first, after.first, strict=True)
            if None not in (old.passed, new.passed)
        ]
        for before, after in versions
    ]
