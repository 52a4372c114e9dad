"""An application's cases that fail on both versions, through the real command."""

import pytest
import yaml

from tests.apps.applications import commit_app, edit, python_app
from tests.support.model import by_rates
from tests.support.project import SUITE, cases

APP = {"app.py": python_app("return ask(q, 'Help.')")}
DEFAULT_RULE = {}


def change_prompt(project, ids, **keys):
    commit_app(project, APP, ids, **{"pass_rule": DEFAULT_RULE, **keys})
    edit(project, "app.py", "(q, 'Help.')", "(q, 'NEW help.')")


def kinds(ran):
    return [finding["kind"] for finding in ran.suite["findings"]]


def line_to_paste(ran):
    return yaml.safe_load(ran.findings[0].splitlines()[-1])


def test_one_line_lists_every_failing_case_and_settles_it(project, model):
    ids = ["good", "bad", "no", "007", "a, b", "shaky"]
    model.script = by_rates({**dict.fromkeys(ids[1:], (0, 0)), "shaky": (3, 3)})
    change_prompt(project, ids)
    ran = project.run()
    assert (ran.verdict, kinds(ran)) == ("needs_acceptance", ["failing_on_both"])
    assert line_to_paste(ran) == {"known_failures": ids[1:]}
    # Three cases get fresh runs, and then the verdict is certain.
    assert len(model.calls) == 2 * (6 * 5 + 3 * 30)

    change_prompt(project, ids, **line_to_paste(ran))
    assert project.run().verdict == "pass"


def test_fresh_runs_clear_a_bad_start_and_are_cached_for_an_unrelated_change(project, model):
    model.script = lambda asked: "wrong" if asked.input == "a" and asked.repeat < 5 else "ok"
    commit_app(project, APP, ["a", "b"], pass_rule=DEFAULT_RULE)
    project.write({"app.py": APP["app.py"] + "# One.\n"})
    assert (project.run().verdict, len(model.calls)) == ("pass", 20)
    project.write({"app.py": APP["app.py"] + "# Two.\n"})
    assert (project.run().verdict, len(model.calls)) == ("pass", 20)


@pytest.mark.parametrize(("share", "verdict"), [("50%", "pass"), ("25%", "needs_acceptance")])
def test_a_share_needs_no_fresh_runs(project, model, share, verdict):
    model.script = by_rates({"a": (0, 0), "b": (1, 1)})
    change_prompt(project, list("abcd"), known_failures=share)
    ran = project.run()
    assert (ran.verdict, len(model.calls)) == (verdict, 40)
    if verdict != "pass":
        assert line_to_paste(ran) == {"known_failures": "86%"}


def test_a_share_covers_no_critical_case(project, model):
    model.script = by_rates({"a": (0, 0), "b": (0, 0)})

    def run(known):
        suite = {"cases": cases(*"abcd", critical=["a"]), "known_failures": known}
        commit_app(project, APP, pass_rule=DEFAULT_RULE, **suite)
        project.write({"app.py": APP["app.py"] + f"# {known}\n"})
        return project.run()

    ran = run("50%")
    assert (ran.verdict, line_to_paste(ran)) == ("needs_acceptance", {"known_failures": ["50%", "a"]})
    assert run(["50%", "a"]).verdict == "pass"


def test_a_known_failure_can_still_regress(project, model):
    model.script = by_rates({"a": (3, 0)})
    change_prompt(project, ["a", "b"], known_failures=["a"])
    assert kinds(project.run("--no-blame")) == ["regressed"]


def test_a_note_names_the_known_failure_that_passes_now(project, model):
    model.script = lambda asked: "wrong" if asked.input == "b" and asked.repeat == 9 else "ok"
    change_prompt(project, ["a", "b"], known_failures=["a", "b"])
    assert project.run().suite["notes"] == [
        "Fresh runs all pass for a, which can be taken off known_failures."
    ]


@pytest.mark.parametrize(
    ("passes", "system", "found"),
    [(4, "Help.", []), (0, "Help.", ["failing_on_both"]), (4, "Help!", ["critical_on_both"])],
)
def test_a_critical_failure_on_a_shared_answer_falls_under_this_rule_alone(
    project, model, passes, system, found
):
    model.script = by_rates({"a": (passes, passes)})
    commit_app(project, APP, cases=cases("a", "b", critical=["a"]), pass_rule=DEFAULT_RULE)
    project.write({"app.py": python_app("# Reworded.", f"return ask(q, {system!r})")})
    assert kinds(project.run()) == found


@pytest.mark.parametrize(("known", "verdict"), [(None, "undecided"), (["a"], "pass"), ("50%", "pass")])
def test_a_case_that_always_crashes_is_undecided_unless_it_is_known(project, known, verdict):
    app = python_app("assert q != 'a'", "return ask(q)")
    commit_app(project, {"app.py": app}, ["a", "b"], known_failures=known)
    project.write({"app.py": app + "# A comment.\n"})
    assert project.run().verdict == verdict


def test_a_prompt_needs_no_list(project, model):
    model.script = by_rates({"a": (0, 0)})
    project.change_prompt(cases("a", "b"))
    assert (project.run().verdict, len(model.calls)) == ("pass", 20)


def test_an_id_that_names_no_case_is_a_mistake(project, model):
    project.change_prompt(cases("long-invoice"), known_failures=["long-invoce"])
    ran = project.run()
    assert (ran.code, model.calls) == (2, [])
    assert f"{SUITE}:" in ran.output and 'did you mean "long-invoice"?' in ran.output
