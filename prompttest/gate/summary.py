"""From the runs of a suite's cases to its result. Pure."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from prompttest.core.text import plural, some
from prompttest.gate import applications, labels, measures, scores, unearned
from prompttest.gate.case_result import decide_case
from prompttest.gate.case_runs import CaseRuns, VersionRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding, by_severity, verdict_of
from prompttest.gate.result import CaseResult, PoolResult, SuiteResult, VersionResult
from prompttest.gate.runs import tally_of
from prompttest.models.pinning import is_alias
from prompttest.models.types import Model
from prompttest.prompts.prompt import FileText
from prompttest.stats import significance
from prompttest.stats.decision import PoolDecision, SuiteDecision
from prompttest.stats.known_failures import should_be_listed
from prompttest.stats.pooled import PoolScope
from prompttest.stats.rule import Rule
from prompttest.suite.types import Case, Configuration, Suite

# For more cases than this, the line to paste has a share.
MAX_LISTED_CASES = 100
# An id that YAML reads as text without quotes.
_PLAIN_ID = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z][\w-]*", re.IGNORECASE)


def summarise(
    comparison: Comparison,
    cases: list[CaseRuns],
    decision: SuiteDecision,
    earlier_findings: list[Finding],
    max_calls: int,
) -> SuiteResult:
    suite, rule = comparison.suite, comparison.suite.rule
    results, findings = _decide_cases(cases, comparison)
    pooled = _pool_results(decision.pools, [each.case for each in cases], rule)
    if rule.decide_by != "cases":
        findings += _pool_findings(pooled)
    scored = scores.score_results(suite, cases, decision.scores)
    findings += scores.score_findings(suite, cases, scored)
    findings += measures.budget_findings(decision.rises, cases, comparison)
    findings += _failing_on_both(cases, decision, suite)
    findings += unearned.missing_runs(cases, suite)
    findings += unearned.cut_off_follow_ups(cases, decision, max_calls)
    findings += unearned.blind_spots(cases, rule)
    if not suite.has_only_scores:
        findings += unearned.too_few_cases(cases, decision.pools, rule)
    findings += [*comparison.findings, *earlier_findings]

    baseline, candidate = _versions(cases, comparison)
    findings += _served_model_changes(baseline, candidate, comparison)
    notes = _not_followed_up_notes(cases, decision)
    notes += _recovered_notes(cases, decision) + _edited_variable_notes(comparison)
    ran = {each.case.id for each in cases}
    result = SuiteResult(
        name=suite.name,
        path=suite.path,
        verdict=verdict_of(findings),
        findings=by_severity(findings),
        baseline=baseline,
        candidate=candidate,
        test_set_id=suite.test_set_id,
        rule=rule,
        cases=results,
        checks=pooled["check"],
        check_kinds=pooled["kind"],
        groups=pooled["group"],
        overall=next(iter(pooled["suite"]), None),
        scores=scored,
        media=_media(cases, results),
        rises=decision.rises,
        never_passed=_never_passed(cases),
        skipped=[case.id for case in suite.cases if case.id not in ran],
        prompt_diff=comparison.prompt_diff,
        reason=suite.reason,
        judge=str(suite.judge) if suite.uses_judge else None,
        notes=notes,
    )
    return applications.with_application(result, comparison, cases)


def _decide_cases(cases: list[CaseRuns], comparison: Comparison) -> tuple[list[CaseResult], list[Finding]]:
    results, findings = [], []
    for each in cases:
        # In a drift check, a case that was added since the record has nothing to have drifted from.
        result, finding = decide_case(each, comparison.suite.rule, new_must_pass=comparison.record is None)
        if unearned.is_always_empty(each):
            result, finding = replace(result, outcome="undecided", verdict="undecided"), None
        results.append(result)
        if finding:
            findings.append(finding)
    return results, findings


def _pool_results(
    decisions: Sequence[PoolDecision], cases: Sequence[Case], rule: Rule
) -> dict[PoolScope, list[PoolResult]]:
    checks = {check.name: check for case in cases for check in case.checks}
    public = {check.name for case in cases if not case.held_out for check in case.checks}
    results: dict[PoolScope, list[PoolResult]] = defaultdict(list)
    for decision in decisions:
        pool, name = decision.pool, decision.pool.name
        if pool.scope == "check" and name not in public:
            # The name of a check that is written out holds its text.
            name = f"{checks[name].kind} (held out, {checks[name].id[:6]})"
        judged = all(checks[each].evaluator.criteria for member in pool.members for each in member.checks)
        results[pool.scope].append(_pool_result(decision, name, judged, rule))
    return results


def _pool_result(decision: PoolDecision, name: str, judged: bool, rule: Rule) -> PoolResult:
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


def _pool_findings(results: dict[PoolScope, list[PoolResult]]) -> list[Finding]:
    """The suite as a whole is named only where no check or group says more exactly what got worse."""
    checks = [each for each in (*results["check"], *results["kind"]) if each.worse]
    findings = [_pool_finding(Finding("check", checks=(each.name,)), each) for each in checks]
    findings += [
        _pool_finding(Finding("group", group=each.name), each) for each in results["group"] if each.worse
    ]
    return findings or [_pool_finding(Finding("suite"), each) for each in results["suite"] if each.worse]


def _pool_finding(about: Finding, pool: PoolResult) -> Finding:
    conclusion = pool.follow_up.conclusion if pool.follow_up else None
    return replace(
        about, baseline=pool.baseline, candidate=pool.candidate, conclusion=conclusion, p_value=pool.p_value
    )


def _failing_on_both(cases: list[CaseRuns], decision: SuiteDecision, suite: Suite) -> list[Finding]:
    if not decision.known_failures or not decision.known_failures.uncovered:
        return []
    ids = [cases[index].case.id for index in decision.known_failures.uncovered]
    what = f"Both versions fail {plural(len(ids), 'case')} ({some(ids)})"
    if suite.known_failures.share and _needs_larger_share(decision):
        what += f", which is more than the {suite.known_failures.share * 100:g}% that known_failures allows"
    detail = (
        f"{what}, so a regression there could not show. The usual causes are a missing setup, "
        "a baseline that loads the candidate's code, and a new library that both versions use. "
        f"If the accepted version really fails, write this in {suite.path}:\n"
        f"known_failures: {_known_failures_to_paste(cases, decision, suite)}"
    )
    return [Finding("failing_on_both", detail)]


def _recovered_notes(cases: list[CaseRuns], decision: SuiteDecision) -> list[str]:
    if not decision.known_failures or not decision.known_failures.recovered:
        return []
    ids = [cases[index].case.id for index in decision.known_failures.recovered]
    return [f"Fresh runs all pass for {some(ids)}, which can be taken off known_failures."]


def _known_failures_to_paste(cases: list[CaseRuns], decision: SuiteDecision, suite: Suite) -> str:
    failing = {
        cases[index].case.id for index, case in decision.cases.items() if should_be_listed(case, suite.rule)
    }
    ids = [case.id for case in suite.cases if case.id in failing or case.id in suite.known_failures.ids]
    share = suite.known_failures.share
    if share or len(ids) > MAX_LISTED_CASES:
        critical = {case.id for case in suite.cases if case.critical}
        if not share or _needs_larger_share(decision):
            # The count varies from run to run, by up to about its square root.
            count = len(set(ids) - critical)
            share = min(99, math.ceil(100 * (count + math.sqrt(count)) / len(decision.cases))) / 100
        ids = [id for id in ids if id in critical]
    written = [id if _PLAIN_ID.fullmatch(id) else json.dumps(id, ensure_ascii=False) for id in ids]
    if share:
        written.insert(0, f"{share * 100:g}%")
    return f"[{', '.join(written)}]" if ids else written[0]


def _needs_larger_share(decision: SuiteDecision) -> bool:
    assert decision.known_failures
    return not all(decision.cases[index].critical for index in decision.known_failures.uncovered)


def _media(cases: list[CaseRuns], results: list[CaseResult]) -> dict[str, str]:
    """The content of each file that a case attaches, unless the case is withheld."""
    shown = [each.case for each, result in zip(cases, results, strict=True) if not result.withheld]
    return {media["sha256"]: case.media_store.as_base64(media) for case in shown for media in case.media}


def _never_passed(cases: list[CaseRuns]) -> list[str]:
    """The checks that no answer of either version passed. They may be written so that none can."""
    failed: dict[str, None] = {}
    passed: set[str] = set()
    for each in cases:
        names = {check.name for check in each.case.checks}
        for run in each.first_runs:
            if run.passed is not None and not run.defect:
                passed |= names - run.failures.keys()
                if not each.case.held_out:
                    failed |= dict.fromkeys(run.failures)
    return [name for name in failed if name not in passed]


def _versions(cases: list[CaseRuns], comparison: Comparison) -> tuple[VersionResult | None, VersionResult]:
    suite = comparison.suite
    classes = labels.classes_of(cases)
    after = [(each.candidate, each.case.critical) for each in cases]
    candidate = _version(suite.configuration, suite.version, after, suite.rule, classes)
    before = [(each.baseline, each.case.critical) for each in cases if each.baseline]
    if not before:
        return None, candidate
    if comparison.record:
        baseline = _version(suite.configuration, suite.version, before, suite.rule, classes)
        return replace(baseline, served_models=comparison.record.served_models, per_run=None), candidate
    assert comparison.baseline
    name = comparison.before.version if comparison.before else None
    return _version(comparison.baseline, name, before, suite.rule, classes), candidate


def _version(
    configuration: Configuration,
    name: str | None,
    cases: Sequence[tuple[VersionRuns, bool]],
    rule: Rule,
    classes: list[str],
) -> VersionResult:
    """`cases` has each case's runs on this version, and whether the case is critical."""
    tallies = [(tally_of(runs.first), critical) for runs, critical in cases]
    model = configuration.model
    first_runs = [run for runs, _ in cases for run in runs.first]
    return VersionResult(
        id=configuration.id,
        passing=sum(tally.runs >= rule.runs and rule.passes(tally, critical) for tally, critical in tallies),
        version=name,
        prompt=configuration.prompt.reference,
        model=str(configuration.model),
        params=configuration.model.params,
        served_models=sorted({run.served_model for runs, _ in cases for run in runs.all if run.served_model}),
        is_alias=isinstance(model, Model) and model.allow_alias and is_alias(model),
        per_run=measures.per_run(first_runs),
        labels=labels.label_scores(first_runs, classes),
    )


