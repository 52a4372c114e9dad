"""A check in the user's own code runs in both its forms, each with its own version's modules and data."""

import pytest

from tests.apps.applications import BARE, needs_node
from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

pytestmark = pytest.mark.usefixtures("no_waiting")
FILES = {
    "prompt.md": OLD_PROMPT,
    "banned.txt": "refund",
    "checks.py": """from rules import LIST
def clean(answer, variables):
    return open(LIST).read() not in answer
""",
    "rules.py": "LIST = 'banned.txt'",
    "checks.mjs": """import { readFile } from "node:fs/promises";
import { LIST } from "./rules.mjs";
export const clean = async (output) => !output.includes(await readFile(new URL(LIST, import.meta.url)));
""",
    "rules.mjs": "export const LIST = 'banned.txt';",
}
OTHER_DATA = {"banned.txt": "voucher"}
OTHER_MODULE = {
    "other.txt": "voucher",
    **{name: FILES[name].replace("banned", "other") for name in ("rules.py", "rules.mjs")},
}
IN_PYTHON = {"python": "checks.py:clean"}
CHECKS = [IN_PYTHON, pytest.param({"javascript": "checks.mjs:clean"}, marks=needs_node)]
APPLICATION = {"prompt": None, "model": {"provider": "python", "name": "app.py:answer"}}


def commit(project, check=IN_PYTHON, files=(), **keys):
    keys = {"cases": cases("a"), "every_case": [check], "pass_rule": BARE, **keys}
    project.commit({**FILES, SUITE: suite_text(**keys), **dict(files)})


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("edit", [OTHER_DATA, OTHER_MODULE])
def test_an_edit_of_what_a_check_reads_is_red_only_when_it_hides_a_regression(project, model, check, edit):
    model.script = lambda asked: "Have a refund." if "NEW" in asked.system else "ok"
    commit(project, check)
    project.write({"prompt.md": "Be brief.", **edit})
    assert project.run().findings == []
    project.write({"prompt.md": NEW_PROMPT})
    ran = project.run()
    assert (ran.verdict, ran.outcomes) == ("needs_acceptance", {"a": "regressed"})


def test_only_a_listed_file_runs_a_prompts_suite_by_itself(project, model):
    model.script = lambda asked: "Have a refund." if asked.input == "a" else "ok"
    commit(project, depends_on=["banned.txt"], cases=cases("a", "b"), pass_rule=None)
    project.write({"README.md": "Unrelated."})
    assert (project.run().code, model.calls) == (0, [])
    project.write(OTHER_DATA)
    assert project.run().findings == [
        "Check python: checks.py:clean now passes 5 answers that its accepted form fails: a"
    ]


def test_a_critical_case_may_not_lose_a_single_failure(project, model):
    model.script = lambda asked: "Have a refund." if "NEW" in asked.system and not asked.repeat else "ok"
    commit(project, cases=cases("a", critical=["a"]), pass_rule=None)
    project.write({"prompt.md": NEW_PROMPT, **OTHER_DATA})
    assert project.run().findings == [
        "Check python: checks.py:clean now passes 1 answer that its accepted form fails: a"
    ]


def test_the_repair_of_a_check_that_crashes_can_be_accepted(project):
    commit(project, files={"rules.py": "LIST = 'gone.txt'"})
    project.write({"prompt.md": NEW_PROMPT, "rules.py": FILES["rules.py"]})
    ran = project.run()
    (finding,) = ran.findings
    assert ran.verdict == "needs_acceptance" and finding.startswith(
        "The accepted form of a can no longer run"
    )


def test_an_application_runs_once_for_both_forms(project):
    log = project.scratch / "runs.txt"
    app = f"""def answer(request):
    with open({str(log)!r}, "a") as log:
        log.write("x")
    return open("prompt.md").read()
"""
    commit(project, files={"app.py": app}, **APPLICATION)
    project.write({"prompt.md": "Have a refund.", **OTHER_DATA})
    assert project.run().outcomes == {"a": "regressed"}
    assert log.read_text() == "xx"
