"""The action on a pull request: the comment, the check and the label."""

import json
import re

import pytest

from tests.support.fake_github import LABEL, TOKEN
from tests.support.model import KEY, by_rates, error
from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

BREAKING = {"prompt.md": NEW_PROMPT}
HARMLESS = {"prompt.md": "You answer customers kindly.\n"}


@pytest.fixture
def red(hub):
    """A pull request whose regression has been reported."""
    pull = hub.open(BREAKING)
    assert hub.test(pull).verdict == "needs_acceptance"
    return pull


def test_red_and_then_green_after_a_fix(hub, github):
    hub.as_process = True
    pull = hub.open({**BREAKING, "prompttest/__init__.py": "raise SystemExit('the checkout was imported')"})
    for number in range(120):
        github.add_comment(pull, "writer", f"remark {number}")
    # The true base is main as it is now, which the depth-1 checkout does not hold.
    hub.move({SUITE: suite_text(cases("a", "b", "added-on-main"))})
    job = hub.test(pull)
    assert (job.code, job.verdict, hub.check(pull.head)) == (1, "needs_acceptance", "failure")
    assert "3 → 2 of 3 cases pass" in hub.comment(pull) and LABEL in hub.comment(pull)
    assert job.summary.strip() == job.outputs["report"]
    assert job.summary.split() == re.sub("<!--.*?-->", "", hub.comment(pull)).split()

    job = hub.push(pull, HARMLESS)
    assert (job.code, job.verdict, hub.check(pull.head)) == (0, "pass", "success")
    assert "## ✅ Pass" in hub.comment(pull) and len(pull.comments) == 121


def test_no_suite_affected(hub):
    pull = hub.open({"README.md": "hello"})
    hub.move(BREAKING)
    job = hub.test(pull)
    assert (job.code, job.model_calls, pull.comments, hub.check(pull.head)) == (0, 0, [], "success")


def test_one_click_accepts_and_taking_the_label_off_ends_it(hub, red):
    hub.as_process = True
    job = hub.label(red, "writer")
    assert (job.code, job.verdict, job.model_calls, hub.check(red.head)) == (0, "accepted", 0, "success")
    assert "`writer` accepted" in hub.comment(red) and "Case a regressed" in hub.comment(red)
    job = hub.label(red, "writer", on=False)
    assert (job.code, job.model_calls, hub.check(red.head)) == (1, 0, "failure")
    assert "accepted what" not in hub.comment(red)


@pytest.mark.parametrize(
    ("login", "role", "why"),
    [
        ("triager", "write", "does not have write access"),
        ("stranger", "triage", "does not have triage access"),
        ("writer", "maintain", "does not have maintain access"),
        ("helper[bot]", "write", "not a person"),
    ],
)
def test_a_label_from_the_wrong_hands_is_removed(hub, red, login, role, why):
    hub.inputs["accept-role"] = role
    job = hub.label(red, login)
    assert (job.code, red.labels, hub.check(red.head)) == (1, [], "failure") and why in hub.comment(red)
    assert hub.label(red, "maintainer").verdict == "accepted" and why not in hub.comment(red)


def test_a_label_applied_in_advance_accepts_nothing(hub, github):
    pull = hub.open(BREAKING)
    github.set_label(pull, "admin", LABEL, on=True)
    assert (hub.test(pull).code, pull.labels) == (1, [])
    assert "applied before this result was reported" in hub.comment(pull)
    assert hub.test(pull).code == 1


def test_a_label_applied_while_the_gate_runs_accepts_nothing(hub, github, model):
    pull, script = hub.open(BREAKING), model.script
    model.script = lambda asked: (
        (asked.number == 3 and github.set_label(pull, "admin", LABEL, on=True)) or script(asked)
    )
    assert (hub.test(pull).code, hub.test(pull).code, pull.labels) == (1, 1, [])


def test_no_label_lifts_a_critical_failure(hub):
    pull = hub.open({**BREAKING, SUITE: suite_text(cases("a", "b", critical=["a"]))})
    hub.test(pull)
    job = hub.label(pull, "admin")
    assert (job.verdict, pull.labels) == ("blocked", []) and "no label lifts a block" in hub.comment(pull)


