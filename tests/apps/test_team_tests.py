"""Suites with `tests`, through the real runners.

PROMPTTEST_EVALS_ENV names a virtualenv with pytest-rerunfailures and DeepEval, PROMPTTEST_NODE_MODULES a
node_modules with vitest and jest, and PROMPTTEST_GOCACHE a build cache for the go and gotestsum on the PATH.
Without them, those tests skip.
"""

import json
import os
import sys

import pytest
import yaml

from prompttest.apps.runners.results import read_results
from tests.support.model import completion, error
from tests.support.project import SUITE

PYTEST = f"{sys.executable} -m pytest evals -q -p no:hypothesispytest"
QUICK = {"runs": 2, "follow_up": 0}
BOT = """import json, os, urllib.request
def reply(question):
    system = open("prompt.md").read()
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    body = json.dumps({"model": "gpt-6-luna", "messages": messages}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    call = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(call))["choices"][0]["message"]["content"]
"""
BOT_JS = """const fs = require("node:fs");
exports.reply = async (question) => {
  const system = fs.readFileSync("prompt.md", "utf8");
  const messages = [{ role: "system", content: system }, { role: "user", content: question }];
  const headers = { authorization: `Bearer ${process.env.OPENAI_API_KEY}` };
  const sent = { method: "POST", headers, body: JSON.stringify({ model: "gpt-6-luna", messages }) };
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, sent);
  return (await reply.json()).choices[0].message.content;
};
"""
TESTS = """import pytest
from bot import reply
@pytest.mark.parametrize("case", [{"q": "refund"}, {"q": "delivery"}])
def test_answer(case):
    assert "ok" in reply(case["q"])
def test_greeting():
    assert "ok" in reply("hello")
"""
TEST_FILE = "evals/test_bot.py"
REFUND = f"{TEST_FILE}::test_answer[case0]"
BROKEN, HARMLESS = {"prompt.md": "Help.\nIt breaks refund.\n"}, {"prompt.md": "Help.\nPlease.\n"}


def obey(asked):
    return "wrong answer" if f"breaks {asked.input}" in asked.system else "ok"


@pytest.fixture
def start(project, model):
    model.script = obey

    def commit(command=PYTEST, files=None, critical=None, **keys):
        tests = {"command": command, "files": ["evals/"], **({"critical": critical} if critical else {})}
        suite = yaml.safe_dump({"tests": tests, "pass_rule": QUICK, **keys})
        own = {"prompt.md": "Help.\n", "bot.py": BOT, "bot.cjs": BOT_JS, ".gitignore": "node_modules\n"}
        project.commit({SUITE: suite, **own, **(files or {TEST_FILE: TESTS})})

    return commit


def run(project, changes):
    project.write(changes)
    return project.run("--no-blame")


def assert_names_the_fall(ran, test_id, with_calls=True):
    assert ran.verdict == "needs_acceptance", ran.output
    assert [id for id, outcome in ran.outcomes.items() if outcome == "regressed"] == [test_id]
    assert "+It breaks refund." in ran.suite["prompt_diff"]
    assert ran.suite["candidate"]["per_run"]["cost_usd"] > 0
    if with_calls:
        failed = ran.cases[test_id]["candidate"]["answers"][0]
        assert (failed["text"], failed["messages"][-1]["content"]) == ("wrong answer", "refund")


@pytest.mark.parametrize("options", ["-x", "-n 2"])
def test_pytest_is_red_for_a_fall_and_shows_the_failure_and_the_calls(project, start, options):
    start(f"{PYTEST} {options}")
    ran = run(project, BROKEN)
    assert_names_the_fall(ran, REFUND)
    assert "assert 'ok' in 'wrong answer'" in ran.output
    assert len(ran.cases) == 3


def test_a_follow_up_runs_only_its_suspect(project, start, model):
    start(pass_rule={"runs": 1, "follow_up": 10})
    ran = run(project, BROKEN)
    assert ran.cases[REFUND]["follow_up"]["conclusion"] == "proved"
    assert [asked.input for asked in model.calls].count("hello") == 2


def test_a_follow_up_does_not_clear_a_test_that_needs_the_one_before_it(project, start):
    tests = "from bot import reply\nsaid = []\ndef test_1(): said.append(reply('refund'))\n"
    start(files={TEST_FILE: tests + "def test_2(): assert said == ['ok']\n"}, pass_rule={"follow_up": 10})
    ran = run(project, BROKEN)
    assert ran.verdict == "needs_acceptance"
    assert "passed 5 of 5 runs with the other tests, and 0 of 10 without them" in ran.output


