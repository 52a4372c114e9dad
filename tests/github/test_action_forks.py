"""Forks and Dependabot, which get no key; and the merge queue."""

import pytest

from tests.support.github_site import BLOCKED, GOOD, LABEL, REGRESSED, prompt, suite
from tests.support.project import SUITE, cases

pytest_plugins = ["tests.support.github_site"]
ANOTHER_CASE = {SUITE: suite(cases=cases("refund", "delivery", "safety", "gift", critical=["safety"]))}


def test_a_fork_that_touches_no_suite_is_green(site):
    ran = site.open({"README.md": "A typo less.\n"}, fork=True).run()
    assert (ran.code, ran.commands, site.github.checks) == (0, [], [])


def test_a_maintainer_runs_the_gate_for_a_fork_and_its_own_job_honours_the_result(site):
    pull = site.open(REGRESSED, fork=True)
    waiting = pull.run(own_process=True)
    assert (waiting.code, waiting.model_calls, waiting.commands, pull.comment) == (3, 0, [], None)
    assert f"run prompts.yml --repo acme/shop -f pull-request=1 -f commit={pull.head}" in waiting.summary
    assert (pull.dispatch().code, pull.check) == (1, "failure")
    assert site.run(waiting.event).verdict == "needs_acceptance"
    assert site.run(pull.label()).verdict == "accepted"
    assert site.run(pull.push({"README.md": "More.\n"})).verdict == "accepted"
    assert site.run(pull.push(prompt("breaks refund", "breaks delivery"))).code == 3
    assert (pull.dispatch().code, pull.labels) == (1, [])


def test_a_forks_job_says_that_a_refused_label_has_to_be_taken_off(site):
    pull = site.open(REGRESSED, fork=True)
    pull.dispatch()
    ran = site.run(pull.label("tria"))
    assert ran.code == 1 and "accepts nothing until it is removed and added again" in ran.summary


def test_a_fork_that_was_deleted_is_still_a_fork(site):
    pull = site.open(GOOD, fork=True)
    pull.origin = None
    assert (pull.run().code, pull.dispatch(commit="").code) == (3, 2)


@pytest.mark.parametrize(("commit", "why"), [("", "is empty"), ("abc123", "not a full"), (None, "is now at")])
def test_a_dispatch_runs_only_the_commit_that_was_reviewed(site, commit, why):
    pull = site.open(GOOD, fork=True)
    reviewed = pull.head
    pull.push(prompt("something else"))
    ran = pull.dispatch(reviewed if commit is None else commit)
    assert (ran.code, ran.model_calls, pull.check) == (2, 0, None) and why in ran.summary


def test_a_dispatch_from_another_branch_cannot_put_a_green_job_there(site):
    pull = site.open(GOOD)
    site.push(BLOCKED, "feature")
    event = site.on_branch("workflow_dispatch", "feature")
    assert site.run(event, inputs={"pull-request": pull.number}).code == site.run(event).code == 2


def test_a_forks_check_in_code_runs_only_in_the_queue(site, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\ndef check(answer, variables):\n    return True\n"
    pull = site.open({"rules.py": code, SUITE: suite(every_case=[{"python": "rules.py:check"}])}, fork=True)
    allow = {"allow-code": "true"}
    runs = [pull.run(inputs=allow), pull.dispatch(**allow)]
    assert [ran.code for ran in runs] == [3, 1] and "code never runs" in pull.comment
    assert not (tmp_path / "ran").exists() and not site.model.calls
    site.run(pull.enqueue(), inputs=allow)
    assert (tmp_path / "ran").exists()


def test_dependabot_waits_for_a_maintainer_unless_it_has_a_key_of_its_own(site, model):
    pull = site.open(GOOD, author="dependabot[bot]")
    assert (pull.run().code, pull.check) == (3, "failure") and "gh workflow run" in pull.comment
    assert (pull.run(env=model.env).code, pull.check) == (0, "success")


@pytest.fixture
def accepted(site):
    pull = site.open(REGRESSED)
    pull.run()
    site.run(pull.label())
    return pull


def test_the_queue_carries_over_a_result_and_its_acceptance(site, accepted):
    entry = accepted.enqueue(ahead={"app.py": "pass\n"})
    ran = site.run(entry)
    assert (ran.verdict, ran.model_calls, site.check(entry.sha)) == ("accepted", 0, "success")
    accepted.label(on=False)
    assert site.run(accepted.enqueue()).code == 1


def test_a_red_result_of_the_queue_is_posted_where_the_label_can_accept_it(site, accepted):
    entry = accepted.enqueue(ahead=ANOTHER_CASE)
    assert (site.run(entry).code, site.check(entry.sha), accepted.labels) == (1, "failure", [])
    assert "merge queue's result" in accepted.comment and "also covers" in accepted.comment
    assert site.run(accepted.label()).verdict == "accepted" and "`gift`" in accepted.comment
    again = site.run(accepted.enqueue(ahead=ANOTHER_CASE))
    assert (again.verdict, again.model_calls) == ("accepted", 0)

    site.push(ANOTHER_CASE)
    landed = accepted.run()
    assert (landed.verdict, landed.model_calls) == ("accepted", 0) and "queue" not in accepted.comment


def test_a_block_in_the_queue_does_not_strand_the_pull_request(site):
    pull = site.open(prompt("breaks refund", "breaks gift"))
    pull.run()
    site.run(pull.label())
    critical = {
        SUITE: suite(cases=cases("refund", "delivery", "safety", "gift", critical=["safety", "gift"]))
    }
    assert site.run(pull.enqueue(ahead=critical)).verdict == "blocked" and pull.labels == [LABEL]
    assert site.run(pull.enqueue()).verdict == "accepted" and "Blocked" not in pull.comment


def test_a_pass_in_the_queue_leaves_the_comment_as_it_reads_and_serves_the_push(site):
    pull = site.open(GOOD)
    pull.run()
    text = pull.comment.partition("\n")[2]
    ran = site.run(pull.enqueue(ahead=ANOTHER_CASE))
    assert ran.code == 0 and ran.model_calls and pull.comment.partition("\n")[2] == text
    site.push(ANOTHER_CASE)
    assert site.run(pull.land()).model_calls == 0


def test_a_change_that_touches_a_suite_only_in_the_queue_can_be_accepted(site):
    site.push({SUITE: None, "other/prompt.md": "Other.", "other/other.prompttest.yaml": suite()})
    pull = site.open(REGRESSED)
    assert site.run(pull.enqueue(ahead={SUITE: suite()})).code == 1
    assert site.run(pull.label()).verdict == "pass" and pull.labels == [LABEL]
    assert site.run(pull.enqueue(ahead={SUITE: suite()})).verdict == "accepted"


def test_a_rerun_of_an_old_queue_entry_leaves_a_newer_comment_alone(site, accepted):
    old = accepted.enqueue(ahead=ANOTHER_CASE)
    site.run(old)
    site.run(accepted.push(GOOD))
    assert site.run(old).code == 3 and "Pass" in accepted.comment


def test_a_queue_branch_that_names_no_pull_request_is_tested_afresh(site, accepted):
    entry = accepted.enqueue()
    entry.payload["merge_group"]["head_ref"] = "refs/heads/another-queue"
    assert site.run(entry).verdict == "needs_acceptance"
