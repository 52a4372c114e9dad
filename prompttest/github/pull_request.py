"""The gate on a pull request, also in the merge queue and when a maintainer starts it for a fork."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.core.text import some
from prompttest.gate.findings import Finding
from prompttest.gate.plan import Plan
from prompttest.github import job_output
from prompttest.github.api import Pull
from prompttest.github.event import DEPENDABOT
from prompttest.github.http import GitHubError
from prompttest.github.job import WorkflowJob
from prompttest.github.job_output import (
    CLOSED,
    MERGED,
    SHARD_DONE,
    JobResult,
    crashed,
    failure,
    job_result_of,
    undecided,
)
from prompttest.github.pull_comment import Outdated, PullComment
from prompttest.github.pushed_changes import PushedChange, with_decision
from prompttest.models.providers import resolve, variable_prefix
from prompttest.models.types import Model
from prompttest.report.gfm import block, prose

if TYPE_CHECKING:
    from prompttest.gate.comparison import Comparison

_IF_BLOCKED = "If an older red run still blocks the merge"
_FORKS_CODE = "a fork's code never runs on its pull request"
_GREEN = ("pass", "accepted")


def on_pull_request(job: WorkflowJob) -> JobResult:
    at_event = Pull.of(job.event.payload["pull_request"], job.event.repository)
    # Labels and edits start runs after the merge too.
    if job.event.payload["pull_request"].get("merged"):
        return _held_by_another(job, at_event, MERGED) or MERGED
    # A fork's token cannot post a check. The job's own check, which has the same name, carries the verdict.
    if not at_event.is_foreign:
        job.check_sha = at_event.head_sha

    # A re-run replays its old event, so only the API knows where the pull request is now.
    current = None
    with job.tolerating_refusals():
        current = job.github.pull(at_event.number)
    pull = current or at_event
    if pull.head_sha != at_event.head_sha:
        raise Outdated
    if not pull.is_open:
        job.check_sha = None
        if pull.is_merged:
            return _held_by_another(job, pull, MERGED) or MERGED
        # A red job would block the others at this commit, and their runs would start it again in vain.
        if _others_at_commit(job, pull) and not _held_by_another(job, pull, CLOSED):
            return CLOSED
        return undecided("the pull request is closed", "Reopen it to have it tested.")

    merge = _newest_merge(job, current) if current else job.sha
    if merge == job.sha and pull.base_ref != at_event.base_ref:
        raise Outdated
    base = _base_of(job, merge, pull)
    if not base:
        raise input_error("GITHUB_SHA is not this pull request's merge commit", "push to it again")
    return _gate_head(job, pull, base, merge)


def _newest_merge(job: WorkflowJob, pull: Pull) -> str:
    """The test merge with today's base, so that a pass on an old base cannot cover a newer red check."""
    try:
        if pull.merge_sha and _base_of(job, pull.merge_sha, pull):
            return pull.merge_sha
    except ServiceError:
        # GitHub replaces its test merges as the base moves. A first attempt's own is recent enough.
        if job.event.attempt > 1:
            raise
    return job.sha


def _base_of(job: WorkflowJob, merge: str, pull: Pull) -> str | None:
    """The commit that `merge` joins the pull request's head to, if it does. The event's own base can lag."""
    parents = job.checkout.parents(job.checkout.fetch(merge))
    return parents[0] if parents[1:] == [pull.head_sha] else None


def on_dispatch(job: WorkflowJob, number: int) -> JobResult:
    """Gates the commit that a maintainer reviewed. A fork's files are read from git, never checked out."""
    pull = job.github.pull(number)
    if job.sha != pull.head_sha:
        job.require_default_branch("start the workflow from that branch")
    if not job.inputs.commit and pull.is_foreign:
        raise input_error("the input commit is empty", "give the id of the commit that you reviewed")
    if job.inputs.commit not in (None, pull.head_sha):
        raise input_error(
            f"pull request {number} is now at {pull.head_sha}, not at the commit that you reviewed",
            "review what is new, and start the workflow again",
        )
    merge = job.checkout.fetch(f"refs/pull/{number}/merge")
    base = _base_of(job, merge, pull)
    if not base:
        raise ServiceError("GitHub has no merge of this commit yet; resolve any conflict, and try again")
    job.check_sha = pull.head_sha
    return _gate_head(job, pull, base, merge)


