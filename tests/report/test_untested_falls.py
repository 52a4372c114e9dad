"""No report says that nothing got worse where the counts fell, and no fresh runs cleared that."""

from dataclasses import replace

import pytest

from prompttest.report.cases import why_not_red
from prompttest.stored.result import read_result
from tests.support.model import by_rates, completion
from tests.support.project import cases

DENIALS = ("no worse", "nothing got worse", "no check got worse", "no real fall", "the checks hold")
NO_FOLLOW_UP = {"follow_up": 0}


def green_reports(project):
    """The terminal's, the comment and the page."""
    comment, page = project.scratch / "comment.md", project.scratch / "page.html"
    ran = project.run("--markdown", comment, "--html", page)
    assert ran.code == 0
    return [ran.output, comment.read_text(encoding="utf-8"), page.read_text(encoding="utf-8")]


def assert_all_say(reports, *sentences):
    for report in reports:
        assert [sentence for sentence in sentences if sentence not in report] == []
        assert [denial for denial in DENIALS if denial in report] == []


@pytest.mark.parametrize(
    ("passes", "rule", "more"),
    [
        ((3, 0), NO_FOLLOW_UP, {}),
        ((3, 0), NO_FOLLOW_UP, {"held_out": True}),
        ((3, 0), {"decide_by": "checks"}, {}),
        ((3, 2), {}, {}),
        ((5, 3), {"required": 2, **NO_FOLLOW_UP}, {}),
    ],
)
def test_a_fall_that_was_not_followed_up(project, model, passes, rule, more):
    model.script = by_rates({"a": passes})
    others = "bcdef" if "decide_by" in rule else "b"
    project.change_prompt([*cases("a", **more), *cases(*others)], pass_rule=rule)
    assert_all_say(
        green_reports(project),
        "Pass: nothing was proved worse",
        "1 case did worse without a follow-up, so that may be chance or a real fall.",
        "It passed less often, which was not followed up.",
    )


def test_a_check_that_falls_in_a_case_that_fails_anyway(project, model):
    def script(asked):
        if asked.input == "b":
            return "ok, thanks"
        return "ok" if "NEW" not in asked.system and asked.repeat < 3 else "wrong"

    model.script = script
    checks = [{"contains": "ok"}, {"contains": "thanks"}]
    project.change_prompt(cases("a", "b"), every_case=checks, pass_rule=NO_FOLLOW_UP)
    assert_all_say(green_reports(project), "One check passed less often, which was not followed up.")


def test_a_rise_in_cost_does_not_hide_a_fall(project, model):
    def script(asked):
        reply = completion(by_rates({"a": (3, 0)})(asked))
        reply.body["usage"] = {"prompt_tokens": 0, "completion_tokens": 240 if "NEW" in asked.system else 20}
        return reply

    model.script = script
    project.change_prompt(cases("a", "b"), pass_rule=NO_FOLLOW_UP)
    assert_all_say(green_reports(project), "Pass: nothing was proved worse; a run costs 12.0 times as much")


def test_a_fall_that_the_pass_rule_allows_is_not_called_unreal(project, model):
    model.script = by_rates({"a": (5, 4)})
    project.change_prompt(cases("a"))
    assert_all_say(
        green_reports(project),
        "Pass: every fall is within the pass rule",
        "1 case did worse, but within the pass rule.",
        "The pass rule allows that.",
    )


def test_a_hint_across_cases_that_got_no_fresh_runs(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat == 0 else "ok"
    project.change_prompt(cases(*"abcdef"), pass_rule={"decide_by": "cases"})
    assert "Pass: nothing was proved worse" in project.run().output


def test_a_fall_that_a_drift_check_could_not_prove_is_not_called_unreal(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system and asked.repeat < 2 else "ok"
    project.change_prompt(cases("a"))
    project.run()
    (suite,) = read_result(project.scratch / "result.json").suites
    (case,) = suite.cases
    unproved = replace(case, follow_up=replace(case.follow_up, conclusion="unproved"))
    assert "no real fall" in why_not_red(suite)
    assert why_not_red(replace(suite, cases=[unproved])) == (
        "1 case did worse, but fresh runs could not prove a fall."
    )


@pytest.mark.parametrize("passes", [(3, 3), (0, 2)])
def test_counts_that_did_not_fall_are_no_worse(project, model, passes):
    model.script = by_rates({"a": passes})
    project.change_prompt(cases("a", "b"), pass_rule=NO_FOLLOW_UP)
    output = project.run().output
    assert "sees only a case that stops meeting the pass rule" in output
    assert "Pass: nothing got worse" in output and "1 case failed before this change too." in output