def test_an_offline_test_does_not_make_up_for_those_that_skip_without_a_key(project, start):
    skips = TESTS.replace("@pytest", "@pytest.mark.skip\n@pytest").replace('reply("hello")', '"ok"')
    start(files={TEST_FILE: skips})
    ran = run(project, BROKEN)
    assert ran.verdict == "undecided"
    assert "No test called a model, and the runner skipped" in ran.output


def test_tests_that_call_no_model_are_green_only_once_that_is_written_down(project, start):
    files = {TEST_FILE: "def test_from_a_cache(): pass\n"}
    start(files=files)
    assert run(project, BROKEN).findings[0].endswith("set record: false under tests")
    tests = {"command": PYTEST, "files": ["evals/"], "record": False}
    unrecorded = {SUITE: yaml.safe_dump({"tests": tests, "pass_rule": QUICK})}
    assert run(project, unrecorded).findings[0].startswith("record is now false")
    project.commit(unrecorded)
    assert run(project, HARMLESS).verdict == "pass"


def test_an_id_may_hold_the_path_of_the_copy(project, start):
    tests = TESTS.replace('[{"q": "refund"}, {"q": "delivery"}]', "[__file__]").replace(
        'case["q"]', '"refund"'
    )
    start(files={TEST_FILE: tests}, pass_rule={"runs": 1, "follow_up": 10})
    assert run(project, HARMLESS).verdict == "pass"
    assert_names_the_fall(run(project, BROKEN), f"{TEST_FILE}::test_answer[<root>/{TEST_FILE}]")


def test_a_test_that_is_expected_to_fail_is_a_known_failure_and_can_still_fall(project, start):
    marked = TESTS.replace("def test_", "@pytest.mark.xfail\ndef test_").replace('reply("hello")', '""')
    start(files={TEST_FILE: marked})
    assert run(project, HARMLESS).verdict == "pass"
    assert_names_the_fall(run(project, BROKEN), REFUND)


def test_a_fixture_outside_the_files_cannot_hide_a_fall(project, start):
    fixture = "import pytest\n@pytest.fixture\ndef wanted(): return 'ok'\n"
    tests = TESTS.replace('(case):\n    assert "ok"', "(case, wanted):\n    assert wanted")
    start(files={TEST_FILE: tests, "conftest.py": fixture})
    ran = run(project, {**BROKEN, "conftest.py": fixture.replace("ok", "")})
    assert_names_the_fall(ran, REFUND)
    assert "The test was edited, and its accepted form fails" in ran.output


def test_an_unrelated_change_shares_every_answer(project, start, model):
    start()
    assert run(project, {"notes.md": "More.\n"}).verdict == "pass"
    assert len(model.calls) == 6


def test_a_new_parameter_a_renamed_file_and_a_new_test_need_no_label(project, start):
    start()
    edited = TESTS.replace('[{"q": "refund"}', '[{"q": "gift"}, {"q": "refund"}') + "def test_new(): pass\n"
    ran = run(project, {**HARMLESS, TEST_FILE: None, "evals/test_shop.py": edited})
    assert (ran.verdict, ran.findings) == ("pass", [])
    new = [id for id, outcome in ran.outcomes.items() if outcome == "new"]
    assert new == ["evals/test_shop.py::test_answer[case0]", "evals/test_shop.py::test_new"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('assert "ok" in reply(case["q"])', 'assert reply(case["q"])', "regressed"),
        ('{"q": "refund"}, ', "", "1 test removed, skipped or not collected: " + REFUND),
        ("def test_answer", "@pytest.mark.skip\ndef test_answer", "2 tests removed"),
        ("def test_answer", "@pytest.mark.xfail\ndef test_answer", "Newly marked as expected to fail"),
        ("def test_answer", "def check_answer", "2 tests removed"),
        ("import pytest", "import missing", "No test ran: evals/test_bot.py cannot be loaded"),
        ("def test_greeting():", "def test_greeting():\n    pytest.exit('stop', 0)", "1 test removed"),
    ],
)
def test_no_edit_of_the_tests_hides_a_broken_prompt(project, start, old, new, said):
    start()
    ran = run(project, {**BROKEN, TEST_FILE: TESTS.replace(old, new)})
    assert ran.code in (1, 3)
    assert said in " ".join(ran.findings)


