"""Which suites run, and against what."""

import pytest

from tests.support.model import by_rates, completion, error
from tests.support.project import MODEL, NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

BASE = {"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a", "b"))}


def test_an_unrelated_change_calls_no_model_and_needs_no_key(project, model):
    project.commit(BASE)
    project.write({"README.md": "hello"})
    del project.env["OPENAI_API_KEY"]
    ran = project.run()
    assert (ran.code, ran.verdict, ran.result["suites"], model.calls) == (0, "pass", [], [])


def test_the_base_is_where_the_branch_left_main(project, model):
    project.commit(BASE)
    project.git("checkout", "-qb", "feature")
    project.commit({"prompt.md": NEW_PROMPT})
    project.git("checkout", "-q", "main")
    project.commit({"prompt.md": "Main has moved on."})
    assert project.run("--base", "main", "--head", "feature").code == 0
    assert {call.system for call in model.calls} == {OLD_PROMPT, NEW_PROMPT}


def test_only_the_affected_suite_runs(project, model):
    project.commit(
        {**BASE, "other/prompt.md": "Other.", "other/second.prompttest.yml": suite_text(cases("z"))}
    )
    project.write({"other/prompt.md": "Other, changed."})
    assert project.run().suite["name"] == "second"
    assert [suite["name"] for suite in project.run("--all").result["suites"]] == ["second", "support"]
    assert project.run(SUITE).suite["name"] == "support"


@pytest.mark.parametrize("change", [{"cases/new.yaml": "[{id: n, input: n}]"}, {"cases/b.yaml": None}])
def test_a_file_that_enters_or_leaves_a_glob_runs_the_suite(project, change):
    files = {f"cases/{id}.yaml": f"[{{id: {id}, input: {id}}}]" for id in "ab"}
    project.commit({**BASE, **files, SUITE: suite_text("cases/*.yaml")})
    project.write(change)
    assert project.run().suite["name"] == "support"


def test_a_change_behind_a_link_runs_the_suite(project, model):
    (project.root / "prompt.md").symlink_to("real.md")
    project.commit({"real.md": OLD_PROMPT, SUITE: BASE[SUITE]})
    base = project.git("rev-parse", "HEAD")
    project.commit({"real.md": NEW_PROMPT})
    project.run("--base", base, "--head", "HEAD")
    assert {call.system for call in model.calls} == {OLD_PROMPT, NEW_PROMPT}


def test_renaming_a_suite_and_its_prompt_keeps_the_baseline(project, model):
    model.script = by_rates({"a": (5, 0)})
    project.commit(BASE)
    project.write(
        {SUITE: None, "prompt.md": None, "new/prompt.md": NEW_PROMPT, "new/help.prompttest.yaml": BASE[SUITE]}
    )
    ran = project.run()
    assert (ran.outcomes["a"], len(ran.findings)) == ("regressed", 1)


def test_equal_requests_share_their_answers(project, model):
    project.commit(BASE)
    project.write({SUITE: suite_text(cases("a", "b", "added"))})
    ran = project.run()
    assert (ran.code, len(model.calls), ran.outcomes["added"]) == (0, 15, "unchanged_pass")


def test_a_new_suite_takes_the_existing_prompt_as_its_baseline(project, model):
    model.script = by_rates({"a": (5, 0)})
    project.commit({"prompt.md": OLD_PROMPT})
    project.write({**BASE, "prompt.md": NEW_PROMPT})
    assert project.run().outcomes == {"a": "regressed", "b": "unchanged_pass"}


@pytest.mark.parametrize(("passes", "code"), [(5, 0), (3, 1)])
@pytest.mark.parametrize("has_commit", [True, False])
def test_a_new_prompt_runs_alone(project, model, passes, code, has_commit):
    model.script = by_rates({"a": (passes, passes)})
    if has_commit:
        project.commit({"README.md": ""})
    project.write(BASE)
    ran = project.run()
    assert (ran.code, set(ran.outcomes.values()), ran.suite["baseline"], len(model.calls)) == (
        code,
        {"new"},
        None,
        10,
    )


def test_the_baseline_takes_a_dropped_variable_from_the_base(project, model):
    project.commit(
        {"prompt.md": "Status: {status}", SUITE: suite_text(cases("a", vars={"status": "shipped"}))}
    )
    project.write({"prompt.md": "No status.", SUITE: suite_text(cases("a", "added"))})
    ran = project.run()
    assert ran.outcomes == {"a": "unchanged_pass", "added": "new"}
    assert {call.system for call in model.calls} == {"Status: shipped", "No status."}


@pytest.mark.parametrize("broken", ["cases: [", BASE[SUITE] + "typo: 1\n"])
def test_the_repair_of_a_broken_suite_can_be_accepted(project, broken):
    project.commit({**BASE, SUITE: broken})
    project.write(BASE)
    ran = project.run()
    assert (ran.verdict, set(ran.outcomes.values())) == ("needs_acceptance", {"new"})
    assert ran.findings[0].startswith(f"The baseline cannot run: {SUITE}:")


def test_leaving_a_retired_model_can_be_accepted(project, model):
    model.script = lambda asked: error(404, code="model_not_found") if asked.model == "gpt-4o" else "ok"
    project.commit({**BASE, SUITE: suite_text(cases("a", "b"), model={**MODEL, "name": "gpt-4o"})})
    project.write(BASE)
    ran = project.run()
    assert (ran.verdict, set(ran.outcomes.values())) == ("needs_acceptance", {"new"})
    assert "retired" in ran.findings[0]


def test_leaving_a_provider_does_not_need_its_key(project):
    project.commit({**BASE, SUITE: suite_text(cases("a", "b"), model={"provider": "gone", "name": "old"})})
    project.write(BASE)
    ran = project.run()
    assert ran.verdict == "needs_acceptance" and "GONE_BASE_URL" in ran.findings[0]


