"""Splits a push into the pull requests that it landed, and finds what was decided on each.

A merge queue lands several pull requests in one push, having compared each with the one ahead of it.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import get_args

from prompttest.core.errors import InputError
from prompttest.gate.findings import Verdict
from prompttest.gate.plan import Plan
from prompttest.github.job import WorkflowJob
from prompttest.github.pull_comment import acceptance_of
from prompttest.stored.comment_state import Decided, read_body

# Each costs a fetch and a request. A longer push is taken as one change.
MAX_COMMITS = 200
WORST_FIRST = get_args(Verdict)


@dataclass(frozen=True)
class PushedChange:
    """What one pull request brought, or a stretch of commits that came without one."""

    base: str | None
    plan: Plan
    pull_number: int | None = None
    # The pull request's result for this very change, if it has one.
    decided: Decided | None = None
    accepted_by: str | None = None

    @property
    def verdict(self) -> Verdict:
        if not self.decided:
            return "undecided"
        return "accepted" if self.accepted_by else self.decided.verdict

    @property
    def suite_paths(self) -> set[str]:
        return {comparison.suite.path for comparison in self.plan.comparisons}


def pushed_changes(job: WorkflowJob, before: str | None, whole: Plan) -> list[PushedChange]:
    """The parts of the push that affect a suite, oldest first. `whole` is the plan for all of it."""
    if whole.is_empty:
        return []
    as_one = with_decision(job, PushedChange(before, whole, _pull_number(job, job.sha)))
    if as_one.decided:
        return [as_one]
    return _changes_of(job, before, _split_by_pull(job, before)) or [as_one]


def _split_by_pull(job: WorkflowJob, before: str | None) -> list[tuple[int | None, str]]:
    """Each pull request's number and last commit, oldest first. The number is None for direct commits."""
    parts = []
    for number, commits in groupby(_pushed_commits(job, before), lambda sha: _pull_number(job, sha)):
        parts.append((number, list(commits)[-1]))
    return parts


def _pushed_commits(job: WorkflowJob, before: str | None) -> list[str]:
    """The branch's own new commits, oldest first. Only the last, where they do not lead back to `before`."""
    if not before or job.event.payload.get("forced"):
        return [job.sha]
    commits = [job.sha]
    while len(commits) <= MAX_COMMITS:
        parents = job.checkout.parents(job.checkout.fetch(commits[0]))
        if not parents:
            break
        if parents[0] == before:
            return commits
        commits.insert(0, parents[0])
    return [job.sha]


def _pull_number(job: WorkflowJob, sha: str) -> int | None:
    with job.tolerating_refusals():
        return job.github.merged_pull_number(sha)
    return None


def _changes_of(
    job: WorkflowJob, base: str | None, parts: list[tuple[int | None, str]]
) -> list[PushedChange]:
    """Plans each part against the one before. Gives nothing if a suite was broken on the way."""
    changes = []
    for number, head in parts:
        try:
            plan = job.plan(base, head)
        except InputError:
            return []
        if not plan.is_empty:
            changes.append(with_decision(job, PushedChange(base, plan, number)))
        base = head
    return changes


def earlier_acceptance(job: WorkflowJob, plan: Plan, version: str) -> PushedChange | None:
    """The accepted pull request that brought the version with this key to the branch, in any push."""
    for number, comment in job.github.labelled_comments.items():
        state, _, _ = read_body(comment)
        decided = next((each for each in state.current if version in each.versions), None)
        if not decided:
            continue
        pull = job.github.pull(number)
        accepted_by = acceptance_of(job.github.label(number), state).accepter_of(decided)
        if accepted_by and pull.is_merged and job.event.ref == f"refs/heads/{pull.base_ref}":
            return PushedChange(None, plan, number, decided, accepted_by)
    return None


def with_decision(job: WorkflowJob, change: PushedChange, behaviour: str | None = None) -> PushedChange:
    """Adds the pull request's result for these very files, or its red one for the same behaviour."""
    number, fingerprint = change.pull_number, change.plan.fingerprint
    if number:
        with job.tolerating_refusals():
            state, _, _ = read_body(job.github.our_comment(number))
            state = state.carried_over(behaviour, fingerprint)
            decided = state.find(fingerprint)
            if decided:
                # From the label itself: a fork's runs cannot write an acceptance into the comment.
                acceptance = acceptance_of(job.github.label(number), state)
                return replace(change, decided=decided, accepted_by=acceptance.accepter_of(decided))
    return change
