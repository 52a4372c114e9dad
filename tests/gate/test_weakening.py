"""Changes to the test itself, and to the version."""

from xml.etree import ElementTree

import pytest

from tests.support.model import by_rates
from tests.support.project import JUDGE, MODEL, NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

CASES = cases("a", "b", critical=["b"])


def named(check):
    return {"checks": {"c": check}, "every_case": ["c"]}


def changed(project, before, after, files=None):
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(**{"cases": CASES, **before})})
    project.write({SUITE: suite_text(**{"cases": CASES, **after}), **(files or {})})
    return project.run()


@pytest.mark.parametrize(
    ("before", "after", "finding"),
    [
        ({}, {"cases": CASES[1:]}, "Case removed: a"),
        ({}, {"cases": [CASES[0], {**CASES[1], "input": "B"}]}, "Input of a critical case edited: b"),
        ({}, {"cases": cases("a", "b")}, "No longer critical: b"),
        ({}, {"every_case": [{"contains": "o"}]}, "Check contains: ok of a critical case edited: b"),
        ({}, {"every_case": [{"regex": "ok"}]}, "Check contains: ok removed: a, b"),
        (
            named([{"contains": "ok"}, {"max_words": 9}]),
            named([{"contains": "ok"}]),
            "Check max_words: 9 removed: a, b",
        ),
        (
            named({"max_words": 9}),
            named({"max_words": 10}),
            "Check c has a looser max_words from 9 to 10: a, b",
        ),
        (
            named({"min_length": 2}),
            named({"min_length": 1}),
            "Check c has a looser min_length from 2 to 1: a, b",
        ),
        (
            named({"not": {"min_words": 5}}),
            named({"not": {"min_words": 6}}),
            "Check c has a looser min_words from 5 to 6: a, b",
        ),
        (
            named({"number": 5}),
            named({"number": 5, "tolerance": 0.5}),
            "Check c has a looser tolerance from 0 to 0.5: a, b",
        ),
        (
            named({"javascript": "output.length", "threshold": 2}),
            named({"javascript": "output.length"}),
            "Check c has a looser threshold from 2 to 0: a, b",
        ),
        (
            {**named({"max_words": "{most}"}), "vars": {"most": 9}},
            {**named({"max_words": "{most}"}), "vars": {"most": 90}},
            "Check c has a looser max_words from 9 to 90: a, b",
        ),
        ({}, {"known_failures": ["b"]}, "Added to known_failures: b"),
        ({}, {"pass_rule": {"required": 3}}, "Pass rule loosened: from 4 of 5 runs to 3 of 5"),
        ({}, {"pass_rule": {"runs": 1}}, "Pass rule loosened: from 4 of 5 runs to 1 of 1"),
        ({}, {"pass_rule": {"alpha": 0.001}}, "Pass rule loosened: alpha from 0.05 to 0.001"),
        ({}, {"pass_rule": {"follow_up": 8}}, "Pass rule loosened: follow_up from 320 to 8"),
        ({}, {"pass_rule": {"decide_by": "checks"}}, "Pass rule loosened: decide_by from both to checks"),
        ({"version": "v1"}, {}, "The version was removed, so changes no longer need a new one"),
    ],
)
def test_a_weaker_test_needs_acceptance(project, before, after, finding):
    ran = changed(project, before, after)
    assert (ran.verdict, ran.code) == ("needs_acceptance", 1)
    assert finding in ran.findings


@pytest.mark.parametrize(
    "after",
    [
        {"cases": [*CASES, *cases("added")]},
        {"cases": cases("b", "a", critical=["a", "b"], group="sorted")},
        {"every_case": [{"contains": "ok"}, {"max_words": 9}]},
        {"checks": {"named": {"contains": "ok"}}, "every_case": ["named"]},
        named([{"contains": "ok"}, {"max_words": 9}]),
        {"pass_rule": {"required": 5}},
        {"pass_rule": {"runs": 10}},
        {"vars": {"added": "x"}},
        {"cases": [{**case, "id": f"new-{case['id']}"} for case in CASES]},
        {"cases": [{**case, "id": f"new-{case['id']}", "critical": True} for case in CASES]},
    ],
)
def test_a_stricter_test_needs_none(project, after):
    assert changed(project, {}, after).findings == []


