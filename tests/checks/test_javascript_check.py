import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from prompttest.checks.javascript import MAX_STOPS
from prompttest.checks.javascript.engine import ENGINE, StoppedError
from prompttest.models.calls import CodeError
from tests.support.checks import mistakes, read, subject
from tests.support.project import cases

VARIABLES = "order: 5521, policy: {word: refund}"


def check(code, **options):
    return json.dumps({"javascript": code, **options}, ensure_ascii=False)


def failure(written, answer):
    return read(written).evaluator.failure(subject(answer, VARIABLES))


@pytest.mark.parametrize(
    ("written", "passing", "failing"),
    [
        (check("output.includes(context.vars.order);"), ["#5521"], ["5522"]),
        (check("!output.includes(context.vars.policy.word) // not even once"), ["no"], ["refund"]),
        (check("output.length > 1 &&\n  output.length < 3\n"), ["ab", "😀"], ["abc"]),
        (check("const text = output.trim(); text === 'a;b'"), [" a;b"], ["a"]),
        (check("const words = output.split(' ');\nreturn words.at(-1) === 'b';"), ["a b"], ["b a"]),
        (check("output === '{order}'"), ["{order}"], ["5521"]),
        (check("output.length <= (context.vars.limit ?? 2)"), ["ab"], ["abc"]),
        (check("const { limit } = context.vars; limit ? true : output === 'a'"), ["a"], ["b"]),
        (check("(output.text || output) === 'a'"), ["a"], ["b"]),
        (check("Number(output)"), ["0.01", "7"], ["0", "-1", "none", "Infinity"]),
        (check("Number(output)", threshold=0.5), ["0.5"], ["0.49"]),
        (check("Number(output)", threshold=0), ["0"], ["-1"]),
        (check("({pass: output === 'a', score: 0, reason: 'x'})", threshold=0.5), ["a"], ["b"]),
        (check("Promise.resolve(output === 'a')"), ["a"], ["b"]),
        (check("console.log(output); return /(?<=a)\\p{L}/u.test(output)"), ["aé"], ["é"]),
        (check("JSON.parse(output).ok"), ['{"ok": true}'], ['{"ok": false}', "{}", "null", "Sure!"]),
        (check("JSON.parse(output).a.every(Boolean)"), ['{"a": [1]}'], ['{"a": "x"}', "{}"]),
        (check("output.match(/(\\d+)/)[1] === '5'"), ["5"], ["6", "five"]),
        (check("if (output !== 'a') throw new Error('not a'); return true"), ["a"], ["b"]),
        (json.dumps({"not": {"javascript": "JSON.parse(output).a === 1"}}), ["{}"], ['{"a": 1}', "no JSON"]),
        (check("output === 'x'", within={"json": "a"}), ['{"a": "x"}'], ["x"]),
    ],
)
def test_results_follow_promptfoos_rules(written, passing, failing):
    assert mistakes(written, VARIABLES) == ""
    assert [answer for answer in passing + failing if failure(written, answer) is None] == passing


def test_the_codes_own_reason_is_reported():
    assert failure(check("({pass: false, score: 0, reason: `zu kurz: ${output}`})"), "ö😀") == "zu kurz: ö😀"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("output.includes(", "bad JavaScript"),
        ("", "must have 1 to"),
        ("const a = 1;\noutput.length > a", "write return"),
        ("true", "cannot fail"),
        ("outpt.length > 0", "outpt, which is not defined"),
        ("try { return output.length > limt } catch { return false }", "limt, which is not defined"),
        ("require('node:path').sep === output", "require, which is not defined"),
        ("!output.includes(context.vars.ordr)", "context.vars.ordr"),
        ("const { ordr } = context.vars; !output.includes(ordr)", "context.vars.ordr"),
        ("context.prompt !== output", "context.prompt"),
        ("!(output.lenght > 3)", ".lenght of a string"),
        ("output.score > 0.5", ".score of a string"),
        ("output.length() > 0", "not a function"),
        ("new RegExp('(').evaluator(output)", "SyntaxError"),
        ("output.trim()", "type string"),
        ("(output) => output.length > 0", "type function"),
        ("if (output === 'a') return true", "without returning"),
        ("new Promise(() => {})", "never settles"),
        ("!output.includes('{{order}}')", "write context.vars.order"),
    ],
)
def test_a_mistake_in_the_code_is_found_before_any_call(code, message):
    assert message in mistakes(check(code), VARIABLES)


