"""Imports providers, prompts and assertions that are code, and runs them through the real command."""

import json
import shutil
import sys

import pytest
import yaml

from tests.support.server import LoopbackServer, Reply

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
TEST = {"vars": {"q": "tea"}, "assert": [{"type": "equals", "value": "Say tea: good 3"}]}
SUITE = "evals/shop.prompttest.yaml"

PYTHON_PROVIDER = """
from pathlib import Path
async def call_api(prompt, options, context):
    word = (Path(__file__).parents[1] / "data/word.txt").read_text()
    return {"output": f"{prompt}: {word} {options['config']['n']}"}
"""
JAVASCRIPT_PROVIDER = """
const word = require("fs").readFileSync(`${__dirname}/../data/word.txt`, "utf8");
module.exports = class {
  constructor(options) { this.n = options.config.n; }
  async callApi(prompt) { return { output: `${prompt}: ${word} ${this.n}` }; }
};
"""
COMMAND = """
import json, sys
print(f"{sys.argv[1]}: {open('../data/word.txt').read()} {json.loads(sys.argv[2])['config']['n']}")
"""


def imported(project, config, files):
    """Commits the import on main with one run for each case, and starts a branch. Gives its output."""
    project.commit({"evals/shop.json": json.dumps({"prompts": ["Say {{q}}"], **config}), **files})
    output = project.cli("import", "evals/shop.json").output
    assert "Left out:" not in output and "To fix" not in output, output
    project.commit({SUITE: (project.root / SUITE).read_text(encoding="utf-8") + "pass_rule: {runs: 1}\n"})
    project.git("checkout", "-qb", "work")
    return output


def passes(ran):
    """Gives each case's passes on the baseline and on the candidate."""
    return [(case["baseline"]["passed"], case["candidate"]["passed"]) for case in ran.suite["cases"]]


@pytest.mark.parametrize(
    ("provider", "files"),
    [
        ("file://my-provider.py", {"evals/my-provider.py": PYTHON_PROVIDER}),
        pytest.param("file://provider.cjs", {"evals/provider.cjs": JAVASCRIPT_PROVIDER}, marks=needs_node),
        (f"exec:{sys.executable} run.py", {"evals/run.py": COMMAND}),
    ],
)
def test_a_change_of_what_a_provider_reads_is_tested(project, provider, files):
    config = {"providers": [{"id": provider, "config": {"n": 3}}], "tests": [TEST]}
    imported(project, config, {**files, "data/word.txt": "good"})
    project.commit({"data/word.txt": "bad"})
    ran = project.run()
    assert [(before > 0, after) for before, after in passes(ran)] == [(True, 0)], ran.output


@pytest.mark.parametrize(
    ("file", "code"),
    [
        (
            "make.py",
            "def make(context):\n    return [{'role': 'system', 'content': 'OLD'}, "
            "{'role': 'user', 'content': '{{q}}'}]",
        ),
        pytest.param(
            "make.mjs",
            "export const make = ({vars}) => "
            "[{role: 'system', content: 'OLD'}, {role: 'user', content: vars.q}];",
            marks=needs_node,
        ),
    ],
)
def test_a_prompt_function_is_sent_to_its_model(project, model, file, code):
    provider = {"id": "openai:gpt-6-luna", "config": {"temperature": 0.5}}
    test = {"vars": {"q": 'a "b"'}, "assert": [{"type": "equals", "value": "OLD"}]}
    config = {"prompts": [f"file://{file}:make"], "providers": [provider], "tests": [test]}
    imported(project, config, {f"evals/{file}": code})
    model.script = lambda asked: asked.system
    project.commit({f"evals/{file}": code.replace("OLD", "NEW")})
    ran = project.run()
    assert [(before > 0, after) for before, after in passes(ran)] == [(True, 0)], ran.output
    assert {(call.model, call.input, call.body["temperature"]) for call in model.calls} == {
        ("gpt-6-luna", 'a "b"', 0.5)
    }


