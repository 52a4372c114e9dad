"""What a copy holds, what `setup` adds to it, and that no run sees what another wrote there."""

import sys

import pytest

from tests.apps.applications import JAVASCRIPT, PYTHON, command, commit_app, needs_node, python_app, texts
from tests.support.project import SUITE, git
from tests.support.providers import answers

pytestmark = pytest.mark.usefixtures("no_waiting")


def test_a_copy_has_the_versions_files_less_what_is_ignored(project):
    files = {"kept": "", "gone": "", "docs/a": "", "docs/kept": "", ".gitignore": ".env\nindex\n"}
    keys = command("echo ok $(find . -type f | sort)")
    commit_app(project, files, ignore=["docs/*", "!docs/kept", SUITE, ".gitignore"], **keys)
    project.write({"gone": None, "new": "", "index": "", ".env": ""})
    assert texts(project.run()) == [
        "ok ./.env ./docs/kept ./gone ./kept",
        "ok ./.env ./docs/kept ./kept ./new",
    ]


def test_links_submodules_and_filtered_files_are_as_the_checkout_has_them(project):
    library = project.scratch / "library"
    library.mkdir()
    (library / "word").write_text("ok")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(library, *arguments)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    # Like LFS, it stores something other than the file.
    project.git("config", "filter.large.clean", "tr a-z A-Z")
    project.git("config", "filter.large.smudge", "tr A-Z a-z")
    (project.scratch / "outside").write_text(" far")
    (project.root / "far").symlink_to("../outside")
    (project.root / "near").symlink_to(project.root / "edited.bin")
    files = {".gitattributes": "*.bin filter=large", "same.bin": " same", "edited.bin": " old"}
    commit_app(project, files, **command("cat lib/word same.bin near far"))
    project.write({"lib/word": "wrong", "edited.bin": " new"})
    expected = ["ok same old far", "wrong same new far"]
    assert texts(project.run()) == expected

    git(project.root / "lib", "commit", "-qam", "second")
    project.commit({})
    assert texts(project.run("--base", "HEAD~", "--head", "HEAD")) == expected


def test_setup_runs_for_the_candidate_first_and_last_and_the_candidate_is_loaded_first(project):
    log = project.scratch / "order"
    source = f"word = open('out/word').read()\nopen({str(log)!r}, 'a').write('load ' + word)\n"
    source += "def answer(request): return word"
    setup = f"mkdir out && cp word out && cat word >> {log} && echo KEY=theirs > .env"
    commit_app(project, {"app.py": source, "word": "ok\n"}, setup=setup)
    project.write({"word": "wrong\n", ".env": "KEY=mine"})
    assert project.run().outcomes == {"a": "regressed"}
    assert log.read_text().splitlines() == ["wrong", "ok", "wrong", "load wrong", "load ok"]
    assert ((project.root / ".env").read_text(), (project.root / "out").exists()) == ("KEY=mine", False)


@pytest.mark.parametrize("keys", [{}, command("python app.py")], ids=["function", "command"])
def test_a_library_that_setup_installs_is_that_versions_own(project, keys):
    setup = f"{sys.executable} -m venv --without-pip .venv && cp chains.pin .venv/lib/*/site-packages"
    setup += " && cd .venv/lib/*/site-packages && mv chains.pin chains.py"
    source = "import chains\ndef answer(request): return chains.WORD\nprint(chains.WORD)\nopen('log', 'w')"
    commit_app(project, {"app.py": source, "chains.pin": "WORD = 'ok'"}, setup=setup, **keys)
    project.write({"chains.pin": "WORD = 'wrong'"})
    assert texts(project.run()) == ["ok", "wrong"]


def test_a_setup_that_fails_shows_the_end_of_its_output(project):
    commit_app(project, {"app.py": "def answer(request): return 'ok'", "build": "touch a"}, setup="sh build")
    project.write({"build": "echo no such package; exit 4"})
    ran = project.run()
    assert (ran.code, "setup exited with 4: no such package" in ran.findings[0]) == (3, True)

    project.commit({})
    project.write({"build": "touch a"})
    assert project.run().verdict == "needs_acceptance"


