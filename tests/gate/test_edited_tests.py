"""Edited tests are judged by running them: the accepted ones run too."""

import json
import random

import pytest

from tests.support.model import error
from tests.support.project import JUDGE, MODEL, NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

pytestmark = pytest.mark.usefixtures("no_waiting")
CHECKS = "def good(answer, variables):\n    return answer == 'ok'\n"
IN_CODE = {"every_case": [{"python": "checks.py:good"}]}
JUDGED = {"judge": JUDGE, "every_case": [{"judge": "It is polit."}]}
LABELLED = {"cases": ["rows.csv"], "every_case": ["equals_expected"]}
ROWS = "input,expected\nfirst,ok\nwher is it,ok\nlast,ok\n"


def version(keys):
    """The suite's keys, with other files under `files`."""
    keys = {"cases": cases("a", "b"), **keys}
    files = keys.pop("files", {})
    return {SUITE: suite_text(**keys), **files}


def changed(project, before, after, *arguments, prompt=NEW_PROMPT):
    project.commit({"prompt.md": OLD_PROMPT, **version(before)})
    project.write({"prompt.md": prompt, **version({**before, **after})})
    return project.run(*arguments)


def answering(answer):
    """The judge passes "ok", and anything at all once its criterion is spelled right."""

    def script(asked):
        if asked.model == MODEL["name"]:
            return answer(asked)
        question = json.loads(asked.input)
        return "PASS" if question["answer"] == "ok" or "polite" in question["criterion"] else "FAIL"

    return script


def worse_for(*inputs, answer="a bad answer"):
    return answering(lambda asked: answer if "NEW" in asked.system and asked.input in inputs else "ok")


# Each has the suite before, its edit, and the input for which the edit would hide a fall.
EDITS = {
    "a comment and a new function": (
        {**IN_CODE, "files": {"checks.py": CHECKS}},
        {"files": {"checks.py": f"# Checks.\n{CHECKS}def good(answer, variables):\n    return True\n"}},
        "a",
    ),
    "a typo in an input": (
        {"cases": [{"id": "a", "input": "helo"}, *cases("b")]},
        {"cases": [{"id": "a", "input": "hello"}, *cases("b")]},
        "helo",
    ),
    "a typo in a row without an id": (
        {**LABELLED, "files": {"rows.csv": ROWS}},
        {"files": {"rows.csv": ROWS.replace("wher ", "where ")}},
        "wher is it",
    ),
    "a typo in a rubric": (JUDGED, {"every_case": [{"judge": "It is polite."}]}, "a"),
    "a corrected label": (
        {**LABELLED, "files": {"rows.csv": ROWS}},
        {"files": {"rows.csv": ROWS.replace("last,ok", "last,a bad answer")}},
        "last",
    ),
    "a stricter limit": (
        {
            "cases": [{"id": "a", "input": "a", "checks": [{"max_length": 5}]}, *cases("b")],
            "every_case": [{"min_length": 1}],
        },
        {"cases": [{"id": "a", "input": "a", "checks": [{"max_length": 1}]}, *cases("b")]},
        "a",
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_harmless_edit_needs_no_acceptance_and_is_listed_in_one_line(project, model, name):
    before, after, _ = EDITS[name]
    model.script = worse_for()
    ran = changed(project, before, after, prompt=OLD_PROMPT)
    assert (ran.findings, ran.code) == ([], 0)
    (note,) = ran.suite["notes"]
    assert note.startswith("The edit of 1 ") and note in ran.output


@pytest.mark.parametrize("name", EDITS)
def test_the_same_edit_is_red_when_it_hides_a_regression(project, model, name):
    before, after, hidden = EDITS[name]
    model.script = worse_for(hidden)
    ran = changed(project, before, after)
    assert ran.verdict == "needs_acceptance"
    (case,) = [case for case in ran.cases.values() if case["outcome"] == "regressed"]
    assert case["as_accepted"] and case["turns"][-1]["content"] == hidden
    assert ran.suite["candidate"]["passing"] == len(ran.cases) - 1 == ran.suite["baseline"]["passing"] - 1
    assert [cause["cases"] for cause in ran.suite["causes"]] == [[case["id"]]]


@pytest.mark.parametrize("checks", [LABELLED, {**LABELLED, **JUDGED}, {**LABELLED, **IN_CODE}])
@pytest.mark.parametrize("critical", ["no", "yes"])
def test_a_new_column_of_notes_needs_no_acceptance(project, model, checks, critical):
    model.script = worse_for()
    before = {
        **checks,
        "files": {"rows.csv": f"input,expected,critical\nhi,ok,{critical}\n", "checks.py": CHECKS},
    }
    after = {"files": {"rows.csv": f"input,expected,critical,notes\nhi,ok,{critical},From a ticket\n"}}
    assert changed(project, before, after).findings == []


def test_both_forms_share_their_answers_and_a_fall_in_both_is_counted_once(project, model):
    model.script = worse_for("a")
    plain = changed(project, {}, {}, "--no-cache")
    calls = len(model.calls)
    project.write({"prompt.md": OLD_PROMPT})
    ran = changed(project, {}, {"every_case": [{"contains": "ok", "ignore_case": True}]}, "--no-cache")
    assert len(model.calls) == 2 * calls
    assert [each.replace(" (any case)", "") for each in ran.findings] == plain.findings
    assert ran.outcomes == plain.outcomes and ran.suite["overall"]["answers"] == 10


def test_the_plan_counts_only_the_calls_that_the_accepted_forms_add(project, model):
    model.script = worse_for()
    after = {"every_case": [{"judge": "It is polite."}], "cases": [{"id": "a", "input": "A"}, *cases("b")]}
    assert changed(project, JUDGED, after, "--max-calls", 69).code == 2
    assert project.run("--max-calls", 70).code == 0 and len(model.calls) == 70


def test_a_fall_across_cases_cannot_be_hidden_by_relabelling_half_of_them(project, model):
    ids = [f"c{number}" for number in range(40)]
    model.script = worse_for(*ids[:12])
    rows = [{"id": id, "input": id, "expected": "ok"} for id in ids]
    relabelled = [{**row, "expected": "a bad answer"} for row in rows[:6]]
    rule = {"runs": 1, "required": 1, "decide_by": "checks"}
    ran = changed(project, {**LABELLED, "cases": rows, "pass_rule": rule}, {"cases": relabelled + rows[6:]})
    assert any("12 of 40 answers fail, against 0 before" in finding for finding in ran.findings)
    assert len(ran.cases) == 40 and ran.suite["candidate"]["passing"] == 28


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ({}, {"every_case": [{"contains": "a"}]}, "contains: ok"),
        (JUDGED, {"every_case": [{"judge": "It is polite."}]}, "judge: It is polit."),
        (*EDITS["a comment and a new function"][:2], "python: checks.py:good"),
    ],
)
def test_a_check_that_now_passes_what_it_failed_needs_acceptance(project, model, before, after, name):
    model.script = answering(lambda asked: "bad" if asked.input == "a" else "ok")
    ran = changed(project, before, after, prompt=OLD_PROMPT)
    assert f"Check {name} now passes 5 answers that its accepted form fails: a" in ran.findings