def _served_model_changes(
    baseline: VersionResult | None, candidate: VersionResult, comparison: Comparison
) -> list[Finding]:
    if baseline is None:
        served = [candidate.served_models]
    elif baseline.model == candidate.model:
        served = [sorted({*baseline.served_models, *candidate.served_models})]
    else:
        served = [baseline.served_models, candidate.served_models]
    when = "since the record" if comparison.record else "in mid-run"
    return [
        Finding("served_model", f"The served model changed {when}: {some(names)}")
        for names in served
        if len(names) > 1
    ]


def _not_followed_up_notes(cases: list[CaseRuns], decision: SuiteDecision) -> list[str]:
    ids = [cases[index].case.id for index in decision.not_followed_up]
    if not ids:
        return []
    return [
        f"Once a fall was proved, {plural(len(ids), 'other case')} that looked worse ({some(ids)}) "
        "went by the pass rule alone, and were not followed up."
    ]


def _edited_variable_notes(comparison: Comparison) -> list[str]:
    """An edit of the suite's `vars` is easily taken for one of the prompt, but the baseline gets it too."""
    before, now = comparison.before.variables if comparison.before else {}, comparison.suite.variables
    edited = [
        name
        for name, value in now.items()
        if name in before and before[name] != value and not isinstance(value, FileText)
    ]
    if not edited:
        return []
    return [
        f"Both versions ran with the new value of {some(edited)}, so a case that fails on both may have "
        "passed with the old one. To have such an edit compared, keep the text in a file, and name it with file://."
    ]
