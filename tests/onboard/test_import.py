import json
import re
import shlex
import shutil

import pytest
import yaml
from click.testing import CliRunner

from benchmarks.promptfoo_assertions import CARRIED, DIFFERENT, js
from prompttest.cli.onboard import import_command, import_file
from prompttest.models.types import Model
from prompttest.repo.trees import DiskTree
from prompttest.suite.loader import load_suite
from tests.support.suites import examples, failures, git, refusal, sent, write

START = "prompts: ['Say {{word}}']\nproviders: [{id: 'openai:gpt-6-luna', config: {temperature: 0}}]\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports a file, and gives the notes as text, and the first suite."""
    monkeypatch.chdir(tmp_path)

    def run(config, files=None, path="c.yaml"):
        write(tmp_path, {path: config, **(files or {})})
        outcome = import_file(tmp_path / path)
        suite = load_suite(DiskTree(tmp_path), outcome.written[0], "c").validated()
        return "\n".join(map(str, outcome.notes)), suite

    return run


def asserting(assertion, **more):
    assertions = assertion if isinstance(assertion, list) else [assertion]
    return (
        START
        + "tests: "
        + json.dumps([{"vars": {"word": "tea"}, "assert": assertions, **more}], ensure_ascii=False)
    )


@pytest.mark.parametrize(("assertion", "passing", "failing"), CARRIED + DIFFERENT)
def test_a_carried_assertion_keeps_its_meaning(run, assertion, passing, failing):
    notes, suite = run(asserting(assertion))
    assert "left out" not in notes
    assert [answer for answer in passing + failing if not failures(suite.cases[0], answer)] == passing


@pytest.mark.parametrize(
    "assertion",
    [
        {"type": "moderation"},
        {"type": "invented"},
        {"value": "x"},
        {"type": "contains", "value": "x", "weight": 0},
        {"type": "contains", "value": "x", "transform": "file://clean.js"},
        {"type": "llm-rubric", "value": "x", "transform": "output.slice(9)"},
        {"type": "contains", "value": "{{env.HOME}}"},
        {"type": "contains", "value": "file://absent.txt"},
        {"type": "regex", "value": "("},
        {"type": "python", "value": "output ==="},
        {"type": "python", "value": "a = 1\na == 1"},
        js("file://absent.js"),
        js("output.includes(context.prompt)"),
        js("require('fs').existsSync(output)"),
        js("output.contains('a')"),
        js("(" * 2_000),
    ],
)
def test_what_cannot_be_carried_is_listed_by_line(run, assertion):
    notes, suite = run(asserting(assertion))
    assert re.search(r"c\.yaml:3: .* is left out", notes)
    assert [check.name for check in suite.cases[0].checks] == ["has_an_answer"]


def test_a_threshold_over_an_assertion_that_is_left_out_is_listed(run):
    notes, _ = run(asserting([{"type": "is-json"}, {"type": "moderation"}], threshold=0.5))
    assert "the threshold is left out" in notes


WITH_TOOL = "tools: [{type: function, function: {name: look, parameters: {type: object}}}]"
WITH_SCHEMA = "response_format: {type: json_schema, json_schema: {name: a, schema: {type: object}}}"


@pytest.mark.parametrize(
    ("assertion", "config", "threshold", "note"),
    [
        ("{type: answer-relevance, threshold: 0.9}", "", "", "the threshold of answer-relevance is not"),
        ("{type: similar, value: tea, threshold: 0.9}", "", "", "the threshold of similar is not"),
        ("{type: llm-rubric, value: Kind, threshold: 0.9}", "", "", "the threshold is now part"),
        ("{type: not-llm-rubric, value: Rude}", "", "0.5", "under the threshold this counts as 0 or 1"),
        ("{type: assert-set, assert: [type: is-json]}", "", "0.5", "under the threshold this counts"),
        ("{type: is-valid-openai-tools-call}", WITH_TOOL, "", "the call must name a tool"),
        ("{type: not-contains, value: 'a\":1'}", WITH_SCHEMA, "", "the check may see spaces in the JSON"),
        ("{type: contains, value: it's}", "", "", "curly and plain quotes are now equal"),
    ],
)
def test_a_check_that_is_looser_is_listed_on_its_own_line(run, assertion, config, threshold, note):
    test = f"- threshold: {threshold}\n  assert:\n  - {{type: contains, value: tea}}\n  - {assertion}"
    notes, _ = run(f"{START.replace('temperature: 0', config)}tests:\n{test}")
    assert f"c.yaml:7: {note}" in notes


