"""Runs the suites on both versions, and follows up whatever looks worse."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial

from prompttest.core.text import some
from prompttest.gate import measures, scores
from prompttest.gate.accepted_tests import Tested, with_accepted_tests
from prompttest.gate.case_runs import CallBudget, CaseRuns, FreshRuns, VersionRuns
from prompttest.gate.comparison import Comparison, Pair
from prompttest.gate.findings import Finding
from prompttest.gate.labels import groups_of
from prompttest.gate.result import SuiteResult
from prompttest.gate.runner import Batch, Runner
from prompttest.gate.runs import Run
from prompttest.gate.session import Session
from prompttest.gate.summary import summarise
from prompttest.gate.unearned import shown_errors
from prompttest.stats.decision import SuiteDecision, decide
from prompttest.stats.known_failures import KnownFailuresDecision
from prompttest.stats.sampling import CannotDraw
from prompttest.stats.suspects import first_draws, needs_follow_up
from prompttest.suite.types import AnyRequest, Case

# Fresh runs that start early are wasted if a fall is then proved. They may add this share to the first runs.
EARLY_SHARE = 0.25
MIN_EARLY_RUNS = 60


async def evaluate(
    comparisons: Sequence[Comparison], session: Session, spare_calls: int
) -> tuple[list[SuiteResult], int]:
    """Gives each suite's result, and the calls that follow-ups have left of `spare_calls`."""
    budget = CallBudget(spare_calls)
    # Starts again whenever cached answers turn out to be from a model that is no longer served.
    while True:
        has_room = budget.left >= sum(each.calls_to_reserve for each in comparisons)
        suites = []
        for comparison in comparisons:
            # The accepted tests have the same runner, and so the same answers.
            runner = session.runner(comparison.suite)
            suites += [_SuiteRun(each, runner, budget) for each in (comparison, comparison.accepted) if each]
        for suite in suites:
            suite.start()
            # With little room, the worst suspects must go first, and they are only known at the end.
            if has_room:
                suite.follow_up_early()
        decisions = [await suite.wait_for_first_runs() for suite in suites]
        if session.client.take_outdated():
            continue
        await decide(decisions, run_all=asyncio.gather)
        if not session.client.take_outdated():
            tested = [
                await suite.result(each, session) for suite, each in zip(suites, decisions, strict=True)
            ]
            return with_accepted_tests(comparisons, tested), budget.left


def first_batches(pair: Pair, runs: int, read_cache: bool = True) -> list[Batch]:
    """The baseline's batch, unless the candidate's serves both, and then the candidate's."""
    return [
        Batch(
            pair.case,
            request,
            runs,
            side="candidate" if request is pair.candidate else "baseline",
            read_cache=read_cache,
        )
        for request in pair.requests
    ]


