"""A check in the user's code runs in both its forms. An edit of its modules or data is an edit of it."""

import pytest

from tests.apps.applications import BARE, needs_node
from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text
from tests.support.suites import load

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
IN_PYTHON = {"python": "checks.py:clean", "depends_on": "*.txt"}
CHECKS = [
    IN_PYTHON,
    pytest.param({"javascript": "checks.mjs:clean", "depends_on": "*.txt"}, marks=needs_node),
]
UNLISTED = {"python": "checks.py:clean"}
CRITICAL = cases("a", critical=["a"])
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


def test_a_prompts_own_depends_on_serves_all_its_checks(project, model):
    model.script = lambda asked: "Have a refund." if asked.input == "a" else "ok"
    commit(project, UNLISTED, depends_on=["banned.txt"], cases=cases("a", "b"), pass_rule=None)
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
    lost = "Check python: checks.py:clean now passes 1 answer that its accepted form fails: a"
    assert lost in project.run().findings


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


def edited_in(path):
    return [f"Check python: checks.py:clean of a critical case edited in {path}: a"]


@pytest.mark.parametrize("edit", [OTHER_DATA, {"rules.py": "LIST = './banned.txt'"}])
def test_an_edit_that_no_answer_shows_is_listed_and_needs_acceptance_for_a_critical_case(project, edit):
    commit(project)
    project.write(edit)
    ran = project.run()
    assert ran.code == 0 and "The edit of 1 check (python: checks.py:clean)" in ran.suite["notes"][-1]
    commit(project, cases=CRITICAL)
    project.write(edit)
    assert project.run().findings == edited_in(*edit)


def test_a_comment_in_a_module_and_a_newly_listed_file_need_none(project):
    commit(project, UNLISTED, cases=CRITICAL)
    suite = suite_text(cases=CRITICAL, every_case=[IN_PYTHON], pass_rule=BARE)
    project.write({SUITE: suite, "rules.py": "# A comment.\n" + FILES["rules.py"]})
    ran = project.run()
    assert (ran.verdict, ran.findings) == ("pass", [])


@pytest.mark.parametrize(
    ("check", "files"),
    [
        (UNLISTED, {}),
        pytest.param({"javascript": "checks.mjs:clean"}, {"package.json": "{}"}, marks=needs_node),
        # It reads once, as it loads, and would pass everything if the file were not there.
        (
            UNLISTED,
            {
                "checks.py": "import glob\nWORDS = [open(name).read() for name in glob.glob('*.txt')]\n"
                "def clean(answer, variables):\n    return answer not in WORDS\n"
            },
        ),
    ],
)
def test_a_check_that_reads_an_unlisted_file_says_how_to_list_it(project, check, files):
    commit(project, check, files)
    project.write({"prompt.md": NEW_PROMPT})
    ran = project.run()
    assert ran.verdict == "undecided" and "add depends_on: [banned.txt] to the check" in ran.output


def test_a_check_may_read_the_prompt_without_becoming_part_of_it(project):
    check = "def clean(answer, variables):\n    return open('prompt.md').read() not in answer\n"
    commit(project, UNLISTED, {"checks.py": check}, cases=CRITICAL)
    project.write({"prompt.md": NEW_PROMPT})
    assert project.run().code == 0


@pytest.mark.parametrize("named", [APPLICATION["model"], {"provider": "command", "name": "python3 app.py"}])
def test_the_application_that_a_check_imports_is_no_part_of_the_check(project, named):
    app = {
        "app.py": "from shop.reply import TEXT\ndef answer(request):\n    return TEXT\nprint(TEXT)\n",
        "shop/__init__.py": "",
        "shop/reply.py": "TEXT = open('prompt.md').read()",
        "checks.py": "import shop.reply\n" + FILES["checks.py"],
    }
    commit(project, files=app, cases=CRITICAL, prompt=None, model={**named, "record": False})
    project.write({"prompt.md": "Fine.", "shop/reply.py": app["shop/reply.py"] + " + '!'"})
    ran = project.run()
    assert (ran.code, ran.findings) == (0, [])
    project.write(OTHER_DATA)
    assert project.run().findings == edited_in("banned.txt")


def test_what_the_runtime_or_the_suite_reads_need_not_be_listed(project):
    paths = ["cases.jsonl", "__pycache__/rules.pyc", "env/lib/site-packages/a.py", "shop.egg-info/PKG-INFO"]
    check = f"def clean(answer, variables):\n    return all(open(path).read() for path in {paths})\n"
    files = {**dict.fromkeys(paths, '{"input": "a"}'), "checks.py": check}
    commit(project, UNLISTED, files, cases="cases.jsonl")
    project.write({"prompt.md": NEW_PROMPT})
    assert project.run().findings == []


def test_a_package_on_the_way_to_a_module_is_judged_only_by_running_it(project, model):
    model.script = lambda asked: "Have a refund." if "NEW" in asked.system else "ok"
    files = {
        "checks.py": FILES["checks.py"].replace("from rules", "from shop.rules"),
        "shop/rules.py": FILES["rules.py"],
        "shop/__init__.py": "VERSION = 1",
    }
    commit(project, files=files, cases=CRITICAL)
    project.write({"shop/__init__.py": "VERSION = 2"})
    assert project.run().findings == []
    loosened = "from . import rules\nrules.LIST = 'rules.py'"
    project.write({"shop/__init__.py": loosened, "prompt.md": NEW_PROMPT})
    assert project.run().outcomes == {"a": "regressed"}


def test_a_listed_file_must_exist(project, model):
    commit(project, {**UNLISTED, "depends_on": "baned.txt"})
    ran = project.run("--all")
    assert (ran.code, model.calls) == (2, []) and "baned.txt does not exist" in ran.output


def test_accepting_one_edit_does_not_accept_the_next(project):
    commit(project, cases=CRITICAL)
    seen = []
    for files in ({"banned.txt": "voucher"}, {"README.md": "Unrelated."}, {"banned.txt": "coupons"}):
        project.write(files)
        seen.append(project.run().result["behaviour"])
    assert seen[0] == seen[1] != seen[2]


@pytest.mark.parametrize(("service", "files"), [("rules.py", set()), ("./", {"rules.py"})])
def test_an_endpoints_files_are_no_part_of_a_check_unless_they_hold_the_check_too(service, files):
    model = {"provider": "endpoint", "name": "desk"}
    suite = suite_text(cases=CRITICAL, every_case=[UNLISTED], model=model, depends_on=[service])
    (code,) = load(suite, FILES).cases[0].checks[0].evaluator.own_code
    assert code.files == files
