"""Files in params, attachments, prefixes, budgets, and code that needs more than the answer's text."""

import json

import pytest
import yaml

from prompttest.repo.trees import DiskTree
from prompttest.suite.loader import load_suite
from tests.onboard.test_import_code import SUITE, imported, needs_node, passes
from tests.support.model import completion

MODEL = "openai:gpt-6-luna"
TEST = {"vars": {"q": "tea"}, "assert": [{"type": "contains", "value": "good"}]}
SCHEMA = {"type": "object", "description": "good"}
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
PNG = b"\x89PNG\r\n\x1a\n" + b"0" * 20


def loaded(project):
    return load_suite(DiskTree(project.root), SUITE, "shop")


def first_request(project):
    suite = loaded(project).validated()
    return suite.configuration.request(suite.cases[0].turns, suite.cases[0].variables)


def candidate_passes(project):
    ran = project.run("--all")
    passed = {case["id"]: bool(case["candidate"]["passed"]) for case in ran.suite["cases"]}
    return [passed[case["id"]] for case in yaml.safe_load((project.root / SUITE).read_bytes())["cases"]]


def test_each_version_is_sent_its_own_copy_of_a_file_in_params(project, model):
    provider = {"id": MODEL, "config": {"response_format": "file://format.json"}}
    imported(project, {"providers": [provider], "tests": [TEST]}, {"evals/format.json": json.dumps(FORMAT)})
    model.script = lambda asked: "good" if '"good"' in json.dumps(asked.body) else "bad"
    project.commit({"evals/format.json": json.dumps(FORMAT).replace("good", "bad")})
    ran = project.run()
    assert [(before > 0, after) for before, after in passes(ran)] == [(True, 0)], ran.output


def test_a_schema_inside_a_response_format_stays_a_file(project):
    outer = {"type": "json_schema", "json_schema": {"name": "a", "schema": "file://schema.json"}}
    provider = {"id": MODEL, "config": {"response_format": "file://format.json", "stop": ["file://"]}}
    files = {"evals/format.json": json.dumps(outer), "evals/schema.json": json.dumps(SCHEMA)}
    output = imported(project, {"providers": [provider], "tests": [TEST]}, files)
    assert "format.json is copied" in output and "evals/schema.json" in loaded(project).reads.paths
    assert first_request(project).model.params == {"response_format": FORMAT, "stop": ["file://"]}


@pytest.mark.parametrize("path", ["absent.json", "../../a.json", "empty.json", "broken.json"])
def test_a_bad_file_in_params_is_refused_with_its_place(project, path):
    model = f"model: {{provider: openai, name: gpt-6-luna, params: {{a: 'file://{path}'}}}}"
    suite = f"prompt: p.txt\n{model}\ncases: [{{input: a, checks: valid_json}}]"
    project.commit({SUITE: suite, "evals/p.txt": "Hi", "evals/empty.json": "\n", "evals/broken.json": "{"})
    (problem,) = loaded(project).problems
    assert (problem.path, problem.line) in ((SUITE, 2), ("evals/broken.json", 1))


@pytest.mark.parametrize("path", ["my-checks/is-short.py", "checks/short.py", ".hidden/short.py"])
def test_a_python_assertion_can_import_its_neighbours(project, model, path):
    neighbour = f"evals/{path.partition('/')[0]}/limit.py"
    test = {"vars": {"q": "tea"}, "assert": [{"type": "python", "value": f"file://{path}"}]}
    config = {"prompts": ["Say {{q}}"], "providers": [MODEL], "tests": [test]}
    code = "import limit\ndef get_assert(output, context):\n    return len(output) < limit.MAX"
    project.commit({"evals/shop.json": json.dumps(config), f"evals/{path}": code, neighbour: "MAX = 3"})
    output = project.cli("import", "evals/shop.json").output
    assert "Left out:" not in output
    model.script = lambda asked: "ok"
    assert project.cli("try").code == 0
    project.write({neighbour: "MAX = 1"})
    assert project.cli("try").code == 1


IMAGE_PARTS = [{"type": "text", "text": "Read {{q}}"}, {"type": "image_url", "image_url": {"url": "{{doc}}"}}]


@pytest.mark.parametrize(
    ("prompt", "file", "content", "text"),
    [
        ("Read {{doc}}", "a.pdf", b"%PDF-1.4\n\xff", "Read (attached: doc)"),
        (json.dumps([{"role": "user", "content": IMAGE_PARTS}]), "a.png", PNG, "Read tea"),
    ],
)
def test_images_and_pdfs_are_attached(project, prompt, file, content, text):
    (project.root / "evals").mkdir()
    (project.root / "evals" / file).write_bytes(content)
    test = {**TEST, "vars": {"q": "tea", "doc": f"file://{file}"}}
    imported(project, {"prompts": [prompt], "providers": [MODEL], "tests": [test]}, {})
    (message,) = first_request(project).messages
    assert (message["content"], [each["name"] for each in message["media"]]) == (text, [file])


@pytest.mark.parametrize("prompt", ["Say {{q}}", "file://p.txt", "file://../texts/p.txt"])
def test_a_prefix_and_a_suffix_wrap_the_prompt(project, prompt):
    config = {
        "prompts": [prompt],
        "providers": [MODEL],
        "defaultTest": {"options": {"prefix": "On {{q}}: "}},
        "tests": [{**TEST, "options": {"suffix": "!"}}],
    }
    output = imported(project, config, {"evals/p.txt": "Say {{q}}\n", "texts/p.txt": "Say {{q}}\n"})
    assert first_request(project).messages == [{"role": "user", "content": "On tea: Say tea!"}]
    assert ("is copied" in output) == ("file://" not in prompt)


