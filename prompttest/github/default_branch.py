"""A push to the default branch: the merged configuration becomes the accepted version."""

import asyncio
from dataclasses import replace
from typing import get_args

from prompttest.core.errors import ServiceError
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Verdict
from prompttest.gate.plan import Plan
from prompttest.gate.records import Record, record_of, tag_name
from prompttest.gate.result import Result, SuiteResult
from prompttest.gate.workspace import Workspace
from prompttest.github.comment_text import outline
from prompttest.github.job import WorkflowJob
from prompttest.github.job_result import JobResult, job_result_of, undecided
from prompttest.github.pushed_changes import PushedChange, pushed_changes
from prompttest.report import wording
from prompttest.report.findings import describe
from prompttest.report.gfm import code, prose
from prompttest.report.markdown import render_lead
from prompttest.run.records import run_for_record
from prompttest.stored.comment_state import Decided
from prompttest.suite.types import Suite

_WORST_FIRST = get_args(Verdict)


def on_push(job: WorkflowJob) -> JobResult:
    job.require_default_branch("limit push to that branch")
    before = job.event.payload.get("before")
    # All zeros stands for a new branch.
    if not before or not before.strip("0"):
        before = None
    whole = job.plan(before, job.sha)
    if job.inputs.shard:
        return job.run_shard(whole)

    changes = pushed_changes(job, before, whole)
    # Fresh runs must not reopen what was decided and accepted on a pull request.
    verdicts = [_as_decided(change, change.decided) for change in changes if change.decided]
    results: dict[str, Result] = {}
    if not changes or not all(change.decided for change in changes):
        plan = _undecided_part(job, changes) if verdicts else whole
        result = job.run(plan)
        verdicts.append(job_result_of(result))
        results = {comparison.suite.path: result for comparison in plan.comparisons}
    job_result = min(verdicts, key=lambda each: _WORST_FIRST.index(each.verdict))

    # A tag and a warm cache both need the accepted version's answers.
    untagged = _untagged_suites(job, whole) if job.inputs.tag else {}
    wanted = dict(untagged)
    if job.inputs.warms_cache:
        wanted |= {comparison.suite.path: comparison.suite for comparison in whole.comparisons}
    alone = {path: Comparison(suite) for path, suite in wanted.items() if path not in results}
    if alone:
        results |= dict.fromkeys(alone, job.run_quietly(Plan(whole.workspace, list(alone.values()))))
    for path, suite in untagged.items():
        job_result = _tag(
            job, whole.workspace, suite, results[path], _change_behind(suite, changes), job_result
        )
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


def _change_behind(suite: Suite, changes: list[PushedChange]) -> PushedChange | None:
    """The change that the suite's tag names. Of several it is the worst, so that no acceptance is hidden."""
    newest_first = [change for change in reversed(changes) if suite.path in change.suite_paths]
    return min(newest_first, key=lambda change: _WORST_FIRST.index(change.verdict), default=None)


def _untagged_suites(job: WorkflowJob, plan: Plan) -> dict[str, Suite]:
    suites = [each.suite for each in plan.workspace.load() if each.suite and not each.problems]
    return {suite.path: suite for suite in suites if not job.github.tag_ref(tag_name(suite))}


def _tag(
    job: WorkflowJob,
    workspace: Workspace,
    suite: Suite,
    result: Result,
    change: PushedChange | None,
    job_result: JobResult,
) -> JobResult:
    """Tags the suite, and gives the job's result with a word on that."""
    suite_result = next(each for each in result.suites if each.path == suite.path)
    try:
        runs = asyncio.run(run_for_record(suite, workspace, job.settings))
    except ServiceError as error:
        job.warn(f"{suite.name} was not recorded: {error}")
        if job_result.exit_code:
            return job_result
        return undecided("the accepted version could not be recorded", prose(str(error)))
    record = record_of(suite, suite_result, runs, job.sha, result.date)
    with job.tolerating_errors():
        job.github.write_record(tag_name(suite), _with_origin(record, suite_result, change))
        return replace(job_result, markdown=f"{job_result.markdown}\n\nTagged {code(tag_name(suite))}.")
    return job_result


def _with_origin(record: Record, result: SuiteResult, change: PushedChange | None) -> Record:
    """Notes how the version was accepted. There is no change behind a suite that this push left alone."""
    if not change:
        return replace(record, verdict="first record", findings=[])
    record = replace(record, pull_request=change.pull_number, accepted_by=change.accepted_by)
    if change.decided:
        return replace(record, verdict=change.verdict, findings=change.decided.findings)
    return replace(record, findings=[describe(finding) for finding in result.findings])
