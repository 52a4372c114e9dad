"""What keeps a suite from green although nothing was shown to be worse. Pure."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from prompttest.core.text import plural, some
from prompttest.gate.applications import caches_answers
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.findings import Finding
from prompttest.gate.runs import Run, tally_of
from prompttest.stats.decision import PoolDecision, SuiteDecision
from prompttest.stats.rule import Rule
from prompttest.suite.types import Case, Suite

WITHHELD_ERROR = "a held-out case met an error; to see it, run that case locally without held_out"


def missing_runs(cases: Sequence[CaseRuns], suite: Suite) -> list[Finding]:
    if suite.cases and not cases:
        return [Finding("missing", "No case ran, because all are held out")]
    missing = [
        (each.case, run.error)
        for each in cases
        for side in (each.baseline, each.candidate)
        if side
        for run in side.all
        if run.passed is None
    ]
    errors = Counter(shown_errors(missing))
    return [
        Finding("missing", f"{plural(count, 'run')} missing: {error}")
        for error, count in errors.most_common(3)
    ]


def shown_errors(errors: Sequence[tuple[Case, str | None]]) -> list[str]:
    """An error can quote the request, so a held-out case's is shown only if another case met it too."""
    public = {error for case, error in errors if not case.held_out}
    return [str(error) if error in public else WITHHELD_ERROR for _, error in errors]


def cut_off_follow_ups(cases: Sequence[CaseRuns], decision: SuiteDecision, max_calls: int) -> list[Finding]:
    names = [each.case.id for each in cases if each.evidence and each.evidence.conclusion == "unexamined"]
    if any(each.evidence and each.evidence.conclusion == "unexamined" for each in decision.pools):
        names.append("a fall across cases")
    for score in decision.scores:
        if score.evidence and score.evidence.conclusion == "unexamined":
            names.append(f"the score {score.name}")
    if not names:
        return []
    return [Finding("limit", f"max-calls ({max_calls:,}) left no room to follow up {some(names)}")]


def is_always_empty(case: CaseRuns) -> bool:
    """Whether its runs say nothing about either version."""
    return _may_be_outage(case) or caches_answers(case.candidate)


def _may_be_outage(case: CaseRuns) -> bool:
    """Whether both versions gave nothing but crashes and empty answers, and that is not known of the case."""
    return case.baseline is not None and not case.is_covered and all(map(_gave_nothing, case.first_runs))


def _gave_nothing(run: Run) -> bool:
    return run.empty or bool(run.application and run.application.crashed)


def _outages(cases: Sequence[CaseRuns]) -> list[Finding]:
    crashed = [each for each in cases if not all(run.empty for run in each.first_runs)]
    findings = []
    if empty := [each.case.id for each in cases if all(run.empty for run in each.first_runs)]:
        findings.append(Finding("missing", f"Every answer of both versions is empty for {some(empty)}"))
    if crashed:
        errors = [
            (each.case, next(run.defect for run in each.first_runs if not run.empty)) for each in crashed
        ]
        message = (
            f"Every run of both versions fails for {some([each.case.id for each in crashed])}: "
            f"{Counter(shown_errors(errors)).most_common(1)[0][0]}. That may be an outage, a missing key or "
            "a missing setup. If the accepted version really fails, list these cases under known_failures"
        )
        findings.append(Finding("missing", message))
    return findings


def blind_spots(cases: Sequence[CaseRuns], rule: Rule) -> list[Finding]:
    """Where the comparison could not have shown a regression."""
    compared = [each for each in cases if each.baseline and each.is_complete]
    findings = _outages([each for each in compared if _may_be_outage(each)])
    unchecked = defaultdict(list)
    for each in compared:
        if all(run.defect for run in each.first_runs) and not _may_be_outage(each) and not each.is_covered:
            reason = next(run.defect for run in each.first_runs if not run.empty)
            # An error's text can quote the request.
            unchecked["it is cut off or refused" if each.case.held_out else reason].append(each.case.id)
    for reason, ids in unchecked.items():
        findings.append(
            Finding("blind", f"No answer of either version could be checked for {some(ids)}: {reason}")
        )
    if unknown := [each.case.id for each in compared if _fails_against_empty_baseline(each)]:
        findings.append(Finding("blind", f"The accepted version gave only empty answers for {some(unknown)}"))
    baselines = [tally_of(each.baseline.first) for each in compared if each.baseline]
    if baselines and not findings and not any(map(rule.passes, baselines)):
        findings.append(
            Finding("blind", "The accepted version passes no case, so a regression could hardly show")
        )
    return findings


def too_few_cases(cases: Sequence[CaseRuns], pools: Sequence[PoolDecision], rule: Rule) -> list[Finding]:
    """Where only pooled tests decide, and none has the cases to show a fall, nothing could be red."""
    compared = [each for each in cases if each.baseline and each.is_complete and not each.pair.is_shared]
    if rule.decide_by != "checks" or all(each.case.critical for each in compared):
        return []
    if any(each.pool.can_be_significant(rule) for each in pools):
        return []
    return [Finding("blind", "The suite has too few cases for decide_by: checks; add cases, or remove it")]


def _fails_against_empty_baseline(case: CaseRuns) -> bool:
    """If only the baseline met an outage, a regression would pass for a case that was failing anyway."""
    if case.is_covered or not case.baseline or not all(run.empty for run in case.baseline.first):
        return False
    return not any(run.passed for run in case.candidate.first) and not all(
        run.defect for run in case.candidate.first
    )