@pytest.mark.parametrize(
    ("added", "is_edit"),
    [
        ("# A comment.\ndef other(answer, variables):\n    return False\n", False),
        ("def fine(answer, variables):\n    return True\n", True),
        ("WORD = 'o'\n", True),
    ],
)
def test_only_its_code_makes_an_edit_of_a_critical_cases_python_check(project, added, is_edit):
    source = "WORD = 'ok'\ndef fine(answer, variables):\n    return WORD in answer\n"
    project.write({"c.py": source})
    keys = {"every_case": [{"python": "c.py:fine"}]}
    findings = ["Check python: c.py:fine of a critical case edited: b"] if is_edit else []
    assert changed(project, keys, keys, {"c.py": source + added}).findings == findings


def test_another_judge_needs_acceptance(project, model):
    model.script = lambda asked: "ok" if asked.model == MODEL["name"] else "PASS"
    before = {"judge": JUDGE, "every_case": [{"judge": "It is polite."}]}
    ran = changed(project, before, {**before, "judge": {**JUDGE, "name": "gpt-6.3-astra"}})
    assert ran.findings == ["Judge changed: from openai/gpt-6.2-sol to openai/gpt-6.3-astra"]


def test_pointing_away_from_a_prompt_that_still_exists(project):
    ran = changed(project, {}, {"prompt": "copy.md"}, {"copy.md": OLD_PROMPT, "prompt.md": "Now untested."})
    assert ran.findings == ["The suite no longer tests prompt.md, which still exists"]


def test_removing_a_suite(project, model):
    ran = changed(project, {}, {}, {SUITE: None})
    assert (ran.code, ran.findings, model.calls) == (1, [f"Suite support was removed ({SUITE})"], [])


def test_a_removed_critical_case_still_runs_for_whoever_accepts(project, model):
    model.script = by_rates({"b": (5, 1)})
    ran = changed(project, {}, {"cases": CASES[:1]}, {"prompt.md": NEW_PROMPT})
    assert ran.verdict == "needs_acceptance"
    assert set(ran.findings) == {
        "Critical case removed: b",
        "Case b regressed from 15/15 to 3/15 (contains: ok); fresh runs confirm it",
        "The edit hides a fall, so the report shows the accepted form of b",
    }


def test_prompt_and_parameters_changed_together(project):
    ran = changed(project, {}, {"model": {**MODEL, "params": {"temperature": 0}}}, {"prompt.md": NEW_PROMPT})
    assert ran.findings == [
        "The prompt changed together with the model's parameters (temperature), so either may be the cause"
    ]


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ({"version": "v1", "reason": "Why"}, "blocked"),
        ({"version": "v2"}, "blocked"),
        ({"version": "v2", "reason": "Why"}, "pass"),
    ],
)
def test_a_changed_configuration_needs_a_version_and_a_reason(project, after, verdict):
    assert changed(project, {"version": "v1"}, after, {"prompt.md": NEW_PROMPT}).verdict == verdict


@pytest.mark.parametrize(("prompt", "verdict"), [(OLD_PROMPT, "pass"), ("Something else.", "blocked")])
def test_an_earlier_version_may_come_back_only_with_its_own_configuration(project, prompt, verdict):
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(CASES, version="v1")})
    project.commit({"prompt.md": NEW_PROMPT, SUITE: suite_text(CASES, version="v2", reason="Why")})
    project.write({"prompt.md": prompt, SUITE: suite_text(CASES, version="v1")})
    assert project.run().verdict == verdict


