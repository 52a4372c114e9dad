"""Names the edit that broke the regressed cases. It only ever adds to a result."""

from collections.abc import Hashable
from dataclasses import replace

from prompttest.core.errors import InputError
from prompttest.explain.edits import Edit, find_edits
from prompttest.explain.search import NOTHING_UNDONE, RUNS_PER_ROUND, Regression, Search
from prompttest.gate.comparison import Comparison
from prompttest.gate.fresh_runs import CallBudget, FreshRuns
from prompttest.gate.result import CaseResult, Cause, SuiteResult
from prompttest.gate.runner import Runner
from prompttest.models.types import Request
from prompttest.stats.tally import Tally
from prompttest.suite.types import Case, Configuration

MIN_BUDGET = 200


def budget_for(planned_calls: int) -> int:
    return max(MIN_BUDGET, planned_calls // 2)


def with_causes(result: SuiteResult, comparison: Comparison, runner: Runner, spare_calls: int) -> SuiteResult:
    try:
        return _blame(result, comparison, runner, min(spare_calls, budget_for(comparison.calls)))
    except Exception as error:
        # The verdict is decided and paid for; no fault in an extra may lose it.
        return replace(result, notes=[*result.notes, f"The search for the cause failed: {error!r}"])


def _blame(result: SuiteResult, comparison: Comparison, runner: Runner, budget: int) -> SuiteResult:
    regressed = [case for case in result.cases if case.outcome == "regressed"]
    candidate = comparison.suite.configuration
    if (
        not regressed
        or not comparison.baseline
        or comparison.baseline.prompt.content_id == candidate.prompt.content_id
    ):
        return result
    singles, blocks = find_edits(comparison.baseline.prompt, candidate.prompt, budget // (3 * RUNS_PER_ROUND))
    if len(singles) == 1:
        return result
    edits = [*singles, *blocks]
    variants: dict[Hashable, Configuration] = {
        number: replace(candidate, prompt=edit.undone) for number, edit in enumerate(edits)
    }
    variants[NOTHING_UNDONE] = candidate
    by_id = {case.id: case for case in comparison.suite.cases}
    cases = [_as_it_regressed(by_id[each.id], each) for each in regressed]

    def request_of(index: int, edit: Hashable) -> Request:
        return variants[edit].request(cases[index].turns, _variables(cases[index], comparison))

    usable = [number for number in range(len(edits)) if _can_run(variants[number], cases, comparison)]
    sampler = FreshRuns(runner, cases, request_of, f"blame {comparison.id}", CallBudget(budget))
    search = Search([_regression(each) for each in regressed], sampler)
    found = search.explain([n for n in usable if n < len(singles)], [n for n in usable if n >= len(singles)])
    causes = [
        _cause(
            edits[edit],
            [regressed[index] for index in sorted(indexes)],
            sum((search.tallies[index, edit] for index in indexes), Tally()),
        )
        for edit, indexes in found.items()
    ]
    explained = {case for cause in causes for case in cause.cases}
    return replace(
        result, causes=causes, unexplained=[case.id for case in regressed if case.id not in explained]
    )


def _as_it_regressed(case: Case, result: CaseResult) -> Case:
    """Where one check regressed, the others may fail whichever edit is undone."""
    if not result.lost_check or not result.lost_check.name:
        return case
    return replace(case, checks=tuple(check for check in case.checks if check.name == result.lost_check.name))


def _variables(case: Case, comparison: Comparison) -> dict[str, object]:
    """A restored sentence may need a variable that only the base commit has."""
    old = comparison.cases_before.get(case.id)
    return {**(old.variables if old else {}), **case.variables}


def _can_run(variant: Configuration, cases: list[Case], comparison: Comparison) -> bool:
    """Undoing half of a template's block leaves one that does not compile."""
    try:
        return all(variant.request(case.turns, _variables(case, comparison)).messages for case in cases)
    except InputError:
        return False


def _regression(result: CaseResult) -> Regression:
    if result.lost_check and result.lost_check.name:
        return Regression(result.lost_check.baseline, result.lost_check.candidate)
    return Regression(result.baseline_total, result.candidate_total)


def _cause(edit: Edit, cases: list[CaseResult], undone: Tally) -> Cause:
    counts = {"undone": undone, "kept": sum((_regression(case).candidate for case in cases), Tally())}
    return Cause(edit.path, edit.line, edit.removed, edit.added, [case.id for case in cases], counts)