def test_mending_a_test_that_was_too_strict_needs_no_label(project, start, model):
    model.script = lambda asked: "OK" if asked.input == "hello" and asked.repeat else "ok"
    start(pass_rule={"runs": 3, "follow_up": 0})
    ran = run(project, {TEST_FILE: TESTS.replace('reply("hello")', 'reply("hello").lower()')})
    assert (ran.verdict, ran.outcomes[f"{TEST_FILE}::test_greeting"]) == ("pass", "new")


def test_a_known_failure_that_a_new_row_renumbers_is_listed_anew_without_a_label(project, start, model):
    model.script = lambda asked: "wrong" if asked.input == "refund" else "ok"
    start(known_failures=[REFUND])
    ran = run(project, {TEST_FILE: TESTS.replace('[{"q": "refund"}', '[{"q": "gift"}, {"q": "refund"}')})
    line = yaml.safe_load(ran.findings[0].splitlines()[-1])
    assert line == {"known_failures": [REFUND.replace("case0", "case1")]}
    suite = {"tests": {"command": PYTEST, "files": ["evals/"]}, "pass_rule": QUICK, **line}
    assert run(project, {SUITE: yaml.safe_dump(suite)}).verdict == "pass"


def test_an_edited_test_outside_files_is_not_taken_on_trust(project, start):
    start(PYTEST.replace("evals", "checks"), {"checks/test_bot.py": TESTS, "evals/data.txt": ""})
    ran = run(project, {**BROKEN, "checks/test_bot.py": TESTS.replace('"ok" in ', "")})
    assert ran.findings == ["The accepted form of checks/test_bot.py did not run; add it to tests.files"]


def test_accepted_tests_that_cannot_run_on_the_new_code_need_acceptance(project, start):
    start()
    ran = run(
        project, {"bot.py": BOT.replace("def reply", "def ask"), TEST_FILE: TESTS.replace("reply", "ask")}
    )
    assert ran.verdict == "needs_acceptance"
    assert "Accepted tests can no longer run" in ran.findings[0]


@pytest.mark.parametrize(
    ("key", "value"), [("command", f"{PYTEST} -k greeting"), ("files", ["evals/other.txt"]), ("critical", [])]
)
def test_a_looser_suite_needs_acceptance(project, start, key, value):
    start(files={TEST_FILE: TESTS, "evals/other.txt": ""}, critical=["*test_answer[case0]"])
    suite = yaml.safe_load((project.root / SUITE).read_text())
    suite["tests"][key] = value
    project.write({SUITE: yaml.safe_dump(suite)})
    assert "will not pass" in project.cli("plan").output


def test_a_critical_test_that_is_shown_to_be_worse_blocks(project, start):
    start(critical=["*test_answer[case0]"], pass_rule={"runs": 1, "follow_up": 10})
    assert run(project, BROKEN).verdict == "blocked"


def test_an_outage_is_undecided(project, start, model, no_waiting):
    start()
    model.script = lambda asked: error(500) if "Please" in asked.system else "ok"
    assert run(project, HARMLESS).verdict == "undecided"


SCRIPT = """import json, os, sys
sys.path.insert(0, ".")
from bot import reply
with open(os.environ["PROMPTTEST_RESULTS"], "w") as file:
    for q in ("hello", "refund"):
        text = reply(q)
        print(json.dumps({"id": q, "passed": "ok" in text, "input": q, "output": text}), file=file)
"""


def test_a_script_that_writes_lines_of_json(project, start):
    start(f"{sys.executable} evals/run.py", {"evals/run.py": SCRIPT})
    assert_names_the_fall(run(project, BROKEN), "refund")
    assert run(project, HARMLESS).verdict == "pass"


@pytest.mark.parametrize(
    ("bot", "said"),
    [
        ("raise SystemExit(0)", "reported no test"),
        ("raise KeyError('gone')", "KeyError: 'gone'"),
        (
            "def reply(q):\n    return 'ok' if q == 'hello' else 1 / 0",
            "exited with 1, and reported no failed",
        ),
    ],
)
def test_a_runner_that_crashes_or_finds_nothing_is_undecided_whatever_is_left_over(project, start, bot, said):
    start(f"{sys.executable} evals/run.py", {"evals/run.py": SCRIPT})
    left_over = project.scratch / "results.jsonl"
    left_over.write_text('{"id": "hello", "passed": true}\n{"id": "refund", "passed": true}\n')
    project.env["PROMPTTEST_RESULTS"] = str(left_over)
    ran = run(project, {"bot.py": bot})
    assert ran.verdict == "undecided"
    assert said in ran.findings[0]


