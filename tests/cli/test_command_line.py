"""Mistakes and bad luck at the command line: said plainly, before any call, and never green."""

import os
import socket
import subprocess
import sys
import threading
import time
from unittest import mock

import pytest

from prompttest.cli import COMMANDS
from tests.conftest import assert_current
from tests.support.model import KEY, error
from tests.support.project import ROOT, SUITE, cases
from tests.support.providers import PATIENCE_SECONDS, holding, numbered

MISTAKES = """\
prompt: prompt.md
model: {provider: openai, name: gpt-6-luna}
pass_rule: {runs: 5, required: 6}
colour: blue
cases:
  - id: a
    input: Hello
    checks: [{contians: refund}]
  - id: b
    input: Hello
    checks: [{regex: '(?<=x)y'}]
  - id: b
    input: Hello
"""


@pytest.mark.parametrize("command", ["check", "run", "plan"])
def test_all_mistakes_are_reported_together(project, model, command):
    project.commit({})
    project.write({"prompt.md": "Greet {name}.", SUITE: MISTAKES})
    ran = project.cli(command)
    assert (ran.code, model.calls) == (2, [])
    assert_current(ROOT / "tests/golden/mistakes.txt", ran.output)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["suport"], 'did you mean "support"?'),
        (["--base", "nowhere"], '"nowhere" is not a commit'),
        (["--max-calls", "9"], "needs 10 calls"),
        (["--shard", "3/2"], "is not a shard"),
        (["--markdown", "prompt.md/report.md"], "cannot write"),
        (["--header", "no colon"], "X-Source: prompttest"),
    ],
)
def test_bad_settings_cost_no_call(project, model, arguments, message):
    project.change_prompt(cases("a"))
    ran = project.cli("run", *arguments)
    assert (ran.code, model.calls) == (2, []) and message in ran.output


def test_a_missing_key_is_named(project, model):
    project.change_prompt(cases("a"))
    del project.env["OPENAI_API_KEY"]
    ran = project.run(own_process=True)
    assert (ran.code, model.calls) == (2, []) and "set OPENAI_API_KEY" in ran.output


def test_an_unreachable_model_is_undecided(project, no_waiting):
    project.change_prompt(cases("a"))
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        project.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{unanswered.getsockname()[1]}/v1"
        ran = project.run()
    assert (ran.code, ran.outcomes) == (3, {"a": "undecided"}) and "cannot reach" in ran.output


@pytest.mark.parametrize(
    ("crash", "message", "has_traceback"),
    [
        (MemoryError(), "out of memory", False),
        (RuntimeError("can't start new thread"), "no more threads", False),
        (EOFError(KEY), "EOFError: [key]", True),
    ],
)
def test_a_crash_in_a_call_exits_3(project, monkeypatch, crash, message, has_traceback):
    monkeypatch.setattr("aiohttp.ClientSession.request", mock.Mock(side_effect=crash))
    project.change_prompt(cases("a"))
    ran = project.run()
    assert (ran.code, "Traceback" in ran.output) == (3, has_traceback)
    assert message in ran.output


def run_with_ulimit(project, limit, *arguments):
    command = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", sys.executable, "-m", "prompttest", "run"]
    return subprocess.run(
        [*command, *arguments], cwd=project.root, env=project.env, capture_output=True, text=True
    )


def test_no_room_for_the_report_exits_3(project):
    project.change_prompt(numbered(10))
    done = run_with_ulimit(project, "-f 2", "--json", "../result.json")
    assert done.returncode == 3
    assert "File too large" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_run_fits_into_a_gigabyte_of_address_space(project, model):
    project.change_prompt(numbered(10))
    with holding() as hold:
        model.script = lambda asked: "ok" if asked.number < 20 else hold.enter(until_held=64)
        done = run_with_ulimit(project, "-v 1000000")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_too_little_address_space_is_said_before_any_call(project, model):
    project.change_prompt(cases("a"))
    done = run_with_ulimit(project, "-v 200000")
    assert (done.returncode, model.calls) == (3, [])
    assert "raise ulimit -v" in done.stderr


def test_outside_a_repository(project):
    project.root = project.scratch
    ran = project.cli("run")
    assert ran.code == 2 and "not in a git repository" in ran.output


def test_from_a_subfolder(project):
    project.change_prompt(cases("a"))
    project.root = project.root / "docs"
    project.root.mkdir()
    assert project.run(f"../{SUITE}").suite["path"] == SUITE


def test_a_console_that_is_not_utf8(project, model):
    model.script = lambda asked: "مرحبا" if "NEW" in asked.system else "ok"
    project.change_prompt(cases("नमस्ते"))
    project.env |= {"PYTHONIOENCODING": "ascii", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    ran = project.run(own_process=True)
    assert (ran.code, ran.outcomes) == (1, {"नमस्ते": "regressed"}) and "Traceback" not in ran.output


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(project):
    project.change_prompt(cases("a"))
    ours, theirs = os.openpty()
    env = {**project.env, "TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-m", "prompttest", "run"], cwd=project.root, env=env, stderr=theirs, check=True
    )
    assert b"10/10" in os.read(ours, 100_000)


def test_no_import_is_left_running_when_a_quick_run_ends(project, model, monkeypatch):
    """Python refuses some imports once it is shutting down, and would print a traceback."""
    started, finished = threading.Event(), threading.Event()

    def slow_import(*arguments):
        started.set()
        time.sleep(1)
        finished.set()

    monkeypatch.setattr("prompttest.gate.session.price", slow_import)
    model.script = lambda asked: "ok" if started.wait(PATIENCE_SECONDS) else "wrong"
    project.change_prompt(cases("a"))
    # A shard does nothing after its calls, so only closing the session waits for the import.
    assert project.cli("run", "--shard", "1/1").code == 0
    assert finished.is_set()


@pytest.mark.parametrize(
    "words", [("--verbose", "run"), ("run", "--verbose"), ("--verbose", "run", "--verbose")]
)
def test_verbose_logs_calls_retries_pacing_and_cache_hits(project, model, no_waiting, words):
    model.script = lambda asked: "ok" if asked.number else error(429, f"##[error] {KEY}")
    project.change_prompt(cases("a"))
    log = project.cli(*words).output
    assert (log.count(": sending"), log.count(": answered in"), log.count("trying again in")) == (11, 10, 1)
    assert "HTTP 429: ## [error] [key]" in log and "overloaded" in log
    assert project.cli(*words).output.count("found in the cache") == 10
    assert "found in the cache" not in project.cli("run").output


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_verbose(project, command):
    assert project.cli(command, "--help").output.count("--verbose") == 1
