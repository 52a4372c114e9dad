"""The action from start to exit status."""

from collections.abc import Mapping
from contextlib import ExitStack

from prompttest.errors import InputError, ServiceError, input_error
from prompttest.github import default_branch, drift, job_output, pull_request
from prompttest.github.job import WorkflowJob
from prompttest.github.job_result import JobResult, crashed, failure, undecided
from prompttest.github.pull_comment import Outdated
from prompttest.report.gfm import prose


def run_action(env: Mapping[str, str]) -> int:
    job = None
    try:
        with ExitStack() as resources:
            job = WorkflowJob(env, resources)
            ending = _handle(job)
    except (InputError, ServiceError) as error:
        ending = failure(error)
    except Exception as error:
        ending = crashed(error)
    try:
        return _publish(env, job, ending)
    except Exception as error:
        # The first try may have posted a green check before it crashed.
        return _publish(env, job, crashed(error))


def _publish(env: Mapping[str, str], job: WorkflowJob | None, ending: JobResult) -> int:
    only_reports = bool(job and job.inputs.report_only) and ending.verdict != "error"
    if job and job.check_sha and not job.inputs.shard:
        conclusion = "neutral" if only_reports else "failure" if ending.exit_code else "success"
        with job.tolerating():
            job.github.post_check(job.check_sha, conclusion, ending.title, ending.markdown)
    job_output.log(ending.title)
    warnings = "".join(f"\n\n> [!WARNING]\n> {prose(warning)}" for warning in (job.warnings if job else []))
    job_output.write_summary(env, ending.markdown + warnings)
    job_output.write_outputs(env, verdict=ending.verdict, report=ending.markdown)
    return 0 if only_reports else ending.exit_code


def _handle(job: WorkflowJob) -> JobResult:
    try:
        return _by_event(job)
    except Outdated:
        job.check_sha = None
        return undecided("a newer run has taken over", "The pull request has changed since this run began.")


def _by_event(job: WorkflowJob) -> JobResult:
    match job.event_name:
        case "pull_request":
            return pull_request.on_pull_request(job)
        case "merge_group":
            return pull_request.on_merge_group(job)
        case "workflow_dispatch" if job.inputs.pull_request:
            return pull_request.on_dispatch(job, job.inputs.pull_request)
        case "push":
            return default_branch.on_push(job)
        case "schedule" | "workflow_dispatch":
            return drift.on_schedule(job)
    raise input_error(
        f"the gate does not run on {job.event_name}",
        "use pull_request, merge_group, push, schedule or workflow_dispatch",
    )
