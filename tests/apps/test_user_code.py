"""The user's own code: a Python function or an endpoint in the place of a model, and python checks."""

import json
import signal
import socket

import pytest

from tests.support.project import MODEL, SUITE, cases, suite_text
from tests.support.providers import (
    PATIENCE_SECONDS,
    Recorder,
    answers,
    cache_entries,
    numbered,
    runs_kept,
)
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("no_waiting")
BARE = {"runs": 1, "follow_up": 0}
FUNCTION = {"provider": "python", "name": "app.py:answer"}
ENDPOINT = {"provider": "endpoint", "name": "help-desk"}
ONE_PROCESS = ("--concurrency", 1)


def app(*lines):
    return "import os, sys, time\n\ndef answer(request):\n" + "".join(f"    {line}\n" for line in lines)


def change_app(project, old, new, ids=("a",), files=(), **keys):
    suite = suite_text(cases(*ids), **{"prompt": None, "model": FUNCTION, "pass_rule": BARE, **keys})
    project.commit({SUITE: suite, "app.py": old, **dict(files)})
    project.write({"app.py": new})


def test_the_function_gets_messages_variables_and_parameters_but_not_the_expected_answer(project):
    case = {"id": "a", "input": "مرحبا", "vars": {"name": "Sam"}, "expected": "secret"}
    case["checks"] = [{"not_contains": "{expected}"}]
    suite = suite_text([case], model={**FUNCTION, "params": {"top": 3}}, pass_rule=BARE)
    project.commit({})
    project.write({SUITE: suite, "prompt.md": "Greet {name}.", "app.py": app("return {'ok': request}")})
    assert json.loads(answers(project.run())[0]["text"])["ok"] == {
        "messages": [{"role": "system", "content": "Greet Sam."}, {"role": "user", "content": "مرحبا"}],
        "vars": {"name": "Sam", "input": "مرحبا"},
        "params": {"top": 3},
    }


def test_what_a_function_may_return(project):
    values = {"zero": 0, "none": None, "tool": {"tool_calls": [{"name": "track", "arguments": {"id": 1}}]}}
    source = app("print('noise')", f"return {values}[request['vars']['input']]")
    change_app(project, source, source + "\n", values)
    zero, none, tool = answers(project.run(*ONE_PROCESS))
    assert (zero["text"], none["failures"]) == ("0", {"contains: ok": "the answer is empty"})
    assert tool["tool_calls"] == [{"name": "track", "arguments": '{"id": 1}', "id": None}]


def test_an_async_function_keeps_its_event_loop(project):
    source = (
        "import asyncio\nloops = set()\nasync def answer(request):\n"
        "    loops.add(asyncio.get_running_loop())\n    return f'ok {len(loops)}'\n"
    )
    change_app(project, source, source, "abc")
    assert {each["text"] for each in answers(project.run("--all", *ONE_PROCESS))} == {"ok 1"}


def test_the_baseline_runs_the_base_commits_code_and_files(project):
    source = app("from lib.words import WORD", "return WORD + open('lib/mark.txt').read()")
    files = {"lib/words.py": "WORD = 'ok'", "lib/mark.txt": "!", "notes.txt": ""}
    change_app(project, source, source, files=files, depends_on=["lib/"])
    project.write({"notes.txt": "No suite reads this."})
    assert project.run().result["suites"] == []

    project.write({"lib/words.py": "WORD = 'wrong'", "lib/mark.txt": "?"})
    ran = project.run(own_process=True)
    assert [answers(ran, side)[0]["text"] for side in ("baseline", "candidate")] == ["ok!", "wrong?"]
    assert ran.outcomes == {"a": "regressed"}
    assert ran.suite["baseline"]["id"] != ran.suite["candidate"]["id"]

    project.write({"lib/words.py": "WORD = 'ok again'"})
    again = project.run()
    spend = again.result["usage"]["model"]
    assert (again.verdict, spend["calls"], spend["cached"]) == ("pass", 1, 1)
    assert again.suite["candidate"]["id"] != ran.suite["candidate"]["id"]


def test_a_baseline_that_imports_from_the_working_tree_is_no_baseline(project):
    source = app(f"sys.path.insert(0, {str(project.root / 'lib')!r})", "import words", "return words.WORD")
    change_app(project, source, source, files={"lib/words.py": "WORD = 'ok'"}, depends_on=["lib/"])
    project.write({"lib/words.py": "WORD = 'wrong'"})
    ran = project.run()
    assert ran.verdict == "needs_acceptance"
    assert "imports words from the working tree" in " ".join(ran.findings)


@pytest.mark.parametrize(
    ("line", "reason", "attempts"),
    [
        ("raise ValueError(os.environ['OPENAI_API_KEY'])", "raised ValueError: [key]", 3),
        ("sys.exit(0)", "raised SystemExit", 3),
        ("os._exit(0)", "ended its process", 3),
        ("time.sleep(600)", "did not return within 0.5 seconds", 2),
    ],
)
def test_a_candidate_that_crashes_or_hangs_is_undecided(project, line, reason, attempts):
    log = project.scratch / "attempts"
    source = app(
        "if request['vars']['input'] == 'good': return 'ok'", f"open({str(log)!r}, 'a').write('x')", line
    )
    change_app(project, app("return 'ok'"), source, ("bad", "good"))
    ran = project.run(*ONE_PROCESS, *(["--timeout-seconds", 0.5] if "sleep" in line else []))
    assert (ran.code, ran.outcomes) == (3, {"bad": "undecided", "good": "unchanged_pass"})
    assert (len(log.read_text()), len(cache_entries(project))) == (attempts, 3)
    assert reason in ran.findings[0]


