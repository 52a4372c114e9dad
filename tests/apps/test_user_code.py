"""The user's own code: functions and commands in their workers, what they may return, and checks."""

import json
import signal
import socket
import sys
import time

import pytest

from prompttest.apps.answers import read_printed
from tests.apps.applications import (
    JAVASCRIPT,
    command,
    commit_app,
    edit,
    needs_node,
    python_app,
    reasons,
    texts,
)
from tests.support.project import MODEL, SUITE, cases, suite_text
from tests.support.providers import (
    PATIENCE_SECONDS,
    Hold,
    answers,
    cache_entries,
    numbered,
)

pytestmark = pytest.mark.usefixtures("no_waiting")
BARE = {"runs": 1, "follow_up": 0}
FUNCTION = {"provider": "python", "name": "app.py:answer"}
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


PYTHON_ANSWERS = """
import dataclasses, enum, pydantic
class Level(enum.Enum):
    HIGH = "high"
@dataclasses.dataclass
class Ticket:
    level: Level
class Order(pydantic.BaseModel):
    id: int
async def later():
    yield "o"
    yield "k"
def answer(request):
    return {
        "stream": (piece for piece in ["o", None, "k"]), "async": later(),
        "dataclass": Ticket(Level.HIGH), "pydantic": [Order(id=1)],
        "other": {1}, "chunks": iter([{"choices": []}]),
    }[request["vars"]["input"]]
"""
JAVASCRIPT_ANSWERS = """
const bytes = new TextEncoder().encode("ok é");
const halves = (queue) => [queue.enqueue(bytes.slice(0, 4)), queue.enqueue(bytes.slice(4)), queue.close()];
export const answer = (request) => ({
  stream: (function* () { yield "o"; yield "k"; })(), async: (async function* () { yield "ok"; })(),
  web: new ReadableStream({ start: halves }), response: new Response("ok"),
  other: new Map(), chunks: (function* () { yield { choices: [] }; })(),
})[request.vars.input];
"""


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (FUNCTION, {"dataclass": '{"level": "high"}', "pydantic": '[{"id": 1}]'}),
        pytest.param(JAVASCRIPT, {"web": "ok é", "response": "ok"}, marks=needs_node),
    ],
)
def test_streams_are_joined_objects_are_json_and_anything_else_is_an_error(project, kind, expected):
    expected = {"stream": "ok", "async": "ok", **expected}
    files = {"app.py": PYTHON_ANSWERS, "app.mjs": JAVASCRIPT_ANSWERS}
    commit_app(project, files, [*expected, "other", "chunks"], model=kind)
    ran = project.run("--all", *ONE_PROCESS)
    assert {id: ran.cases[id]["candidate"]["answers"][0]["text"] for id in expected} == expected
    assert (ran.code, ran.outcomes["other"], ran.outcomes["chunks"]) == (3, "undecided", "undecided")
    assert "return text, a stream of text" in ran.output


@pytest.mark.parametrize(
    ("printed", "text", "calls"),
    [
        ('starting\n{"level": 1}\n{"text": "ok", "tool_calls": [{"name": "refund"}]}\n', "ok", 1),
        ('starting\r\n{\r\n  "text": "ok"\r\n}\r\n', "ok", 0),
        ('Sure!\n{"label": "ok"}\n', 'Sure!\n{"label": "ok"}', 0),
    ],
)
def test_a_commands_json_answer_may_follow_log_lines(printed, text, calls):
    answer = read_printed(printed.encode())
    assert (answer.text, len(answer.tool_calls)) == (text, calls)


@pytest.mark.parametrize(
    ("top", "loads"), [("", 1), ("threading.Thread(target=threading.Event().wait, daemon=True).start()", 3)]
)
def test_each_worker_has_its_own_calls_and_python_forks_where_that_is_safe(project, model, top, loads):
    log, hold = project.scratch / "loads", Hold()
    model.script = lambda asked: hold.enter(until_held=3) + asked.input
    top = f"import threading\nopen({str(log)!r}, 'a').write('x')\n{top}"
    commit_app(project, {"app.py": python_app("return ask(q)", top=top)}, "abc")
    ran = project.run("--all", "--concurrency", 3)
    assert [(each["text"], each["input_tokens"] > 0) for each in answers(ran)] == [
        (f"ok{id}", True) for id in "abc"
    ]
    assert len(log.read_text()) == (loads if sys.platform == "linux" else 3)


