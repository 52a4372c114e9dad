"""Runs the suites on both versions, and follows up whatever looks worse."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from prompttest.gate.case_runs import CaseRuns, VersionRuns
from prompttest.gate.comparison import Comparison, Pair
from prompttest.gate.findings import Finding
from prompttest.gate.fresh_runs import CallBudget, FreshRuns
from prompttest.gate.groups import groups_of
from prompttest.gate.result import SuiteResult
from prompttest.gate.runner import Batch, Runner
from prompttest.gate.runs import Run
from prompttest.gate.session import Session, in_parallel
from prompttest.gate.summary import summarise
from prompttest.models.types import Request
from prompttest.stats.decision import SuiteDecision, decide
from prompttest.stats.rule import Rule
from prompttest.words import some


def evaluate(
    comparisons: Sequence[Comparison], session: Session, spare_calls: int
) -> tuple[list[SuiteResult], int]:
    """Gives each suite's result, and the calls that follow-ups have left of `spare_calls`."""
    while True:
        budget = CallBudget(spare_calls)
        suites = [_SuiteRun(each, session.runner(each.suite), budget) for each in comparisons]
        decisions = in_parallel(_SuiteRun.run_first, suites)
        if _used_outdated_answers(suites):
            continue
        decide(decisions, run_all=lambda tasks: in_parallel(lambda task: task(), tasks))
        if not _used_outdated_answers(suites):
            max_calls = session.settings.max_calls
            results = [suite.result(each, max_calls) for suite, each in zip(suites, decisions, strict=True)]
            return results, budget.left


def _used_outdated_answers(suites: list["_SuiteRun"]) -> bool:
    """Only a live answer shows which model is served today, and cached answers of another must not count."""
    return any(suite.runner.take_outdated() for suite in suites)


def first_batches(pairs: Sequence[Pair], rule: Rule) -> list[Batch]:
    """For each pair its baseline's batch, unless the candidate's serves both, and then its candidate's."""
    return [
        Batch(pair.case, request, rule.runs, side="candidate" if request is pair.candidate else "baseline")
        for pair in pairs
        for request in pair.requests
    ]


class _SuiteRun:
    def __init__(self, comparison: Comparison, runner: Runner, budget: CallBudget) -> None:
        self.runner, self._comparison = runner, comparison
        self._cases: list[CaseRuns] = []
        self._former_critical: list[CaseRuns] = []
        # The cases that the baseline cannot run, by the reason.
        self._without_baseline: dict[str, list[str]] = defaultdict(list)
        cases = [pair.case for pair in comparison.pairs]
        can_run_baseline = comparison.baseline is not None
        self._fresh = FreshRuns(runner, cases, self._request_of, comparison.id, budget, can_run_baseline)

    def _request_of(self, index: int, version: Hashable) -> Request:
        pair = self._comparison.pairs[index]
        request = pair.baseline if version == "baseline" else pair.candidate
        assert request
        return request

    def run_first(self) -> SuiteDecision:
        comparison = self._comparison
        pairs = [*comparison.pairs, *comparison.former_critical]
        answers = iter(self.runner.run(first_batches(pairs, comparison.suite.rule)))
        everything = [self._case_runs(pair, [next(answers) for _ in pair.requests]) for pair in pairs]
        self._cases = everything[: len(comparison.pairs)]
        self._former_critical = everything[len(comparison.pairs) :]
        for each, group in zip(self._cases, groups_of([each.case for each in self._cases]), strict=True):
            each.group = group
            if comparison.baseline and not each.pair.baseline and each.case.id in comparison.cases_before:
                self._without_baseline["its prompt cannot be filled in"].append(each.case.id)
        samples = {index: sample for index, each in enumerate(self._cases) if (sample := each.sample())}
        return SuiteDecision(comparison.suite.rule, samples, self._fresh)

    def _case_runs(self, pair: Pair, answers: list[list[Run]]) -> CaseRuns:
        """`answers` has the runs of each of the pair's requests."""
        candidate = answers[-1]
        baseline = answers[0] if pair.baseline else pair.recorded
        reason = _permanent_error(baseline or [])
        if reason and not _permanent_error(candidate):
            self._without_baseline[reason].append(pair.case.id)
            baseline = None
        return CaseRuns(pair, VersionRuns(baseline) if baseline else None, VersionRuns(candidate))

    def result(self, decision: SuiteDecision, max_calls: int) -> SuiteResult:
        for index, each in enumerate(self._cases):
            each.evidence = decision.evidence.get(index)
            each.candidate.fresh = self._fresh.runs_of(index, "candidate")
            fresh = self._fresh.runs_of(index, "baseline")
            if reason := _permanent_error(fresh):
                # Its first runs came from the cache, and its model has been retired since.
                self._without_baseline[reason].append(each.case.id)
                each.evidence = None
            elif each.baseline:
                each.baseline.fresh = fresh
        findings = []
        for reason, ids in self._without_baseline.items():
            which = "" if len(ids) == len(self._cases) else f" for {some(ids)}"
            findings.append(Finding("no_baseline", f"The baseline cannot run{which}: {reason}"))
        return summarise(
            self._comparison, self._cases, self._former_critical, decision.pools, findings, max_calls
        )


def _permanent_error(runs: list[Run]) -> str | None:
    return next((run.error for run in runs if run.permanent), None)
