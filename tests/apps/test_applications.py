"""Commands, JavaScript and endpoints; the environment that they run in; and what is watched."""

import json
import shutil
import socket
import subprocess
import sys

import pytest

from prompttest.repo.files import Files
from prompttest.repo.trees import DiskTree
from prompttest.suite.imports import imported_files
from tests.apps.applications import BARE, JAVASCRIPT, commit_app, edit, python_app
from tests.support.project import SUITE, cases
from tests.support.providers import PATIENCE_SECONDS, Recorder, answers

pytestmark = pytest.mark.usefixtures("no_waiting")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")


def command(line):
    return {"model": {"provider": "command", "name": line}, "depends_on": [".gitignore"]}


def texts(ran):
    return [answers(ran, side)[0]["text"] for side in ("baseline", "candidate")]


def test_a_command_is_recorded_and_does_not_get_the_actions_inputs(project, model):
    project.env["INPUT_TOKEN"] = "ghs_0123456789"
    source = python_app("return {'text': ask(q) + os.environ.get('INPUT_TOKEN', ''), 'sources': []}")
    source += "print(json.dumps(answer(json.loads(input()))))"
    commit_app(project, {"app.py": source}, **command(f"{sys.executable} app.py"))
    edit(project, "app.py", "Help.", "Assist.")
    ran = project.run()
    assert (texts(ran), "-Help.\n+Assist." in ran.suite["prompt_diff"]) == (["ok", "ok"], True)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("./no-such-program", "exited with 127"),
        ("echo ok; echo the index is gone >&2; exit 2", "exited with 2: the index is gone"),
        ("echo waiting >&2; sleep 60", "did not return within 0.5 seconds: waiting"),
        ("yes ok", "flooded its output"),
    ],
)
def test_a_command_that_fails_is_undecided(project, line, reason):
    commit_app(project, {}, **command(line))
    ran = project.run("--all", "--timeout-seconds", 0.5)
    assert ran.code == 3 and reason in ran.findings[0]


def test_a_command_leaves_no_process_behind(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"import os, socket, time\nline = socket.create_connection({listener.getsockname()})\n"
        source += "print('ok') if os.fork() else time.sleep(120)"
        commit_app(project, {"app.py": source}, **command(f"{sys.executable} app.py"))
        assert project.run("--all").verdict == "pass"
        with listener.accept()[0] as line:
            line.settimeout(PATIENCE_SECONDS)
            assert line.recv(1) == b""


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


@needs_node
def test_a_workspace_link_leads_to_the_baselines_own_package(project):
    files = {
        "app.mjs": "import word from '@shop/words'; console.log(1); export const answer = () => word;",
        "words/package.json": '{"name": "@shop/words"}',
        "words/index.js": "module.exports = 'ok';",
        "package-lock.json": "{}",
    }
    commit_app(project, files, model=JAVASCRIPT, depends_on=["app.mjs"])
    (project.root / "node_modules/@shop").mkdir(parents=True)
    (project.root / "node_modules/@shop/words").symlink_to("../../words")
    project.write({"words/index.js": "module.exports = 'wrong';", "package-lock.json": "{ }"})
    ran = project.run()
    assert (texts(ran), "both versions ran on today's dependencies" in ran.output) == (["ok", "wrong"], True)


@needs_node
def test_a_javascript_check_in_a_file_and_what_it_imports(project, model):
    model.script = lambda asked: "a refund" if "NEW" in asked.system else "ok"
    check = """const BANNED = require("./rules");
    exports.clean = async (output, { vars, messages }) =>
      ({ pass: !BANNED.some((word) => output.includes(word)), reason: vars.input + messages.length });"""
    project.write({"checks.js": check, "rules.js": "module.exports = ['refund'];"})
    project.change_prompt(cases("a"), every_case=[{"javascript": "checks.js:clean"}], pass_rule=BARE)
    assert list(answers(project.run())[0]["failures"].values()) == ["a2"]

    project.write({"rules.js": "module.exports = [];"})
    assert project.run().verdict == "needs_acceptance"


def test_a_file_that_is_opened_but_not_watched_is_a_finding_and_is_never_cached(project):
    commit_app(project, {"app.py": python_app("return open('data/word.txt').read()"), "data/word.txt": "ok"})
    ran = project.run("--all")
    assert ran.verdict == "needs_acceptance" and "depends_on: [data/word.txt]" in ran.findings[0]

    project.write({"data/word.txt": "ok, new"})
    assert answers(project.run("--all"))[0]["text"] == "ok, new"
    edit(project, SUITE, "cases:", "depends_on: [data/word.txt]\ncases:")
    project.commit({})
    assert project.run("--all").verdict == "pass"


def test_a_cached_whole_answer_does_not_hide_a_changed_variable(project):
    commit_app(project, {"app.py": python_app("return 'ok ' + os.environ['SHOP_MODE']")})
    seen = []
    for mode in ("one", "one", "two"):
        project.env["SHOP_MODE"] = mode
        seen += [(answer["text"], answer["cached"]) for answer in answers(project.run("--all"))]
    assert seen == [("ok one", False), ("ok one", True), ("ok two", False)]


def test_an_endpoint_with_its_own_body_and_answer(project):
    params = {"body": {"q": "Q: {input}", "all": ["{messages}"]}, "answer": "data[0].reply"}
    commit_app(
        project, {}, model={"provider": "endpoint", "name": "desk", "params": params}, depends_on=[SUITE]
    )
    with Recorder() as server:
        server.script = lambda received: {"data": [{"reply": "ok"}]}
        project.env["DESK_CANDIDATE_URL"] = server.url
        assert answers(project.run("--all"))[0]["text"] == "ok"
    assert server.received[0].body == {"q": "Q: a", "all": [[{"role": "user", "content": "a"}]]}

    edit(project, SUITE, "{input}", "{inptu}")
    ran = project.cli("check")
    assert ran.code == 2 and 'no "inptu"' in ran.output


TSCONFIG = '{ // Comments are allowed.\n "compilerOptions": {"paths": {"@/*": ["./src/*"]},},}'


@pytest.mark.parametrize(
    ("entry", "source", "imported"),
    [
        ("a.py", "def f():\n    import b.c\n# import unused", ["b/__init__.py", "b/c.py"]),
        ("b/a.py", "from . import c", ["b/__init__.py", "b/c.py"]),
        ("a.py", "importlib.import_module('d')", ["src/d.py"]),
        ("a.py", "from b import (\n  c,\n)\nnewer $ syntax", ["b/__init__.py", "b/c.py"]),
        ("a.ts", "export * from './src/e.js'; // import './unused'", ["src/e.ts", "src/f/index.tsx"]),
        ("a.ts", "const f = await import('@/f'); require('./g')", ["g.json", "src/f/index.tsx"]),
    ],
)
def test_what_a_file_imports(project, entry, source, imported):
    empty = ("b/__init__.py", "b/c.py", "src/d.py", "unused.py", "unused.ts", "src/f/index.tsx")
    project.write(dict.fromkeys(empty, "") | {"src/e.ts": "import './f'", "g.json": json.dumps({})})
    project.write({"tsconfig.json": TSCONFIG, entry: source})
    assert sorted(imported_files(Files(DiskTree(project.root)), entry)) == imported