def on_merge_group(job: WorkflowJob) -> JobResult:
    group = job.event.payload["merge_group"]
    base, head = group["base_sha"], group["head_sha"]
    job.check_sha = head
    number = re.search(r"/pr-(\d+)-[0-9a-f]+$", group["head_ref"])
    if not number:
        # With no pull request to ask, nothing carries over.
        plan = job.plan(base, head)
        return job.run_shard(plan) if job.inputs.shard else job_result_of(job.run(plan))
    pull = job.github.pull(int(number[1]))
    if job.event.attempt > 1:
        # A squashed or rebased entry has no second parent, so it does not say which head it holds.
        merged_heads = job.checkout.parents(job.checkout.fetch(head))[1:]
        if merged_heads and merged_heads != [pull.head_sha]:
            raise Outdated
    return _gate(job, pull, base, head)


def _gate_head(job: WorkflowJob, pull: Pull, base: str, merge: str) -> JobResult:
    """Gates the pull request's own head, where earlier runs may have left red checks."""
    result = _gate(job, pull, base, merge)
    if result.verdict not in _GREEN:
        return result
    held = _held_by_another(job, pull, result)
    if held:
        return held
    _rerun_red_runs(job, pull)
    return result


def _held_by_another(job: WorkflowJob, pull: Pull, own: JobResult) -> JobResult | None:
    """A red result in the place of a green one, while another open pull request at this commit is not green.

    Checks belong to commits, so GitHub would count this job for that pull request too.
    """
    for other in _others_at_commit(job, pull):
        number = other.number
        # A maintainer's copy of a fork's pull request tests the same merge, and all of it.
        is_copy = (
            pull.is_open and other.is_foreign and not pull.is_foreign and other.base_ref == pull.base_ref
        )
        if not is_copy and not _is_green(job, other):
            return undecided(
                f"pull request {number} has the same commit, and has not passed",
                f"The two share their checks. This one's own result is: {prose(own.title)}.",
                f"This job runs again once #{number} passes or is accepted. "
                "Or close that one, or give it a commit of its own, and run this job again.",
            )
    return None


def _others_at_commit(job: WorkflowJob, pull: Pull) -> list[Pull]:
    """The other open pull requests with the same head."""
    numbers = [number for number in job.checkout.pulls_at(pull.head_sha) if number != pull.number]
    return [other for other in map(job.github.pull, numbers) if other.is_open]


def _is_green(job: WorkflowJob, pull: Pull) -> bool:
    """Whether the pull request affects no suite, or its comment holds a green result for today's merge."""
    merge = pull.merge_sha
    base = _base_of(job, merge, pull) if merge else None
    if not merge or not base:
        return False
    try:
        plan = job.plan(base, merge)
    except InputError:
        return False
    if pull.is_foreign:
        plan = _leaving_out(_runs_code, plan, pull, _FORKS_CODE)
    return plan.is_empty or with_decision(job, PushedChange(base, plan, pull.number)).verdict in _GREEN


def _gate(job: WorkflowJob, pull: Pull, base: str, head: str) -> JobResult:
    try:
        plan = job.plan(base, head)
        # Only someone with write access can put a pull request in the queue.
        if pull.is_foreign and job.event.name != "merge_group":
            job.refuse_code(_FORKS_CODE)
            plan = _leaving_out(_runs_code, plan, pull, _FORKS_CODE)
        elif job.event.name == "workflow_dispatch" and job.sha != pull.head_sha:
            why = (
                "this job has the default branch's dependencies; add any label to start one that has its own"
            )
            plan = _leaving_out(_needs_checkout, plan, pull, why)
        return _decide(job, pull, plan)
    except InputError as error:
        return PullComment(job, pull).report_problem(failure(error))
    except (ServiceError, Outdated):
        raise
    except Exception as error:
        # An earlier push's green comment must not be left standing.
        return PullComment(job, pull).report_problem(crashed(error, job.settings.env))


def _leaving_out(cannot_run: Callable[["Comparison"], bool], plan: Plan, pull: Pull, why: str) -> Plan:
    """Puts a finding in the place of each suite that cannot run in this job."""
    left_out = [each.suite.name for each in plan.comparisons if cannot_run(each)]
    if not left_out:
        return plan
    message = (
        f"Not run: {some(left_out)}, because {why}. "
        "Once accepted, it runs in the merge queue and on the default branch"
    )
    # What is known without running still has to be seen by whoever accepts.
    known = [finding for each in plan.comparisons if cannot_run(each) for finding in each.findings]
    return replace(
        plan,
        comparisons=[each for each in plan.comparisons if not cannot_run(each)],
        findings=[*plan.findings, Finding("not_run", message), *known],
        contents=[*plan.contents, pull.head_sha],
    )