@pytest.mark.parametrize(
    "code",
    [
        "while (true) {} return true",
        "for (;;) { try { while (true) {} } catch {} } return true",
        "/(a+)+$/.test('a'.repeat(50) + output)",
        "(async () => { for (;;) await 1 })()",
        "(10n ** 300000n).toString().repeat(2).split('').map(() => (10n ** 300000n).toString()).length",
        "const all = []; while (true) all.push({}); return true",
        "new ArrayBuffer(2e9).byteLength",
        "output.repeat(2 ** 31).length",
        "(function again() { return again() })()",
    ],
)
def test_runaway_code_is_stopped_and_the_next_check_still_runs(code):
    with pytest.raises(StoppedError):
        failure(check(code), "b")
    assert failure(check("output === 'a'"), "a") is None


def test_code_that_was_stopped_again_and_again_is_given_up():
    test = read(check("output === 'a' || new ArrayBuffer(2e9).byteLength")).evaluator
    for _ in range(MAX_STOPS):
        with pytest.raises(StoppedError):
            test.failure(subject("b"))
    with pytest.raises(CodeError):
        test.failure(subject("a"))


def test_a_run_leaves_nothing_for_the_next():
    code = """
        const isClean = !globalThis.seen && !Array.prototype.seen && context.vars.order === 5521;
        globalThis.seen = Array.prototype.seen = context.vars.order = 1;
        return isClean;
    """
    test, given = read(check(code)).evaluator, subject("a", VARIABLES)
    assert [test.failure(given) for _ in range(3)] == [None] * 3


def test_the_engine_offers_no_files_network_or_environment():
    names = ("require", "process", "fetch", "std", "os", "XMLHttpRequest")
    assert failure(check(" && ".join(f"typeof {name} === 'undefined'" for name in names)), "a") is None
    if sys.platform == "linux":
        variables = Path(f"/proc/{ENGINE.child.process.pid}/environ").read_text().split("\0")
        assert {each.partition("=")[0] for each in variables} <= {"", "LD_LIBRARY_PATH"}


def test_each_thread_gets_its_own_result():
    test = read(check("({pass: false, reason: output})")).evaluator
    answers = [str(number) for number in range(500)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda answer: test.failure(subject(answer)), answers)) == answers


def test_no_process_is_left_behind():
    script = (
        "from prompttest.checks.javascript.engine import ENGINE\n"
        "ENGINE.syntax_error('return 1'); print(ENGINE.child.process.pid)"
    )
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)


def test_an_answer_that_is_no_json_is_a_regression(project, model):
    model.script = lambda asked: "Sure!" if "NEW" in asked.system else '{"score": 0.9}'
    project.change_prompt(cases("a"), every_case=[{"javascript": "JSON.parse(output).score >= 0.5"}])
    ran = project.run()
    assert (ran.code, ran.outcomes) == (1, {"a": "regressed"}) and "threw SyntaxError" in ran.output


def test_a_mistake_that_only_a_real_answer_reaches_is_never_green(project, model):
    model.script = lambda asked: '{"team": "Billing"}'
    code = "JSON.parse(output).team.lower() === 'billing'"
    project.change_prompt(cases("a"), every_case=[{"javascript": code}])
    ran = project.run()
    assert (ran.code, ran.outcomes) == (3, {"a": "undecided"}) and "calls lower()" in ran.output
