"""Runs the suites of a plan: for their verdicts and explanations, for a tag's record, or for one shard."""

import asyncio
import logging
from dataclasses import replace

from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.explain.blame import needs_cause, with_causes
from prompttest.explain.calibration import calibrations_of
from prompttest.explain.changes import find_changes
from prompttest.gate.comparison import Comparison
from prompttest.gate.evaluate import evaluate, first_batches
from prompttest.gate.findings import Finding
from prompttest.gate.plan import Plan
from prompttest.gate.progress import Progress
from prompttest.gate.result import SuiteResult
from prompttest.gate.runner import Batch
from prompttest.gate.runs import Run
from prompttest.gate.session import Session, open_session
from prompttest.gate.workspace import Workspace
from prompttest.models.cost import Usage
from prompttest.models.settings import Settings
from prompttest.stats.rule import RECORDED_RUNS
from prompttest.suite.types import Suite

log = logging.getLogger(__name__)


def run_suites(plan: Plan, settings: Settings, progress: Progress | None) -> tuple[list[SuiteResult], Usage]:
    results: list[SuiteResult] = []

    # It does not return the results: asyncio.run makes a repr of what it returns, with every answer in it.
    async def run() -> Usage:
        async with open_session(plan.workspace, settings, progress) as session:
            results.extend(await _decide_and_explain(plan, session))
            return session.client.usage()

    return results, asyncio.run(run())


async def _decide_and_explain(plan: Plan, session: Session) -> list[SuiteResult]:
    comparisons = await asyncio.gather(*map(session.with_cases, prepared(plan, session)))
    max_calls = session.settings.max_calls
    if max_calls < plan.calls_with_follow_ups:
        log.warning(
            f"max-calls is {max_calls:,} and the first runs take {plan.calls:,} or more. "
            "That may leave too little for follow-ups, and end undecided. "
            f"Set max-calls to {plan.calls_with_follow_ups:,}."
        )
    # Every verdict is in before blame starts, so blame cannot spend the calls that a verdict needs.
    results, spare_calls = await evaluate(
        comparisons, session, max_calls - sum(each.calls for each in comparisons)
    )
    regressed_suites = sum(map(needs_cause, results))

    async def explain(comparison: Comparison, result: SuiteResult) -> SuiteResult:
        runner, calls = session.runner(comparison.suite), spare_calls // max(1, regressed_suites)
        result = await with_causes(result, comparison, runner, calls, session.settings.blame)
        calibrations = calibrations_of(comparison.suite, plan.workspace.head_tree)
        return replace(result, changes=find_changes(result), calibrations=calibrations)

    return await asyncio.gather(*map(explain, comparisons, results))


def prepared(plan: Plan, session: Session) -> list[Comparison]:
    """The plan's comparisons, once the session can call their models. Raises InputError."""
    session.prepare((comparison.suite for comparison in plan.comparisons), plan.calls)
    return [_with_reachable_baseline(comparison, session) for comparison in plan.comparisons]


def _with_reachable_baseline(comparison: Comparison, session: Session) -> Comparison:
    """A change that leaves a provider must not need that provider's key for ever."""
    baseline = comparison.baseline
    is_shared = not comparison.suite.has_team_tests and all(pair.is_shared for pair in comparison.all_pairs)
    if baseline and not is_shared:
        try:
            session.connect(baseline.model, "baseline")
        except InputError as error:
            if baseline.model.provider == comparison.suite.configuration.model.provider:
                raise
            problem = error.problems[0]
            finding = Finding("no_baseline", f"The baseline cannot run: {problem.message}; {problem.help}")
            return replace(comparison, baseline=None, findings=[*comparison.findings, finding])
    return comparison


async def run_for_record(
    suite: Suite, workspace: Workspace, settings: Settings
) -> tuple[Suite, list[list[Run]]]:
    """Gives the suite with its cases, and their runs for a tag. Raises ServiceError where one is missing."""
    comparison = Comparison(suite)
    async with open_session(workspace, settings) as session:
        session.prepare([suite], comparison.calls)
        comparison = await session.with_cases(comparison)
        for finding in comparison.findings:
            if finding.kind == "missing":
                raise ServiceError(finding.detail)
        count = recorded_runs(comparison, settings.max_calls)
        answers = await session.runner(suite).run(
            [Batch(pair.case, pair.candidate, count) for pair in comparison.pairs]
        )
    for run in (run for runs in answers for run in runs):
        if run.passed is None:
            raise ServiceError(f"a run is missing: {run.error}")
    if any(all(run.empty for run in runs) for runs in answers):
        raise ServiceError("every answer of a case is empty, which may be an outage")
    return comparison.suite, answers


def recorded_runs(comparison: Comparison, max_calls: int) -> int:
    """How many runs of each case a record gets. It needs many only to show that a single case has drifted."""
    rule = comparison.suite.rule
    if not rule.follow_up or rule.decide_by == "checks":
        return rule.runs
    affordable = max_calls // sum(case.calls_per_run for case in comparison.suite.cases)
    return max(rule.runs, min(RECORDED_RUNS, affordable))


def read_shard(text: str) -> tuple[int, int]:
    index, _, count = text.strip().partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise input_error(f'"{text}" is not a shard', "write it as in 1/4, counting from 1")
    return int(index), int(count)


async def run_shard(
    plan: Plan, settings: Settings, shard: tuple[int, int], progress: Progress | None = None
) -> list[str]:
    """Puts one share of the first runs in the cache, and gives the errors of those that stayed missing."""
    if not settings.cache_dir:
        raise input_error("a shard hands its answers on through the cache", "give it a cache directory")
    index, count = shard
    async with open_session(plan.workspace, settings, progress) as session:

        async def run_suite(comparison: Comparison) -> list[str]:
            # By request, so that cases which share answers share a machine.
            own = [pair for pair in comparison.all_pairs if int(pair.candidate.key, 16) % count == index - 1]
            batches = [batch for pair in own for batch in first_batches(pair, comparison.suite.rule.runs)]
            answers = await session.runner(comparison.suite).run(batches)
            return [run.error for runs in answers for run in runs if run.error and not run.permanent]

        by_suite = await asyncio.gather(*map(run_suite, prepared(plan, session)))
        return [error for errors in by_suite for error in errors]