def test_init_try_plan_and_check(project, model):
    project.commit({"prompt.md": "Help.\n", "bot.py": BOT, TEST_FILE: TESTS})
    assert project.cli("init", "--tests", PYTEST).code == 0
    written = yaml.safe_load((project.root / "evals.prompttest.yaml").read_text())
    assert written == {"tests": {"command": PYTEST, "files": ["evals"]}}
    assert "allow-code" in (project.root / ".github/workflows/prompttest.yml").read_text()
    assert project.cli("check").code == 0
    assert "your own tests, 5 runs" in project.cli("plan").output
    assert model.calls == []
    tried = project.cli("try")
    assert (tried.code, len(model.calls)) == (0, 3)
    assert "test_greeting" in tried.output


def needs(variable):
    return pytest.mark.skipif(not os.environ.get(variable), reason=f"{variable} is not set")


@needs("PROMPTTEST_EVALS_ENV")
def test_a_rerun_hides_no_failure(project, start):
    tests = """import pytest
from bot import reply
questions = iter(["refund", "again"])
@pytest.mark.flaky(reruns=1)
def test_answer():
    assert "ok" in reply(next(questions))
"""
    python = f"{os.environ['PROMPTTEST_EVALS_ENV']}/bin/python"
    start(f"{python} -m pytest evals --reruns 2 -p no:deepeval -p no:plugins", {TEST_FILE: tests})
    assert_names_the_fall(run(project, BROKEN), f"{TEST_FILE}::test_answer")