def test_a_path_that_repeats_the_folder_is_read_from_the_root(project):
    config = {"prompts": ["file://evals/p.txt"], "providers": [MODEL], "tests": [TEST]}
    assert "from the repository's root" in imported(project, config, {"evals/p.txt": "Say {{q}}"})
    assert loaded(project).validated().configuration.prompt.path == "evals/p.txt"


@pytest.mark.parametrize(
    ("file", "code", "is_text"),
    [
        ("a.py", "x = 1", True),
        ("a.go", "package a", True),
        ("a.js", "module.exports = { a };", True),
        ("a.py", "def get_var(*given): ...", False),
        ("a.js", "module.exports = () => ({ output: 'a' });", False),
    ],
)
def test_code_in_a_variable_is_text_unless_it_gives_the_value(project, file, code, is_text):
    config = {
        "prompts": ["Say {{q}}"],
        "providers": [MODEL],
        "tests": [{**TEST, "vars": {"q": f"file://{file}"}}],
    }
    project.commit({"evals/shop.json": json.dumps(config), f"evals/{file}": code})
    assert ("Left out:" not in project.cli("import", "evals/shop.json").output) == is_text
    assert (code in first_request(project).messages[0]["content"]) == is_text


def test_cost_becomes_a_budget_and_a_model_keeps_its_headers(project):
    provider = {"id": MODEL, "config": {"method": "POST", "headers": {"X-Team": "tea"}}}
    test = {**TEST, "assert": [*TEST["assert"], {"type": "cost", "threshold": 0.01}]}
    output = imported(project, {"providers": [provider], "tests": [test]}, {})
    suite = loaded(project).validated()
    assert (suite.budget, suite.configuration.model.headers) == ({"cost": 0.2}, {"X-Team": "tea"})
    assert "cost is now a budget" in output and '"method" is not used' in output


def test_a_judge_is_told_a_transform_that_only_cleans(project):
    rubric = {"type": "llm-rubric", "value": "Is kind.", "transform": "output.replace(/<t>.*<.t>/, '')"}
    output = imported(project, {"providers": [MODEL], "tests": [{**TEST, "assert": [rubric]}]}, {})
    assert "the judge is told the transform" in output
    assert "output.replace(" in (project.root / SUITE).read_text(encoding="utf-8")


CODE = {
    "evals/p.py": "def call_api(prompt, options, context):\n"
    "    return {'output': prompt, 'metadata': {'q': context['vars']['q']}}",
    "evals/p.cjs": "module.exports = async (output, { vars }) => ({ output, metadata: { q: vars.q } });",
    "evals/last.py": "def get_transform(output, context):\n    return output.split()[-1]",
    "evals/last.cjs": "module.exports = async (output) => output.split(' ').at(-1);",
}
PYTHON = [
    {"type": "python", "value": "context['metadata']['q'] == 'tea'"},
    {"type": "python", "value": "context['prompt'] == 'Say ' + context['test']['metadata']['wanted']"},
    {"type": "python", "value": "output == 'tea'", "transform": "file://last.py"},
]
JAVASCRIPT = [
    {"type": "javascript", "value": "const { metadata } = context;\nreturn metadata.q === 'tea';"},
    {"type": "javascript", "value": "context.providerResponse.output === 'Say tea'"},
    {"type": "javascript", "value": "output.endsWith(context.test.metadata.wanted)"},
    {"type": "equals", "value": "tea", "transform": "context.metadata.q"},
    {"type": "not-equals", "value": "milk", "transform": "file://last.cjs"},
]


@pytest.mark.parametrize(
    ("provider", "assertions"), [("p.py", PYTHON), pytest.param("p.cjs", JAVASCRIPT, marks=needs_node)]
)
def test_code_gets_its_context_and_its_transform_from_a_file(project, provider, assertions):
    tests = [
        {"vars": {"q": word}, "metadata": {"wanted": "tea"}, "assert": [each]}
        for each in assertions
        for word in ("tea", "milk")
    ]
    imported(project, {"providers": [f"file://{provider}"], "tests": tests}, CODE)
    assert candidate_passes(project) == [True, False] * len(assertions)


@needs_node
def test_assertions_find_tool_calls_in_the_answer(project, model):
    assertions = [
        {"type": "javascript", "value": "output[0].function.name === 'brew'"},
        {"type": "python", "value": "json.loads(output[0]['function']['arguments'])['cups'] == 2"},
        {"type": "contains", "value": "brew"},
        {"type": "equals", "value": "brew", "transform": "output[0].function.name"},
    ]
    tools = [{"type": "function", "function": {"name": "brew", "parameters": {"type": "object"}}}]
    tests = [{"vars": {"q": word}, "assert": [each]} for each in assertions for word in ("tea", "no")]
    imported(
        project,
        {"providers": [{"id": "openai:gpt-4o-2024-08-06", "config": {"tools": tools}}], "tests": tests},
        {},
    )
    call = {"id": "a", "type": "function", "function": {"name": "brew", "arguments": '{"cups": 2}'}}
    model.script = lambda asked: completion("", tool_calls=[call]) if "tea" in asked.input else "No."
    assert candidate_passes(project) == [True, False] * len(assertions)