def test_an_unrelated_label_keeps_the_check_red(hub, red):
    job = hub.label(red, "admin", "documentation")
    assert (job.code, job.model_calls, red.labels, hub.check(red.head)) == (
        1,
        0,
        ["documentation"],
        "failure",
    )


def test_a_label_of_another_name_found_on_a_later_page(hub, github):
    hub.inputs["accept-label"] = "ok / go #1"
    pull = hub.open(BREAKING)
    for number in range(110):
        github.set_label(pull, "triager", f"topic {number}", on=True)
    hub.test(pull)
    assert (hub.label(pull, "triager", "ok / go #1").code, len(pull.labels)) == (1, 110)
    assert hub.label(pull, "writer", "ok / go #1").verdict == "accepted"


def test_an_acceptance_outlives_unrelated_pushes_but_not_related_ones(hub, red):
    hub.label(red, "writer")
    hub.move({"other.txt": "main moves"})
    job = hub.push(red, {"README.md": "unrelated"})
    assert (job.verdict, job.model_calls, hub.check(red.head)) == ("accepted", 0, "success")
    job = hub.push(red, {"prompt.md": NEW_PROMPT + "More.\n"})
    assert (job.verdict, red.labels) == ("needs_acceptance", []) and job.model_calls


def test_a_change_to_the_suite_on_main_ends_the_acceptance(hub, red):
    hub.label(red, "writer")
    hub.move({SUITE: suite_text(cases("a", "b", "c"))})
    assert hub.test(red).verdict == "needs_acceptance"


def test_a_red_result_gets_no_second_try(hub, model):
    pull = hub.open(BREAKING)
    first = hub.test(pull)
    model.script = lambda asked: "ok"
    again = hub.rerun(first)
    assert (again.code, again.model_calls) == (1, 0)
    assert hub.push(pull, HARMLESS).code == 0
    back = hub.push(pull, BREAKING)
    assert (back.code, back.model_calls) == (1, 0) and "Case a regressed" in hub.comment(pull)


def test_an_undecided_result_is_run_again(hub, model, no_waiting):
    pull, model.script = hub.open(HARMLESS), lambda asked: error(503)
    job = hub.test(pull)
    assert (job.code, job.verdict, hub.check(pull.head)) == (3, "undecided", "failure")
    model.script = lambda asked: "ok"
    assert hub.rerun(job).verdict == "pass"


def test_a_run_for_an_outdated_head_leaves_the_comment_alone(hub):
    pull = hub.open(HARMLESS)
    old = hub.test(pull)
    hub.push(pull, BREAKING)
    comment, job = hub.comment(pull), hub.rerun(old)
    assert (job.code, job.model_calls, hub.comment(pull), hub.check(pull.head)) == (3, 0, comment, "failure")


def test_a_head_that_moves_during_the_run_gets_no_comment_from_it(hub, model):
    pull = hub.open(HARMLESS)
    model.script = lambda asked: setattr(pull, "head", "0" * 40) or "ok"
    assert (hub.test(pull).code, pull.comments) == (3, [])


def test_rerunning_a_pass_on_an_old_base_does_not_cover_a_newer_red(hub, model):
    model.script = by_rates({"c": (5, 0)})
    pull = hub.open(BREAKING)
    old = hub.test(pull)
    hub.move({SUITE: suite_text(cases("a", "b", "c"))})
    assert (old.code, hub.test(pull).code, hub.rerun(old).code, hub.check(pull.head)) == (0, 1, 1, "failure")


def test_another_base_branch_is_another_comparison(hub, red):
    hub.project.git("branch", "release", "main")
    hub.move({**BREAKING, "release.txt": ""}, "release")
    red.base = "release"
    hub.refresh(red)
    assert hub.test(red).verdict == "pass"