def test_a_moving_alias_is_refused_with_the_pinned_form(project, model):
    ran = changed(project, {}, {"model": {**MODEL, "name": "gpt-4o-mini"}})
    assert (ran.code, model.calls) == (2, [])
    assert f"{SUITE}:2:" in ran.output and "gpt-4o-mini-2024-07-18" in ran.output


def test_the_fingerprint_follows_what_the_result_rests_on(project):
    project.change_prompt(CASES)
    first = project.run().result["fingerprint"]
    project.write({"README.md": "unrelated", SUITE: "# a comment\n" + suite_text(CASES[::-1])})
    assert project.run().result["fingerprint"] == first
    others = [
        {"pass_rule": {"required": 5}},
        {"version": "v1"},
        {"every_case": [{"contains": "ok"}, {"max_words": 5}]},
    ]
    fingerprints = {first}
    for keys in others:
        project.write({SUITE: suite_text(CASES, **keys)})
        fingerprints.add(project.run().result["fingerprint"])
    assert len(fingerprints) == 4


SECRET = {"id": "h", "input": "secret input", "held_out": True, "checks": [{"contains": "secret word"}]}


def test_skipping_held_out_cases_is_said_in_the_verdict_and_in_junit(project, model):
    project.change_prompt([*CASES, SECRET])
    assert set(project.run().cases) == {"a", "b", "h"}
    junit = project.scratch / "junit.xml"
    ran = project.run("--no-held-out", "--junit", junit)
    assert set(ran.cases) == {"a", "b"} and "Pass: nothing got worse (1 held-out case skipped)" in ran.output
    assert ElementTree.parse(junit).find(".//testcase[@name='h']/skipped") is not None


@pytest.mark.parametrize("critical", [False, True])
def test_held_out_text_is_withheld_even_where_its_case_is_red(project, model, critical):
    model.script = lambda asked: (
        "ok" if asked.input != "secret input" else "ok secret " + ("no" if "NEW" in asked.system else "word")
    )
    project.change_prompt([*CASES, {**SECRET, "critical": critical}])
    files = {name: project.scratch / f"report.{name}" for name in ("markdown", "junit", "html")}
    ran = project.run("--held-out", *(f"--{name}={path}" for name, path in files.items()))
    assert (ran.outcomes["h"], ran.cases["h"]["baseline"]["passed"]) == ("regressed", 5)
    for text in (ran.output, str(ran.result), *(path.read_text(encoding="utf-8") for path in files.values())):
        assert "secret" not in text
    assert ("try it locally without held_out" in " ".join(ran.output.split())) == critical


def test_a_run_of_no_cases_is_not_green(project):
    project.change_prompt([SECRET])
    assert project.run("--no-held-out").code == 3


def test_a_model_change_in_the_prompts_file_that_the_suite_overrides_is_untested(project):
    text = "model: openai/{}\nmodelParameters: {{maxTokens: {}}}\nmessages: [{{role: system, content: Hi}}]\n"
    project.commit(
        {"a.prompt.yml": text.format("gpt-6-luna", 50), SUITE: suite_text(CASES, prompt="a.prompt.yml")}
    )
    project.write({"a.prompt.yml": text.format("gpt-6.2-sol", 60)})
    assert project.run().findings == [
        "The model settings in a.prompt.yml changed, but the suite's own model ran instead"
    ]


def test_removing_a_critical_case_with_its_checks_code_can_be_accepted(project):
    project.write({"c.py": "def fine(answer, variables):\n    return True\n"})
    coded = cases("c", critical=["c"], checks=[{"python": "c.py:fine"}])
    ran = changed(project, {"cases": CASES + coded}, {}, {"c.py": None})
    assert (ran.verdict, ran.findings) == ("needs_acceptance", ["Critical case removed: c"])


