"""A push to the default branch: the merged configuration becomes the accepted version."""

from dataclasses import dataclass, replace

from prompttest.gate.comparison import Comparison
from prompttest.gate.plan import Plan
from prompttest.gate.records import Record, record_of, tag_name
from prompttest.gate.result import Result, Verdict
from prompttest.github.acceptance import weigh
from prompttest.github.comment_text import outline
from prompttest.github.job import WorkflowJob
from prompttest.github.job_result import JobResult, job_result_of, undecided
from prompttest.github.state import Decided, read_body
from prompttest.report import wording
from prompttest.report.gfm import code, prose
from prompttest.report.markdown import render_lead
from prompttest.run import run_gate
from prompttest.suite.types import Suite


@dataclass(frozen=True)
class _Origin:
    """The pull request that a push merged, and what was decided there about this very change."""

    number: int | None = None
    decided: Decided | None = None
    accepted_by: str | None = None

    def verdict_of(self, decided: Decided) -> Verdict:
        return "accepted" if self.accepted_by else decided.verdict

    def noted_in(self, record: Record) -> Record:
        record = replace(record, pull_request=self.number, accepted_by=self.accepted_by)
        if not self.decided:
            return record
        return replace(record, verdict=self.verdict_of(self.decided), findings=self.decided.findings)


def on_push(job: WorkflowJob) -> JobResult:
    job.require_default_branch("limit push to that branch")
    before = job.event.get("before") or ""
    plan = job.plan(before if before.strip("0") else None, job.sha)
    if job.inputs.shard:
        return job.run_shard(plan)

    changed = {comparison.suite.path: comparison.suite for comparison in plan.comparisons}
    origin = _Origin() if plan.is_empty else _origin(job, plan)
    results: dict[str, Result] = {}
    if origin.decided:
        # Fresh runs must not reopen what was decided and accepted.
        verdict = origin.verdict_of(origin.decided)
        title = f"{wording.TITLES[verdict]}: as decided on the pull request"
        ending = JobResult(verdict, title, render_lead(verdict, title, outline(origin.decided)))
    else:
        result = job.run(plan)
        ending, results = job_result_of(result), dict.fromkeys(changed, result)

    # Answers are still needed for each tag, and to warm the cache for the next pull request.
    untagged = _untagged(job, plan) if job.inputs.tag else {}
    wanted = untagged | (changed if job.settings.cache_dir else {})
    if alone := {path: Comparison(suite) for path, suite in wanted.items() if path not in results}:
        results |= dict.fromkeys(alone, run_gate(Plan(plan.workspace, list(alone.values())), job.settings))
    for path, suite in untagged.items():
        ending = _tag(job, suite, results[path], origin if path in changed else None, ending)
    return ending


def _origin(job: WorkflowJob, plan: Plan) -> _Origin:
    with job.tolerating(outages=False):
        if pull := job.github.merged_pull(job.sha):
            state = read_body(job.github.our_comment(pull.number))[0]
            if not (decided := state.find(plan.fingerprint)):
                return _Origin(pull.number)
            # From the label itself: a fork's runs cannot write an acceptance into the comment.
            acceptance = weigh(job.github.label(pull.number), state)
            return _Origin(pull.number, decided, acceptance.accepter_of(decided))
    return _Origin()


def _untagged(job: WorkflowJob, plan: Plan) -> dict[str, Suite]:
    suites = [each.partial for each in plan.workspace.load() if each.partial and not each.problems]
    return {suite.path: suite for suite in suites if not job.github.tag_ref(tag_name(suite))}


def _tag(
    job: WorkflowJob, suite: Suite, result: Result, origin: _Origin | None, ending: JobResult
) -> JobResult:
    """Gives the ending with a word on the tag. There is no origin for a suite that this push left alone."""
    outcome = next(each for each in result.suites if each.path == suite.path)
    if missing := [finding.message for finding in outcome.findings if finding.kind == "missing"]:
        job.warn(f"{suite.name} was not recorded: {missing[0]}")
        unrecorded = undecided("the accepted version could not be recorded", prose(missing[0]))
        return ending if ending.exit_code else unrecorded
    record = record_of(suite, outcome, job.sha, result.date)
    record = origin.noted_in(record) if origin else replace(record, verdict="first record", findings=[])
    with job.tolerating():
        job.github.write_record(tag_name(suite), record)
        return replace(ending, markdown=f"{ending.markdown}\n\nTagged {code(tag_name(suite))}.")
    return ending
