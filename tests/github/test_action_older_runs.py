"""The label turns a pull request green however GitHub treats its older red runs, and nothing else does."""

import pytest

from tests.support.github import RULES
from tests.support.github_runner import PERMISSIONS
from tests.support.github_site import BLOCKED, GOOD, REGRESSED

pytest_plugins = ["tests.support.github_site"]


def green_under(site, pull):
    site.finish_reruns()
    return tuple(rule for rule in RULES if site.github.is_green(pull.head, rule))


@pytest.fixture
def red(site):
    pull = site.open(REGRESSED)
    pull.run()
    site.run(pull.label(name="bug"))
    assert green_under(site, pull) == ()
    return pull


def test_the_label_clears_every_older_red_run_for_free_and_its_removal_is_red_again(site, red):
    site.run(red.label())
    assert [(ran.verdict, ran.model_calls) for ran in site.finish_reruns()] == [("accepted", 0)] * 2
    assert green_under(site, red) == RULES
    site.run(red.label(on=False))
    assert green_under(site, red) == ()
    site.run(red.label())
    assert green_under(site, red) == RULES


def test_without_the_permission_it_is_named_and_only_the_newest_run_is_green(site, red):
    permissions = PERMISSIONS | {"actions": None}
    ran = site.run(red.label(), permissions=permissions)
    assert ran.verdict == "accepted" and 'add "actions: write"' in ran.log
    assert green_under(site, red) == ("newest check", "newest run")
    assert site.open(GOOD).run(permissions=permissions).commands == []


@pytest.mark.parametrize(("change", "login"), [(BLOCKED, "ada"), (REGRESSED, "tria")])
def test_a_label_that_accepts_nothing_starts_no_run(site, change, login):
    pull = site.open(change)
    pull.run()
    site.run(pull.label(login))
    assert not site.github.queued_runs and green_under(site, pull) == ()


@pytest.mark.parametrize("meanwhile", ["label removed", "base moved"])
def test_a_rerun_is_red_if_the_acceptance_has_ended_before_it_starts(site, red, meanwhile):
    site.run(red.label())
    if meanwhile == "label removed":
        site.run(red.label(on=False))
    else:
        site.push(GOOD)
    assert [ran.code for ran in site.finish_reruns()] == [1, 1] and red.check == "failure"


def test_runs_of_other_commits_and_other_workflows_are_left_alone(site, red):
    other_workflow = site.run(red.push({"README.md": "More.\n"})).event
    site.github.runs[other_workflow.run_id].workflow_file = "lint.yml"
    cancelled = red.run().event
    site.github.finish_run(site.github.runs[cancelled.run_id], "cancelled")
    site.run(red.label())
    assert [ran.event for ran in site.finish_reruns()] == [cancelled]


def test_a_rerun_starts_no_further_ones(site, red):
    site.run(red.label())
    for run in (site.github.queued_runs.pop(0), site.github.queued_runs.pop(0)):
        run.rerun()
        # A later step of the job fails.
        site.github.finish_run(run, "failure")
    assert not site.github.queued_runs


def test_a_run_from_while_it_was_closed_is_cleared_too(site, red):
    red.state = "closed"
    site.run(red.label(name="stale"))
    red.state = "open"
    site.run(red.label())
    assert green_under(site, red) == RULES


def test_a_run_too_old_to_repeat_gets_a_remedy_that_works(site, red):
    site.github.seconds += 31 * 86_400
    assert "push an empty commit" in site.run(red.label()).summary
    assert site.run(red.push({})).model_calls == 0 and green_under(site, red) == RULES


def test_a_maintainers_run_clears_a_forks_red_runs(site):
    passing, accepted = site.open(GOOD, fork=True), site.open(REGRESSED, fork=True)
    for pull in (passing, accepted):
        pull.run()
        pull.dispatch()
    assert (green_under(site, passing), green_under(site, accepted)) == (RULES, ())
    assert "token cannot re-run jobs" in site.run(accepted.label()).summary
    assert accepted.dispatch().model_calls == 0 and green_under(site, accepted) == RULES


def test_dependabots_run_has_no_key_even_when_repeated_but_a_persons_label_has(site):
    pull = site.open(GOOD, author="dependabot[bot]")
    first = pull.run()
    assert site.run(first.event).verdict == "undecided"
    assert site.run(pull.label(name="reviewed")).verdict == "pass" and green_under(site, pull) == RULES
