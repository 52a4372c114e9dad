"""A copy uses its own files, even where a full path or an install leads to the checkout's."""

import shutil
import subprocess
import sys

import pytest

from prompttest.apps.leaks import Redirection
from tests.apps.applications import (
    JAVASCRIPT,
    PYTHON,
    command,
    commit_app,
    edit,
    needs_node,
    texts,
    unrecorded,
)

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


def commit_shop(project, kind, apps=APPS):
    files = {**apps, "prompts/p.md": "ok", "data/.keep": "", "data/index": "!", ".env": ""}
    files[".gitignore"] = ".env\nindex\n"
    commit_app(project, files, model=unrecorded(kind))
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


@pytest.mark.parametrize("kind", KINDS)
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
    commit_shop(project, PYTHON, hard_coded(project))
    assert project.run("--all", "--head", "HEAD").verdict == "pass"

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
        ("<shop>/node_modules/.bin", "<copy>/node_modules/.bin"),
        ("<shop>-old/prompts", None),
        ("<shop>/../elsewhere", None),
        ("backup<shop>/prompts", None),
        ("http:/<shop>/prompts", None),
    ],
)
def test_which_paths_lead_to_the_copy(tmp_path, monkeypatch, written, expected):
    shop, copy, link = (tmp_path.resolve() / name for name in ("Sam's shop", "copy", "link"))
    own = ["prompts/p.md", "src/a.py", "data/.keep"]
    ignored = ["prompts/index", "data/a.db", "src/__pycache__/a.pyc", ".venv/bin/python", ".venv/pyvenv.cfg"]
    for file in [copy / path for path in own] + [shop / path for path in own + ignored]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    link.symlink_to(shop)
    monkeypatch.setenv("HOME", str(tmp_path))

    def filled(text):
        return text.replace("<shop>", str(shop)).replace("<copy>", str(copy)).replace("<link>", str(link))

    files = Redirection(shop, sorted(own), {"prompts/p.md"}, has_setup=False)
    assert files.in_setting(filled(written), copy) == filled(expected or written)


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
    files = Redirection(checkout, ["my texts/p.md"], {"my texts/p.md"}, has_setup=False)
    line = "app --root {0} answer --texts {0}/my texts now"
    assert files.in_setting(line.format(checkout), copy) == line.format(copy)


FINDER = """import sys, importlib.util
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "shop": return importlib.util.spec_from_file_location(name, {!r} + "/shop/__init__.py")
sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize(("style", "as_command"), [("path", False), ("finder", False), ("path", True)])
def test_with_an_editable_install_the_baseline_runs_the_base_commits_code(project, style, as_command):
    source = "from shop.words import WORD\ndef answer(request): return WORD\nprint(WORD)\n"
    files = {
        "app.py": source,
        "lib/pyproject.toml": "",
        "lib/shop/__init__.py": "",
        "lib/shop/words.py": "WORD = 'ok'",
    }
    commit_app(project, files, **(command(".venv/bin/python app.py") if as_command else {}))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    (packages,) = project.root.glob(".venv/lib/*/site-packages")
    (packages / "finder.py").write_text(FINDER.format(str(project.root / "lib")))
    (packages / "shop.pth").write_text("import finder" if style == "finder" else str(project.root / "lib"))
    edit(project, "lib/shop/words.py", "ok", "wrong")
    assert texts(project.run()) == ["ok", "wrong"]


def test_a_workspace_link_leads_to_the_baselines_own_package(project):
    files = {
        "app.mjs": "import word from '@shop/words'; console.log(1); export const answer = () => word;",
        "words/package.json": '{"name": "@shop/words"}',
        "words/index.js": "module.exports = 'ok';",
    }
    commit_app(project, files, model=JAVASCRIPT)
    (project.root / "node_modules/@shop").mkdir(parents=True)
    (project.root / "node_modules/@shop/words").symlink_to("../../words")
    project.write({"words/index.js": "module.exports = 'wrong';"})
    assert texts(project.run()) == ["ok", "wrong"]


@pytest.mark.parametrize(("installed", "verdict"), [("wrong", "needs_acceptance"), ("ok", "undecided")])
def test_a_version_that_imports_the_others_plain_install_cannot_run(project, installed, verdict):
    files = {
        "app.py": "from shop import WORD\ndef answer(request): return WORD",
        "service/pyproject.toml": "",
        "service/src/shop/__init__.py": "WORD = 'ok'",
    }
    commit_app(project, files)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    (packages,) = project.root.glob(".venv/lib/*/site-packages")
    project.write({"service/src/shop/__init__.py": f"WORD = '{installed}'"})
    shutil.copytree(project.root / "service/src/shop", packages / "shop")
    project.write({"service/src/shop/__init__.py": "WORD = 'wrong'"})
    ran = project.run()
    assert (ran.verdict, "installed copy of service/src/shop/__init__.py" in ran.output) == (verdict, True)

    project.write({"service/src/shop/__init__.py": "WORD = 'ok'", "app.py": files["app.py"] + "\n"})
    assert "installed copy" not in project.run().output


def test_with_setup_a_full_path_to_ignored_data_leads_to_the_copy(project):
    source = "import os\ndef answer(request): return open(os.environ['INDEX']).read()"
    files = {"app.py": source, "word": "ok", ".gitignore": "index", "index": "mine"}
    commit_app(project, files, setup='cp word "$INDEX"')
    project.env["INDEX"] = str(project.root / "index")
    project.write({"word": "wrong"})
    assert (texts(project.run()), (project.root / "index").read_text()) == (["ok", "wrong"], "mine")