PYTHON_ASSERTIONS = [
    {"type": "python", "value": "output['n'] == 1", "transform": "JSON.parse(output)"},
    {"type": "not-python", "value": "n = json.loads(output)['n']\nreturn n / 4", "threshold": 0.5},
    {"type": "python", "value": "file://checks/size.py", "config": {"most": 1}},
    {"type": "python", "value": "file://checks/the-size.py", "config": {"most": 1}},
]
JAVASCRIPT_ASSERTIONS = [
    {"type": "javascript", "value": "file://checks/size.cjs", "config": {"most": 1}},
    {
        "type": "not-javascript",
        "value": "file://checks/size.mjs:score",
        "threshold": 0.5,
        "transform": "JSON.parse(output)",
    },
]
ASSERTION_FILES = {
    "evals/checks/the-size.py": "from size import get_assert",
    "evals/checks/size.py": "import json\ndef get_assert(output, context):\n"
    "    return {'pass': json.loads(output)['n'] <= context['config']['most'], 'score': 1, 'reason': ''}",
    "evals/checks/size.cjs": "module.exports = (output, { config }) => JSON.parse(output).n <= config.most;",
    "evals/checks/size.mjs": "export const score = async (output) => output.n / 4;",
}


@pytest.mark.parametrize(
    "assertions", [PYTHON_ASSERTIONS, pytest.param(JAVASCRIPT_ASSERTIONS, marks=needs_node)]
)
def test_assertions_in_code_keep_their_meaning_and_their_files_are_watched(project, assertions):
    answers = ['{"n": 1}', '{"n": 2}', "no JSON"]
    tests = [{"vars": {"q": answer}, "assert": [each]} for each in assertions for answer in answers]
    imported(project, {"prompts": ["{{q}}"], "providers": ["echo"], "tests": tests}, ASSERTION_FILES)
    project.commit({path: f"\n{code}" for path, code in ASSERTION_FILES.items()})
    ran = project.run()
    assert ran.findings, ran.output
    cases = yaml.safe_load((project.root / SUITE).read_bytes())["cases"]
    passed = {case["id"] for case in ran.suite["cases"] if case["candidate"]["passed"]}
    assert passed == {case["id"] for case in cases[::3]}


def test_an_adapter_for_typescript_is_typescript_too(project):
    test = {"vars": {"q": "tea"}, "assert": [{"type": "javascript", "value": "file://a.ts:isOk"}]}
    files = {"evals/p.ts": "export default class {}", "evals/a.ts": "export const isOk = () => true;"}
    output = imported(project, {"providers": ["file://p.ts"], "tests": [test]}, files)
    assert "shop_adapter.mts" in output and "shop_assertions.mts" in output


class Service(LoopbackServer):
    def respond(self, received):
        return Reply(body={"data": [{"reply": f"{received.body['ask']['text']}: {received.body['tone']} 3"}]})


@pytest.mark.parametrize(
    "transform", ["json.data?.[0].reply || text", "json.data.map((d) => d.reply).join()"]
)
def test_an_http_provider_becomes_an_endpoint(project, transform):
    body = {"ask": {"text": "{{prompt}}"}, "tone": '{{ tone | default("good") }}{{ no.such }}'}
    headers = {"Authorization": "Bearer sk-private", "Content-Type": "application/json"}
    settings = {
        "url": "http://inside.invalid/chat",
        "headers": headers,
        "body": body,
        "transformResponse": transform,
    }
    config = {"providers": [{"id": "https", "config": settings}], "tests": [TEST]}
    output = imported(project, config, {"service/app.py": "1"})
    written = output + (project.root / SUITE).read_text(encoding="utf-8")
    assert "sk-private" not in written and "inside" not in written
    with Service() as service:
        project.env |= {"APP_BASELINE_URL": service.url, "APP_CANDIDATE_URL": service.url}
        ran = project.run("--all")
    assert [case["candidate"]["passed"] for case in ran.suite["cases"]] == [1], ran.output


@pytest.mark.parametrize(
    "provider",
    [
        "anthropic:claude-agent-sdk",
        "file://absent.py",
        "golang:main.go",
        {"id": "http", "config": {"method": "GET"}},
    ],
)
def test_no_model_takes_the_place_of_an_application(project, provider):
    config = {"prompts": ["Say {{q}}"], "providers": [provider, "openai:gpt-6-luna"], "tests": [TEST]}
    project.commit({"evals/shop.json": json.dumps(config)})
    output = project.cli("import", "evals/shop.json").output
    assert "model" not in yaml.safe_load((project.root / SUITE).read_bytes())
    assert "Left out:" in output and 'the suite has no "model"' in output
