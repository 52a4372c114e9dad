"""A push to the default branch: the merged configuration becomes the accepted version."""

from dataclasses import replace

from prompttest.gate.comparison import Comparison
from prompttest.gate.plan import Plan
from prompttest.gate.result import Result
from prompttest.github.job import WorkflowJob
from prompttest.github.job_output import SHARD_DONE, JobResult, job_result_of
from prompttest.github.pull_comment import outline
from prompttest.github.pushed_changes import WORST_FIRST, PushedChange, pushed_changes, with_decision
from prompttest.github.tags import may_need_tag, write_tag
from prompttest.report import wording
from prompttest.report.markdown import render_lead
from prompttest.stored.comment_state import Decided
from prompttest.suite.types import Suite


def on_push(job: WorkflowJob) -> JobResult:
    job.require_default_branch("limit push to that branch")
    before = job.event.payload.get("before")
    # All zeros stands for a new branch.
    if not before or not before.strip("0"):
        before = None
    whole = job.plan(before, job.sha)
    changes = pushed_changes(job, before, whole)
    is_decided = bool(changes) and all(change.decided for change in changes)
    if job.inputs.shard:
        return SHARD_DONE if is_decided and not job.inputs.tag else job.run_shard(whole)

    # Fresh runs must not reopen what was decided and accepted on a pull request.
    verdicts = [_as_decided(change, change.decided) for change in changes if change.decided]
    results: dict[str, Result] = {}
    if not is_decided:
        plan = _undecided_part(job, changes) if verdicts else whole
        result = job.run(plan)
        verdict = job_result_of(result)
        if len(changes) == 1:
            # With other files beside it than on its pull request, an application may still behave the same.
            changes = [with_decision(job, changes[0], result.behaviour)]
            if changes[0].decided:
                verdict = _as_decided(changes[0], changes[0].decided)
        verdicts.append(verdict)
        results = {comparison.suite.path: result for comparison in plan.comparisons}
    job_result = min(verdicts, key=lambda each: WORST_FIRST.index(each.verdict))

    # A tag and a warm cache both need the accepted version's answers.
    affected = {comparison.suite.path: comparison.suite for comparison in whole.comparisons}
    untagged = _untagged_suites(job, whole, set(affected)) if job.inputs.tag else {}
    # Every pull request runs an application, so its answers are always worth having in the cache.
    wanted = untagged | {
        path: suite
        for path, suite in affected.items()
        if job.inputs.warms_cache or _has_recorded_calls(suite)
    }
    alone = {path: Comparison(suite) for path, suite in wanted.items() if path not in results}
    if alone:
        results |= dict.fromkeys(alone, job.run_quietly(Plan(whole.workspace, list(alone.values()))))
    for path, suite in untagged.items():
        job_result = write_tag(job, whole, suite, results[path], changes, job_result)
    return job_result


def _as_decided(change: PushedChange, decided: Decided) -> JobResult:
    title = f"{wording.TITLES[change.verdict]}: as decided on pull request {change.pull_number}"
    return JobResult(change.verdict, title, render_lead(change.verdict, title, outline(decided)))


def _undecided_part(job: WorkflowJob, changes: list[PushedChange]) -> Plan:
    """The plan from the first undecided change on, without the suites that only decided changes touch."""
    undecided_changes = [change for change in changes if not change.decided]
    settled = {path for change in changes if change.decided for path in change.suite_paths}
    for change in undecided_changes:
        settled -= change.suite_paths
    plan = job.plan(undecided_changes[0].base, job.sha)
    return replace(plan, comparisons=[each for each in plan.comparisons if each.suite.path not in settled])


def _has_recorded_calls(suite: Suite) -> bool:
    application = suite.configuration.application
    return application is not None and application.record and not application.is_endpoint


def _untagged_suites(job: WorkflowJob, plan: Plan, affected: set[str]) -> dict[str, Suite]:
    suites = [each.suite for each in plan.workspace.load() if each.suite and not each.problems]
    return {suite.path: suite for suite in suites if may_need_tag(job, suite, suite.path in affected)}