def test_tests_come_from_files_scenarios_and_lists(run):
    config = f"""{START}
shared: {{short: {{type: word-count, value: {{max: 3}}}}}}
defaultTest: {{vars: {{word: tea}}, assert: [$ref: '#/shared/short']}}
tests:
  - file://t/*.jsonl
  - t/more.csv
  - {{vars: {{word: [a, b], size: [S, M], counts: [1, 2]}}}}
  - vars: {{word: '{{{{other}}}}!', other: 'file://t/word.txt'}}
    options: {{disableDefaultAsserts: true}}
scenarios:
  - config: [{{vars: {{word: x}}}}, {{vars: {{word: y}}}}]
    tests: [{{description: First one}}, {{vars: {{word: z}}}}]
"""
    table = "word;__expected1;__expected2;__description\n007;icontains-any: p,q;grade: Kind;Row\nno;a: b;;\n"
    notes, suite = run(
        config, {"t/a.jsonl": '{"vars": {"word": "j"}}\n', "t/more.csv": table, "t/word.txt": " w\n"}
    )
    words = [sent(suite, index)[0][1].removeprefix("Say ") for index in range(len(suite.cases))]
    assert words == ["j", "007", "no", "a", "a", "b", "b", "w!", "x", "z", "y", "z"]
    assert [case.id for case in suite.cases][8::2] == ["first-one", "first-one-2"]
    assert suite.cases[1].criteria == ("Kind",)
    assert not failures(suite.cases[2], "a: b")
    assert "shared" not in notes
    assert "t/word.txt is copied" not in notes


def test_each_prompt_gets_a_suite_in_place_where_it_can(run, tmp_path):
    config = """
        prompts: [file://p/a.md, {id: p/b.txt, label: b}, 'Keep {x} for {{word}}', file://p/c.py:make]
        providers: [anthropic:messages:claude-haiku-4-5, openai:gpt-6-luna]
        tests: [{vars: {word: tea}, assert: [type: is-json]}, {prompts: [b], assert: [type: is-json]}]
        asert: []
    """
    notes, _ = run(
        config, {"p/a.md": "A {{word}}", "p/b.txt": 'B\n---\n[{"role": "user", "content": "C"}]\n'}
    )
    suites = [load_suite(DiskTree(tmp_path), f"c-{n}.prompttest.yaml", "").validated() for n in "a234"]
    assert [suite.configuration.prompt.reference for suite in suites] == [
        "p/a.md",
        "c-2.txt",
        "c-3.json",
        "c.yaml:prompts.2",
    ]
    assert [sent(suite)[0][1].strip() for suite in suites] == ["A tea", "B", "C", "Keep {x} for tea"]
    assert [len(suite.cases) for suite in suites] == [1, 2, 2, 1]
    assert suites[0].configuration.model == Model("anthropic", "claude-haiku-4-5-20251001")
    for part in (
        "p/c.py does not exist",
        'c.yaml:4: "asert"',
        "b.txt:3: the prompt",
    ):
        assert part in notes


@pytest.mark.parametrize(
    ("assertion", "words"),
    [
        ({"type": "factuality", "value": "It is {{word}}."}, "Reference: It is {{word}}."),
        ({"type": "g-eval", "value": ["Kind"], "threshold": 0.8}, "at least 0.8"),
        ({"type": "model-graded-closedqa", "value": "Is kind"}, "Is kind"),
        ({"type": "is-refusal"}, "refuses"),
    ],
)
def test_what_a_model_graded_becomes_a_criterion(run, assertion, words):
    notes, suite = run(asserting(assertion))
    assert "left out" not in notes
    assert words in suite.cases[0].criteria[0]


@pytest.mark.parametrize(
    "prompt",
    [
        '[{"role": "system", "content": "Hi"}, {"role": "user", "content": {{ turns[0].content | dump }} }]',
        '[{"role": "system", "content": "{{ none | default("Hi") }}"}, {"role": "user", "content": "{{q}}"}]',
        '[{"role": "system", "content": "Hi"}, {% for turn in turns %}{"role": "{{ turn.role }}", "content": '
        "{{ turn.content | dump }} }{% if not loop.last %},{% endif %}{% endfor %}]",
    ],
)
def test_a_json_prompt_with_tags_sends_its_messages(run, prompt):
    question = 'A "b"\nuser:\nc'
    variables = {"q": question, "turns": [{"role": "user", "content": question}]}
    config = {"prompts": ["file://p.json"], "tests": [{"vars": variables}]}
    _, suite = run(json.dumps(config), {"p.json": prompt.replace("none", "absent")}, "c.json")
    assert sent(suite) == [("system", "Hi"), ("user", question)]