def test_a_reverted_change_says_so(hub, red):
    hub.label(red, "writer")
    job = hub.push(red, {"prompt.md": OLD_PROMPT})
    assert (job.code, job.model_calls, red.labels) == (0, 0, []) and "was reverted" in hub.comment(red)
    assert hub.push(red, BREAKING).verdict == "needs_acceptance"


def test_a_mistake_is_annotated_on_its_line(hub, red):
    job = hub.push(red, {SUITE: suite_text(cases("a", "b")) + "colour: blue\n"})
    assert (job.code, job.verdict, job.model_calls, hub.check(red.head)) == (2, "error", 0, "failure")
    assert f"::error file={SUITE},line=12,title=prompttest::the suite has an unknown key" in job.log
    assert "colour" in hub.comment(red)


def test_the_cause_is_annotated_on_its_line(hub):
    job = hub.test(hub.open({"prompt.md": OLD_PROMPT + "Be kind.\nThis is NEW.\n"}))
    assert "::error file=prompt.md,line=3,title=prompttest::Undoing this edit repairs a" in job.log


def test_an_untested_prompt_needs_acceptance_for_each_edit(hub):
    hub.inputs["prompts"] = "prompts/**\n*.md"
    pull = hub.open({"prompts/lonely.txt": "one"})
    assert hub.test(pull).code == 1 and "no suite reads it" in hub.comment(pull)
    assert hub.label(pull, "writer").code == 0
    assert hub.push(pull, {"prompts/lonely.txt": "two"}).code == 1


def test_report_only(hub):
    pull = hub.open(BREAKING)
    job = hub.test(pull, report_only="true")
    assert (job.code, job.verdict, hub.check(pull.head)) == (0, "needs_acceptance", "neutral")
    assert "Case a regressed" in hub.comment(pull)


def test_held_out_cases_run_and_reports_are_written(hub):
    hub.move({SUITE: suite_text([*cases("b"), *cases("a", held_out=True)])})
    job = hub.test(hub.open(BREAKING), json="out/result.json")
    assert json.loads((job.checkout / "out/result.json").read_bytes())["verdict"] == "needs_acceptance"


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"cache_dir": ".cache"}, "lies in the checkout"),
        ({"concurrency": "many"}, "concurrency"),
        ({"accept_role": "owner"}, "accept-role"),
    ],
)
def test_a_bad_input_costs_no_call(hub, inputs, message):
    job = hub.test(hub.open(BREAKING), **inputs)
    assert (job.code, job.model_calls) == (2, 0) and message in job.summary


def test_a_missing_key_is_never_green(hub):
    del hub.project.env["OPENAI_API_KEY"]
    pull = hub.open(HARMLESS)
    assert (hub.test(pull).code, hub.check(pull.head)) == (2, "failure") and "OPENAI_API_KEY" in hub.comment(
        pull
    )


def test_answers_command_no_runner_and_leak_no_key(hub, model, github):
    answer = f"\n::stop-commands::x\n  ::error::forged ##[error]forged\nverdict=pass {KEY}"
    model.script = lambda asked: answer if "NEW" in asked.system else "ok"
    pull = hub.open(BREAKING)
    job = hub.test(pull)
    assert job.verdict == "needs_acceptance" and "forged" in job.log
    assert not re.search(r"^\s*::|##\[", job.log, re.MULTILINE)
    for text in (job.log, job.summary, hub.comment(pull), str(github.checks)):
        assert KEY not in text and TOKEN not in text


def test_a_huge_result_fits_the_comment_and_can_be_accepted(hub, model):
    model.script = lambda asked: "رد طويل " * 900 if "NEW" in asked.system else "ok"
    hub.move(
        {
            SUITE: suite_text(
                cases(*(f"{'حالة' * 30}-{n}" for n in range(300))), pass_rule={"runs": 1, "follow_up": 0}
            )
        }
    )
    pull = hub.open(BREAKING)
    assert hub.test(pull).code == 1 and "left out to fit" in hub.comment(pull)
    assert (hub.label(pull, "writer").verdict, hub.check(pull.head)) == ("accepted", "success")
