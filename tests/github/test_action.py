"""The main paths, through entrypoint.py as a process. With PROMPTTEST_ENTRY_COMMAND, through the image."""

import json

from tests.support.github_site import GOOD, LABEL, REGRESSED, prompt, suite
from tests.support.project import SUITE, cases

pytest_plugins = ["tests.support.github_site"]


def test_a_regression_is_red_and_a_fixing_commit_rewrites_the_comment_to_green(site):
    pull = site.open(REGRESSED)
    site.push({"README.md": "Main has moved on.\n"})
    red = pull.run(own_process=True, inputs={"json": "out/result.json"})
    assert (red.code, red.verdict, pull.check) == (1, "needs_acceptance", "failure")
    assert pull.comment.startswith("<!-- prompttest -->")
    for text in (pull.comment, red.summary, red.outputs["report"]):
        assert "1 case regressed" in text and "`refund`" in text and LABEL in text
    assert json.loads((red.workspace / "out/result.json").read_bytes())["base"] == site.branches["main"]
    # The runner has to be able to delete what root wrote.
    written = [*red.workspace.rglob("*"), *red.workspace.with_name("temp").rglob("*")]
    assert {path.lstat().st_uid for path in written} == {red.workspace.stat().st_uid}

    green = site.run(pull.push(GOOD), own_process=True)
    assert (green.code, green.verdict, pull.check) == (0, "pass", "success")
    assert "Pass" in pull.comment and "regressed" not in pull.comment and len(pull.comments) == 1


def test_the_label_accepts_and_the_merge_is_tagged(site):
    pull = site.open(REGRESSED)
    pull.run()
    accepted = site.run(pull.label(), own_process=True)
    assert (accepted.code, accepted.verdict, accepted.model_calls) == (0, "accepted", 0)
    assert pull.check == "success" and "`wren` accepted" in pull.comment
    assert site.run(pull.enqueue(), own_process=True).verdict == "accepted"
    permissions = {"contents": "write", "pull-requests": "read"}
    merged = site.run(pull.land(), inputs={"tag": "true"}, permissions=permissions, own_process=True)
    assert merged.code == 0 and "Tagged `prompt/support/" in merged.summary


def test_no_suite_affected_is_green_with_no_call_and_no_comment(site):
    # The working directory is the checkout, so these would be imported if it were on the path.
    shadows = dict.fromkeys(
        ("yaml.py", "prompttest/__init__.py", "sitecustomize.py"), "raise SystemExit(9)\n"
    )
    pull = site.open(shadows)
    ran = pull.run(own_process=True)
    assert (ran.code, ran.verdict, ran.model_calls, pull.check, pull.comment) == (
        0,
        "pass",
        0,
        "success",
        None,
    )


def test_every_library_that_a_check_needs_is_there(site):
    checks = [
        {"regex": "order"},
        "language_is_en",
        {"json_schema": {"type": "object"}},
        {"json_value": {"path": "n", "equals": 1}},
    ]
    files = {
        SUITE: suite(cases=cases("a", "b", checks=checks), every_case=None, template="jinja", pass_rule=None)
    }
    site.push(files)
    reply = json.dumps({"n": 1, "text": "Your order left our warehouse today and should be with you soon."})
    site.model.script = lambda asked: "Non." if "breaks" in asked.system and asked.input == "a" else reply
    reports = {name: f"report.{name}" for name in ("json", "markdown", "html", "junit")}
    ran = site.open(prompt("breaks")).run(own_process=True, inputs=reports)
    assert ran.verdict == "needs_acceptance" and "| 2 → 1 |" in ran.summary
    assert all((ran.workspace / path).stat().st_size for path in reports.values())


def test_allowed_code_runs_and_never_sees_the_token(site):
    function = "import os\ndef check(answer, variables):\n    return 'INPUT_GITHUB-TOKEN' not in os.environ\n"
    site.push({"rules.py": function, SUITE: suite(every_case=[{"python": "rules.py:check"}])})
    pull = site.open(GOOD)
    refused = pull.run()
    assert (refused.code, refused.model_calls) == (2, 0) and "allow-code: true" in refused.summary
    assert pull.run(inputs={"allow-code": "true"}, own_process=True).verdict == "pass"
