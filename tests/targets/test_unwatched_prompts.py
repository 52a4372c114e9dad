"""A prompt file that `depends_on` leaves out is found by the text that the application sends."""

import json
import sys
import textwrap

import pytest

from tests.support.project import SUITE, cases
from tests.targets.applications import commit_app, edit, python_app

pytestmark = pytest.mark.usefixtures("no_waiting")

PROMPT = """You answer the customers of a shop in {city}, in their own language.
Name the order in every reply, and never promise a refund.
If you do not know where a parcel is, say so and offer to find out.
"""
OTHER_TEXT = "".join(f"Step {n} of the installation is described on this line.\n" for n in range(20))
COMMAND = {"model": {"provider": "command", "name": f"{sys.executable} app.py"}, "depends_on": ["app.py"]}


def commit_command(project, system, files, **keys):
    """`system` is the Python expression that gives the system prompt."""
    source = python_app(f"return ask(q, {system}.replace('{{city}}', 'Oslo'))")
    source += "print(answer(json.loads(input())))"
    commit_app(project, {"app.py": source, **files}, ids="ab", **COMMAND | keys)


@pytest.mark.parametrize("head", [(), ("--head", "HEAD")])
def test_once_the_named_file_is_listed_its_edit_is_tested(project, head):
    commit_command(project, "open('text/system.md').read()", {"text/system.md": PROMPT})
    ran = project.run("--all", *head)
    assert (ran.code, ran.verdict) == (1, "needs_acceptance")
    assert ran.findings == [
        "The application sent the text of text/system.md, which the suite does not watch; "
        f"add to {SUITE}: depends_on: [text/system.md]"
    ]
    edit(project, SUITE, "- app.py\n", "- app.py\n- text/system.md\n")
    project.commit({})
    edit(project, "text/system.md", "never", "always")
    ran = project.run()
    assert ran.verdict == "pass" and "always promise" in ran.suite["prompt_diff"]


@pytest.mark.parametrize(
    ("name", "content", "system"),
    [
        ("p.json", json.dumps({"system": PROMPT}), "json.load(open('p.json'))['system']"),
        ("p.txt", PROMPT.replace("\n", "\r\n"), "open('p.txt').read()"),
        ("p.txt", textwrap.fill(PROMPT, 60), "' '.join(open('p.txt').read().split())"),
        (
            "p.txt",
            "あなたは店のサポート担当です。返金は決して約束せず、注文番号を必ず書いてください。",
            "open('p.txt').read()",
        ),
    ],
    ids=["json", "crlf", "wrapped", "japanese"],
)
def test_a_prompt_file_is_found_however_it_is_saved(project, name, content, system):
    commit_command(project, system, {name: content})
    assert f"depends_on: [{name}]" in project.run("--all").findings[0]


def test_a_prompt_that_moves_out_of_the_code_into_a_new_file_is_found(project):
    commit_command(project, repr(PROMPT), {})
    project.write({"system.md": PROMPT})
    edit(project, "app.py", repr(PROMPT), "open('system.md').read()")
    assert "depends_on: [system.md]" in project.run().findings[0]


def test_copies_of_a_watched_prompt_are_no_finding(project):
    filled = PROMPT.replace("{city}", "Oslo")
    copies = {"docs/prompt.md": PROMPT, "tests/snapshot.txt": filled, "README.md": OTHER_TEXT + filled}
    commit_command(project, repr(PROMPT), copies)
    assert project.run("--all").verdict == "pass"


def test_a_page_that_quotes_the_prompt_is_not_named_with_it(project):
    files = {"system.md": PROMPT, "README.md": OTHER_TEXT + PROMPT}
    commit_command(project, "open('system.md').read()", files)
    assert "depends_on: [system.md]" in project.run("--all").findings[0]


def test_text_that_the_suite_hands_over_is_no_finding(project):
    files = {"policy.md": PROMPT, "cases.txt": OTHER_TEXT}
    listed = cases("a", input=OTHER_TEXT, vars={"policy": "file://policy.md"})
    commit_command(project, "('Policy: ' + ' '.join(request['vars']['policy'].split()))", files, cases=listed)
    ran = project.run("--all")
    assert (ran.verdict, ran.findings) == ("pass", [])


def test_a_snapshot_of_a_prompt_that_the_code_joins_from_short_lines_is_no_finding(project):
    lines = textwrap.wrap(PROMPT, 30)
    commit_command(project, f"' '.join({json.dumps(lines, indent=1)})", {"snapshot.txt": " ".join(lines)})
    assert project.run("--all").verdict == "pass"


def test_a_search_that_fails_is_no_pass(project):
    commit_command(project, "open('system.md').read()", {"system.md": PROMPT})
    project.git("config", "grep.threads", "-1")
    ran = project.run("--all")
    assert ran.code == 3 and "git grep failed" in ran.output
