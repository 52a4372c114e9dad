"""The label accepts exactly the result that a maintainer saw, and nothing else."""

import re

import pytest

from tests.github.test_action_faults import repack
from tests.support.github_site import BLOCKED, GOOD, LABEL, REGRESSED, prompt, suite
from tests.support.model import error
from tests.support.project import SUITE, cases

pytest_plugins = ["tests.support.github_site"]


@pytest.fixture
def red(site):
    pull = site.open(REGRESSED)
    assert pull.run().verdict == "needs_acceptance"
    return pull


@pytest.fixture
def accepted(site, red):
    assert site.run(red.label()).verdict == "accepted"
    return red


def test_taking_the_label_off_turns_the_check_red_again(site, accepted):
    ran = site.run(accepted.label(on=False))
    assert (ran.code, ran.model_calls, accepted.check) == (1, 0, "failure")
    assert f"adding the `{LABEL}` label" in accepted.comment and "`refund`" in accepted.comment
    assert site.run(accepted.label("ada")).verdict == "accepted"


@pytest.mark.parametrize(
    ("login", "role", "why"),
    [
        ("tria", "write", "`tria` does not have write access"),
        ("stranger", "triage", "`stranger` does not have triage access"),
        ("wren", "maintain", "`wren` does not have maintain access"),
        ("mo", "admin", "`mo` does not have admin access"),
        ("labeler[bot]", "write", "which is not a person"),
        ("tria", "triage", None),
        ("mo", "maintain", None),
        ("cass", "write", None),
    ],
)
def test_only_a_person_with_the_role_accepts(site, red, login, role, why):
    site.github.roles["labeler[bot]"] = "admin"
    ran = site.run(red.label(login), inputs={"accept-role": role})
    if why:
        assert (ran.code, red.check, red.labels) == (1, "failure", [])
        assert why in red.comment and "was removed" in red.comment
    else:
        assert (ran.verdict, red.labels) == ("accepted", [LABEL])


def test_a_label_applied_in_advance_is_removed_and_can_be_applied_again(site):
    pull = site.open(REGRESSED)
    assert site.run(pull.label()).code == 1
    assert not pull.labels and "applied before this result was reported" in pull.comment
    assert site.run(pull.label()).verdict == "accepted" and "was removed" not in pull.comment


@pytest.mark.parametrize("moment", ["POST", "events"])
def test_a_label_applied_just_before_the_comment_accepts_nothing(site, moment):
    pull = site.open(REGRESSED)
    site.github.before = lambda line: moment in line and not pull.comments and pull.label()
    pull.run()
    site.github.before = lambda line: None
    assert (pull.run().code, pull.labels) == (1, [])


def test_an_early_label_that_could_not_be_removed_still_accepts_nothing(site):
    pull = site.open(REGRESSED)
    site.github.fail("DELETE", times=5)
    site.run(pull.label())
    assert pull.labels and pull.run().code == 1


def test_no_label_lifts_a_block(site):
    pull = site.open(BLOCKED)
    pull.run()
    ran = site.run(pull.label("ada"))
    assert (ran.code, ran.verdict, pull.labels) == (1, "blocked", [])
    assert "no label lifts a block" in pull.comment


def test_an_undecided_result_cannot_be_accepted_and_runs_again(site, model):
    pull, working = site.open(REGRESSED), model.script
    model.script = lambda asked: error(500) if asked.input == "delivery" else working(asked)
    assert (pull.run().code, pull.check) == (3, "failure")
    model.script = working
    ran = site.run(pull.label())
    assert (ran.verdict, pull.labels) == ("needs_acceptance", []) and ran.model_calls


def test_an_unrelated_label_never_covers_a_red_check(site, red):
    before = red.comment
    ran = site.run(red.label(name="bug"))
    assert (ran.code, ran.model_calls, red.check, red.labels) == (1, 0, "failure", ["bug"])
    assert red.comment == before and "`refund`" in ran.summary


def test_unrelated_pushes_and_a_moving_base_keep_the_acceptance(site, accepted):
    site.push({"app.py": "pass\n"})
    ran = site.run(accepted.push({"README.md": "More.\n"}))
    assert (ran.verdict, ran.model_calls, accepted.check) == ("accepted", 0, "success")


@pytest.mark.parametrize(
    "change",
    [
        prompt("breaks refund", "again"),
        {SUITE: suite(cases=cases("refund", "delivery", "safety", "more", critical=["safety"]))},
        {SUITE: suite(pass_rule={"runs": 2, "follow_up": 0})},
    ],
)
def test_a_push_that_changes_what_was_tested_ends_the_acceptance(site, accepted, change):
    assert (site.run(accepted.push(change)).code, accepted.labels) == (1, [])


def test_a_new_baseline_ends_the_acceptance(site, accepted):
    site.push(GOOD)
    assert (accepted.run().code, accepted.labels) == (1, [])


def test_a_label_meant_for_the_last_result_does_not_accept_a_push_that_slipped_in(site, red):
    red.push(prompt("breaks refund", "breaks delivery"))
    assert site.run(red.label()).code == 1


def test_an_earlier_labeller_gets_no_credit_while_the_events_lag(site, accepted):
    accepted.label(on=False)
    accepted.labels.append(LABEL)
    assert accepted.run().code == 1


def test_another_label_name_is_matched_in_any_case_and_on_any_page(site, red):
    for number in range(120):
        red.label(name=f"area {number}")
    inputs = {"accept-label": "ok / ship it?"}
    assert site.run(red.label("tria", "OK / Ship it?"), inputs=inputs).code == 1 and len(red.labels) == 120
    assert site.run(red.label("wren", "OK / Ship it?"), inputs=inputs).verdict == "accepted"


def test_the_accepted_title_keeps_the_reason_and_an_older_comment_can_be_accepted(site, red):
    older = repack(red.comment, lambda text: re.sub(rb',"accepted_headline":"[^"]*"', b"", text))
    assert "Accepted: 1 case regressed" in site.run(red.label()).summary
    red.comments[0]["body"] = older
    again = red.run()
    assert (again.verdict, again.model_calls) == ("accepted", 0) and "Accepted\n" in red.comment
