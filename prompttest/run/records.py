"""Runs an accepted version for the record in its tag."""

from prompttest.core.errors import ServiceError
from prompttest.gate.comparison import Comparison
from prompttest.gate.runner import Batch
from prompttest.gate.runs import Run
from prompttest.gate.session import open_session
from prompttest.gate.workspace import Workspace
from prompttest.models.settings import Settings
from prompttest.stats.rule import RECORDED_RUNS
from prompttest.suite.types import Suite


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
