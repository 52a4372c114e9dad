"""Names the edit that made cases, or a check across cases, worse. It only ever adds to a result."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from prompttest.core.errors import InputError
from prompttest.explain.edits import Edit, find_edits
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
from prompttest.gate.result import CaseResult, CaseSide, Cause, SuiteResult
from prompttest.gate.runner import Runner
from prompttest.stats.rule import Tally
from prompttest.suite.types import AnyRequest, Case, Configuration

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
    return bool(_regressed(result) or _worse_pool(result))


async def with_causes(
    result: SuiteResult, comparison: Comparison, runner: Runner, spare_calls: int
) -> SuiteResult:
    baseline, candidate = comparison.baseline, comparison.suite.configuration
    if not needs_cause(result) or not baseline or baseline.prompt.content_id == candidate.prompt.content_id:
        return result
    cases = comparison.cases_by_id(as_accepted={case.id for case in result.cases if case.as_accepted})
    try:
        return await _Blame(comparison, cases, baseline, runner, spare_calls).explain(result)
    except Exception as error:
        # The verdict is decided and paid for; no fault in an extra may lose it.
        return replace(result, notes=[*result.notes, f"The search for the cause failed: {error!r}"])


def _regressed(result: SuiteResult) -> list[CaseResult]:
    return [case for case in result.cases if case.needs_cause]


def _worse_pool(result: SuiteResult) -> Finding | None:
    return next((finding for finding in result.findings if finding.kind in ("check", "group", "suite")), None)


class _Blame:
    def __init__(
        self,
        comparison: Comparison,
        cases: dict[str, Case],
        baseline: Configuration,
        runner: Runner,
        spare_calls: int,
    ) -> None:
        self._comparison, self._baseline, self._runner = comparison, baseline, runner
        self._spare_calls = spare_calls
        self._cases = cases
        candidate = comparison.suite.configuration
        max_edits = budget_for(comparison.calls) // (3 * RUNS_PER_ROUND)
        self._singles, blocks = find_edits(baseline.prompt, candidate.prompt, max_edits)
        self._edits = [*self._singles, *blocks]
        # By the number of the edit that is undone.
        self._variants: dict[Hashable, Configuration] = {NOTHING_UNDONE: candidate}
        for number, edit in enumerate(self._edits):
            self._variants[number] = replace(candidate, prompt=edit.undone)

    async def explain(self, result: SuiteResult) -> SuiteResult:
        regressed, pool = _regressed(result), _worse_pool(result)
        if self._has_only_one_edit():
            return replace(result, causes=[self._only_edit(regressed, pool)])
        causes = await self._of_cases(regressed)
        if pool and not causes:
            fallen = self._fallen_cases(result, pool)
            causes = await self._of_pool(pool, fallen)
            return replace(result, causes=causes, unexplained=[] if causes else [case.id for case in fallen])
        blocking = {case.id for case in regressed if case.blocks}
        causes.sort(key=lambda cause: blocking.isdisjoint(cause.cases))
        explained = {case for cause in causes for case in cause.cases}
        return replace(
            result, causes=causes, unexplained=[case.id for case in regressed if case.id not in explained]
        )

    def _has_only_one_edit(self) -> bool:
        """Whether the versions differ in nothing else, so that the edit is the cause without any search."""
        if len(self._singles) != 1 or self._baseline.model != self._comparison.suite.configuration.model:
            return False
        before, undone = self._baseline.prompt, self._singles[0].undone
        return (before.engine, before.defaults) == (undone.engine, undone.defaults)

    def _only_edit(self, regressed: list[CaseResult], pool: Finding | None) -> Cause:
        if regressed:
            regressions = [_regression(case) for case in regressed]
            before = sum((each.baseline for each in regressions), Tally())
            now = sum((each.candidate for each in regressions), Tally())
            cause = _cause(self._singles[0], [case.id for case in regressed], before, now)
        else:
            assert pool and pool.baseline and pool.candidate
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

    async def _of_pool(self, pool: Finding, cases: list[Case]) -> list[Cause]:
        if not cases:
            return []
        budget = CallBudget(min(self._spare_calls, pool_budget_for(self._comparison.calls)))
        sampler = self._sampler(cases, budget, "blame across cases")
        assert pool.baseline and pool.candidate
        search = PoolSearch(pool.baseline, pool.candidate, sampler, len(cases))
        ids = [case.id for case in cases]
        return [
            replace(
                _cause(self._edits[edit], ids, search.tallies[0, edit], search.tallies[0, NOTHING_UNDONE]),
                is_across_cases=True,
            )
            for edit in await search.explain(*self._usable_edits(cases))
        ]

    def _fallen_cases(self, result: SuiteResult, pool: Finding) -> list[Case]:
        """The pool's cases that fell most, each with only the checks that fell."""
        is_one_check = any(check.name in pool.checks for check in result.checks)
        narrowed, largest_falls = {}, {}
        for index, each in enumerate(result.cases):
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

        return FreshRuns(self._runner, cases, request_of, f"{purpose} {self._comparison.id}", budget)

    def _request(self, edit: Hashable, case: Case) -> AnyRequest:
        # A restored sentence may need a variable that only the base commit has.
        old = self._comparison.cases_before.get(case.id)
        return self._variants[edit].request(case.turns, {**(old.variables if old else {}), **case.variables})

    def _usable_edits(self, cases: Sequence[Case]) -> tuple[list[int], list[int]]:
        """The numbers of the single edits and of the blocks whose undoing leaves a template that works."""
        usable = [number for number in range(len(self._edits)) if self._can_run(number, cases)]
        singles = len(self._singles)
        return [number for number in usable if number < singles], [
            number for number in usable if number >= singles
        ]

    def _can_run(self, edit: int, cases: Sequence[Case]) -> bool:
        try:
            return all(self._request(edit, case).messages for case in cases)
        except InputError:
            return False


def _failures(side: CaseSide, check: str) -> int:
    return sum(check in run.failures for run in side.answers)


def _regression(result: CaseResult) -> Regression:
    if result.lost_check:
        return Regression(result.lost_check.baseline, result.lost_check.candidate)
    return Regression(result.baseline_total, result.candidate_total)


def _cause(edit: Edit, cases: list[str], undone: Tally, kept: Tally) -> Cause:
    return Cause(edit.path, edit.line, edit.removed, edit.added, cases, {"undone": undone, "kept": kept})