def test_a_new_version_needs_a_new_reason(project):
    before, after = {"version": "v4", "reason": "Shorter"}, {"version": "v5", "reason": "Shorter"}
    assert changed(project, before, after, {"prompt.md": NEW_PROMPT}).verdict == "blocked"


APPLICATION = {
    "prompt": None,
    "model": {"provider": "python", "name": "app.py:answer", "record": False},
    "pass_rule": {"runs": 1, "follow_up": 0},
}
APP_FILES = {"app.py": "def answer(request):\n    return 'ok'\n", "docs/a.md": "A", "docs/b.md": "B"}


def test_a_variable_that_steers_an_application_cannot_hide_a_regression(project):
    project.write(APP_FILES)
    steered = "def answer(request):\n    return 'ok' if request['vars'].get('tier') else 'bad'\n"
    ran = changed(project, APPLICATION, {**APPLICATION, "vars": {"tier": "gold"}}, {"app.py": steered})
    assert ran.outcomes == {"a": "regressed", "b": "regressed"}


@pytest.mark.parametrize(
    ("before", "after", "findings"),
    [
        ({}, {"ignore": ["./web/"]}, ["Added to ignore: /web/"]),
        ({"ignore": ["docs/*", "!docs/a.md"]}, {"ignore": ["docs/*"]}, ["ignore now covers docs/a.md"]),
        ({"ignore": ["docs/*"]}, {"ignore": ["docs/*", "!docs/a.md"]}, []),
        ({"ignore": ["docs/"]}, {}, []),
        ({"depends_on": ["docs/"]}, {}, []),
        ({"known_failures": "5%"}, {"known_failures": "8%"}, ["known_failures was raised from 5% to 8%"]),
        ({"known_failures": ["a"]}, {}, []),
    ],
)
def test_an_applications_suite_may_not_watch_less_or_excuse_more(project, before, after, findings):
    project.write(APP_FILES)
    assert changed(project, {**APPLICATION, **before}, {**APPLICATION, **after}).findings == findings


def test_an_application_may_move_with_its_suite_while_its_prompt_changes(project):
    keys = {**APPLICATION, "prompt": "prompt.md"}
    project.commit({**APP_FILES, "prompt.md": OLD_PROMPT, SUITE: suite_text(CASES, **keys)})
    keys["model"] = {"provider": "python", "name": "bot.py:answer", "record": False}
    project.write({SUITE: None, "app.py": None, "bot.py": APP_FILES["app.py"], "prompt.md": NEW_PROMPT})
    project.write({"bot.prompttest.yaml": suite_text(CASES, **keys)})
    ran = project.run()
    assert ran.findings == [] and set(ran.outcomes.values()) == {"unchanged_pass"}


@pytest.mark.parametrize(
    ("before", "after", "variables", "lost"),
    [
        ("Classify: {input}", "Classify, briefly:", {"shop": "Pots"}, "input"),
        ("Answer for {shop}.", "Answer for the shop.", {"shop": "Pots"}, "shop"),
        ("{shop} {input}", "{shop}: {input}", {"shop": "Pots"}, None),
        ("Answer for {shop}.", "Answer for {store}.", {"store": "Pots"}, None),
        ("Answer for {shop}.", "Answer in {language}.", {"language": "German"}, "shop"),
    ],
)
def test_a_value_that_the_prompt_stops_placing_needs_acceptance(project, before, after, variables, lost):
    project.commit({"prompt.md": before, SUITE: suite_text(CASES, vars={"shop": "Pots"})})
    project.write({"prompt.md": after, SUITE: suite_text(CASES, vars=variables)})
    assert project.run().findings == ([f"prompt.md no longer places the value of {lost}"] if lost else [])


def test_the_fingerprint_follows_the_groups(project):
    project.change_prompt(CASES)
    first = project.run().result["fingerprint"]
    project.write({SUITE: suite_text([{**case, "group": "all"} for case in CASES])})
    assert project.run().result["fingerprint"] != first
