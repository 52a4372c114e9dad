"""`prompttest try`: the working tree's answers, with no baseline."""

import shutil
import threading

import pytest

from tests.support.model import KEY, completion, error
from tests.support.project import JUDGE, OLD_PROMPT, SUITE, cases, suite_text


def write(project, listed, prompt=OLD_PROMPT, **keys):
    project.write({"prompt.md": prompt, SUITE: suite_text(listed, **keys)})


def test_every_answer_and_check_is_printed_whole(project, model):
    long = "ok " + "word " * 500 + "end"
    model.script = lambda asked: long if asked.input == "good" else f"wrong\n::error::\x1b[2J {KEY}"
    write(project, [*cases("good", "bad"), *cases("secret", held_out=True)])
    ran = project.cli("try", "support")
    assert (ran.code, len(model.calls)) == (1, 2)
    assert long in ran.output and "✓ Passed" in ran.output and "✗ Failed" in ran.output
    assert ran.output.endswith("1 of 2 runs passed.\nFailed: bad\n")
    assert not any(text in ran.output for text in ("secret", KEY, "\x1b[2J", "::error"))


def test_a_case_is_printed_before_a_slower_one_has_answered(project, model):
    seen = threading.Event()
    model.script = lambda asked: "ok" if asked.input == "quick" or seen.wait(20) else "wrong"
    write(project, cases("slow", "quick"))
    with project.start("try") as process:
        assert process.stdout.readline() == "quick\n"
        seen.set()
        assert "2 of 2 runs passed" in process.stdout.read()


def test_runs_share_the_gates_cache(project, model):
    write(project, cases("a", "b"), pass_rule={"runs": 2, "required": 2})
    assert "Run 2 of 2" in project.cli("try", "--case", "a", "--runs", 2).output
    project.cli("run", "--all")
    assert len(model.calls) == 4
    assert "from the cache" in project.cli("try").output and len(model.calls) == 4
    project.cli("try", "--no-cache")
    assert len(model.calls) == 6


def test_tool_calls_and_the_judges_reason(project, model):
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": '{"id": 7}'}}
    judgement = '{"reason": "It looks first.", "verdict": "pass", "pass": true}'
    model.script = lambda asked: (
        judgement if asked.model == JUDGE["name"] else completion("", tool_calls=[call])
    )
    write(project, cases("a"), every_case=[{"calls_tool": "look_up"}, {"judge": "Is careful."}], judge=JUDGE)
    ran = project.cli("try")
    assert ran.code == 0 and 'look_up {"id": 7}' in ran.output and "It looks first." in ran.output


def test_a_missing_run_exits_3(project, model):
    model.script = lambda asked: error(404, "no such model")
    write(project, cases("a"))
    ran = project.cli("try")
    assert ran.code == 3 and "no such model" in ran.output


def test_input_gets_the_suites_variables_and_the_checks_that_apply(project, model):
    keys = {"vars": {"city": "Oslo"}, "every_case": ["equals_expected", {"contains": "{input}"}]}
    write(project, cases("a", expected="x"), "Shop in {city}.", **keys)
    before = (project.root / SUITE).read_bytes()
    ran = project.cli("try", "--input", "ok")
    assert (ran.code, [(each.system, each.input) for each in model.calls]) == (0, [("Shop in Oslo.", "ok")])
    assert "Not checked" in ran.output and project.cli("try", "--input", "other").code == 1
    assert (project.root / SUITE).read_bytes() == before


def test_input_fills_the_one_variable_that_is_the_question(project, model):
    write(project, [{"vars": {"text": "a"}}], "Translate: {text}")
    assert project.cli("try", "--input", "Hei").code == 0
    assert model.calls[0].input == "Translate: Hei"


def test_input_without_cases_or_checks(project, model):
    write(project, None, every_case=None)
    assert "No check applies" in project.cli("try", "--input", "Hi").output
    model.script = lambda asked: completion("Half a", finish_reason="length")
    assert project.cli("try", "--input", "Hello").code == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--case", "late"], 'did you mean "late-order-3fa9"?'),
        (["--case", "secrets"], 'did you mean "late-order-3fa9"?'),
        (["--case", "secret"], "is held out"),
        (["--input", "Hi"], "--var city=VALUE"),
        (["--input", " "], "is empty"),
        (["--var", "city=Oslo"], "add --input"),
        (["--runs", 3, "--max-calls", 2], "needs 3 calls"),
        (["--concurrency", 0], "concurrency must be from 1 to 1024"),
        (["--timeout-seconds", "nan"], "timeout-seconds must be over 0"),
    ],
)
def test_mistakes_cost_no_call(project, model, arguments, message):
    listed = cases("late-order-3fa9", vars={"city": "A"}) + cases("secret", held_out=True, vars={"city": "A"})
    write(project, listed, "Shop in {city}.")
    ran = project.cli("try", *arguments)
    assert (ran.code, model.calls) == (2, []) and message in ran.output


def test_it_needs_no_git_outside_a_repository(project, model):
    write(project, cases("a"))
    shutil.rmtree(project.root / ".git")
    project.env["PATH"] = ""
    assert project.cli("try", "support").code == 0


@pytest.mark.parametrize("way", ["inside", "from outside", "without git"])
def test_an_ignored_file_is_never_sent(project, model, way):
    write(project, cases("a"), "Use {notes}.", vars={"notes": "file://.env"})
    project.write({".env": "PASSWORD=1", ".gitignore": ".env"})
    path = project.root / SUITE
    if way == "from outside":
        project.root = project.scratch
    if way == "without git":
        project.env["PATH"] = ""
    ran = project.cli("try", path)
    assert (ran.code, model.calls) == (2, [])
    assert ("git was not found" if way == "without git" else "ignored by git") in ran.output


def test_an_application_in_a_folder_without_git(project):
    write(project, cases("a"), model={"provider": "python", "name": "app.py:answer"})
    project.write({"app.py": "def answer(request):\n    return 'ok from the app'\n"})
    shutil.rmtree(project.root / ".git")
    ran = project.cli("try")
    assert ran.code == 0 and "ok from the app" in ran.output