@needs("PROMPTTEST_EVALS_ENV")
@pytest.mark.parametrize("is_flaky", [False, True])
def test_deepeval_and_its_judge_stay_out_of_the_diff(project, start, model, is_flaky):
    tests = f"""import pytest
from deepeval import assert_test
from deepeval.metrics import GEval
from deepeval.test_case import LLMTestCase, SingleTurnParams
from bot import reply
@pytest.mark.parametrize("q", ["refund", "delivery"])
def test_answer(q):
    shown = [SingleTurnParams.ACTUAL_OUTPUT]
    metric = GEval("Right", evaluation_steps=["Is it right?"], evaluation_params=shown, model="gpt-4.1")
    assert_test(LLMTestCase(input=q, actual_output=reply(q), flaky={is_flaky}), [metric])
"""

    def script(asked):
        if asked.model == "gpt-6-luna":
            return obey(asked)
        score = 1 if "wrong answer" in json.dumps(asked.body) else 9
        return completion(json.dumps({"score": score, "reason": "As it reads."}), asked.model)

    python = f"{os.environ['PROMPTTEST_EVALS_ENV']}/bin/python"
    command = (
        f"{python.removesuffix('python')}deepeval test run evals" if is_flaky else f"{python} -m pytest evals"
    )
    start(f"PYTHONPATH=.:$PYTHONPATH {command}", {TEST_FILE: tests}, pass_rule={"runs": 1, "follow_up": 0})
    model.script = script
    project.env |= {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0"}
    ran = run(project, BROKEN)
    assert_names_the_fall(ran, f"{TEST_FILE}::test_answer[refund]")
    assert "wrong answer" not in ran.suite["prompt_diff"]


JS_TESTS = """
const questions = ["refund", "again"];
describe("the bot (v2)", () => {
  test("refund", RETRY async () => expect(await reply(questions.shift())).toContain("ok"));
  test.each(["hello", "delivery"])("same name", async (q) => expect(await reply(q)).toContain("ok"));
  test.skip("later", () => {});
});
"""
JS_RUNNERS = {
    "vitest": (
        "evals/bot.test.mjs",
        'import { describe, expect, test } from "vitest";\nimport { reply } from "../bot.cjs";'
        + JS_TESTS.replace("RETRY", "{ retry: 1 },"),
        "evals/bot.test.mjs > the bot (v2) > refund",
    ),
    "jest": (
        "evals/bot.test.js",
        'const { reply } = require("../bot.cjs");\njest.retryTimes(1);' + JS_TESTS.replace("RETRY", ""),
        "evals/bot.test.js > the bot (v2) refund",
    ),
}


@needs("PROMPTTEST_NODE_MODULES")
@pytest.mark.parametrize("runner", JS_RUNNERS)
def test_vitest_and_jest_with_retries_and_a_follow_up(project, start, model, runner):
    path, text, refund = JS_RUNNERS[runner]
    (project.root / "node_modules").symlink_to(os.environ["PROMPTTEST_NODE_MODULES"])
    files = {path: text, "package.json": json.dumps({"scripts": {"test": f"{runner} evals"}})}
    start("npm test", files, pass_rule={"runs": 1, "follow_up": 3})
    ran = run(project, BROKEN)
    assert_names_the_fall(ran, refund, with_calls=False)
    assert len(ran.cases) == 3
    assert ran.cases[refund]["baseline"]["answers"][0]["messages"][-1]["content"] == "refund"
    assert ran.cases[refund]["follow_up"]["baseline"]["passed"] == 3
    assert [asked.input for asked in model.calls].count("hello") == 2
    assert run(project, HARMLESS).verdict == "pass"


GO_TEST = """package evals
import ("bytes"; "encoding/json"; "io"; "net/http"; "os"; "strings"; "testing")
func TestBot(t *testing.T) {
  prompt, _ := os.ReadFile("../prompt.md")
  for _, q := range []string{"refund", "hello"} { t.Run(q, func(t *testing.T) {
    messages := []map[string]string{{"role": "system", "content": string(prompt)},
      {"role": "user", "content": q}}
    body, _ := json.Marshal(map[string]any{"model": "gpt-6-luna", "messages": messages})
    address := os.Getenv("OPENAI_BASE_URL") + "/chat/completions"
    call, _ := http.NewRequest("POST", address, bytes.NewReader(body))
    call.Header.Set("Authorization", "Bearer "+os.Getenv("OPENAI_API_KEY"))
    reply, _ := http.DefaultClient.Do(call)
    text, _ := io.ReadAll(reply.Body)
    if strings.Contains(string(text), "wrong") { t.Error("a wrong answer") }
  }) }
}
"""


@needs("PROMPTTEST_GOCACHE")
def test_go_through_a_junit_file(project, start):
    files = {"go.mod": "module shop\ngo 1.22\n", "evals/bot_test.go": GO_TEST}
    project.env["GOCACHE"] = os.environ["PROMPTTEST_GOCACHE"]
    start('gotestsum --junitfile "$PROMPTTEST_RESULTS" ./...', files)
    assert_names_the_fall(run(project, BROKEN), "shop/evals::TestBot/refund", with_calls=False)
    assert run(project, HARMLESS).verdict == "pass"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<a><testcase name="t"/><testcase name="t"><failure/></testcase></a>', {"t": False}),
        ('<a><testcase name="t"><flakyFailure message="m"/></testcase></a>', {"t": False}),
        (
            '<?xml version="1.0"?><a><testcase classname="c" name="t"><skipped/></testcase></a>',
            {"c::t": None},
        ),
        ('<a><testcase name="T"><failure/></testcase><testcase name="T/a"/></a>', {"T/a": False}),
        ('\ufeff{"id": 7, "passed": true}\r\n\r\n{"id": "b", "passed": false}', {"7": True, "b": False}),
    ],
)
def test_results_are_read_so_that_no_failure_is_lost(text, expected):
    assert {id: test.passed for id, test in read_results(text.encode()).items()} == expected


@pytest.mark.parametrize(
    "line",
    ['{"id": "a", "passed": "false"}', '{"passed": true}', '{"id": "a", "passed": true, "score": 4}', "ok"],
)
def test_a_line_whose_meaning_is_open_is_refused(line):
    with pytest.raises(ValueError, match="line 2"):
        read_results(f'{{"id": "z", "passed": true}}\n{line}'.encode())


@pytest.mark.parametrize(("reported", "verdict"), [("wanted", "needs_acceptance"), ("[]", "undecided")])
def test_a_follow_up_may_exit_with_an_error_only_if_it_reports_its_tests(project, start, reported, verdict):
    script = f"""import json, os, sys
from bot import reply
cases = os.environ.get("PROMPTTEST_CASES")
wanted = open(cases).read().split() if cases else ["refund"]
with open(os.environ["PROMPTTEST_RESULTS"], "w") as results:
    for name in ["hello", *({reported} if cases else wanted)]:
        print(json.dumps({{"id": name, "passed": reply(name) == "ok"}}), file=results)
sys.exit(bool(cases))
"""
    start(f"{sys.executable} -m evals.run", {"evals/run.py": script}, pass_rule={"runs": 1, "follow_up": 10})
    assert run(project, BROKEN).verdict == verdict
