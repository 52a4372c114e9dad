"""Names the edit that made cases, a check or a score worse. It only ever adds to a result."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from prompttest.core.errors import InputError
from prompttest.explain.divergence import find_divergence
from prompttest.explain.edits import Edit, find_edits
from prompttest.explain.rewrites import Variant, find_sent_edits
from prompttest.explain.search import (
    NOTHING_UNDONE,
    RUNS_PER_ROUND,
    PoolSearch,
    Regression,
    Search,
    most_fallen,
)
from prompttest.gate.case_runs import CallBudget, FreshRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.result import CaseResult, CaseSide, Cause, ScoreResult, SuiteResult
from prompttest.gate.runner import Runner
from prompttest.gate.runs import Run
from prompttest.stats.rule import Tally
from prompttest.stats.sampling import Checks, Draw
from prompttest.suite.types import AnyRequest, Case

MIN_BUDGET = 200
# A small fall across cases takes more runs to trace than the collapse of one case.
MIN_POOL_BUDGET = 600


def budget_for(planned_calls: int) -> int:
    return max(MIN_BUDGET, planned_calls // 2)


def pool_budget_for(planned_calls: int) -> int:
    return max(MIN_POOL_BUDGET, budget_for(planned_calls))


def max_calls_for(planned_calls: int) -> int:
    """A fall across cases is searched for only where the search in single cases has found nothing."""
    return budget_for(planned_calls) + pool_budget_for(planned_calls)


def needs_cause(result: SuiteResult) -> bool:
    return bool(_regressed(result) or _worse_pool(result) or _worse_score(result))


async def with_causes(
    result: SuiteResult, comparison: Comparison, runner: Runner, spare_calls: int, may_search: bool
) -> SuiteResult:
    """Without `may_search` it runs nothing, and so shows only where runs part that no edit has reached."""
    if not needs_cause(result) or not comparison.baseline:
        return result
    try:
        singles, blocks = _sent_edits(result, comparison)
        if may_search:
            result = await _Blame(result, comparison, singles, blocks, runner, spare_calls).explain()
        if comparison.suite.configuration.application and (may_search or not blocks):
            divergence = await find_divergence(_left_to_explain(result), comparison, blocks, runner)
            result = replace(result, divergence=divergence)
        return result
    except Exception as error:
        # The verdict is decided and paid for; no fault in an extra may lose it.
        return replace(result, notes=[*result.notes, f"The search for the cause failed: {error!r}"])


def _regressed(result: SuiteResult) -> list[CaseResult]:
    return [case for case in result.cases if case.needs_cause]


def _worse_pool(result: SuiteResult) -> Finding | None:
    return next((finding for finding in result.findings if finding.kind in ("check", "group", "suite")), None)


def _worse_score(result: SuiteResult) -> ScoreResult | None:
    return next((score for score in result.scores if score.worse), None)


def _falls(result: SuiteResult) -> list[tuple[CaseResult, float]]:
    """Gives each case that has runs of both versions to read, with how far it fell. The worst come first."""
    score = _worse_score(result)
    score_falls = {each.id: each.fall for each in score.cases} if score else {}
    falls = [
        (case, score_falls.get(case.id, case.baseline_total.rate - case.candidate_total.rate))
        for case in result.cases
        if case.baseline and case.baseline.answers
    ]
    return sorted(falls, key=lambda pair: (pair[0].needs_cause, pair[1]), reverse=True)


def _left_to_explain(result: SuiteResult) -> list[CaseResult]:
    if result.causes:
        return [case for case, _ in _falls(result) if case.id in result.unexplained]
    regressed = [case for case, _ in _falls(result) if case.needs_cause]
    return regressed or [case for case, fall in _falls(result) if fall > 0]


def _sent_edits(result: SuiteResult, comparison: Comparison) -> tuple[list[Variant], list[Variant]]:
    accepted = comparison.baseline and comparison.baseline.application
    if not accepted or not comparison.suite.configuration.application:
        return [], []
    cases = comparison.cases_by_id()
    compared = [(cases[each.id], each) for each, _ in _falls(result) if each.id in cases]
    before = [(case, each.baseline.answers) for case, each in compared if each.baseline]
    after = [(case, each.candidate.answers) for case, each in compared]
    return find_sent_edits(before, after, accepted, comparison.suite)


@dataclass(frozen=True)
class _Pool:
    """A fall across cases. The tallies are of all its cases."""

    baseline: Tally
    candidate: Tally
    # Those that fell most.
    cases: list[Case]
    # Where a score fell, a run passes if it reaches the mark.
    score: ScoreResult | None = None
    mark: float = 0


class _MarkedScores:
    """A sampler whose runs fail where their score is below a mark."""

    def __init__(self, fresh: FreshRuns, score: ScoreResult, mark: float) -> None:
        self._fresh, self._mark = fresh, mark
        self._keys = {each.id: each.keys for each in score.cases}

    def can_draw(self, version: Hashable) -> bool:
        return True

    async def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        drawn = zip(draws, await self._fresh.draw_runs(draws), strict=True)
        return [[self._failed(self._fresh.cases[draw.case], run) for run in runs] for draw, runs in drawn]

    def _failed(self, case: Case, run: Run) -> Checks:
        keys = self._keys[case.id]
        values = [run.scores[key] for key in keys if key in run.scores]
        return frozenset(() if values and fmean(values) >= self._mark else keys)


class _Blame:
    def __init__(
        self,
        result: SuiteResult,
        comparison: Comparison,
        singles: Sequence[Edit | Variant],
        blocks: Sequence[Edit | Variant],
        runner: Runner,
        spare_calls: int,
    ) -> None:
        """Takes the edits in what an application sends. Without any, it has those of the suite's prompt."""
        assert comparison.baseline
        self._result, self._comparison, self._runner = result, comparison, runner
        self._baseline, self._candidate = comparison.baseline, comparison.suite.configuration
        self._spare_calls = spare_calls
        self._cases = comparison.cases_by_id(
            as_accepted={case.id for case in result.cases if case.as_accepted}
        )
        max_edits = budget_for(comparison.calls) // (3 * RUNS_PER_ROUND)
        if not singles:
            singles, blocks = find_edits(self._baseline.prompt, self._candidate.prompt, max_edits)
        elif len(singles) > max_edits:
            singles, blocks = blocks if len(blocks) <= max_edits else [], []
        self._singles = singles
        # A search knows each by its number here.
        self._edits = [*singles, *(block for block in blocks if block not in singles)]

    async def explain(self) -> SuiteResult:
        result = self._result
        if not self._edits:
            return result
        regressed, pool = _regressed(result), self._pool()
        if self._has_only_one_edit():
            return replace(result, causes=[self._only_edit(regressed, pool)])
        causes = await self._of_cases(regressed)
        if pool and not causes:
            causes = await self._of_pool(pool)
            return replace(
                result, causes=causes, unexplained=[] if causes else [case.id for case in pool.cases]
            )
        blocking = {case.id for case in regressed if case.blocks}
        causes.sort(key=lambda cause: blocking.isdisjoint(cause.cases))
        explained = {case for cause in causes for case in cause.cases}
        return replace(
            result, causes=causes, unexplained=[case.id for case in regressed if case.id not in explained]
        )

    def _has_only_one_edit(self) -> bool:
        """Whether the versions differ in nothing else, so that the edit is the cause without any search."""
        edit, *others = self._singles
        if others or isinstance(edit, Variant) or self._baseline.model != self._candidate.model:
            return False
        # Any other file may have changed what a function or a command does.
        if self._candidate.application and not self._candidate.application.is_endpoint:
            return False
        before, undone = self._baseline.prompt, edit.undone
        return (before.engine, before.defaults) == (undone.engine, undone.defaults)

    def _only_edit(self, regressed: list[CaseResult], pool: _Pool | None) -> Cause:
        if regressed:
            regressions = [_regression(case) for case in regressed]
            before = sum((each.baseline for each in regressions), Tally())
            now = sum((each.candidate for each in regressions), Tally())
            cause = _cause(self._singles[0], [case.id for case in regressed], before, now)
        else:
            assert pool
            cause = replace(_cause(self._singles[0], [], pool.baseline, pool.candidate), is_across_cases=True)
        return replace(cause, is_only_edit=True)

    async def _of_cases(self, regressed: list[CaseResult]) -> list[Cause]:
        cases = [self._as_it_regressed(each) for each in regressed]
        regressions = [_regression(each) for each in regressed]
        budget = CallBudget(min(self._spare_calls, budget_for(self._comparison.calls)))
        self._spare_calls -= budget.left
        search = Search(regressions, self._sampler(cases, budget, "blame"))
        found = await search.explain(*self._usable_edits(cases))
        self._spare_calls += budget.left
        return [
            _cause(
                self._edits[edit],
                [regressed[index].id for index in sorted(indexes)],
                undone=sum((search.tallies[index, edit] for index in indexes), Tally()),
                kept=sum((regressions[index].candidate for index in indexes), Tally()),
            )
            for edit, indexes in found.items()
        ]

    async def _of_pool(self, pool: _Pool) -> list[Cause]:
        if not pool.cases:
            return []
        budget = CallBudget(min(self._spare_calls, pool_budget_for(self._comparison.calls)))
        fresh = self._sampler(pool.cases, budget, "blame across cases")
        sampler = _MarkedScores(fresh, pool.score, pool.mark) if pool.score else fresh
        search = PoolSearch(pool.baseline, pool.candidate, sampler, len(pool.cases))
        ids = [case.id for case in pool.cases]
        return [
            replace(
                _cause(self._edits[edit], ids, search.tallies[0, edit], search.tallies[0, NOTHING_UNDONE]),
                is_across_cases=True,
                score=pool.score.name if pool.score else None,
            )
            for edit in await search.explain(*self._usable_edits(pool.cases))
        ]

    def _pool(self) -> _Pool | None:
        if finding := _worse_pool(self._result):
            assert finding.baseline and finding.candidate
            return _Pool(finding.baseline, finding.candidate, self._fallen_cases(finding))
        score = _worse_score(self._result)
        return self._pool_of_score(score) if score else None

    def _pool_of_score(self, score: ScoreResult) -> _Pool:
        """A score is searched like a check, with the pass mark that tells the versions apart best."""
        before = sorted(value for each in score.cases for value in each.baseline)
        after = sorted(value for each in score.cases for value in each.candidate)
        mark = max(before, key=lambda mark: _reaching(before, mark).rate - _reaching(after, mark).rate)
        falls = {
            index: sum(value < mark for value in each.candidate)
            - sum(value < mark for value in each.baseline)
            for index, each in enumerate(score.cases)
            if each.keys
        }
        cases = []
        for each in (score.cases[index] for index in most_fallen(falls)):
            case = self._cases[each.id]
            # Nothing else is judged, which spares the judge's calls.
            checks = tuple(check for check in case.checks if check.name in each.keys)
            scores = tuple(other for other in case.scores if other.name in each.keys)
            cases.append(replace(case, checks=checks, scores=scores))
        return _Pool(_reaching(before, mark), _reaching(after, mark), cases, score, mark)

    def _fallen_cases(self, pool: Finding) -> list[Case]:
        """The pool's cases that fell most, each with only the checks that fell."""
        is_one_check = any(check.name in pool.checks for check in self._result.checks)
        narrowed, largest_falls = {}, {}
        for index, each in enumerate(self._result.cases):
            if not each.baseline or pool.group not in (None, each.group):
                continue
            case = self._cases[each.id]
            falls = {
                check.name: _failures(each.candidate, check.name) - _failures(each.baseline, check.name)
                for check in case.checks
            }
            fallen = [
                check
                for check in case.checks
                if falls[check.name] > 0 and (not is_one_check or check.name in pool.checks)
            ]
            if fallen:
                narrowed[index] = replace(case, checks=tuple(fallen))
                largest_falls[index] = max(falls[check.name] for check in fallen)
        return [narrowed[index] for index in most_fallen(largest_falls)]

    def _as_it_regressed(self, result: CaseResult) -> Case:
        """Where one check regressed, the others may fail whichever edit is undone."""
        case = self._cases[result.id]
        if not result.lost_check or not result.lost_check.name:
            return case
        return replace(
            case, checks=tuple(check for check in case.checks if check.name == result.lost_check.name)
        )

    def _sampler(self, cases: Sequence[Case], budget: CallBudget, purpose: str) -> FreshRuns:
        def request_of(index: int, edit: Hashable) -> AnyRequest:
            return self._request(edit, cases[index])

        return FreshRuns(self._runner, cases, request_of, f"{purpose} {self._comparison.series}", budget)

    def _request(self, number: Hashable, case: Case) -> AnyRequest:
        assert isinstance(number, int)
        edit = None if number == NOTHING_UNDONE else self._edits[number]
        if isinstance(edit, Edit):
            # A restored sentence may need a variable that only the base commit has.
            old = self._comparison.cases_before.get(case.id)
            variables = {**(old.variables if old else {}), **case.variables}
            return replace(self._candidate, prompt=edit.undone).request(case.turns, variables)
        request = self._candidate.request(case.turns, case.variables)
        return edit.applied(request, case) if edit else request

    def _usable_edits(self, cases: Sequence[Case]) -> tuple[list[int], list[int]]:
        """The numbers of the single edits and of the blocks whose undoing leaves a template that works."""
        usable = [number for number in range(len(self._edits)) if self._can_run(number, cases)]
        singles = len(self._singles)
        return [each for each in usable if each < singles], [each for each in usable if each >= singles]

    def _can_run(self, edit: int, cases: Sequence[Case]) -> bool:
        try:
            return all(self._request(edit, case).messages or self._candidate.application for case in cases)
        except InputError:
            return False


def _reaching(ordered: list[float], mark: float) -> Tally:
    return Tally(len(ordered) - bisect_left(ordered, mark), len(ordered))


def _failures(side: CaseSide, check: str) -> int:
    return sum(check in run.failures for run in side.answers)


def _regression(result: CaseResult) -> Regression:
    if result.lost_check:
        return Regression(result.lost_check.baseline, result.lost_check.candidate)
    return Regression(result.baseline_total, result.candidate_total)


def _cause(edit: Edit | Variant, cases: list[str], undone: Tally, kept: Tally) -> Cause:
    return Cause(edit.path, edit.line, edit.removed, edit.added, cases, {"undone": undone, "kept": kept})
