"""The gate on a pull request, also in the merge queue and when a maintainer starts it for a fork."""

import re
import shlex
from functools import partial

from prompttest.errors import InputError, ServiceError, input_error
from prompttest.gate.plan import Plan
from prompttest.github import job_output
from prompttest.github.api import Pull
from prompttest.github.job import WorkflowJob
from prompttest.github.job_result import (
    MERGED,
    SHARD_DONE,
    JobResult,
    crashed,
    failure,
    job_result_of,
    undecided,
)
from prompttest.github.pull_comment import Outdated, PullComment
from prompttest.models.providers import resolve
from prompttest.report.gfm import block

DEPENDABOT = "dependabot[bot]"


def on_pull_request(job: WorkflowJob) -> JobResult:
    # Labels and edits start runs after the close too.
    if job.event["pull_request"].get("merged"):
        return MERGED
    if job.event["pull_request"].get("state") == "closed":
        return undecided("the pull request is closed", "Reopen it to have it tested.")
    pull = then = Pull.of(job.event["pull_request"], job.repository_name)
    # A fork's token cannot write. Its job's own check, which has the same name, carries the verdict.
    job.check_sha = None if pull.is_foreign else pull.head_sha
    # A re-run replays its old event, so only the API knows where the pull request is now.
    with job.tolerating(outages=False):
        pull = job.github.pull(pull.number)
    if pull.head_sha != then.head_sha:
        raise Outdated
    # The check lands on the head, whatever the base was. A pass on an old base must not cover a newer red.
    merge = job.sha
    try:
        if pull is not then and pull.merge_sha and _base_of(job, pull.merge_sha, pull):
            merge = pull.merge_sha
    except ServiceError:
        # GitHub replaces its test merges as the base moves. A first attempt's own is recent enough.
        if job.attempt > 1:
            raise
    if merge == job.sha and pull.base_ref != then.base_ref:
        raise Outdated
    if not (base := _base_of(job, merge, pull)):
        raise input_error("GITHUB_SHA is not this pull request's merge commit", "push to it again")
    return _gate(job, pull, base, merge)


def _base_of(job: WorkflowJob, merge: str, pull: Pull) -> str | None:
    """None unless the commit merges the pull request's head. The event's own base can lag."""
    parents = job.checkout.parents(job.checkout.fetch(merge))
    return parents[0] if parents[1:] == [pull.head_sha] else None


def on_dispatch(job: WorkflowJob, number: int) -> JobResult:
    """The fork's files are only ever read from git's objects: the checkout is the maintainer's branch."""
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
    if not (base := _base_of(job, merge, pull)):
        raise ServiceError("GitHub has no merge of this commit yet; resolve any conflict, and try again")
    job.check_sha = pull.head_sha
    return _gate(job, pull, base, merge)


def on_merge_group(job: WorkflowJob) -> JobResult:
    group = job.event["merge_group"]
    base, head = group["base_sha"], group["head_sha"]
    job.check_sha = head
    if not (match := re.search(r"/pr-(\d+)-[0-9a-f]+$", group["head_ref"])):
        # With no pull request to ask, nothing carries over, and its files may be a fork's.
        job.refuse_code("the queue's branch names no pull request")
        plan = job.plan(base, head)
        return job.run_shard(plan) if job.inputs.shard else job_result_of(job.run(plan))
    pull = job.github.pull(int(match[1]))
    # A squashed or rebased entry does not say which head it holds.
    if job.attempt > 1 and job.checkout.parents(job.checkout.fetch(head))[1:] not in ([], [pull.head_sha]):
        raise Outdated
    return _gate(job, pull, base, head)


def _gate(job: WorkflowJob, pull: Pull, base: str, head: str) -> JobResult:
    if pull.is_foreign:
        job.refuse_code("a fork's code never runs; push its commits to a branch here")
    is_authors_run = job.event_name == "pull_request"
    may_write = not (is_authors_run and pull.is_foreign) and not job.inputs.shard
    # Opened after planning, which leaves other runs the least time to write before this one does.
    open_conversation = partial(PullComment, job, pull, may_write, job.event_name == "merge_group")
    try:
        plan = job.plan(base, head)
        if plan.is_empty:
            nothing = SHARD_DONE if job.inputs.shard else job_result_of(job.run(plan))
            return open_conversation().report_nothing(nothing)
        conversation = open_conversation()
        if decided := conversation.recall(plan.fingerprint):
            job_output.log("Nothing that the result rests on has changed, so no model is called.")
            return SHARD_DONE if job.inputs.shard else conversation.repeat(decided)
        if is_authors_run and (pull.is_foreign or (pull.author == DEPENDABOT and _lacks_key(job, plan))):
            return conversation.report_instead(_ask_maintainer(job, pull))
        return job.run_shard(plan) if job.inputs.shard else conversation.report(job.run(plan))
    except InputError as error:
        return open_conversation().report_instead(failure(error))
    except (ServiceError, Outdated):
        raise
    except Exception as error:
        # An earlier push's green comment must not be left standing.
        return open_conversation().report_instead(crashed(error))


def _lacks_key(job: WorkflowJob, plan: Plan) -> bool:
    try:
        for suite in (comparison.suite for comparison in plan.comparisons):
            for model in (suite.configuration.model, suite.judge if suite.uses_judge else None):
                if model and model.provider != "python":
                    resolve(model, "candidate", job.env)
    except InputError:
        return True
    return False


def _ask_maintainer(job: WorkflowJob, pull: Pull) -> JobResult:
    workflow = job.env.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].rpartition("/")[2] or "prompttest.yml"
    fields = f"-f pull-request={pull.number} -f commit={pull.head_sha}"
    command = f"gh workflow run {shlex.quote(workflow)} --repo {job.repository_name} {fields}"
    return undecided(
        "a maintainer has to start the gate",
        "This pull request changes what a suite tests, and runs for forks and Dependabot get no model key.",
        "Maintainers: review the change, then start this workflow's `workflow_dispatch` with `pull-request` "
        "and the `commit` that you reviewed. It reads the files as data, and runs none of a fork's code.",
        block(command, "sh"),
        "If this job is still red after that, run it again: it reads the result from the comment.",
    )
