"""On the default branch: record what was merged, and watch it for drift."""

from dataclasses import replace

from prompttest.errors import input_error
from prompttest.gate.comparison import Comparison
from prompttest.gate.plan import Plan
from prompttest.gate.records import record_of, tag_name
from prompttest.gate.result import Finding, Result
from prompttest.gate.workspace import validated
from prompttest.github.job import Ending, Job, ending_of, undecided
from prompttest.github.state import Decided, read_body
from prompttest.report import wording
from prompttest.report.gfm import code, prose
from prompttest.report.markdown import render_details, render_lead
from prompttest.suite.types import Suite


def _require_default_branch(job: Job) -> None:
    # A green job of the same name on a pull request's commit would cover that pull request's red check.
    if not job.is_on_default_branch:
        raise input_error(
            f"without a pull request, a {job.event_name} run is for the default branch only",
            "limit push to that branch, or give the input pull-request",
        )


def on_push(job: Job) -> Ending:
    _require_default_branch(job)
    before = job.event.get("before") or ""
    plan = job.plan(before if before.strip("0") else None, job.sha)
    number, decided = _decided_on_pull_request(job, plan) if not plan.is_empty else (None, None)
    if job.inputs.shard:
        return job.run_shard(plan)
    ran: list[tuple[Suite, Result]] = []
    if decided:
        # Fresh runs must not reopen what was decided and accepted.
        verdict = "accepted" if decided.accepted_by else decided.verdict
        title = f"{wording.TITLES[verdict]}: as decided on the pull request"
        findings = "\n".join(f"- {prose(finding)}" for finding in decided.findings)
        ending = Ending(verdict, title, render_lead(verdict, title, findings))
    else:
        result = job.run(plan)
        ending, ran = ending_of(result), [(comparison.suite, result) for comparison in plan.comparisons]

    changed = {comparison.suite.path: comparison.suite for comparison in plan.comparisons}
    everything = (
        [each.partial for each in plan.workspace.load() if each.partial and not each.problems]
        if job.inputs.tag
        else []
    )
    untagged = {suite.path: suite for suite in everything if not job.github.tag_ref(tag_name(suite))}
    wanted = {**(changed if job.settings.cache_dir else {}), **untagged}
    if alone := [suite for path, suite in wanted.items() if decided or path not in changed]:
        validated(plan.workspace.load(suite.path for suite in alone))
        result = job.run(Plan(plan.workspace, [Comparison(suite) for suite in alone]), with_reports=False)
        ran += [(suite, result) for suite in alone]

    tagged = []
    for suite, result in ran:
        outcome = next(each for each in result.suites if each.path == suite.path)
        if missing := [finding.message for finding in outcome.findings if finding.kind == "missing"]:
            job.warn(f"{suite.name} was not recorded: {missing[0]}")
            if not ending.exit_code:
                ending = undecided("the accepted version could not be recorded", prose(missing[0]))
        elif suite.path in untagged:
            record = record_of(suite, outcome, job.sha, result.date)
            if suite.path not in changed:
                record = replace(record, verdict="first record", findings=[])
            elif decided:
                verdict = "accepted" if decided.accepted_by else decided.verdict
                record = replace(
                    record, verdict=verdict, findings=decided.findings, accepted_by=decided.accepted_by
                )
            with job.tolerating():
                job.github.write_record(
                    tag_name(suite), replace(record, pull_request=number if suite.path in changed else None)
                )
                tagged.append(code(tag_name(suite)))
    return replace(ending, markdown=f"{ending.markdown}\n\nTagged {', '.join(tagged)}.") if tagged else ending


def _decided_on_pull_request(job: Job, plan: Plan) -> tuple[int | None, Decided | None]:
    number, decided = None, None
    with job.tolerating():
        if number := job.github.merged_pull_number(job.sha):
            decided = read_body(job.github.our_comment(number))[0].find(plan.fingerprint)
    return number, decided if decided and decided.verdict != "undecided" else None


def on_schedule(job: Job) -> Ending:
    """Runs each accepted prompt afresh, against the results in its tag."""
    _require_default_branch(job)
    if job.inputs.shard:
        raise input_error(
            "a drift check cannot be sharded", "run the schedule in a job without the input shard"
        )
    workspace = job.workspace(None, job.sha)
    comparisons, findings = [], []
    for suite in validated(workspace.load()):
        record = job.github.record(tag_name(suite))
        if record and record.id == suite.configuration.id and record.runs == suite.rule.runs:
            comparisons.append(Comparison(suite, record=record))
        else:
            remedy = f"delete the tag {tag_name(suite)}" if record else "set tag: true"
            message = f"{suite.name} has no record to compare with; {remedy}, and the next push makes one"
            findings.append(Finding("missing", message))
    job.settings = replace(job.settings, cache_dir=None)
    result = job.run(Plan(workspace, comparisons, findings))
    ending = ending_of(result)
    if result.verdict in ("pass", "undecided"):
        return ending
    title = f"Drift:{ending.title.partition(':')[2]}"
    step = "The accepted prompt no longer does as it did when recorded. The model may have changed."
    return Ending(result.verdict, title, render_lead(result.verdict, title, step, render_details(result)))