@pytest.mark.parametrize("broken", ["def answer(:", app("raise KeyError")])
def test_the_change_that_repairs_a_broken_baseline_can_be_accepted(project, broken):
    change_app(project, broken, app("return 'ok'"))
    ran = project.run()
    assert (ran.verdict, ran.outcomes) == ("needs_acceptance", {"a": "new"})


def test_a_function_that_always_hangs_is_not_called_for_every_case(project):
    log = project.scratch / "attempts"
    source = app(f"open({str(log)!r}, 'a').write('x')", "time.sleep(600)")
    change_app(project, source, source, [f"c{n}" for n in range(100)])
    ran = project.run("--all", "--timeout-seconds", 0.1, *ONE_PROCESS)
    assert (ran.code, runs_kept(ran)) == (3, 0)
    assert len(log.read_text()) <= 10


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_function_that_hangs_does_not_outlive_the_run(project, stop):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        source = app(
            "import socket", f"line = socket.create_connection({listener.getsockname()})", "time.sleep(120)"
        )
        change_app(project, source, source, "abcdef")
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = project.start("run", "--all", "--concurrency", 2)
        signal.signal(signal.SIGINT, before)
        with listener.accept()[0] as line, listener.accept()[0]:
            process.send_signal(getattr(signal, stop))
            # The output ends only when every process that shares it has.
            process.communicate(timeout=PATIENCE_SECONDS)
            assert line.recv(1) == b""


@pytest.fixture
def deployments(project):
    with Recorder() as server:
        server.script = lambda received: {"text": "ok"}
        project.env |= {
            f"HELP_DESK_{side.upper()}_URL": f"{server.url}/{side}" for side in ("baseline", "candidate")
        }
        change_app(project, "old", "new", model=ENDPOINT, depends_on=["app.py"])
        yield server


def test_each_version_is_asked_at_its_own_address(project, deployments):
    project.env["HELP_DESK_API_KEY"] = "desk-0123456789"
    plain = Reply(201, b"wrong", {"Content-Type": "text/plain"})
    deployments.script = lambda received: {"text": "ok"} if received.path == "/baseline" else plain
    ran = project.run()
    assert (ran.outcomes, answers(ran)[0]["text"]) == ({"a": "regressed"}, "wrong")
    assert sorted(each.path for each in deployments.received) == ["/baseline", "/candidate"]
    for each in deployments.received:
        assert each.body == {
            "messages": [{"role": "user", "content": "a"}],
            "vars": {"input": "a"},
            "params": {},
        }
        assert each.headers["authorization"] == "Bearer desk-0123456789"

    project.write({"app.py": "newer"})
    project.run()
    assert [each.path for each in deployments.received[2:]] == ["/candidate"]


@pytest.mark.parametrize("address", ["", "/candidate"], ids=["none", "the candidate's"])
def test_changed_code_needs_a_baseline_address_of_its_own(project, deployments, address):
    project.env["HELP_DESK_BASELINE_URL"] = address and deployments.url + address
    ran = project.run()
    assert (ran.code, deployments.received, "HELP_DESK_BASELINE_URL" in ran.output) == (2, [], True)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"<!DOCTYPE html><title>Log in</title>", {"Content-Type": "text/html"}),
        Reply(200, b"ok, but only half of it", {"Content-Type": "text/plain"}, cut=True),
        Reply(200, {"reply": "ok"}),
        Reply(200, {"text": "ok", "error": "the index is down"}),
    ],
    ids=["login page", "cut", "another shape", "error"],
)
def test_an_endpoints_reply_that_is_no_answer(project, deployments, reply):
    deployments.script = lambda received: reply
    ran = project.run()
    assert (ran.code, len(deployments.received), runs_kept(ran), cache_entries(project)) == (3, 16, 0, [])


def check_with(project, body, count=1):
    project.write({"checks.py": f"import os, time\n\ndef is_fine(answer, variables):\n    {body}\n"})
    project.change_prompt(
        numbered(count), model=MODEL, every_case=[{"python": "checks.py:is_fine"}], pass_rule=BARE
    )


def test_a_python_check_gets_the_answer_and_the_variables(project, model):
    model.script = lambda asked: "wrong" if "NEW" in asked.system else "ok"
    check_with(project, "return answer == 'ok', f\"{answer} for {variables['input']}\"")
    ran = project.run()
    assert (ran.outcomes, list(answers(ran)[0]["failures"].values())) == (
        {"c0": "regressed"},
        ["wrong for c0"],
    )


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("pass", "must return True"),
        ("1 / 0", "raised ZeroDivisionError"),
        ("os._exit(1)", "ended its process"),
    ],
)
def test_a_broken_python_check_is_undecided_and_the_answers_are_kept(project, model, body, reason):
    check_with(project, body)
    ran = project.run()
    assert (ran.code, len(model.calls), len(cache_entries(project))) == (3, 2, 2)
    assert reason in ran.findings[0]


def test_a_python_check_that_hangs_is_given_up(project, model):
    log = project.scratch / "attempts"
    check_with(project, f"open({str(log)!r}, 'a').write('x'); time.sleep(600)", count=10)
    ran = project.run("--timeout-seconds", 0.5)
    assert (ran.code, log.read_text()) == (3, "xx")


@pytest.mark.parametrize(
    "how", ["print(answer)", "print(answer, end='')", "os.write(2, answer.encode())", "print(answer); 1 / 0"]
)
def test_what_own_code_prints_is_passed_on_and_cannot_command_the_runner(project, model, how):
    model.script = lambda asked: "ok\n::error::from the model\x1b[2J"
    check_with(project, f"{how}; return True")
    assert "\n: :error::from the model\\x1b[2J" in project.run(own_process=True).output
