"""The gate from plan to result. The command line and the action both call `run_gate`."""

from datetime import UTC, datetime

from prompttest.gate.findings import verdict_of
from prompttest.gate.fingerprint import behaviour
from prompttest.gate.plan import Plan
from prompttest.gate.progress import Progress
from prompttest.gate.result import Result, SuiteResult
from prompttest.models.cost import Usage
from prompttest.models.settings import Settings


def run_gate(plan: Plan, settings: Settings, progress: Progress | None = None) -> Result:
    """Raises InputError before the first call, and never after it."""
    suites, usage = list[SuiteResult](), Usage()
    if plan.comparisons:
        # Imported late: most changes affect no suite, and are decided sooner without them.
        from prompttest.run.suites import run_suites

        suites, usage = run_suites(plan, settings, progress)
    return Result(
        verdict=verdict_of([*plan.findings, *(finding for suite in suites for finding in suite.findings)]),
        date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        base=plan.workspace.base,
        base_ref=plan.workspace.base_ref,
        head=plan.workspace.head,
        fingerprint=plan.fingerprint,
        behaviour=behaviour(plan.comparisons, plan.findings, plan.contents, suites),
        usage=usage,
        findings=plan.findings,
        notes=plan.notes,
        suites=suites,
    )
