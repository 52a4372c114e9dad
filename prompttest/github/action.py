"""The action from start to exit status."""

from collections.abc import Mapping
from contextlib import closing, nullcontext

from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.core.machine import collect_garbage_rarely, fit_memory_limit
from prompttest.github import default_branch, job_output, pull_request, tags
from prompttest.github.api import GitHub
from prompttest.github.checkout import open_checkout
from prompttest.github.event import read_event
from prompttest.github.http import Http
from prompttest.github.inputs import read_folders, read_inputs
from prompttest.github.job import WorkflowJob
from prompttest.github.job_output import JobResult, crashed, failure, undecided
from prompttest.github.pull_comment import Outdated
from prompttest.report.gfm import prose
from prompttest.report.log import verbose_log


def run_action(env: Mapping[str, str]) -> int:
    """Handles the job's event, publishes the result, and gives the exit status."""
    collect_garbage_rarely()
    fit_memory_limit()
    with verbose_log(env) if env.get("RUNNER_DEBUG") == "1" else nullcontext():
        return _run(env)


def _run(env: Mapping[str, str]) -> int:
    job = None
    try:
        with closing(_open_job(env)) as job:
            result = _handle(job)
    except (InputError, ServiceError) as error:
        result = failure(error)
    except Exception as error:
        result = crashed(error, env)
    try:
        return _publish(env, job, result)
    except Exception as error:
        # The first try may have posted a green check before it crashed.
        return _publish(env, job, crashed(error, env))


def _open_job(env: Mapping[str, str]) -> WorkflowJob:
    event = read_event(env)
    folders = read_folders(env)
    inputs = read_inputs(env, folders)
    github = GitHub(Http(event.api_url, inputs.token), event.repository, inputs)
    checkout = open_checkout(inputs.checkout_path, event.server_url, inputs.token)
    return WorkflowJob(event, inputs, folders, github, checkout)


def _handle(job: WorkflowJob) -> JobResult:
    try:
        return _handle_event(job)
    except Outdated:
        job.check_sha = None
        return undecided("a newer run has taken over", "The pull request has changed since this run began.")


def _handle_event(job: WorkflowJob) -> JobResult:
    match job.event.name:
        case "pull_request":
            return pull_request.on_pull_request(job)
        case "merge_group":
            return pull_request.on_merge_group(job)
        case "workflow_dispatch" if job.inputs.pull_request:
            return pull_request.on_dispatch(job, job.inputs.pull_request)
        case "push":
            return default_branch.on_push(job)
        case "schedule" | "workflow_dispatch":
            return tags.on_schedule(job)
    raise input_error(
        f"the gate does not run on {job.event.name}",
        "use pull_request, merge_group, push, schedule or workflow_dispatch",
    )


def _publish(env: Mapping[str, str], job: WorkflowJob | None, result: JobResult) -> int:
    """Writes the check, the summary and the outputs, and gives the exit status."""
    exit_code, summary = result.exit_code, result.markdown
    if job:
        conclusion = "failure" if exit_code else "success"
        if job.inputs.report_only and result.verdict != "error":
            exit_code, conclusion = 0, "neutral"
        if job.check_sha and not job.inputs.shard:
            with job.tolerating_errors():
                job.github.post_check(job.check_sha, conclusion, result.title, result.markdown)
        for warning in job.warnings:
            summary += f"\n\n> [!WARNING]\n> {prose(warning)}"
    job_output.log(result.title)
    job_output.write_summary(env, summary)
    ran_suites = "true" if job and job.ran_suites else "false"
    job_output.write_outputs(
        env, {"verdict": result.verdict, "report": result.markdown, "ran-suites": ran_suites}
    )
    return exit_code
