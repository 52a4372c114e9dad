"""The gate from plan to result. The command line and the action both call `run_gate`."""

from dataclasses import replace
from datetime import UTC, datetime

from prompttest.errors import InputError, input_error
from prompttest.explain.blame import with_causes
from prompttest.explain.calibration import calibrations_of
from prompttest.gate.comparison import Comparison
from prompttest.gate.decide import verdict_of
from prompttest.gate.evaluate import evaluate, first_batches
from prompttest.gate.plan import Plan
from prompttest.gate.progress import Progress
from prompttest.gate.result import Finding, Result, SuiteResult
from prompttest.gate.session import Session, in_parallel
from prompttest.models.cost import Usage
from prompttest.models.settings import Settings


def run_gate(plan: Plan, settings: Settings, progress: Progress | None = None) -> Result:
    """Raises InputError before the first call, and never after it."""
    suites, usage = list[SuiteResult](), Usage()
    if plan.comparisons:
        with Session(plan.workspace, settings, progress) as session:
            suites = _run_suites(plan, session)
            usage = session.client.usage()
    return Result(
        verdict=verdict_of([*plan.findings, *(finding for suite in suites for finding in suite.findings)]),
        date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        base=plan.workspace.base,
        head=plan.workspace.head,
        fingerprint=plan.fingerprint,
        usage=usage,
        findings=plan.findings,
        notes=plan.notes,
        suites=suites,
    )


def _run_suites(plan: Plan, session: Session) -> list[SuiteResult]:
    def decide(comparison: Comparison) -> tuple[Comparison, SuiteResult, int]:
        # Shared out beforehand, so that no verdict depends on which suite was quicker.
        spare_calls = (session.settings.max_calls - plan.calls) * comparison.calls // max(1, plan.calls)
        result, spent = evaluate(comparison, session.runner(comparison.suite), spare_calls)
        return comparison, result, spare_calls - spent

    def explain(decided: tuple[Comparison, SuiteResult, int]) -> SuiteResult:
        comparison, result, spare_calls = decided
        if session.settings.blame:
            result = with_causes(result, comparison, session.runner(comparison.suite), spare_calls)
        return replace(result, calibrations=calibrations_of(comparison.suite, plan.workspace.head_tree))

    # Every verdict is in before blame starts, so blame cannot spend the quota that a verdict needs.
    decided = in_parallel(decide, _prepared(plan, session))
    session.end_warm_up()
    return in_parallel(explain, decided)


def read_shard(text: str) -> tuple[int, int]:
    index, _, count = text.strip().partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise input_error(f'"{text}" is not a shard', "write it as in 1/4, counting from 1")
    return int(index), int(count)


def run_shard(
    plan: Plan, settings: Settings, shard: tuple[int, int], progress: Progress | None = None
) -> list[str]:
    """Puts one share of the first runs in the cache, and gives the errors of those that stayed missing."""
    if not settings.cache_dir:
        raise input_error("a shard hands its answers on through the cache", "give it a cache directory")
    index, count = shard
    with Session(plan.workspace, settings, progress) as session:

        def run_suite(comparison: Comparison) -> list[str]:
            # By request, so that cases which share answers share a machine.
            pairs = [*comparison.pairs, *comparison.former_critical]
            own = [pair for pair in pairs if int(pair.candidate.key, 16) % count == index - 1]
            answers = session.runner(comparison.suite).run(first_batches(own, comparison.suite.rule))
            return [run.error for runs in answers for run in runs if run.error and not run.permanent]

        return [error for errors in in_parallel(run_suite, _prepared(plan, session)) for error in errors]


def _prepared(plan: Plan, session: Session) -> list[Comparison]:
    session.prepare((comparison.suite for comparison in plan.comparisons), plan.calls)
    return [_with_reachable_baseline(comparison, session) for comparison in plan.comparisons]


def _with_reachable_baseline(comparison: Comparison, session: Session) -> Comparison:
    """A change that leaves a provider must not need that provider's key for ever."""
    baseline = comparison.baseline
    if baseline and not all(pair.is_shared for pair in comparison.pairs):
        try:
            session.client.prepare(baseline.model, "baseline")
        except InputError as error:
            if baseline.model.provider == comparison.suite.configuration.model.provider:
                raise
            problem = error.problems[0]
            finding = Finding("no_baseline", f"The baseline cannot run: {problem.message}; {problem.help}")
            return replace(comparison, baseline=None, findings=[*comparison.findings, finding])
    return comparison