def test_a_variable_that_is_the_whole_prompt_may_be_a_conversation_or_a_template(run):
    turns = [{"role": "system", "content": "Hi"}, {"role": "user", "content": "Why?"}]
    config = {"prompts": ["{{turns | dump}}"], "tests": [{"vars": {"turns": turns}}]}
    assert sent(run(json.dumps(config))[1]) == [("system", "Hi"), ("user", "Why?")]
    config = {
        "providers": ["openai:gpt-6-luna"],
        "tests": [{"vars": {"prompt": "file://p.txt", "q": "Why?"}}],
    }
    _, suite = run(json.dumps(config), {"p.txt": "Answer: {{q}}"}, "d.yaml")
    assert (suite.configuration.prompt.reference, sent(suite)) == ("p.txt", [("user", "Answer: Why?")])


def test_variables_schemas_and_rubrics_are_read_in_place(run, tmp_path):
    config = f"""{START}
defaultTest: {{vars: {{word: 'file://word.txt'}}}}
tests: [assert: [{{type: is-json, value: 'file://s.json'}}, {{type: llm-rubric, value: 'file://r.txt'}}]]
"""
    notes, suite = run(config, {"word.txt": "tea", "s.json": '{"type": "object"}', "r.txt": "Kind"})
    assert "copied" not in notes
    assert [part.path for part in suite.configuration.prompt.variable_files] == ["word.txt"]
    assert {"s.json", "r.txt"} <= load_suite(DiskTree(tmp_path), suite.path, "c").reads.paths


def test_tools_are_named_by_their_file(tmp_path):
    config = """
        prompts: [Hello there]
        providers: [{id: 'openai:gpt-6-luna', config: {tools: 'file://tools.json'}}]
        tests: [assert: [{type: tool-call-f1, value: [f]}]]
    """
    tools = [{"type": "function", "function": {"name": name}} for name in "fg"]
    write(tmp_path, {"c.yaml": config, "tools.json": json.dumps(tools)})
    import_file(tmp_path / "c.yaml")
    suite = yaml.safe_load((tmp_path / "c.prompttest.yaml").read_text(encoding="utf-8"))
    assert suite["tools"] == "tools.json"
    assert suite["cases"][0]["checks"] == [{"all_of": [{"calls_tool": "f"}, {"not": {"calls_tool": "g"}}]}]


def test_several_models_give_one_suite_and_a_command(tmp_path):
    write(tmp_path, {"c.yaml": "prompts: [Hi there]\nproviders: [openai:gpt-6-luna, 'ollama:chat:qwen3:4b']"})
    report = import_file(tmp_path / "c.yaml")
    assert report.written == ("c.prompttest.yaml",)
    assert report.compare_commands == ("prompttest compare c --model ollama/qwen3:4b",)


@pytest.mark.parametrize(
    ("provider", "other"),
    [
        ("ollama:qwen3:4b", {"provider": "ollama", "name": "qwen3:4b", "params": {"temperature": 1}}),
        ("file://app.py", {"params": {"temperature": 1}}),
    ],
)
def test_other_settings_of_a_provider_are_compared_too(tmp_path, provider, other):
    providers = [{"id": provider, "config": {"temperature": value}} for value in (0, 1, 0)]
    write(tmp_path, {"c.json": json.dumps({"prompts": ["Hi there"], "providers": providers}), "app.py": "1"})
    report = import_file(tmp_path / "c.json")
    assert (len(report.cases), report.left_out) == (1, ())
    assert shlex.split(report.compare_commands[0])[3:] == ["--model", json.dumps(other)]


def test_no_key_or_address_enters_the_suite(run, tmp_path):
    provider = (
        "{id: 'openai:chat:qwen:7b', config: {apiKey: sk-private, apiBaseUrl: 'http://inside', top_p: 1}}"
    )
    notes, suite = run(f"prompts: [Hello there]\nproviders: [{provider}]\ntests: [assert: [type: is-json]]")
    assert suite.configuration.model == Model("custom", "qwen:7b", {"top_p": 1})
    assert "CUSTOM_BASE_URL" in notes
    assert not re.search(
        "sk-private|inside", notes + (tmp_path / "c.prompttest.yaml").read_text(encoding="utf-8")
    )


