"""The tags that record accepted versions: writing them on a push, and looking for drift against them."""

import asyncio
import re
from dataclasses import replace

from prompttest.core.errors import ServiceError, input_error
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.plan import Plan
from prompttest.gate.records import (
    Record,
    has_numbered_tags,
    new_version_keys,
    record_of,
    tag_name,
    version_key,
)
from prompttest.gate.result import Result, SuiteResult
from prompttest.gate.workspace import validated
from prompttest.github.job import WorkflowJob
from prompttest.github.job_output import JobResult, job_result_of, undecided
from prompttest.github.pushed_changes import WORST_FIRST, PushedChange, earlier_acceptance
from prompttest.report import wording
from prompttest.report.findings import describe
from prompttest.report.gfm import code, prose
from prompttest.report.markdown import render_details, render_lead
from prompttest.run.suites import run_for_record
from prompttest.suite.types import Suite


def _last_number(job: WorkflowJob, suite: Suite) -> int:
    """The highest of an application's numbered tags, or 0."""
    names = job.github.tags_under(tag_name(suite, 1).removesuffix("1"))
    # An id may be all digits too, but is longer.
    return max((int(name) for name in names if re.fullmatch(r"[0-9]{1,9}", name)), default=0)


def current_tag(job: WorkflowJob, suite: Suite) -> str:
    """Names the tag that holds the suite's record, if it has one."""
    if has_numbered_tags(suite):
        return tag_name(suite, max(1, _last_number(job, suite)))
    return tag_name(suite)


def may_need_tag(job: WorkflowJob, suite: Suite, is_affected: bool) -> bool:
    """Whether a changed application needs one shows only in its runs."""
    if has_numbered_tags(suite) and is_affected:
        return True
    return not job.github.tag_ref(current_tag(job, suite))


def write_tag(
    job: WorkflowJob,
    plan: Plan,
    suite: Suite,
    result: Result,
    changes: list[PushedChange],
    job_result: JobResult,
) -> JobResult:
    """Tags the suite, and gives the job's result with a word on that. `plan` is for the whole push."""
    suite_result = next(each for each in result.suites if each.path == suite.path)
    name = tag_name(suite)
    if has_numbered_tags(suite):
        number = _last_number(job, suite)
        last = job.github.record(tag_name(suite, number)) if number else None
        if last and last.behaviour == suite_result.candidate.behaviour:
            return job_result
        name = tag_name(suite, number + 1)
    try:
        change = _change_behind(job, plan, suite, suite_result, changes)
        suite, runs = asyncio.run(run_for_record(suite, plan.workspace, job.settings))
        record = record_of(suite, suite_result, runs, job.sha, result.date)
        job.github.write_record(name, _with_origin(record, suite_result, change))
    except ServiceError as error:
        job.warn(f"{suite.name} was not recorded: {error}")
        # The job of another push may have made the tag meanwhile.
        if job_result.exit_code or job.github.tag_ref(name):
            return job_result
        return undecided("the accepted version could not be recorded", prose(str(error)))
    return replace(job_result, markdown=f"{job_result.markdown}\n\nTagged {code(name)}.")


def _change_behind(
    job: WorkflowJob, plan: Plan, suite: Suite, result: SuiteResult, changes: list[PushedChange]
) -> PushedChange | None:
    """The change that the suite's tag names. Of several it is the worst, so that no acceptance is hidden."""
    version = version_key(suite, result)
    pushed = [key for change in changes if change.decided for key in change.decided.versions]
    if result.baseline:
        pushed += new_version_keys(result)
    # The version may be older than this push: its tag was refused or deleted, or its own job is slower.
    if version not in pushed and (accepted := earlier_acceptance(job, plan, version)):
        return accepted
    newest_first = [change for change in reversed(changes) if suite.path in change.suite_paths]
    return min(newest_first, key=lambda change: WORST_FIRST.index(change.verdict), default=None)


def _with_origin(record: Record, result: SuiteResult, change: PushedChange | None) -> Record:
    """Notes how the version was accepted. There is no change behind a suite that this push left alone."""
    if not change:
        return replace(record, verdict="first record", findings=[])
    record = replace(record, pull_request=change.pull_number, accepted_by=change.accepted_by)
    if change.decided:
        return replace(record, verdict=change.verdict, findings=change.decided.findings)
    return replace(record, findings=[describe(finding) for finding in result.findings])


def on_schedule(job: WorkflowJob) -> JobResult:
    """Runs each accepted version afresh, against the results in its tag."""
    job.require_default_branch("start it from that branch, or give the input pull-request")
    if job.inputs.shard:
        raise input_error("a drift check cannot be sharded", "run it in a job without the input shard")
    workspace = job.workspace(None, job.sha)
    comparisons, findings = [], []
    for suite in validated(workspace.load()):
        tag = current_tag(job, suite)
        record = job.github.record(tag)
        if record and _is_comparable(record, suite):
            comparisons.append(Comparison(suite, record=record))
        else:
            remedy = f"delete the tag {tag}" if record else "set tag: true"
            message = f"{suite.name} has no record to compare with; {remedy}, and the next push makes one"
            findings.append(Finding("missing", message))
    job.settings = replace(job.settings, cache_dir=None)
    result = job.run(Plan(workspace, comparisons, findings))
    if result.verdict in ("pass", "undecided"):
        return job_result_of(result)
    title = f"Drift: {wording.main_reason(result)}"
    step = "The accepted prompt no longer does as it did when recorded. The model may have changed."
    return JobResult(result.verdict, title, render_lead(result.verdict, title, step, render_details(result)))


def _is_comparable(record: Record, suite: Suite) -> bool:
    """Only cases that are as they were recorded can drift, so with none of them a pass would be empty."""
    # An application's id changes with any file, also where that needs no new tag.
    is_same = record.id == suite.configuration.id or suite.configuration.application is not None
    return suite.has_team_tests or (is_same and any(record.runs_of(case) for case in suite.cases))
