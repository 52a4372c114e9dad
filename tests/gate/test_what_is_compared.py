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


SHOP = "You answer the customers of a shop. Name the order in every reply.\n"
BLOG = "Write a witty answer to this comment on our blog, without emoji.\n"


def in_folder(folder, prompt):
    """A `prompt` of None removes the files."""
    return {f"{folder}/prompt.md": prompt, f"{folder}/reply.prompttest.yaml": prompt and BASE[SUITE]}


@pytest.mark.parametrize(("shop", "blog"), [("a", "z"), ("z", "a")])
def test_suites_that_are_renamed_together_keep_their_own_baselines(project, model, shop, blog):
    model.script = lambda asked: "ok" if "Name the order" in asked.system else "no"
    project.commit(in_folder("shop", SHOP) | in_folder("blog", BLOG))
    project.write(in_folder("shop", None) | in_folder("blog", None))
    project.write(in_folder(shop, SHOP.replace("Name", "Omit")) | in_folder(blog, BLOG + "Name the order.\n"))
    ran = project.run()
    outcomes = {suite["name"]: suite["cases"][0]["outcome"] for suite in ran.result["suites"]}
    assert outcomes == {f"{shop}/reply": "regressed", f"{blog}/reply": "fixed"}
    assert f"shop/reply.prompttest.yaml is now {shop}/reply.prompttest.yaml" in ran.output
    assert ran.result["findings"] == []


def test_an_unrelated_suite_from_the_same_pattern_does_not_hide_a_removal(project):
    project.commit(in_folder("blog", BLOG))
    project.write(in_folder("blog", None) | in_folder("shop", SHOP))
    ran = project.run()
    assert (ran.code, ran.findings) == (1, ["Suite reply was removed (blog/reply.prompttest.yaml)"])


def test_a_moved_suite_whose_prompt_only_grew_is_not_removed(project):
    project.commit(in_folder("shop", "Help customers.\n"))
    project.write(in_folder("shop", None) | in_folder("store", f"Help customers.\n{BLOG}"))
    assert project.run().verdict == "pass"


def start_merge(project, ours, theirs):
    project.commit({**BASE, "README.md": "Old.\n"})
    project.git("checkout", "-qb", "feature")
    project.commit(ours)
    project.git("checkout", "-q", "main")
    project.commit(theirs)
    project.git("checkout", "-q", "feature")
    # The helper asserts that git succeeds.
    with pytest.raises(AssertionError):
        project.git("merge", "main")
    assert project.git("ls-files", "--unmerged")


def test_during_a_merge_the_base_branchs_edits_are_not_the_change(project, model):
    start_merge(project, {"README.md": "Ours.\n"}, {"README.md": "Theirs.\n", "prompt.md": NEW_PROMPT})
    ran = project.run("--base", "main")
    assert (ran.code, ran.result["suites"], model.calls) == (0, [], [])


def test_an_unresolved_conflict_is_an_error_and_a_quoted_one_is_not(project, model):
    start_merge(project, {"prompt.md": OLD_PROMPT + "Ours.\n"}, {"prompt.md": OLD_PROMPT + "Theirs.\n"})
    ran = project.run("--base", "main")
    assert (ran.code, model.calls) == (2, [])
    assert "prompt.md:2: the file has an unresolved merge conflict" in ran.output
    project.git("add", "prompt.md")
    assert project.run("--base", "main").code == 0


def test_conflict_markers_in_a_suite_are_named(project):
    project.commit(BASE)
    project.write({SUITE: f"<<<<<<< HEAD\nreason: a\n=======\nreason: b\n>>>>>>> main\n{BASE[SUITE]}"})
    assert f"{SUITE}:1: not valid YAML: it has a merge conflict's markers" in project.run().output


@pytest.mark.parametrize(
    "glob", ["./texts/*.md", "texts/", "texts", "/texts/**", "t*/", "texts\\new.md", "."]
)
def test_prompts_may_be_spelled_as_paths_usually_are(project, glob):
    project.commit(BASE)
    project.write({"texts/new.md": "Be brief.\n"})
    assert project.run("--prompts", glob).findings == [
        "The prompt file texts/new.md changed, and no suite reads it"
    ]


@pytest.mark.parametrize("slip", ["src/text/*.md", "src/Texts/", "texts/**"])
def test_a_slip_in_prompts_is_an_error(project, slip):
    project.commit({**BASE, "src/texts/en/a.md": "Be brief.\n"})
    ran = project.run("--all", "--prompts", slip)
    assert ran.code == 2 and "did you mean src/texts?" in ran.output


def test_an_empty_entry_in_prompts_names_nothing(project):
    project.commit(BASE)
    project.write({"README.md": "Hello."})
    assert project.run("--prompts", "").verdict == "pass"


def test_prompts_may_name_a_folder_that_is_gone_or_yet_to_come(project):
    project.commit({**BASE, "texts/old.md": "Be brief.\n", "text/a.md": "", "prompttest/a.md": ""})
    project.write({"texts/old.md": None})
    assert project.run("--prompts", "texts/*.md", "--prompts", "prompts/**", "--prompts", "**/*.x").code == 0


@pytest.mark.parametrize("name", ["prompt.md", SUITE, "more.yaml"])
@pytest.mark.parametrize(
    "command", [("run", "--all"), ("coverage",), ("compare", "--model", "openai/gpt-6.2-sol")]
)
def test_a_report_never_replaces_a_file_under_test(project, model, command, name):
    files = {**BASE, SUITE: suite_text(["more.yaml"]), "more.yaml": "[{id: m, input: m}]\n"}
    project.commit(files)
    ran = project.cli(command[0], "support", *command[1:], "--html", name)
    assert (ran.code, model.calls, (project.root / name).read_text()) == (2, [], files[name])
    assert f"the report would replace {name}" in ran.output


def test_the_report_says_that_the_baseline_gets_an_edited_variable_too(project):
    project.commit({"prompt.md": "Help. {rule}", SUITE: suite_text(cases("a"), vars={"rule": "Be kind."})})
    project.write({SUITE: suite_text(cases("a"), vars={"rule": "Be rude."})})
    ran = project.run()
    assert ran.code == 0 and "Both versions ran with the new value of rule" in ran.output


@pytest.mark.parametrize("glob", ["apps/*/[locale]/texts", "apps/web/[locale]/texts/", "apps/**/texts"])
def test_prompts_may_name_a_folder_behind_a_glob_or_brackets(project, glob):
    project.commit(BASE)
    project.write({"apps/web/[locale]/texts/new.md": "Be brief.\n"})
    assert project.run("--prompts", glob).verdict == "needs_acceptance"


def test_a_report_replaces_an_earlier_one_but_no_file_of_an_unaffected_suite(project):
    project.commit(BASE)
    project.write({"report.md": "An earlier report."})
    assert project.run("--markdown", "report.md").code == 0
    assert project.run("--markdown", "prompt.md").code == 2
    assert (project.root / "prompt.md").read_text() == OLD_PROMPT