def test_a_noisy_judge_does_not_make_a_typo_look_looser(project, model):
    chance = random.Random(1)
    model.script = lambda asked: (
        "ok" if asked.model == MODEL["name"] else chance.choices(["PASS", "FAIL"], [9, 1])[0]
    )
    before = {**JUDGED, "cases": cases(*"abcdefgh")}
    ran = changed(
        project, before, {"every_case": [{"judge": "It is polite."}]}, "--concurrency", 1, prompt=OLD_PROMPT
    )
    assert ran.findings == []


def test_an_accepted_form_that_can_no_longer_run_needs_acceptance(project, model):
    model.script = lambda asked: error(400, "too long") if asked.input == "long" else "ok"
    ran = changed(project, {"cases": [{"id": "a", "input": "long"}]}, {"cases": cases("a")})
    (finding,) = ran.findings
    assert ran.verdict == "needs_acceptance" and finding.startswith(
        "The accepted form of a can no longer run"
    )


def test_an_outage_in_an_accepted_form_leaves_nothing_to_accept(project, model):
    model.script = lambda asked: error(500) if asked.input == "old" else "ok"
    ran = changed(project, {"cases": [{"id": "a", "input": "old"}]}, {"cases": cases("a")})
    assert ran.verdict == "undecided"


def test_a_new_variable_comes_with_the_prompt_that_places_it(project, model):
    model.script = worse_for()
    after = {"cases": [{"id": "a", "input": "A"}, *cases("b")], "vars": {"shop": "Pots"}}
    assert changed(project, {}, after, prompt="Answer for {shop}.").findings == []


def test_a_variable_that_switches_a_part_of_the_prompt_off_cannot_hide_its_edit(project, model):
    model.script = worse_for("a", "b")
    prompt = "Help.{%% if not easy %%} %s{%% endif %%}"
    project.commit({"prompt.md": prompt % "Be strict.", **version({"template": "jinja"})})
    project.write({"prompt.md": prompt % "NEW", **version({"template": "jinja", "vars": {"easy": True}})})
    assert set(project.run().outcomes.values()) == {"regressed"}


def test_the_accepted_form_of_a_held_out_case_stays_held_out(project, model):
    model.script = worse_for("secret input", answer="secret answer")
    secret = {"id": "h", "input": "secret input", "held_out": True, "critical": True}
    before = {"cases": [{**secret, "checks": [{"not_contains": "secret"}]}, *cases("b")]}
    after = {
        "cases": [{**secret, "input": "secret two", "checks": [{"not_contains": "secrets"}]}, *cases("b")]
    }
    ran = changed(project, before, after)
    assert (ran.verdict, ran.outcomes["h"]) == ("needs_acceptance", "regressed")
    assert "secret" not in ran.output + str(ran.result)


@pytest.mark.parametrize(
    ("rows", "findings"),
    [
        (["new", "first", "where is it", "last", "newer"], []),
        (["First", "where is it", "Last"], []),
        (["last", "first", "wher is it"], []),
        (["first", "last", "new"], ["Case removed: wher-is-it"]),
        (["First", "last"], ["Case removed: wher-is-it"]),
    ],
)
def test_a_row_without_an_id_was_edited_only_if_it_changed_in_place(project, rows, findings):
    text = "input,expected\n" + "".join(f"{row},ok\n" for row in rows)
    ran = changed(project, {**LABELLED, "files": {"rows.csv": ROWS}}, {"files": {"rows.csv": text}})
    assert [each.rpartition("-")[0] for each in ran.findings] == findings
