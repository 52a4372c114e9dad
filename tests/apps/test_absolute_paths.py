"""A copy of a commit reads its own files, even where a setting names the checkout's by their full path."""

import sys

import pytest

from prompttest.apps.code_files import CodeFiles
from tests.apps.applications import JAVASCRIPT, PYTHON, commit_app
from tests.apps.test_applications import needs_node, texts

pytestmark = pytest.mark.usefixtures("no_waiting")
COMMAND = {"provider": "command", "name": f"{sys.executable} -c 'import app; print(app.answer(0))'"}
# Each answers with the prompt and with ignored data, from folders that `.env` or the environment names.
APPS = {
    "app.py": """import os
env = {**os.environ, **dict(line.split("=") for line in open(".env").read().split())}
def answer(request):
    return open(env["PROMPTS"] + "/p.md").read() + open(env["DATA"] + "/index").read()
""",
    "app.mjs": """import { readFileSync } from "node:fs";
const read = (file) => readFileSync(file, "utf8");
const dotenv = read(".env").split("\\n").map((line) => line.split("="));
const env = { ...process.env, ...Object.fromEntries(dotenv) };
export const answer = () => read(`${env.PROMPTS}/p.md`) + read(`${env.DATA}/index`);
""",
}
KINDS = [PYTHON, COMMAND, pytest.param(JAVASCRIPT, marks=needs_node)]


def commit_shop(project, kind, apps=APPS, depends_on=("prompts/",)):
    files = {**apps, "prompts/p.md": "ok", "data/.keep": "", "data/index": "!", ".env": ""}
    files[".gitignore"] = ".env\nindex\n"
    commit_app(project, files, model=kind, depends_on=list(depends_on))
    project.env |= {"PROMPTS": f"{project.root}/prompts", "DATA": f"{project.root}/data"}


