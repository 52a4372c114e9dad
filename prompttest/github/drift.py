"""On a schedule: runs each accepted prompt afresh, against the results in its tag."""

from dataclasses import replace

from prompttest.core.errors import input_error
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.plan import Plan
from prompttest.gate.records import Record, tag_name
from prompttest.gate.workspace import validated
from prompttest.github.job import WorkflowJob
from prompttest.github.job_result import JobResult, job_result_of
from prompttest.report import wording
from prompttest.report.markdown import render_details, render_lead
from prompttest.suite.types import Suite


def on_schedule(job: WorkflowJob) -> JobResult:
    job.require_default_branch("start it from that branch, or give the input pull-request")
    if job.inputs.shard:
        raise input_error("a drift check cannot be sharded", "run it in a job without the input shard")
    workspace = job.workspace(None, job.sha)
    comparisons, findings = [], []
    for suite in validated(workspace.load()):
        record = job.github.record(tag_name(suite))
        if record and _is_comparable(record, suite):
            comparisons.append(Comparison(suite, record=record))
        else:
            remedy = f"delete the tag {tag_name(suite)}" if record else "set tag: true"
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
    return record.id == suite.configuration.id and any(record.runs_of(case) for case in suite.cases)