class _SuiteRun:
    def __init__(self, comparison: Comparison, runner: Runner, budget: CallBudget) -> None:
        self.runner, self._comparison = runner, comparison
        self._pairs = comparison.pairs
        # For each pair, the first runs of each of its requests.
        self._first: list[list[asyncio.Future[list[Run]]]] = []
        self._cases: list[CaseRuns] = []
        # The cases that the baseline cannot run, each with the reason.
        self._without_baseline: list[tuple[Case, str]] = []
        first_runs = 2 * len(self._pairs) * comparison.suite.rule.runs
        self._early_runs_left = max(MIN_EARLY_RUNS, EARLY_SHARE * first_runs)
        cases = [pair.case for pair in comparison.pairs]
        can_run_baseline = comparison.baseline is not None
        self._fresh = FreshRuns(runner, cases, self._request_of, comparison.series, budget, can_run_baseline)

    def _request_of(self, index: int, version: Hashable) -> AnyRequest:
        pair = self._comparison.pairs[index]
        request = pair.baseline if version == "baseline" else pair.candidate
        assert request
        return request

    def start(self) -> None:
        """Starts the first runs of every case."""
        comparison = self._comparison
        # Times can only be compared where both versions were measured in the same minutes.
        is_timed = "latency" in comparison.suite.budget
        batches = [
            batch
            for pair in self._pairs
            for batch in first_batches(
                pair, comparison.suite.rule.runs, not (is_timed and len(pair.requests) == 2)
            )
        ]
        started = iter(self.runner.start(batches))
        self._first = [[next(started) for _ in pair.requests] for pair in self._pairs]

    def follow_up_early(self) -> None:
        """Has each suspect's first fresh runs start as soon as its first runs are in."""
        for index, futures in enumerate(self._first):
            for future in futures:
                future.add_done_callback(partial(self._start_follow_up, index))

    def _start_follow_up(self, index: int, _: object) -> None:
        futures, rule = self._first[index], self._comparison.suite.rule
        if not all(future.done() and not future.cancelled() for future in futures):
            return
        runs = _case_runs(self._pairs[index], [future.result() for future in futures])
        # With a warm cache there is no wait to shorten, and a run that is repeated must make no new calls.
        if all(run.passed or run.cached for run in runs.candidate.first):
            return
        sample = runs.sample()
        if not sample or not needs_follow_up(sample, rule):
            return
        draws = first_draws(index, sample, rule, self._fresh)
        self._early_runs_left -= sum(draw.runs for draw in draws)
        if self._early_runs_left >= 0:
            self._fresh.cases[index] = runs.case_to_follow_up()
            # Where there is no room, the follow-up itself will find that out and say so.
            with suppress(CannotDraw):
                self._fresh.start(draws)

    async def wait_for_first_runs(self) -> SuiteDecision:
        comparison = self._comparison
        self._cases = [
            _case_runs(pair, [await future for future in futures])
            for pair, futures in zip(self._pairs, self._first, strict=True)
        ]
        for each, group in zip(self._cases, groups_of([each.case for each in self._cases]), strict=True):
            each.group = group
            each.is_listed = each.case.id in comparison.suite.known_failures.ids
            self._note_missing_baseline(each)
        self._fresh.cases = [each.case_to_follow_up() for each in self._cases]
        samples = {index: sample for index, each in enumerate(self._cases) if (sample := each.sample())}
        suite = comparison.suite
        decision = SuiteDecision(suite.rule, samples, self._fresh, measures.rises(self._cases, comparison))
        decision.scores = scores.decisions_of(suite, self._cases, self._fresh)
        if suite.configuration.application:
            decision.known_failures = KnownFailuresDecision(suite.known_failures.share)
        return decision

    def _note_missing_baseline(self, runs: CaseRuns) -> None:
        comparison = self._comparison
        if comparison.baseline and not runs.pair.baseline and runs.case.id in comparison.cases_before:
            self._without_baseline.append((runs.case, "its prompt cannot be filled in"))
        reason = _permanent_error(runs.baseline.first) if runs.baseline else None
        if reason and not _permanent_error(runs.candidate.first):
            self._without_baseline.append((runs.case, reason))
            runs.baseline = None

    async def result(self, decision: SuiteDecision, session: Session) -> Tested:
        for index in decision.known_failures.within_share if decision.known_failures else []:
            self._cases[index].is_within_share = True
        for index, each in enumerate(self._cases):
            each.evidence = decision.evidence.get(index)
            each.candidate.fresh = await self._fresh.runs_of(index, "candidate")
            fresh = await self._fresh.runs_of(index, "baseline")
            if reason := _permanent_error(fresh):
                # Its first runs came from the cache, and its model has been retired since.
                self._without_baseline.append((each.case, reason))
                each.evidence = None
            elif each.baseline:
                each.baseline.fresh = fresh
        by_reason = defaultdict(list)
        for (case, _), shown in zip(
            self._without_baseline, shown_errors(self._without_baseline), strict=True
        ):
            by_reason[shown].append(case.id)
        findings = []
        for reason, ids in by_reason.items():
            which = "" if len(ids) == len(self._cases) else f" for {some(ids)}"
            findings.append(Finding("no_baseline", f"The baseline cannot run{which}: {reason}"))
        max_calls = session.settings.max_calls
        return Tested(summarise(self._comparison, self._cases, decision, findings, max_calls), self._cases)


def _permanent_error(runs: list[Run]) -> str | None:
    return next((run.error for run in runs if run.permanent), None)


def _case_runs(pair: Pair, answers: list[list[Run]]) -> CaseRuns:
    """`answers` has the first runs of each of the pair's requests. The candidate's come last."""
    baseline, candidate = answers[0] if pair.baseline else pair.recorded, answers[-1]
    return CaseRuns(pair, VersionRuns(baseline) if baseline else None, VersionRuns(candidate))