def _runs_code(comparison: "Comparison") -> bool:
    application = comparison.suite.configuration.application
    return bool(comparison.suite.check_functions) or (application is not None and not application.is_endpoint)


def _needs_checkout(comparison: "Comparison") -> bool:
    """Whether it runs on the dependencies that an earlier step installed for the checkout."""
    application = comparison.suite.configuration.application
    return application is not None and not application.is_endpoint and not application.setup


def _tests_an_endpoint(plan: Plan) -> bool:
    applications = [each.suite.configuration.application for each in plan.comparisons]
    return any(application and application.is_endpoint for application in applications)


def _decide(job: WorkflowJob, pull: Pull, plan: Plan) -> JobResult:
    """Repeats the result that the comment holds for this plan, or runs the plan."""
    if plan.is_empty:
        nothing = SHARD_DONE if job.inputs.shard else job_result_of(job.run(plan))
        return PullComment(job, pull).report_nothing(nothing)
    comment = PullComment(job, pull)
    decided = comment.recall(plan.fingerprint)
    # What is deployed can change while the files stay the same.
    may_repeat_pass = not _tests_an_endpoint(plan)
    if decided and (decided.verdict != "pass" or may_repeat_pass or _needs_maintainer(job, pull, plan)):
        job_output.log("Nothing that the result rests on has changed, so no model is called.")
        return SHARD_DONE if job.inputs.shard else comment.repeat(decided)
    if _needs_maintainer(job, pull, plan):
        return comment.report_problem(_ask_maintainer(job, pull))
    if job.inputs.shard:
        return job.run_shard(plan)
    return comment.report(job.run(plan), may_repeat_pass)


def _needs_maintainer(job: WorkflowJob, pull: Pull, plan: Plan) -> bool:
    """Whether GitHub keeps the model's key from this run. Dependabot may have secrets of its own."""
    if job.event.name != "pull_request":
        return False
    if pull.is_foreign:
        return True
    return DEPENDABOT in (job.event.actor, pull.author) and _lacks_key(job, plan)


def _lacks_key(job: WorkflowJob, plan: Plan) -> bool:
    env = job.settings.env
    try:
        for comparison in plan.comparisons:
            for model in comparison.suite.models:
                if isinstance(model, Model):
                    resolve(model, env)
                elif model.is_endpoint and not env.get(f"{variable_prefix(model.name)}_CANDIDATE_URL"):
                    return True
    except InputError:
        return True
    return False


def _ask_maintainer(job: WorkflowJob, pull: Pull) -> JobResult:
    workflow = shlex.quote(job.event.workflow_file)
    fields = f"-f pull-request={pull.number} -f commit={pull.head_sha}"
    return undecided(
        "a maintainer has to start the gate",
        "This pull request changes what a suite tests, and runs for forks and Dependabot get no model key.",
        "Maintainers: review the change, then run this command. "
        "The gate reads the files as data, and runs none of a fork's code.",
        block(f"gh workflow run {workflow} --repo {job.event.repository} {fields}", "sh"),
        "The workflow on the default branch needs a `workflow_dispatch` trigger that passes `pull-request` "
        "and `commit` to the action, as the one from `prompttest init` has.",
        "If this job is still red after that, run it again: it reads the result from the comment.",
    )


def _rerun_red_runs(job: WorkflowJob, pull: Pull) -> None:
    """Re-runs the commit's red runs, once each of its pull requests is green.

    Each label event starts a workflow run of its own, and under some branch rules every run has to be green.
    The token cannot edit an earlier run's result, so the only way to clear one is to run it again. That
    makes nothing green by itself: each re-run reads the stored result and the label afresh.
    """
    event = job.event
    with job.tolerating_errors():
        # A run that we restarted restarts no others, or two that fail in a later step would never stop.
        if event.attempt > 1 and event.triggering_actor == job.github.author:
            return
        # Asked first, so that a workflow without the permission is warned only where it matters.
        if not job.github.has_red_check(pull.head_sha):
            return
        red_runs = job.github.red_runs(event.workflow_file, pull.head_sha)
        if red_runs and pull.is_foreign and event.name == "pull_request":
            job.warn(
                f"A fork's token cannot re-run jobs. {_IF_BLOCKED}, re-run it, "
                "or start this workflow for the pull request once more. Neither calls a model."
            )
            return
        for run_id in red_runs:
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
