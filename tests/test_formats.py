import pytest

from prompttest.models.types import Model
from tests.suite_helpers import MODEL, ONE_CASE, examples, load, loaded, refusal, sent
from tests.support.prompt_samples import DOTPROMPT, GITHUB, NEWER, OLDER

NO_INPUT = "cases: [{id: a, checks: [valid_json]}]\n"


def suite_of(reference, text, more=MODEL + ONE_CASE, **files):
    return load(f"prompt: {reference}\n{more}", {reference.partition(":")[0]: text, **files})


@pytest.mark.parametrize(
    ("reference", "text"),
    [
        ("p.txt", "Be kind."),
        ("p.prompt", "Be kind."),
        ("p.yaml", "- system: Be kind."),
        ("p.json", '{"messages": [{"role": "system", "content": [{"type": "text", "text": "Be kind."}]}]}'),
        ("p.yaml:a.b.1", "a: {b: [x, Be kind.]}"),
        ("p.json:a.b", '{"a.b": "Be kind."}'),
        ("p.py:P", 'import os\nos.remove("x")\nP: str = "Be " "kind."'),
        ("p.py:P", 'A = "kind"\nP = textwrap.dedent(f"""\n    Be {A}\n""").strip()\nP += "."'),
        ("p.py:Bot.P", 'class Bot:\n    P = [{"role": "system", "content": "Be kind."}]'),
    ],
)
def test_a_prompt_is_read_in_place(reference, text):
    assert sent(suite_of(reference, text)) == [("system", "Be kind."), ("user", "Hi")]


@pytest.mark.parametrize(
    ("reference", "text", "message"),
    [
        ("p.md", " \n", "the prompt is empty"),
        ("p.md", b"caf\xe9", "not UTF-8"),
        ("p.py", "P = 'x'", "which constant"),
        ("p.py:P", "\nP = os.environ['P']", "p.py:2: P cannot be read without running"),
        ("p.py:P", "P = 'x'\nif DEBUG:\n    P = 'y'", "cannot be read without running"),
        ("p.py:PROMT", "PROMPT = 'x'", 'has no constant "PROMT"'),
        ("p.yaml", "name: x\ntext: Be kind.", "name its key, as in p.yaml:text"),
        ("p.yaml:sytem", "system: x", 'did you mean "system"'),
        ("p.yaml", "- {role: tool, content: x}", "a role cannot be"),
        ("p.prompty", "---\nname: x\n", "p.prompty:1: the front matter is not closed"),
        ("p.prompty", "---\nname: x\n---\n\n{% if %}", "p.prompty:5: not valid Jinja"),
        ("p.prompty", "---\ntemplate: {format: {kind: mustache}}\n---\nx", "mustache"),
        (
            "p.prompty",
            "---\nmodel: {parameters: '${file:../x.json}'}\n---\nx",
            "p.prompty:2: ../x.json lies outside",
        ),
        ("p.prompt", "---\n---\n\n{{> gone}}", "p.prompt:4: the included file _gone.prompt"),
        ("p.prompt", "{{#if a}}", "not valid Handlebars"),
        ("p.prompt.yml", "responseFormat: json_schema\nmessages: [user: x]", 'has no "jsonSchema"'),
    ],
)
def test_a_prompt_that_cannot_be_read_says_why(reference, text, message):
    assert message in refusal(suite_of, reference, text)


def test_a_github_prompt_brings_its_model():
    suite = suite_of("p.prompt.yml", GITHUB, ONE_CASE)
    assert sent(suite) == [("system", "Keep {braces}."), ("user", "Say: Hi")]
    wanted = {
        "type": "json_schema",
        "json_schema": {"name": "r", "strict": True, "schema": {"type": "object"}},
    }
    params = {"max_completion_tokens": 50, "top_p": 0.9, "response_format": wanted}
    assert suite.configuration.model == Model("openai", "gpt-6-luna", params)


