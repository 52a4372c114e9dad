"""Running again never earns a red result another try, and an old run never speaks over a new one."""

import pytest

from tests.support.github_site import BLOCKED, GOOD, REGRESSED, obey, prompt, suite
from tests.support.project import OLD_PROMPT, SUITE

pytest_plugins = ["tests.support.github_site"]
REVERT = {"prompt.md": OLD_PROMPT}


def get_lucky(site):
    site.model.script = lambda asked: "ok"


def test_a_rerun_calls_no_model(site):
    pull = site.open(REGRESSED)
    first = pull.run()
    get_lucky(site)
    again = site.run(first.event)
    assert (again.code, again.model_calls, again.summary) == (1, 0, first.summary)


@pytest.mark.parametrize("detour", [REVERT, GOOD, BLOCKED, {SUITE: "cases: ["}])
def test_pushing_away_and_back_brings_the_red_result_back_without_its_acceptance(site, detour):
    pull = site.open(REGRESSED)
    first = pull.run()
    site.run(pull.label())
    site.run(pull.push(detour))
    get_lucky(site)
    back = site.run(pull.push({**REGRESSED, SUITE: suite()}))
    assert (back.verdict, back.model_calls) == ("needs_acceptance", 0)
    assert "Case refund regressed" in pull.comment and f"/runs/{first.event.run_id}/" in pull.comment
    assert site.run(pull.label()).verdict == "accepted"


def test_a_revert_is_said_in_the_comment_and_drops_the_label(site):
    pull = site.open(REGRESSED)
    pull.run()
    pull.label()
    ran = site.run(pull.push(REVERT))
    assert (ran.code, ran.model_calls, pull.check, pull.labels) == (0, 0, "success", [])
    assert "reverted" in pull.comment and "regressed" not in pull.comment


@pytest.mark.parametrize("old", [GOOD, {"README.md": "Only this.\n"}, {SUITE: "cases: ["}])
def test_a_rerun_for_an_old_head_changes_nothing(site, old):
    pull = site.open(old)
    first = pull.run()
    site.run(pull.push({**REGRESSED, SUITE: suite()}))
    site.run(pull.label())
    before = (pull.comment, list(pull.labels), len(site.github.checks))
    again = site.run(first.event)
    assert (again.verdict, again.model_calls) == ("undecided", 0)
    assert (pull.comment, pull.labels, len(site.github.checks)) == before


def test_a_rerun_from_before_main_had_the_suite_does_not_cover_the_red_check(site):
    site.push({SUITE: None, "other/prompt.md": "Other.", "other/other.prompttest.yaml": suite()})
    pull = site.open(REGRESSED)
    first = pull.run()
    site.push({SUITE: suite()})
    assert (first.code, pull.run().code) == (0, 1)
    assert (site.run(first.event).code, pull.check) == (1, "failure")


def test_a_rerun_from_before_the_base_branch_was_changed_tests_the_new_base(site):
    site.push(prompt("breaks refund", "already"), "legacy")
    pull = site.open(REGRESSED, base="legacy")
    first = pull.run()
    pull.base_ref = "main"
    assert (first.code, site.run(first.event).code) == (0, 3)
    pull.remerge()
    assert (site.run(first.event).code, pull.check) == (1, "failure")


def meanwhile(site, action):
    """Does something once the run has its answers, and before it reads the comment again."""
    calls = len(site.model.calls)

    def before(line):
        if len(site.model.calls) > calls:
            site.github.before = lambda line: None
            action()

    site.github.before = before


def test_a_run_that_a_push_overtakes_writes_nothing(site):
    pull = site.open(GOOD)
    meanwhile(site, lambda: site.run(pull.push(REGRESSED), own_process=True))
    assert pull.run().code == 3
    assert "regressed" in pull.comment and [c["conclusion"] for c in site.github.checks] == ["failure"]


def test_a_run_that_one_on_a_newer_base_overtakes_writes_nothing(site):
    site.push(prompt("breaks refund", "already"))
    pull = site.open(REGRESSED)
    meanwhile(site, lambda: (site.push(GOOD), pull.run(own_process=True)))
    assert (pull.run().code, pull.check) == (3, "failure") and "regressed" in pull.comment


def test_a_base_that_merely_moves_during_a_run_loses_no_result(site):
    pull = site.open(REGRESSED)
    meanwhile(site, lambda: site.push({"app.py": "pass\n"}))
    assert pull.run().code == 1 and "regressed" in pull.comment


def test_of_two_runs_at_once_the_first_to_report_stands(site):
    pull = site.open(REGRESSED)
    get_lucky(site)
    meanwhile(site, lambda: (setattr(site.model, "script", obey), pull.run(own_process=True)))
    assert (pull.run().code, pull.check) == (1, "failure")


def test_a_label_after_the_close_posts_nothing_and_is_green_only_after_a_merge(site):
    closed, merged = site.open(REGRESSED), site.open(GOOD)
    closed.state = "closed"
    merged.land()
    assert site.run(closed.label(name="stale")).code == 3
    ran = site.run(merged.label(name="released"))
    assert (ran.code, ran.verdict, site.github.checks, site.model.calls) == (0, "merged", [], [])
