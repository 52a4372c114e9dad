"""The gate on a pull request, also in the merge queue and when a maintainer starts it for a fork."""

import re
from contextlib import suppress
from dataclasses import replace

from prompttest.errors import InputError, ServiceError, input_error
from prompttest.gate.plan import Plan
from prompttest.github import runner
from prompttest.github.api import Pull
from prompttest.github.conversation import Conversation
from prompttest.github.job import Ending, Job, ending_of, failure, shard_ending, undecided
from prompttest.models.providers import resolve
from prompttest.report.gfm import block

DEPENDABOT = "dependabot[bot]"


def on_pull_request(job: Job) -> Ending:
    pull = Pull.of(job.event["pull_request"], job.name)
    # A fork's token cannot write. Its job's own check, which has the same name, carries the verdict.
    job.check_sha = None if pull.is_foreign else pull.head_sha
    # The event's base can lag. The merge commit's first parent is the base that was really merged.
    parents = job.repository.parents(job.fetch(job.sha))
    if parents[1:] != [pull.head_sha]:
        raise input_error(
            "GITHUB_SHA is not this pull request's merge commit", "run this on an open pull request"
        )
    conversation = Conversation(job, pull, may_write=not pull.is_foreign)
    return _gate(
        job, conversation, parents[0], job.sha, may_lack_key=pull.is_foreign or pull.author == DEPENDABOT
    )


def on_dispatch(job: Job, number: int) -> Ending:
    """The fork's files are only ever read from git's objects: the checkout is the maintainer's branch."""
    pull = job.github.pull(number)
    if not job.inputs.commit and pull.is_foreign:
        raise input_error("the input commit is empty", "give the id of the commit that you reviewed")
    if job.inputs.commit not in (None, pull.head_sha):
        raise input_error(
            f"pull request {number} is now at {pull.head_sha}, not at the commit that you reviewed",
            "review what is new, and start the workflow again",
        )
    merge = job.fetch(f"refs/pull/{number}/merge")
    parents = job.repository.parents(merge)
    if parents[1:] != [pull.head_sha]:
        raise ServiceError("GitHub has no merge of this commit yet; resolve any conflict, and try again")
    job.check_sha = pull.head_sha
    return _gate(job, Conversation(job, pull, may_write=True), parents[0], merge)


def on_merge_group(job: Job) -> Ending:
    group = job.event["merge_group"]
    job.check_sha = group["head_sha"]
    if not (match := re.search(r"/pr-(\d+)-[0-9a-f]+$", group["head_ref"])):
        # With no pull request to ask, nothing carries over, and its files may be a fork's.
        job.settings = replace(job.settings, code_refusal="the queue's branch names no pull request")
        plan = job.plan(group["base_sha"], group["head_sha"])
        return job.run_shard(plan) if job.inputs.shard else ending_of(job.run(plan))
    conversation = Conversation(job, job.github.pull(int(match[1])), may_write=True, in_queue=True)
    return _gate(job, conversation, group["base_sha"], group["head_sha"])


def _gate(job: Job, conversation: Conversation, base: str, head: str, may_lack_key: bool = False) -> Ending:
    if conversation.pull.is_foreign:
        job.settings = replace(
            job.settings, code_refusal="a fork's code never runs; push its commits to a branch here"
        )
    try:
        plan = job.plan(base, head)
        if not plan.is_empty and not conversation.knows(plan.fingerprint):
            if conversation.is_outdated():
                job.check_sha = None
                return undecided(
                    "a newer run has taken over", "The pull request has changed since this run began."
                )
            if may_lack_key and (not conversation.may_write or _lacks_key(job, plan)):
                return _ask_maintainer(job, conversation.pull)
            if job.inputs.shard:
                return job.run_shard(plan)
            return conversation.report(job.run(plan))
    except InputError as error:
        return failure(error) if job.inputs.shard else conversation.report_mistake(failure(error))
    if job.inputs.shard:
        return shard_ending()
    if plan.is_empty:
        return conversation.report_nothing(ending_of(job.run(plan)))
    runner.log("Nothing that the result rests on has changed, so no model is called.")
    return conversation.repeat(plan.fingerprint)


def _lacks_key(job: Job, plan: Plan) -> bool:
    with suppress(InputError):
        for comparison in plan.comparisons:
            if (model := comparison.suite.configuration.model).provider != "python":
                resolve(model, "candidate", job.env)
        return False
    return True


def _ask_maintainer(job: Job, pull: Pull) -> Ending:
    workflow = job.env.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].rpartition("/")[2] or "prompttest.yml"
    fields = f"-f pull-request={pull.number} -f commit={pull.head_sha}"
    command = f"gh workflow run {workflow} --repo {job.name} {fields}"
    return undecided(
        "a maintainer has to start the gate",
        "This pull request changes what a suite tests, and runs for forks and Dependabot get no model key.",
        "Maintainers: review the change, then start this workflow's `workflow_dispatch` with `pull-request` "
        "and the `commit` that you reviewed. It reads the files as data, and runs none of a fork's code.",
        block(command, "sh"),
        "If this job is still red after that, run it again: it reads the result from the comment.",
    )
