"""The manual's examples run, its references are current, and its links lead somewhere."""

import ast
import re
import shlex

import click
import pytest
import yaml

import prompttest.checks.kinds
from prompttest.cli import main
from prompttest.models import providers
from tests.conftest import assert_current
from tests.support.project import OLD_PROMPT, ROOT, SUITE, cases, suite_text
from tests.support.server import Reply
from tests.support.suites import examples

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def text_of(path):
    return path.read_text(encoding="utf-8")


def test_the_reference_is_current():
    root = click.Context(main, info_name="prompttest", terminal_width=100, **main.context_settings)
    parts = ["# Commands and inputs", "`make golden` generates this page.", "## The action"]
    action = yaml.safe_load(text_of(ROOT / "action.yml"))
    rows = ["| Input | Default | Meaning |", "|---|---|---|"]
    for name, about in action["inputs"].items():
        default = f"`{about['default']}`" if about.get("default") else ""
        rows.append(f"| `{name}` | {default} | {about['description']} |")
    rows += ["", "| Output | Meaning |", "|---|---|"]
    rows += [f"| `{name}` | {about['description']} |" for name, about in action["outputs"].items()]
    parts += ["\n".join(rows), "## prompttest", f"```text\n{main.get_help(root)}\n```"]
    calling = ["cache-dir", "no-cache", "concurrency", "max-calls", "timeout-seconds", "header"]
    pages = []
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        usage = command.get_help(click.Context(command, info_name=name, parent=root))
        # Every command has these, and click spells --help as the first test that ran the command did.
        usage = re.sub(r"\n +((-h, )?--help|--verbose) .*", "", usage).removesuffix("\n\nOptions:")
        entries = [re.search(rf"\n  --{option} .*(\n   .*)*", usage) for option in calling]
        if all(entries):
            if name == "run":
                shared = "".join(entry[0] for entry in entries)
            for entry in entries:
                usage = usage.replace(entry[0], "")
            usage += "\n  and the options for calls"
        pages += [f"## prompttest {name}", f"```text\n{usage}\n```"]
    verbose = (
        "Every command takes `--verbose`, which logs calls, retries, pacing and cache hits to standard error."
    )
    parts += [verbose, "## The options for calls", f"```text{shared}\n```", *pages]
    assert_current(ROOT / "docs/reference.md", "\n\n".join(parts) + "\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", text_of(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert {page.name for page in ROOT.glob("docs/*.md")} == set(
        re.findall(r"docs/([\w-]+\.md)", text_of(ROOT / "README.md"))
    )


def test_every_command_shown_parses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = [
        line
        for page in PAGES
        for line in re.findall(r"^prompttest (?![A-Z\[])([^#\n]*)", text_of(page), re.MULTILINE)
    ]
    assert len(shown) > 5
    for line in shown:
        name, *words = shlex.split(line)
        for word in words:
            if re.fullmatch(r"[\w-]+\.[\w.]+", word):
                (tmp_path / word).touch()
        main.get_command(None, name).make_context(name, words)


def test_troubleshooting_quotes_real_messages():
    trees = (ast.parse(text_of(file)) for file in (ROOT / "prompttest").rglob("*.py"))
    strings = "\n".join(
        str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)
    )
    headings = re.findall(r"^### `(.*)`", text_of(ROOT / "docs/troubleshooting.md"), re.MULTILINE)
    assert headings and [heading for heading in headings if heading not in strings] == []


def test_the_readmes_suite_catches_a_regression(project, model):
    files = examples("../README.md")
    assert files.pop(".github/workflows/prompttest.yml") == text_of(ROOT / "examples/workflows/least.yml")
    project.commit(files)
    project.write({"support-reply.md": "You answer for a kitchenware shop.\n"})
    model.script = lambda asked: (
        "Ihre Bestellung 4476 ist unterwegs und kommt morgen an."
        if "Bestellung" in asked.input
        else f"I am sorry to hear that{' about order 5521' if 'order number' in asked.system else ''}."
    )
    ran = project.run()
    assert (ran.verdict, ran.outcomes) == (
        "blocked",
        {"late-order": "unchanged_pass", "broken-kettle": "regressed"},
    )


def contributed(path):
    names = {}
    exec(examples("../CONTRIBUTING.md")[path], names)
    return names


def test_a_new_check_is_the_one_file_that_contributing_shows(project, model, monkeypatch):
    monkeypatch.setitem(
        prompttest.checks.kinds.KINDS,
        "max_lines",
        contributed("prompttest/checks/lines.py")["KINDS"]["max_lines"],
    )
    model.script = lambda asked: "one\ntwo" if "NEW" in asked.system else "one"
    project.change_prompt(cases("a"), every_case=[{"max_lines": 1}])
    assert "has 2 lines; at most 1 are wanted" in project.run().output


def test_a_new_provider_is_the_one_file_that_contributing_shows(project, model, monkeypatch):
    dialect = contributed("prompttest/models/providers/acme.py")["DIALECT"]
    monkeypatch.setitem(
        providers.PROVIDERS, "acme", providers.Provider(lambda env: model.url, lambda model: dialect)
    )
    model.respond = lambda received: Reply(body={"text": f"ok from {received.path}"})
    project.write(
        {"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a"), model={"provider": "acme", "name": "one"})}
    )
    assert project.run().cases["a"]["candidate"]["answers"][0]["text"] == "ok from /generate"


def test_the_examples_of_own_code_run(project):
    page, files = text_of(ROOT / "docs/applications.md"), examples("applications.md")
    check, checks = re.findall(r"^```(?:yaml|python)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[-2:]
    files["app.prompttest.yaml"] += f"{check}vars: {{name: Sam}}\n"
    project.commit(
        {**files, "checks.py": checks, "shop.py": "def reply_to(question):\n    return 'Sam: 4476'\n"}
    )
    project.write({"shop.py": "def reply_to(question):\n    return '4476'\n"})
    ran = project.run()
    assert ran.outcomes == {"late-order": "regressed"}
    assert "the name is missing" in ran.output