def test_a_change_of_test_data_is_no_change_of_the_configuration():
    first, second = (
        suite_of("p.prompt.yml", text, ONE_CASE) for text in (GITHUB, GITHUB.replace(": a}", ": b}"))
    )
    assert first.configuration.id == second.configuration.id


@pytest.mark.parametrize(
    ("model", "inherits"),
    [
        ("{provider: azure, name: x}", True),
        ("{provider: openai, name: x, params: {}}", False),
        ("{provider: anthropic, name: x}", False),
    ],
)
def test_a_suite_that_only_renames_the_model_keeps_the_files_parameters(model, inherits):
    params = suite_of("p.prompt.yml", GITHUB, f"model: {model}\n{ONE_CASE}").configuration.model.params
    assert ("top_p" in params) is inherits


def test_an_older_prompty_is_cut_into_messages_after_its_loops():
    more = "vars: {history: [{role: user, content: A}, {role: assistant, content: B}]}\n" + ONE_CASE
    result = loaded(
        f"prompt: p.prompty\n{more}", {"p.prompty": OLDER, "tools.json": '[{"type": "function"}]'}
    )
    suite = result.validated()
    assert sent(suite) == [("system", "Be calm."), ("user", "A"), ("assistant", "B"), ("user", "Note: Hi")]
    assert suite.configuration.model == Model(
        "azure", "shop", {"max_tokens": 9, "tools": [{"type": "function"}]}
    )
    assert "tools.json" in result.reads.paths


def test_a_prompty_never_reads_the_environment(monkeypatch):
    monkeypatch.setenv("NAME", "gpt-6-luna")
    assert 'has no "model"' in refusal(suite_of, "p.prompty", "---\nmodel: ${env:NAME}\n---\nHi", ONE_CASE)


def test_a_newer_prompty_speaks_its_providers_names():
    suite = suite_of("p.prompty", NEWER, NO_INPUT)
    params = suite.configuration.model.params
    assert sent(suite) == [("system", "Weather in Oslo?")]
    assert (params["max_tokens"], params["stop_sequences"]) == (9, ["END"])
    assert params["output_config"]["format"]["schema"]["properties"] == {"degrees": {"type": "number"}}
    assert params["tools"][0]["input_schema"]["properties"] == {"city": {"type": "string"}}


def test_a_dotprompt_has_roles_partials_defaults_and_a_schema():
    suite = suite_of("d/p.prompt", DOTPROMPT, ONE_CASE, **{"d/_rules.prompt": "One\nTwo\n"})
    assert sent(suite) == [
        ("system", "Rules:\n  One\n  Two\n"),
        ("user", "I am Sam."),
        ("assistant", "Hello."),
        ("user", "Hi"),
    ]
    model = suite.configuration.model
    assert (model.provider, model.name, model.params["maxOutputTokens"]) == ("gemini", "gemini-3.8-flash", 9)
    by = {"properties": {"id": {"type": "integer"}}, "required": ["id"], "additionalProperties": {}}
    assert model.params["responseJsonSchema"] == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "description": "what it is, in short"},
            "size": {"enum": ["S", "M", None], "description": "how big"},
            "tags": {"type": "array", "items": {"type": "string"}},
            "by": {"type": ["object", "null"], **by},
        },
        "required": ["title", "tags"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    "path", ["reply.yaml", "reply.j2", "reply.prompt.yml", "reply.prompty", "reply.prompt"]
)
def test_the_documented_prompts_say_the_same(path):
    model = MODEL if path in ("reply.yaml", "reply.j2") else ""
    suite = load(f"prompt: {path}\n{model}vars: {{shop: Kettle & Co}}\n{ONE_CASE}", examples("prompts.md"))
    messages = [(role, content.strip()) for role, content in sent(suite)]
    assert messages == [("system", "You answer for Kettle & Co. Be brief."), ("user", "Hi")]
    assert suite.configuration.model.name == "gpt-6-luna"
