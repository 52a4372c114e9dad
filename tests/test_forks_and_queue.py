"""Pull requests whose runs have no key, and the merge queue."""

import pytest

from tests.support.model import by_rates
from tests.support.project import NEW_PROMPT, SUITE, cases, suite_text

BREAKING = {"prompt.md": NEW_PROMPT}
FORK = {"author": "stranger", "is_fork": True}


def test_a_fork_that_touches_no_suite_is_green(hub):
    job = hub.test(hub.open({"README.md": "hello"}, **FORK))
    assert (job.code, job.verdict) == (0, "pass") and "warning" not in job.log


@pytest.mark.parametrize("about", [FORK, {"author": "dependabot[bot]"}])
def test_from_no_key_to_an_accepted_result(hub, about):
    hub.as_process = True
    pull = hub.open(BREAKING, **about)
    job = hub.test(pull)
    assert (job.code, job.model_calls) == (3, 0)
    assert f"-f pull-request={pull.number} -f commit={pull.head}" in job.summary

    started = hub.dispatch(pull)
    assert (started.code, hub.check(pull.head)) == (1, "failure") and "Case a regressed" in hub.comment(pull)
    assert hub.rerun(job).verdict == "needs_acceptance"
    assert hub.label(pull, "writer").verdict == "accepted"
    assert hub.push(pull, {"README.md": "unrelated"}).verdict == "accepted"
    assert hub.push(pull, {"prompt.md": NEW_PROMPT + "More."}).verdict == "undecided"


def test_a_forks_run_cannot_remove_a_bad_label_and_says_so(hub):
    pull = hub.open(BREAKING, **FORK)
    hub.dispatch(pull)
    job = hub.label(pull, "triager")
    assert job.code == 1 and "accepts nothing until it is removed" in job.summary


def test_only_the_reviewed_commit_runs(hub):
    pull = hub.open(BREAKING, **FORK)
    reviewed = pull.head
    hub.push(pull, {"prompt.md": "Pushed after the review."})
    job = hub.dispatch(pull, reviewed)
    assert (job.code, job.model_calls, pull.comments) == (2, 0, []) and "review what is new" in job.summary


@pytest.mark.parametrize(
    ("about", "allowed", "runs"), [({}, "false", False), ({}, "true", True), (FORK, "true", False)]
)
def test_code_runs_only_with_allow_code_and_never_for_a_fork(hub, about, allowed, runs):
    trace = hub.project.scratch / "trace"
    check = f"open({str(trace)!r}, 'w').close()\ndef fine(answer, variables):\n    return True\n"
    hub.inputs["allow-code"], hub.as_process = allowed, True
    pull = hub.open(
        {"c.py": check, SUITE: suite_text(cases("a", "b", checks=[{"python": "c.py:fine"}]))}, **about
    )
    job = hub.dispatch(pull)
    assert (trace.exists(), job.code) == (runs, 0 if runs else 2)


def test_a_result_and_its_acceptance_carry_over_to_the_queue(hub):
    pull = hub.open(BREAKING)
    hub.test(pull)
    assert hub.enqueue(pull).code == 1
    hub.label(pull, "writer")
    job = hub.enqueue(pull, ahead={"README.md": "another entry"})
    assert (job.verdict, job.model_calls, hub.check(job.trigger.sha)) == ("accepted", 0, "success")


def test_a_red_result_in_the_queue_is_posted_and_can_be_accepted(hub, model):
    hub.as_process, model.script = True, by_rates({"c": (5, 0)})
    pull, ahead = hub.open(BREAKING), {SUITE: suite_text(cases("a", "b", "c"))}
    assert hub.test(pull).verdict == "pass"
    job = hub.enqueue(pull, ahead)
    assert (job.code, hub.check(job.trigger.sha)) == (1, "failure")
    assert "merge queue's result" in hub.comment(pull) and "Case c regressed" in hub.comment(pull)
    labelled, job = hub.label(pull, "writer"), hub.enqueue(pull, ahead)
    assert (labelled.code, job.verdict, labelled.model_calls + job.model_calls) == (0, "accepted", 0)


def test_an_acceptance_does_not_cover_another_result_in_the_queue(hub):
    pull, ahead = hub.open(BREAKING), {SUITE: suite_text(cases("a", "b", "c"))}
    hub.test(pull)
    hub.label(pull, "writer")
    assert (hub.enqueue(pull, ahead).code, pull.labels) == (1, [])
    assert (hub.label(pull, "writer").code, hub.enqueue(pull, ahead).code) == (0, 0)
