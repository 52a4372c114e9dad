"""A file that a check in the user's own code reads is part of that check."""

import pytest

from prompttest.repo.trees import DiskTree
from prompttest.suite.loader import load_suite
from tests.apps.applications import BARE, commit_app
from tests.apps.test_applications import needs_node
from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

pytestmark = pytest.mark.usefixtures("no_waiting")
FILES = {
    "prompt.md": OLD_PROMPT,
    "banned.txt": "refund",
    "checks.py": """def clean(answer, variables):
    return open(variables.get("list", "banned.txt")).read() not in answer
""",
    "checks.mjs": """import { readFile } from "node:fs/promises";
import "./helper.cjs";
const list = new URL("banned.txt", import.meta.url);
export const clean = async (output) => !output.includes(await readFile(list));
""",
    "helper.cjs": "",
}
IN_PYTHON = {"python": "checks.py:clean"}
CHECKS = [IN_PYTHON, pytest.param({"javascript": "checks.mjs:clean"}, marks=needs_node)]


def suite_with(check, **keys):
    return suite_text(cases("a"), every_case=[check], pass_rule=BARE, **keys)


@pytest.mark.parametrize("check", CHECKS)
def test_a_file_that_a_check_opens_must_be_listed_and_its_edit_needs_acceptance(project, check):
    (function,) = check.values()
    project.commit({**FILES, SUITE: suite_with(check)})
    project.write({"prompt.md": NEW_PROMPT})
    assert project.run().findings == [
        f"The check {function} opened banned.txt, which the suite does not watch; "
        f"add to {SUITE}: depends_on: [banned.txt]"
    ]

    project.write({SUITE: suite_with(check, depends_on=["banned.txt"])})
    assert project.run().verdict == "pass"
    project.commit({})
    project.write({"prompt.md": OLD_PROMPT})
    assert project.run().verdict == "pass"

    project.write({"prompt.md": NEW_PROMPT, "banned.txt": "voucher"})
    ran = project.run()
    (finding,) = ran.findings
    assert ran.verdict == "needs_acceptance" and finding.endswith(f"{function} edited: a")


@pytest.mark.parametrize("check", CHECKS)
def test_in_an_applications_suite_only_an_edit_of_what_the_check_opens_needs_acceptance(project, check):
    (function,) = check.values()
    files = {**FILES, "app.py": "def answer(request): return open('prompt.md').read()"}
    commit_app(project, files, every_case=[check], depends_on=["prompt.md", "banned.txt"])
    project.write({"prompt.md": NEW_PROMPT})
    assert project.run().verdict == "pass"

    project.write({"prompt.md": "Have a refund.", "banned.txt": "voucher"})
    assert project.run().findings == [f"Check {function} edited: it reads banned.txt"]


def test_a_check_may_read_the_prompt_and_a_listed_folder_may_hold_it(project):
    suite = suite_with(IN_PYTHON, depends_on=["./"], vars={"list": "prompt.md"})
    project.commit({**FILES, SUITE: suite})
    project.write({"prompt.md": NEW_PROMPT, SUITE: f"{suite}# A comment.\n"})
    assert project.run().verdict == "pass"


def test_suites_that_share_a_check_each_list_their_own_file(project):
    suites = {
        f"{name}.prompttest.yaml": suite_with(
            IN_PYTHON, depends_on=[f"{name}.txt"], vars={"list": f"{name}.txt"}
        )
        for name in ("banned", "rude")
    }
    project.commit({**FILES, **suites, "rude.txt": "fool"})
    assert project.run("--all").verdict == "pass"


def test_a_file_that_is_listed_later_gives_the_earlier_checks_the_same_id(project):
    def test_set_id(later=(), **keys):
        project.write({**FILES, SUITE: suite_with(IN_PYTHON, **keys)})
        return load_suite(DiskTree(project.root), SUITE, "", later_check_data=later).validated().test_set_id

    assert test_set_id(["banned.txt", "new.txt"]) == test_set_id(depends_on=["banned.txt"]) != test_set_id()


@pytest.mark.parametrize("check", [{"contains": "ok"}, {"javascript": "output.length > 1"}])
def test_depends_on_is_refused_where_no_code_could_read_the_files(project, check):
    project.commit({**FILES, SUITE: suite_with(check, depends_on=["banned.txt"])})
    ran = project.cli("check")
    assert ran.code == 2 and "or for checks in a Python or JavaScript file" in ran.output


def test_deleting_a_file_from_a_folder_that_a_check_reads_needs_acceptance(project):
    check = """import glob
def clean(answer, variables):
    return all(open(file).read() not in answer for file in glob.glob("no/*"))
"""
    files = {**FILES, "app.py": "def answer(request): return open('prompt.md').read()", "checks.py": check}
    files |= {"no/a.txt": "refund", "no/b.txt": "fool"}
    commit_app(project, files, every_case=[IN_PYTHON], depends_on=["prompt.md", "no/"])
    project.write({"prompt.md": "Have a refund.", "no/a.txt": None})
    assert project.run().findings == ["Check checks.py:clean edited: it reads no/a.txt"]


def test_a_check_may_open_a_file_that_the_prompt_includes(project):
    suite = suite_with(IN_PYTHON, template="jinja", vars={"list": "tone.md"})
    project.commit({**FILES, "prompt.md": 'Hi. {% include "tone.md" %}', "tone.md": "Be nice.", SUITE: suite})
    project.write({"tone.md": "Be kind."})
    assert project.run().verdict == "pass"


def test_a_suite_may_be_renamed_while_its_checks_data_is_listed(project):
    project.commit({**FILES, SUITE: suite_with(IN_PYTHON)})
    project.write({SUITE: None, "help.prompttest.yaml": suite_with(IN_PYTHON, depends_on=["banned.txt"])})
    assert project.run().verdict == "pass"
