"""From the runs of a suite's cases to its result. Pure."""

from collections import Counter, defaultdict

from prompttest.gate import decide
from prompttest.gate.across_cases import Failures, compare_checks
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.result import CaseResult, CheckResult, Finding, SideName, SuiteResult, Version
from prompttest.gate.runs import Run
from prompttest.words import plural, some

_SIDES: tuple[SideName, ...] = ("baseline", "candidate")


def check_results(cases: list[CaseRuns], comparison: Comparison) -> list[CheckResult]:
    failures, judged = defaultdict(list), set()
    in_the_open = {check.name for each in cases if not each.case.held_out for check in each.case.checks}
    for each in cases:
        is_whole = each.baseline is not None and each.outcome != "undecided"
        # A record does not name the checks that a held-out case failed.
        if not is_whole or (comparison.record and each.case.held_out):
            continue
        for name, check in {check.name: check for check in each.case.checks}.items():
            counts = [
                sum(name in run.failures for run in runs or []) for runs in (each.baseline, each.candidate)
            ]
            kind, is_written_out, _ = name.partition(":")
            if is_written_out and name not in in_the_open:
                name = f"{kind} (held out, {check.id[:6]})"
            failures[name].append(Failures(each.pair.candidate.key, *counts))
            if check.test.criteria:
                judged.add(name)
    return compare_checks(failures, judged, comparison.suite.rule)


def summarise(
    comparison: Comparison,
    cases: list[CaseRuns],
    former_critical: list[CaseRuns],
    checks: list[CheckResult],
    findings: list[Finding],
    notes: list[str],
) -> SuiteResult:
    suite = comparison.suite
    results, former = [each.result() for each in cases], [each.result() for each in former_critical]
    found = decide.findings_of(results, checks, suite.rule)
    if comparison.record:
        # A case that was added since has nothing to have drifted from.
        found = [finding for finding in found if finding.kind != "new_failure"]
    found += [*_missing(cases, former_critical), *comparison.findings, *findings]
    found += [*map(_as_it_was, (case for case in former if case.candidate.runs))]
    found += _served_model_changes(cases, comparison)
    if skipped := len(suite.cases) - len(cases):
        notes = [*notes, f"{plural(skipped, 'held-out case')} did not run; add --held-out to run them"]
    return SuiteResult(
        name=suite.name,
        path=suite.path,
        verdict=decide.verdict_of(found),
        findings=decide.worst_first(found),
        baseline=_version("baseline", cases, comparison) if any(each.baseline for each in cases) else None,
        candidate=_version("candidate", cases, comparison),
        test_set_id=suite.test_set_id,
        rule=suite.rule,
        cases=results,
        checks=checks,
        prompt_diff=comparison.prompt_diff,
        reason=suite.reason,
        judge=str(suite.judge) if suite.uses_judge else None,
        former_critical=former,
        notes=notes,
    )


def _as_it_was(case: CaseResult) -> Finding:
    message = f"As it was before, critical case {case.id} passes {case.candidate.tally} runs now"
    return Finding("weakened", message)


def _missing(cases: list[CaseRuns], former_critical: list[CaseRuns]) -> list[Finding]:
    if not cases:
        return [Finding("missing", "No case ran, because all are held out")]
    runs = [run for each in cases for side in _SIDES for run in each.all_of(side)]
    # Two versions that give no whole answer are equal, but that says nothing about the prompt.
    if all(run.defect for run in runs) and all(each.baseline for each in cases):
        return [Finding("missing", f"No answer of either version could be checked: {runs[0].defect}")]
    runs += [run for each in former_critical for run in each.candidate if not _is_out_of_reach(run)]
    errors = Counter(run.error for run in runs if run.passed is None)
    return [
        Finding("missing", f"{plural(count, 'run')} missing: {error}")
        for error, count in errors.most_common(3)
    ]


def _is_out_of_reach(run: Run) -> bool:
    """A former case runs only where it can: its request may be refused now, and its checks' code be gone."""
    return run.permanent or run.check_crashed


def _served(side: SideName, cases: list[CaseRuns], comparison: Comparison) -> list[str]:
    if side == "baseline" and comparison.record:
        return comparison.record.served_models
    return sorted({run.served_model for each in cases for run in each.all_of(side) if run.served_model})


def _served_model_changes(cases: list[CaseRuns], comparison: Comparison) -> list[Finding]:
    groups = [_served(side, cases, comparison) for side in _SIDES]
    candidate = comparison.suite.configuration
    if str((comparison.baseline or candidate).model) == str(candidate.model):
        groups = [sorted({*groups[0], *groups[1]})]
    when = "since the record" if comparison.record else "in mid-run"
    return [
        Finding("served_model", f"The served model changed {when}: {some(g)}") for g in groups if len(g) > 1
    ]


def _version(side: SideName, cases: list[CaseRuns], comparison: Comparison) -> Version:
    configuration, version = comparison.suite.configuration, comparison.suite.version
    if side == "baseline" and comparison.baseline:
        configuration, version = comparison.baseline, comparison.before.version if comparison.before else None
    return Version(
        id=configuration.id,
        passing=sum(each.passes(side) for each in cases),
        version=version,
        prompt=configuration.prompt.reference,
        model=str(configuration.model),
        params=configuration.model.params,
        served_models=_served(side, cases, comparison),
    )