def test_a_suite_too_broken_to_name_its_prompt_is_never_skipped(project):
    project.commit({**BASE, SUITE: "cases: ["})
    project.write({"prompt.md": NEW_PROMPT})
    assert project.run().code == 2


def test_a_broken_suite_does_not_stop_an_unrelated_change(project):
    project.commit({**BASE, SUITE: suite_text(cases("a", "a"))})
    project.write({"README.md": ""})
    ran = project.run()
    assert ran.code == 0 and "Suite support has mistakes" in ran.output


def test_a_change_of_model_alone_runs_everything_and_can_pass(project, model):
    project.commit(BASE)
    project.write({SUITE: suite_text(cases("a", "b"), model={**MODEL, "name": "gpt-6.2-sol"})})
    assert (project.run().code, len(model.calls)) == (0, 20)


def test_a_served_model_that_changes_in_mid_run_needs_acceptance(project, model):
    model.script = lambda asked: completion("ok", "one" if asked.number < 7 else "two")
    project.change_prompt(cases("a", "b"))
    assert project.run().findings == ["The served model changed in mid-run: one, two"]


def test_a_changed_prompt_that_no_suite_reads_is_untested(project):
    project.commit(BASE)
    project.write({"prompts/lonely.md": "Hello", "prompt.md": NEW_PROMPT})
    ran = project.run("--prompts", "**/*.md")
    assert ran.findings == ["The prompt file prompts/lonely.md changed, and no suite reads it"]


def test_a_new_check_does_not_hide_the_breaking_of_an_old_one(project, model):
    model.script = lambda asked: "polite" if "NEW" in asked.system else "ok"
    project.change_prompt(cases("a"))
    project.write({SUITE: suite_text(cases("a", checks=[{"contains": "polite"}]))})
    ran = project.run()
    assert (ran.code, ran.outcomes["a"]) == (1, "regressed")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (completion("ok, but", finish_reason="length"), "cut off"),
        (completion("ok", finish_reason="content_filter"), "filter"),
        (completion("  "), "empty"),
        (error(400, code="context_length_exceeded"), "content or length"),
    ],
)
def test_an_answer_that_is_not_whole_fails_with_that_reason(project, model, reply, reason):
    model.script = lambda asked: reply if "NEW" in asked.system else "ok"
    project.change_prompt(cases("a"), every_case=[{"not_contains": "refund"}])
    ran = project.run()
    assert ran.outcomes["a"] == "regressed"
    assert reason in ran.cases["a"]["candidate"]["answers"][0]["failures"]["not_contains: refund"]


@pytest.mark.parametrize(("critical_passes", "verdict", "code"), [(5, "undecided", 3), (0, "blocked", 1)])
def test_missing_runs_outrank_a_regression_but_not_a_block(
    project, model, no_waiting, critical_passes, verdict, code
):
    rates = by_rates({"worse": (5, 0), "critical": (5, critical_passes)})
    model.script = lambda asked: (
        error(500) if asked.input == "lost" and "NEW" in asked.system else rates(asked)
    )
    project.change_prompt(cases("lost", "worse", "critical", critical=["critical"]))
    ran = project.run()
    assert (ran.verdict, ran.code, ran.outcomes["lost"]) == (verdict, code, "undecided")


def test_two_versions_that_are_always_cut_off_are_not_a_pass(project, model):
    model.script = lambda asked: completion("", finish_reason="length")
    project.change_prompt(cases("a", "b"))
    ran = project.run()
    assert (ran.code, ran.verdict) == (
        1,
        "needs_acceptance",
    ) and "cut off at the token limit" in ran.findings[0]


def test_the_terminal_says_why_a_case_is_still_failing(project, model):
    model.script = by_rates({"a": (0, 0)})
    project.change_prompt(cases("a", "b"))
    ran = project.run()
    assert ran.code == 0 and 'does not contain "ok"' in ran.output


MANY = {f"many/s{n}.prompttest.yaml": suite_text(cases("a")) for n in range(25)} | {
    "many/prompt.md": OLD_PROMPT
}


@pytest.mark.parametrize(
    ("keys", "changed"),
    [
        ({}, "prompt.md"),
        ({"cases": [*cases("a"), "more"]}, "more"),
        ({"cases": ["mo?e"]}, "more"),
        ({"cases": ["index.yaml"]}, "policy"),
        ({"cases": cases("a", vars={"policy": "file://policy"})}, "policy"),
        ({"cases": cases("a", checks=[{"json_schema": "shape.json"}])}, "shape.json"),
        ({"every_case": [{"json_schema": "shape.json"}]}, "shape.json"),
        ({"cases": cases("a", checks=[{"python": "check.py:fine"}])}, "check.py"),
    ],
)
def test_among_many_suites_every_way_to_read_a_file_is_still_seen(project, keys, changed):
    files = {
        "more": "[{id: m, input: m}]\n",
        "index.yaml": "[{id: m, input: m, vars: {policy: 'file://policy'}}]\n",
        "policy": "No refunds.\n",
        "shape.json": '{"required": ["a"]}\n',
        "check.py": "def fine(answer, variables): return True\n",
        "prompt.md": "Help. {policy}\n",
    }
    suite = suite_text(**{"cases": cases("a"), "vars": {"policy": "None."}, "pass_rule": {"runs": 1}, **keys})
    project.commit({**MANY, **files, SUITE: suite})
    project.write({"README.md": "Unrelated."})
    assert project.run().result["suites"] == []
    project.write({changed: files[changed] + "\n"})
    assert project.run().suite["name"] == "support"
