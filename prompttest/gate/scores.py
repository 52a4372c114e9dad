"""A suite's scores, from the numbers on its runs to their results and findings. Pure.

Beside those under `scores`, they are the numbers that checks in code and a team's own tests return.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from prompttest.checks.score import SHARE, TOLERATED_SHARE
from prompttest.core.text import some
from prompttest.gate.case_runs import CaseRuns, FreshRuns
from prompttest.gate.findings import Finding
from prompttest.gate.result import CaseValues, ScoreResult
from prompttest.gate.runs import Run
from prompttest.stats.pooled import clusters_of
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import Draw
from prompttest.stats.scores import ScoredCase, ScoreDecision, ScoreSample, visible_fall
from prompttest.suite.types import Suite

OWN_CHECKS = "each case's own check"


@dataclass(frozen=True)
class SuiteScore:
    name: str
    # By the index of each case that has it: the names under which its runs hold it.
    keys: dict[int, list[str]]
    scale: tuple[float, float] = SHARE
    tolerance: float = TOLERATED_SHARE
    judged: bool = False

    def values(self, index: int, runs: Sequence[Run]) -> list[float]:
        found = ([run.scores[key] for key in self.keys[index] if key in run.scores] for run in runs)
        return [fmean(numbers) for numbers in found if numbers]


def scores_of(suite: Suite, cases: Sequence[CaseRuns]) -> list[SuiteScore]:
    complete = {index: each for index, each in enumerate(cases) if each.is_complete}
    declared = []
    for score in suite.scores:
        keys = {index: [score.name] for index in complete}
        judged = bool(score.check.evaluator.criteria)
        declared.append(SuiteScore(score.name, keys, score.scale, score.tolerance, judged))
    return [*declared, *_returned_numbers(suite, complete)]


def _returned_numbers(suite: Suite, cases: dict[int, CaseRuns]) -> list[SuiteScore]:
    left_out = {score.name for score in suite.scores}
    indexes_by_key: dict[str, dict[int, None]] = defaultdict(dict)
    for index, each in cases.items():
        for key, number in (item for run in each.first_runs for item in run.scores.items()):
            indexes_by_key[key][index] = None
            # A length, say, has no scale to measure a fall on.
            if not 0 <= number <= 1:
                left_out.add(key)

    keys_by_name: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, indexes in indexes_by_key.items():
        # The name of a check that is written out holds its text.
        is_public = not all(cases[index].case.held_out for index in indexes)
        has_own_row = suite.has_team_tests or (is_public and len(indexes) >= min(2, len(cases)))
        for index in indexes if key not in left_out else ():
            keys_by_name[key if has_own_row else OWN_CHECKS][index].append(key)
    return [SuiteScore(name, dict(keys)) for name, keys in keys_by_name.items()]


def sample_of(score: SuiteScore, cases: Sequence[CaseRuns]) -> ScoreSample:
    """The first runs of the cases that have the score on both versions."""
    samples = {index: sample for index in score.keys if (sample := cases[index].sample())}
    scored = []
    for index, cluster in clusters_of(samples).items():
        baseline = cases[index].baseline
        assert baseline
        before, after = score.values(index, baseline.first), score.values(index, cases[index].candidate.first)
        if before and after:
            scored.append(ScoredCase(index, cluster, before, after, samples[index].is_shared))
    return ScoreSample(scored)


def decisions_of(suite: Suite, cases: Sequence[CaseRuns], fresh: FreshRuns) -> list[ScoreDecision]:
    """One for each score that can be compared."""

    async def draw(score: SuiteScore, draws: Sequence[Draw]) -> list[list[float]]:
        drawn = await fresh.draw_runs(draws)
        return [score.values(each.case, runs) for each, runs in zip(draws, drawn, strict=True)]

    decisions = [
        ScoreDecision(score.name, sample_of(score, cases), score.tolerance, partial(draw, score))
        for score in scores_of(suite, cases)
    ]
    return [decision for decision in decisions if decision.sample.cases]


def score_results(
    suite: Suite, cases: Sequence[CaseRuns], decisions: Sequence[ScoreDecision]
) -> list[ScoreResult]:
    by_name = {decision.name: decision for decision in decisions}
    results = []
    for score in scores_of(suite, cases):
        if score.name in by_name:
            results.append(_compared(score, by_name[score.name], cases, suite.rule))
        elif alone := _without_baseline(score, cases):
            results.append(alone)
    return results


def _compared(
    score: SuiteScore, decision: ScoreDecision, cases: Sequence[CaseRuns], rule: Rule
) -> ScoreResult:
    sample = decision.sample
    spread, detectable = sample.spread, None
    if spread is not None:
        detectable = visible_fall(len(sample.cases), spread, score.tolerance, rule)
    by_case = []
    for each in sample.cases:
        case = cases[each.case].case
        # A held-out case's checks have its text in their names.
        keys = [] if case.held_out and score.name == OWN_CHECKS else score.keys[each.case]
        by_case.append(CaseValues(case.id, keys, list(each.baseline), list(each.candidate)))
    return ScoreResult(
        name=score.name,
        baseline=sample.baseline,
        candidate=sample.candidate,
        scale=score.scale,
        tolerance=score.tolerance,
        cases=by_case,
        p_value=sample.p_value,
        worse=decision.worse,
        judged=score.judged,
        detectable=detectable,
        follow_up=decision.evidence,
    )


def _without_baseline(score: SuiteScore, cases: Sequence[CaseRuns]) -> ScoreResult | None:
    by_case = [
        CaseValues(cases[index].case.id, [], [], values)
        for index in score.keys
        if (values := score.values(index, cases[index].candidate.first))
    ]
    if not by_case:
        return None
    mean = fmean(fmean(each.candidate) for each in by_case)
    return ScoreResult(score.name, None, mean, score.scale, score.tolerance, by_case)


def score_findings(suite: Suite, cases: Sequence[CaseRuns], results: Sequence[ScoreResult]) -> list[Finding]:
    findings = [_fall(score) for score in results if score.worse]
    if lost := _no_longer_returned(cases):
        findings.append(Finding("weakened", f"The tests no longer report a score: {some(lost)}"))
    at_bottom = [score.baseline == score.candidate == score.scale[0] for score in results]
    if suite.has_only_scores and results and all(at_bottom):
        message = "Every answer of both versions has the lowest score, so a fall could not show"
        findings.append(Finding("blind", message))
    return findings


def _fall(score: ScoreResult) -> Finding:
    assert score.baseline is not None
    detail = (
        f"Score {score.name} fell from {score.baseline:.2f} to {score.candidate:.2f}, "
        f"and its tolerance is {score.tolerance:g}"
    )
    conclusion = score.follow_up.conclusion if score.follow_up else None
    return Finding("score", detail, checks=(score.name,), conclusion=conclusion, p_value=score.p_value)


def _no_longer_returned(cases: Sequence[CaseRuns]) -> list[str]:
    """The scores of a team's own tests that a passing test had on the baseline alone."""
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for each in cases:
        is_test = all(check.kind == "test" for check in each.case.checks)
        if is_test and each.baseline and any(run.passed for run in each.candidate.first):
            before.update(name for run in each.baseline.first for name in run.scores)
            after.update(name for run in each.candidate.first for name in run.scores)
    return [name for name in before if name not in after]