@pytest.mark.parametrize("in_dotenv", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_baseline_reads_its_own_prompt_and_the_checkouts_data(project, kind, in_dotenv):
    commit_shop(project, kind)
    dotenv = "".join(f"{name}={project.env.pop(name)}\n" for name in ("PROMPTS", "DATA") if in_dotenv)
    project.write({"prompts/p.md": "wrong", ".env": dotenv})
    ran = project.run()
    assert (texts(ran), ran.outcomes) == (["ok!", "wrong!"], {"a": "regressed"})

    project.write({"prompts/p.md": "ok, too"})
    ran = project.run()
    assert (texts(ran), ran.verdict) == (["ok!", "ok, too!"], "pass")
    assert (project.root / ".env").read_text() == dotenv


@pytest.mark.parametrize("checked_out", ["main", "change"])
def test_two_commits_each_read_their_own_prompt(project, checked_out):
    commit_shop(project, PYTHON)
    project.git("switch", "-qc", "change")
    project.commit({"prompts/p.md": "wrong"})
    project.git("switch", "-q", checked_out)
    assert texts(project.run("--base", "main", "--head", "change")) == ["ok!", "wrong!"]


def test_a_dotenv_that_git_does_not_ignore_is_no_edit(project):
    commit_shop(project, PYTHON)
    project.git("rm", "-q", ".gitignore")
    project.git("commit", "-qm", "ignore nothing")
    (project.root / ".git/info/exclude").write_text("index")
    project.write({"prompts/p.md": "wrong"})
    assert texts(project.run()) == ["ok!", "wrong!"]


def hard_coded(project):
    path = repr(f"{project.root}/prompts")
    return {
        name: app.replace('env["PROMPTS"]', path).replace("env.PROMPTS", path) for name, app in APPS.items()
    }


@pytest.mark.parametrize("kind", [PYTHON, pytest.param(JAVASCRIPT, marks=needs_node)])
def test_a_baseline_that_opens_the_edited_file_cannot_run(project, kind):
    apps = hard_coded(project)
    commit_shop(project, kind, apps)
    project.write({"prompts/p.md": "wrong"})
    ran = project.run()
    assert ran.verdict == "needs_acceptance"
    assert "it opens prompts/p.md in the working tree" in ran.findings[-1]

    project.write({"prompts/p.md": "ok"} | {name: f"{app}\n" for name, app in apps.items()})
    assert project.run().verdict == "pass"


def test_a_candidate_in_a_copy_may_open_the_checkout_only_where_that_is_its_own_version(project):
    commit_shop(project, PYTHON, hard_coded(project), depends_on=["app.py"])
    assert "depends_on: [prompts/p.md]" in project.run("--all", "--head", "HEAD").findings[0]

    project.git("switch", "-qc", "change")
    project.commit({"prompts/p.md": "wrong"})
    project.git("switch", "-q", "main")
    ran = project.run("--all", "--base", "main", "--head", "change")
    assert ran.verdict == "undecided" and "opens prompts/p.md in the working tree" in ran.findings[0]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("<shop>", "<copy>"),
        ("<shop>/prompts/", "<copy>/prompts/"),
        ("<shop>/prompts/{name}.md", "<copy>/prompts/{name}.md"),
        ("<shop>/src", "<copy>/src"),
        ("<link>/prompts", "<copy>/prompts"),
        ("~/link/prompts ${HOME}/link/src", "<copy>/prompts <copy>/src"),
        ('A="<shop>/prompts" # mine\r\nB=<shop>/data\r\n', 'A="<copy>/prompts" # mine\r\nB=<shop>/data\r\n'),
        ("<shop>/prompts:<shop>/data:<shop>/src", "<copy>/prompts:<shop>/data:<copy>/src"),
        ("--data <shop>/data --prompts=<shop>/prompts", "--data <shop>/data --prompts=<copy>/prompts"),
        ("file://<shop>/prompts/p.md", "file://<copy>/prompts/p.md"),
        ("${DATA:-<shop>/data}", None),
        ("<shop>/data/*.db", None),
        ("<shop>/prompts/index", None),
        ("<shop>/.venv/bin/python", None),
        ("<shop>/node_modules", None),
        ("<shop>-old/prompts", None),
        ("<shop>/../elsewhere", None),
        ("backup<shop>/prompts", None),
        ("http:/<shop>/prompts", None),
    ],
)
def test_which_paths_lead_to_the_copy(tmp_path, monkeypatch, written, expected):
    shop, copy, link = (tmp_path.resolve() / name for name in ("Sam's shop", "copy", "link"))
    own = ["prompts/p.md", "src/a.py", "data/.keep"]
    ignored = ["prompts/index", "data/a.db", "src/__pycache__/a.pyc", ".venv/bin/python", "node_modules/a"]
    for file in [copy / path for path in own] + [shop / path for path in own + ignored]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    link.symlink_to(shop)
    monkeypatch.setenv("HOME", str(tmp_path))

    def filled(text):
        return text.replace("<shop>", str(shop)).replace("<copy>", str(copy)).replace("<link>", str(link))

    files = CodeFiles(copy, shop, frozenset(own), differing=frozenset(["prompts/p.md"]))
    assert files.redirect(filled(written)) == filled(expected or written)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stray_file_beside_ignored_data_does_not_take_it_from_the_baseline(project, kind):
    commit_shop(project, kind)
    project.write({"prompts/p.md": "wrong", "data/notes/today.txt": "Call back."})
    assert texts(project.run()) == ["ok!", "wrong!"]


def test_a_path_ends_at_a_space_unless_it_exists_with_it(tmp_path):
    checkout, copy = tmp_path / "the shop", tmp_path / "copy"
    for root in (checkout, copy):
        (root / "my texts").mkdir(parents=True)
        (root / "my texts/p.md").write_text("")
    files = CodeFiles(copy, checkout, frozenset({"my texts/p.md"}), frozenset({"my texts/p.md"}))
    line = "app --root {0} answer --texts {0}/my texts now"
    assert files.redirect(line.format(checkout)) == line.format(copy)


def test_a_baseline_that_carries_on_without_its_data_hides_no_regression(project):
    source = """import os
def answer(request):
    if request["messages"][-1]["content"] == "greeting":
        return "ok"
    return open("p.md").read() + open("index").read() if os.path.exists("index") else "Not found."
"""
    files = {"app.py": source, "p.md": "ok", "index": "!", ".gitignore": "index\n"}
    commit_app(project, files, ids=["greeting", "question"], depends_on=["p.md"])
    project.write({"p.md": "ok, too"})
    assert project.run().verdict == "pass"
    project.write({"p.md": "wrong"})
    ran = project.run()
    assert ran.code == 1 and "only the candidate read index, which git ignores" in ran.findings[0]