def test_a_timeout_that_is_too_short_fails_every_run_even_from_the_cache(project, model):
    model.script = lambda asked: time.sleep(0.6) or "ok"
    source = python_app("try: return ask(q, timeout=60)", "except OSError: return 'ok, try later'")
    commit_app(project, {"app.py": source}, pass_rule={"runs": 3, "follow_up": 0})
    assert project.run("--all").verdict == "pass"
    edit(project, "app.py", "ask(q, timeout=60)", "ask(q, timeout=0.1)")
    ran = project.run("--no-blame")
    assert (ran.outcomes, len(model.calls)) == ({"a": "regressed"}, 3)
    assert ["stopped waiting" in reason for reason in reasons(ran)] == [True] * 3


def test_a_services_own_folder_can_be_imported(project):
    files = {
        "bot/pyproject.toml": "",
        "bot/app/words.py": "WORD = 'ok'",
        "bot/app/main.py": "from app.words import WORD\ndef answer(request): return WORD",
    }
    commit_app(project, files, model={"provider": "python", "name": "bot/app/main.py:answer"})
    edit(project, "bot/app/words.py", "ok", "wrong")
    assert texts(project.run()) == ["ok", "wrong"]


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
    [("echo ok; echo no index >&2; exit 2", "exited with 2: no index"), ("yes ok", "flooded its output")],
)
def test_a_command_that_fails_gives_its_reason(project, line, reason):
    commit_app(project, {}, **command(line))
    assert reason in reasons(project.run("--all"))[0]


def test_a_command_that_does_not_exist_cannot_run(project):
    commit_app(project, {}, **command("./no-such-program"))
    ran = project.run("--all")
    assert (ran.code, "exited with 127" in ran.findings[0]) == (3, True)


def test_a_command_leaves_no_process_behind(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"import os, socket, time\nline = socket.create_connection({listener.getsockname()})\n"
        source += "print('ok') if os.fork() else time.sleep(120)"
        model = {"provider": "command", "name": f"{sys.executable} app.py", "record": False}
        commit_app(project, {"app.py": source}, model=model)
        assert project.run("--all").verdict == "pass"
        with listener.accept()[0] as line:
            line.settimeout(PATIENCE_SECONDS)
            assert line.recv(1) == b""


def test_an_async_function_keeps_its_event_loop(project):
    source = (
        "import asyncio\nloops = set()\nasync def answer(request):\n"
        "    loops.add(asyncio.get_running_loop())\n    return f'ok {len(loops)}'\n"
    )
    change_app(project, source, source, "abc")
    assert {each["text"] for each in answers(project.run("--all", *ONE_PROCESS))} == {"ok 1"}


@pytest.mark.parametrize("broken", ["def answer(:", "import no_such_module"])
def test_the_change_that_repairs_a_broken_baseline_can_be_accepted(project, broken):
    change_app(project, broken, app("return 'ok'"))
    ran = project.run()
    assert (ran.verdict, ran.outcomes) == ("needs_acceptance", {"a": "new"})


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
    # Twice from the files of each version.
    assert (ran.code, log.read_text()) == (3, "xxxx")


@pytest.mark.parametrize(
    "how", ["print(answer)", "print(answer, end='')", "os.write(2, answer.encode())", "print(answer); 1 / 0"]
)
def test_what_own_code_prints_is_passed_on_and_cannot_command_the_runner(project, model, how):
    model.script = lambda asked: "ok\n::error::from the model\x1b[2J"
    check_with(project, f"{how}; return True")
    assert "\n: :error::from the model\\x1b[2J" in project.run(own_process=True).output


def test_a_javascript_check_in_a_file_and_what_it_imports(project, model):
    model.script = lambda asked: "a refund" if "NEW" in asked.system else "ok"
    check = """const BANNED = require("./rules");
    exports.clean = async (output, { vars, messages }) =>
      ({ pass: !BANNED.some((word) => output.includes(word)), reason: vars.input + messages.length });"""
    project.write({"checks.js": check, "rules.js": "module.exports = ['refund'];"})
    project.change_prompt(cases("a"), every_case=[{"javascript": "checks.js:clean"}], pass_rule=BARE)
    assert list(answers(project.run())[0]["failures"].values()) == ["a2"]


def test_a_check_has_the_files_that_the_application_ignores_and_those_that_setup_makes(project):
    check = (
        "def is_fine(answer, variables): return open('evals/word').read() + open('built').read() == answer"
    )
    files = {"app.py": app("return 'ok\\n'"), "evals/checks.py": check, "evals/word": "o"}
    checks = [{"python": "evals/checks.py:is_fine", "depends_on": "evals/word"}]
    commit_app(project, files, every_case=checks, ignore=["evals/"], setup="echo k > built")
    assert answers(project.run("--all"))[0]["passed"]
