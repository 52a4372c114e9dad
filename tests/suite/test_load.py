import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

import prompttest
from tests.support.suites import HEAD, ROOT, examples, load, refusal, sent, write

FILES = examples("suites.md")
PATH = "support-reply.prompttest.yaml"


@pytest.fixture
def root(tmp_path, monkeypatch):
    write(tmp_path, {f"prompts/{path}": text for path, text in FILES.items()})
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_an_application_gets_what_the_gate_tested(root):
    suite, prompt = load(FILES[PATH], FILES, PATH), prompttest.load("support-reply")
    messages = prompt.messages(suite.cases[0].turns[0]["content"], order_status="shipped")
    assert [(message["role"], message["content"]) for message in messages] == sent(suite)
    assert (prompt.id, prompt.version, prompt.provider) == (suite.configuration.id, "v4", "openai")
    assert (prompt.model, prompt.params) == ("gpt-6-luna", {"reasoning_effort": "low"})


def test_the_documented_call_runs(root):
    names = {}
    exec(examples("prompts.md")["app.py"], names)
    assert names["request"]["messages"][-1] == {"role": "user", "content": "Where is my order?"}


def test_a_deployment_needs_neither_git_nor_the_cases(root):
    (root / "prompts/more-cases.csv").unlink()
    assert prompttest.load(f"prompts/{PATH}", root).name == "support-reply"


def test_the_repository_is_found_from_a_folder_inside_it(root, monkeypatch):
    write(root, {".git/HEAD": "", "app/main.py": ""})
    monkeypatch.chdir(root / "app")
    assert prompttest.load("support-reply").version == "v4"


def test_mistakes_raise_input_error(root):
    assert 'did you mean "support-reply"' in refusal(prompttest.load, "suport-reply")
    write(root, {"s.prompttest.yaml": HEAD, "p.md": "Hello {name}"})
    assert 'needs the variable "name"' in refusal(prompttest.load("s").messages, "Hi")


def test_an_application_renders_in_its_own_process_and_with_its_own_objects(root, monkeypatch):
    write(root, {"s.prompttest.yaml": HEAD + "template: jinja", "p.md": "Hello {{ user.name }}"})
    monkeypatch.setattr("prompttest.prompts.templates.isolation.CHILD", None)
    prompt, user = prompttest.load("s"), SimpleNamespace(name="Sam")
    assert prompt.messages(user=user)[0]["content"] == "Hello Sam"
    user.name = "Al"
    assert prompt.messages(user=user)[0]["content"] == "Hello Al"


def test_an_application_gets_the_files_behind_variables(root):
    files = {
        "s.prompttest.yaml": HEAD + "vars: {policy: 'file://a.txt'}",
        "p.md": "{policy}",
        "a.txt": "Be kind.",
    }
    write(root, files)
    assert prompttest.load("s").messages("Hi")[0]["content"] == "Be kind."
    assert prompttest.load("s").messages("Hi", policy="Mine.")[0]["content"] == "Mine."


def test_loading_imports_no_heavy_library(root):
    code = f"import sys, prompttest; prompttest.load('support-reply', {str(root)!r}); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True, text=True
    )
    assert not re.findall(
        r"\b(?:scipy|numpy|requests|pydantic|jinja2|jsonschema|rich|click|tree_sitter|pystache)\b",
        modules.stdout,
    )
