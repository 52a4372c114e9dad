"""A bug of ours is undecided: never the status of a red verdict, and never green."""

import pytest

from tests.support.github_site import GOOD, REGRESSED, prompt

pytest_plugins = ["tests.support.github_site"]


def bug(*arguments, **options):
    raise KeyError("\n::error::a bug")


@pytest.mark.parametrize("place", ["make_plan", "run_gate", "write_reports"])
def test_a_crash_replaces_a_green_comment_and_check(site, monkeypatch, place):
    pull = site.open(GOOD)
    pull.run()
    monkeypatch.setattr(f"prompttest.github.job.{place}", bug)
    ran = site.run(pull.push(prompt("kindly")), crashes=True)
    assert (ran.code, ran.verdict, pull.check) == (3, "undecided", "failure")
    assert "KeyError" in ran.log and len(ran.commands) == 1
    assert "crashed" in pull.comment and "Pass" not in pull.comment and "a bug'" not in pull.comment
    monkeypatch.undo()
    assert site.run(ran.event).verdict == "pass"


def test_a_crash_earns_a_red_result_no_new_try(site, model, monkeypatch):
    pull = site.open(REGRESSED)
    pull.run()
    with monkeypatch.context() as patch:
        patch.setattr("prompttest.github.job.make_plan", bug)
        pull.run(crashes=True)
    model.script = lambda asked: "ok"
    assert pull.run().verdict == "needs_acceptance"


def test_a_reply_of_an_unknown_shape_covers_an_earlier_green_check(site):
    pull = site.open(GOOD)
    pull.run()
    site.github.fail("GET .*pulls/1", status=200)
    ran = pull.run(crashes=True, own_process=True)
    assert (ran.code, ran.verdict, pull.check) == (3, "undecided", "failure")


def test_a_crash_after_the_green_check_was_posted_covers_it(site, tmp_path):
    pull = site.open(GOOD)
    ran = pull.run(env={"GITHUB_STEP_SUMMARY": str(tmp_path)}, crashes=True, own_process=True)
    assert (ran.code, pull.check) == (3, "failure")