def test_an_ignored_file_is_not_copied(run, tmp_path):
    git(tmp_path, "init", "-q")
    notes, _ = run(START + "tests: [{vars: {word: 'file://.env'}}]", {".env": "KEY=1", ".gitignore": ".env"})
    assert "ignored by git" in notes


@pytest.mark.parametrize(
    "word", ["no", "1e3", "0o7", "<<", "", " a\n b \n\n\n", "a\x85b\u2028", "# a: 'b'", "é\t😀"]
)
def test_values_survive_being_written(run, word):
    _, suite = run(
        START
        + "tests: "
        + json.dumps([{"vars": {"word": word}}], ensure_ascii=False)
        .replace("\x85", "\\x85")
        .replace("\u2028", "\\u2028")
    )
    assert suite.cases[0].variables["word"] == word.removesuffix("\n")


def test_github_evaluators_keep_their_letter_case_rules(run):
    text = """
        model: openai/gpt-4o
        modelParameters: {temperature: 0.5}
        messages: [{role: user, content: '{{a}} {{b}}'}]
        testData: [{a: tea}]
        evaluators:
          - {name: Starts right, string: {startsWith: '{{a}}'}}
          - {string: {equals: TEA}}
          - {name: judged, uses: github/fluency}
    """
    notes, suite = run(text, path="g.prompt.yml")
    assert (failures(suite.cases[0], "TEA"), len(failures(suite.cases[0], "tea"))) == ([], 1)
    assert sent(suite) == [("user", "tea {{b}}")]
    assert suite.configuration.model == Model("openai", "gpt-4o-2024-08-06", {"temperature": 0.5})
    assert "g.prompt.yml:8: the evaluator is left out: github/fluency" in notes


def test_a_promptys_sample_is_a_case_and_its_parameters_outlive_a_missing_model(run):
    header = "model: {configuration: {type: openai}, parameters: {seed: 1}}\nsample: s.json"
    text = "---\n" + header + "\n---\nuser:\n{{q}}"
    _, suite = run(text, {"s.json": '{"q": "Why?"}'}, "p.prompty")
    assert (sent(suite), suite.configuration.model.params) == ([("user", "Why?")], {"seed": 1})


def test_nothing_is_overwritten(run, tmp_path):
    write(tmp_path, {"c.cases.yaml": "mine"})
    assert "c.cases.yaml exists already" in refusal(run, "prompts: [One, Two]\ntests: [{}]")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.cases.yaml", "c.yaml"]
    assert import_file(tmp_path / "c.yaml", "other").written[0] == "other-1.prompttest.yaml"


def test_a_file_of_another_kind_is_refused(run, tmp_path):
    assert "prompttest init" in refusal(run, "Hello", path="p.md")
    assert "make.py does not exist" in refusal(run, "prompts: [file://make.py]")
    assert "is not a file" in refusal(import_file, tmp_path / "absent.yaml")


def test_the_documented_import_is_the_real_one(tmp_path, monkeypatch):
    files = examples("import.md")
    write(tmp_path, {path: files[path] for path in ("promptfooconfig.yaml", "triage.txt")})
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(import_command, ["promptfooconfig.yaml"]).output == files["output"]
    assert (
        (tmp_path / "triage.prompttest.yaml")
        .read_text(encoding="utf-8")
        .endswith(files["triage.prompttest.yaml"])
    )


def test_every_corpus_entry_imports_with_its_case_count_or_lists_the_rest(shared, tmp_path, monkeypatch):
    table = (shared / "corpus/README.md").read_text(encoding="utf-8")
    entries = re.findall(r"^\| (\S+) \|.*?\| `(.+?)` \|.*?\| (\d+) \|", table, re.MULTILINE)
    assert entries
    for number, (folder, entry, count) in enumerate(entries):
        root = shutil.copytree(
            shared / "corpus" / folder, tmp_path / str(number), copy_function=shutil.copyfile
        )
        for path in (root, *root.rglob("*")):
            path.chmod(0o755)
        monkeypatch.chdir(root)
        outcome = import_file(root / entry)
        left_out = sum(note.message.startswith("the test is left out") for note in outcome.notes)
        assert {cases + left_out for _, cases in outcome.cases} == {int(count)}, entry
        # Dotprompt itself drops the text of that file's blocks.
        assert all("{{#role}} block" in mistake.message for mistake in outcome.mistakes), entry
        assert all(note.path and note.line for note in outcome.notes), entry
