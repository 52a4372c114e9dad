"""Re-runs a commit's older red runs, once its pull request is green.

Each label event starts a workflow run of its own. Under some branch rules the newest run of the required
check decides; under others, every run has to be green. The token cannot edit an earlier run's result,
so the only way to clear one is to run it again. That makes nothing green by itself: each re-run reads
the stored result and the label afresh.
"""

from prompttest.github import job_output
from prompttest.github.api import Pull
from prompttest.github.http import GitHubError
from prompttest.github.job import WorkflowJob

_IF_BLOCKED = "If an older red run still blocks the merge"


def rerun_red_runs(job: WorkflowJob, pull: Pull) -> None:
    event = job.event
    with job.tolerating_errors():
        # A run that we restarted restarts no others, or two that fail in a later step would never stop.
        if event.attempt > 1 and event.triggering_actor == job.github.author:
            return
        # Asked first, so that a workflow without the permission is warned only where it matters.
        if not job.github.has_red_check(pull.head_sha):
            return
        red_runs = job.github.red_runs(event.workflow_file, pull.head_sha)
        older = [run_id for run_id in red_runs if run_id < event.run_id]
        if older and pull.is_foreign and event.name == "pull_request":
            job.warn(
                f"A fork's token cannot re-run jobs. {_IF_BLOCKED}, re-run it, "
                "or start this workflow for the pull request once more. Neither calls a model."
            )
            return
        for run_id in older:
            _rerun(job, run_id)


def _rerun(job: WorkflowJob, run_id: int) -> None:
    try:
        job.github.rerun(run_id)
    except GitHubError as error:
        job.warn(
            f"{error}. GitHub also refuses to re-run after 30 days. {_IF_BLOCKED}, "
            "push an empty commit: the result and its acceptance stay."
        )
    else:
        job_output.log(f"Started run {run_id} again, so that its red result does not block the merge.")
