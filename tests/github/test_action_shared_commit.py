"""Checks belong to commits, so one pull request's green job must not cover another's with the same head."""

import pytest

from tests.github.test_action_applications import ALLOW, app, app_suite
from tests.github.test_action_older_runs import green_under
from tests.github.test_action_workflow_steps import least
from tests.support.github import REPOSITORY, RULES
from tests.support.github_site import GOOD, REGRESSED, prompt
from tests.support.github_workflow import run_workflow

pytest_plugins = ["tests.support.github_site"]


def pair(site, change, **options):
    """A pull request against main, and its twin against a branch that has the change already."""
    site.push(change, "staging")
    pull = site.open(change, **options)
    return pull, pull.also_against("staging")


def test_a_pull_request_against_another_branch_does_not_cover_a_red_one(site):
    pull, twin = pair(site, REGRESSED)
    assert run_workflow(site, pull.event(), least()).code == 1
    ran = run_workflow(site, twin.event(), least())
    assert green_under(site, pull) == ()
    assert (ran.code, ran.model_calls) == (3, 0) and "pull request 1 has the same commit" in ran.summary

    assert run_workflow(site, pull.label(), least()).verdict == "accepted"
    assert green_under(site, pull) == RULES


def test_an_acceptance_on_one_does_not_cover_the_other(site):
    site.push(prompt("of old"), "release")
    pull = site.open(REGRESSED)
    backport = pull.also_against("release")
    assert (pull.run().code, backport.run().code) == (1, 1)
    assert site.run(pull.label()).code == 3 and green_under(site, pull) == ()
    assert site.run(backport.label()).verdict == "accepted" and green_under(site, pull) == RULES


def test_the_first_to_finish_is_red_until_the_other_has_passed(site):
    pull, twin = pair(site, GOOD)
    slow = pull.event()
    assert twin.run().code == 3
    assert site.run(slow).code == 0 and green_under(site, pull) == RULES


def test_two_applications_pass_together(site):
    site.push({**app(), **app_suite()})
    site.push({"notes.txt": "Old.\n"}, "release")
    pull = site.open(app("Be brief."))
    backport = pull.also_against("release")
    assert (pull.run(inputs=ALLOW).code, backport.run(inputs=ALLOW).code) == (3, 0)
    assert green_under(site, pull) == RULES


def test_a_change_that_touches_no_suite_waits_for_nothing(site):
    pull, twin = pair(site, {"README.md": "More.\n"})
    assert twin.run().code == pull.run().code == 0


def test_a_label_on_a_merged_one_does_not_cover_it_either(site):
    pull, twin = pair(site, REGRESSED)
    pull.run()
    twin.land()
    assert site.run(twin.label(name="released")).code == 3 and green_under(site, pull) == ()


@pytest.mark.parametrize("has_code", [False, True])
def test_a_fork_cannot_cover_its_own_wait_for_a_maintainer(site, has_code):
    if has_code:
        site.push({**app(), **app_suite()})
    pull, twin = pair(site, app("Be brief.") if has_code else REGRESSED, fork=True)
    assert pull.run().code == twin.run().code == 3
    pull.dispatch(**ALLOW)
    site.run(pull.label())
    assert twin.run().code == 0


@pytest.mark.parametrize("remedy", ["close", "own commit"])
def test_one_with_a_conflict_has_no_result_and_each_remedy_works(site, remedy):
    pull, twin = pair(site, GOOD)
    twin.merge = None
    first = pull.run()
    assert first.code == 3
    if remedy == "close":
        twin.state = "closed"
    else:
        twin.push({})
    again = site.run(first.event)
    assert (again.code, again.model_calls) == (0, 0)


def test_the_red_run_of_a_closed_one_is_cleared_once_the_others_are_green(site):
    site.push(prompt("of old"), "release")
    pull = site.open(GOOD)
    backport = pull.also_against("release")
    first = backport.run()
    backport.state = "closed"
    assert (first.code, site.run(first.event).code) == (3, 3)
    assert pull.run().code == 0 and green_under(site, pull) == RULES


@pytest.mark.parametrize(("base", "code"), [("main", 0), ("release", 3)])
def test_a_maintainers_copy_of_a_forks_pull_request_does_not_wait_for_it(site, base, code):
    site.push(prompt("of old"), "release")
    copy = site.open(GOOD, fork=True).also_against(base)
    copy.origin = REPOSITORY
    assert copy.run().code == code