# Each answers with what it finds, and then edits, adds and removes a file.
WRITERS = {
    "app.py": python_app(
        "found = ' '.join([ask(q), open('notes').read(), open('loaded').read(), *os.listdir('data')])",
        "open('notes', 'a').write(q); open('loaded', 'a').write(q); open('data/' + q, 'w')",
        "shutil.rmtree('data/built')",
        "return found",
        top="import shutil\nopen('loaded', 'w').write('loaded')",
    )
    + "if __name__ == '__main__': print(answer(json.loads(input())))",
    "app.mjs": """import fs from "node:fs";
fs.writeFileSync("loaded", "loaded");
export function answer(request) {
  const found = ["ok", fs.readFileSync("notes"), fs.readFileSync("loaded"), ...fs.readdirSync("data")];
  for (const file of ["notes", "loaded", `data/${request.vars.input}`]) fs.appendFileSync(file, "more");
  fs.rmSync("data/built", { recursive: true });
  return found.join(" ");
}""",
}


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize(
    "kind", [PYTHON, pytest.param(JAVASCRIPT, marks=needs_node), command(f"{sys.executable} app.py")["model"]]
)
def test_no_run_sees_what_another_wrote(project, model, kind, concurrency):
    setup = "mkdir -p data/built && touch data/built/index"
    commit_app(project, {**WRITERS, "notes": "notes"}, "abcde", model=kind, setup=setup)
    ran = project.run("--all", "--concurrency", concurrency)
    assert [each["text"] for each in answers(ran)] == ["ok notes loaded built"] * 5
    assert len(model.calls) == (0 if kind is JAVASCRIPT else 5)


def test_a_file_that_comes_and_goes_is_not_shared(project):
    lines = ["open('tmp', 'w').write(q)", "ask(q)", "word = open('tmp').read()", "os.remove('tmp')"]
    commit_app(project, {"app.py": python_app(*lines, "return 'ok ' + word")}, "abcdef")
    assert [each["text"] for each in answers(project.run("--all"))] == [f"ok {id}" for id in "abcdef"]


def test_an_application_that_locks_a_file_is_loaded_in_several_copies(project):
    top = "import fcntl\nlock = open('index')\nfcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    commit_app(project, {"app.py": python_app("return ask(q)", top=top), "index": ""}, "abc")
    assert [each["text"] for each in answers(project.run("--all"))] == ["ok"] * 3


def test_a_database_that_loading_fills_is_the_same_in_every_run(project):
    top = "import sqlite3\ndb = sqlite3.connect('shop.db')\ndb.execute('create table orders (id)')"
    lines = ["db.execute('insert into orders values (?)', [q])", "db.commit()"]
    source = python_app(*lines, "return f'ok {db.execute(\"select * from orders\").fetchall()}'", top=top)
    commit_app(project, {"app.py": source}, "abc")
    ran = project.run("--all", "--concurrency", 1)
    assert [each["text"] for each in answers(ran)] == [f"ok [('{id}',)]" for id in "abc"]


def test_try_keeps_to_the_working_tree(project):
    commit_app(project, {"app.py": python_app("return 'ok in ' + os.getcwd()")}, setup="exit 1")
    assert f"ok in {project.root.resolve()}" in "".join(project.cli("try", "support").output.splitlines())


def test_copies_go_at_the_end_and_so_do_those_that_a_kill_left(project):
    temporary = project.scratch / "tmp"
    (temporary / "prompttest-copies-old").mkdir(parents=True)
    (temporary / "prompttest-copies-old/.env").touch()
    project.env["TMPDIR"] = str(temporary)
    commit_app(project, {}, **command("echo ok $PWD"))
    ran = project.run("--all", own_process=True)
    assert (str(temporary.resolve()) in answers(ran)[0]["text"], list(temporary.iterdir())) == (True, [])
