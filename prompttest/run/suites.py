"""Runs the suites of a plan: first every verdict, then the explanations."""

import asyncio
import logging
from dataclasses import replace

from prompttest.core.errors import InputError
from prompttest.explain.blame import needs_cause, with_causes
from prompttest.explain.calibration import calibrations_of
from prompttest.explain.changes import find_changes
from prompttest.gate.comparison import Comparison
from prompttest.gate.evaluate import evaluate
from prompttest.gate.findings import Finding
from prompttest.gate.plan import Plan
from prompttest.gate.progress import Progress
from prompttest.gate.result import SuiteResult
from prompttest.gate.session import Session, open_session
from prompttest.models.cost import Usage
from prompttest.models.settings import Settings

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
        if session.settings.blame:
            runner = session.runner(comparison.suite)
            result = await with_causes(result, comparison, runner, spare_calls // max(1, regressed_suites))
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
