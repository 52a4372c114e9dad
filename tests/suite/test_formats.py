import pytest

from prompttest.models.types import Model
from tests.support.prompt_samples import DOTPROMPT, GITHUB, NEWER, OLDER
from tests.support.suites import MODEL, ONE_CASE, examples, load, loaded, refusal, sent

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
        ("p.py:P.a", 'P = {"a": "Be kind."}'),
        ("p.py:P", 'A = "Be kind."\nP = ChatPromptTemplate.from_messages([("system", A)])'),
        ("p.py:ask", 'def ask():\n    return f"Be {WORD}."\nWORD = "kind"'),
        ("p.json:a", '// Settings\n{"a": /* "b" */ "Be kind.", "url": "http://x"}'),
        ("p.toml:a.b", '[a]\nb = """\nBe kind."""'),
        ("p.toml:a", "[a]\nsystem = 'Be kind.'"),
        ("SKILL.md", "---\nname: kind\ndescription: Use when: always\n---\n\nBe kind."),
        (
            "p.ts:P",
            'import type { A } from "a";\nexport const P: string = `Be ${"k" + K}.` as const, K = "ind";',
        ),
        ("p.mjs:default", "export default 'B\\x65 \\\nk\\u{69}nd\\u002e'"),
        ("p.tsx:P.a", 'const P = { a: ["Be", "kind."].join(" "), b: f() }; const X = () => <p>{P.a}</p>;'),
        ("p.cjs:P", "exports.P = dedent`\n    Be kind.\n  `;"),
        ("p.ts:Bot.P", "class Bot { static readonly P = ` Be kind. `.trim(); }"),
        ("p.ts:ask.system", "function ask(a) { const system = 'Be kind.'; return { system, user: f(a) }; }"),
        ("p.js:P", 'const P = [{ role: "system", content: "Be kind." }];'),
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
        ("p.toml", "[a]\nsystem = 'Be kind.'", "name the prompt in it, as in p.toml:a"),
        ("p.toml:a", "a = ", "not valid TOML"),
        ("p.ts", "const n = 'x', reply = `Be very kind.`;", "name the prompt in it, as in p.ts:reply"),
        ("p.go", "const P = `Be kind.`", "p.go would be sent whole"),
        (
            "p.ts:P",
            "\nconst P = f(1);",
            "p.ts:2: P cannot be read without running the file, because of f(1)",
        ),
        ("p.ts:P", "let P = 'a';\nif (x) P += 'b';", "this line may change P"),
        ("p.ts:P", "const P = (a) => { if (a) return 'x'; return 'y'; };", "cannot be read without running"),
        ("p.ts:P", "const P = (a) => `${a + 1}`;", "cannot be read without running"),
        ("p.ts:P", "const P = Q, Q = P;", "cannot be read without running"),
        ("p.ts:promt", "const prompt = 'x';", 'did you mean "prompt"'),
        (
            "p.py:ask",
            "def ask(a):\n    if a:\n        return 'x'\n    return 'y'",
            "cannot be read without running",
        ),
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


@pytest.mark.parametrize(
    ("reference", "text"),
    [
        ("p.ts:P", 'const P = (shop: S, n) => `${shop.name}: $${n} {"a": {b}} \\${c}`;'),
        ("p.js:P", 'const n = count(), P = shop.name + ": $" + n + \' {"a": {b}} ${c}\';'),
        ("p.py:P", """def P(shop, n):\n    return f'''{shop["name"]}: ${n:d} {{"a": {{b}}}} ${{c}}'''"""),
    ],
)
def test_values_that_the_code_puts_in_are_variables(reference, text):
    suite = suite_of(reference, text, f"vars: {{shop: {{name: Pans}}, n: 5}}\n{MODEL}{ONE_CASE}")
    assert sent(suite)[0] == ("system", 'Pans: $5 {"a": {b}} ${c}')


def test_a_constant_from_another_module_is_read_and_watched():
    files = {
        "src/p.ts": 'import { TONE as T } from "./parts.js";\nexport const P = `Be ${T}.`;',
        "src/parts.ts": 'export const TONE = "kind";',
    }
    result = loaded(f"prompt: src/p.ts:P\n{MODEL}{ONE_CASE}", files)
    assert sent(result.validated())[0] == ("system", "Be kind.")
    assert "src/parts.ts" in result.reads.paths


@pytest.mark.parametrize("text", ["---\nBe kind.\n---\nBe brief.", "---\nRole: helper\n---\nBe brief."])
def test_a_prompt_that_only_starts_with_a_rule_is_sent_whole(text):
    assert sent(suite_of("p.md", text))[0] == ("system", text)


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
        ("{provider: anthropic, name: x, params: {}}", False),
    ],
)
def test_a_suite_that_only_renames_the_model_keeps_the_files_parameters(model, inherits):
    params = suite_of("p.prompt.yml", GITHUB, f"model: {model}\n{ONE_CASE}").configuration.model.params
    assert ("top_p" in params) is inherits


def test_an_older_prompty_is_cut_into_messages_after_its_loops():
    more = "vars: {history: [{role: user, content: A}, {role: assistant, content: B}]}\n" + ONE_CASE
    more += "model: {provider: azure, name: shop, params: {seed: 1}}"
    result = loaded(
        f"prompt: p.prompty\n{more}", {"p.prompty": OLDER, "tools.json": '[{"type": "function"}]'}
    )
    suite = result.validated()
    assert sent(suite) == [("system", "Be calm."), ("user", "A"), ("assistant", "B"), ("user", "Note: Hi")]
    assert suite.configuration.model == Model(
        "azure", "shop", {"max_tokens": 9, "seed": 1, "tools": [{"type": "function"}]}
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


def test_a_promptys_tool_is_strict_and_hides_what_is_bound():
    parameters = "{city: {kind: string}, user: {kind: string}}"
    tool = "{name: look, strict: true, bindings: {user: '${env:U}'}, parameters: " + parameters + "}"
    suite = suite_of("p.prompty", f"---\nmodel: gpt-6-luna\ntools: [{tool}]\n---\nHi", ONE_CASE)
    function = suite.configuration.model.params["tools"][0]["function"]
    assert function["strict"] is True
    assert function["parameters"]["properties"] == {"city": {"type": ["string", "null"]}}
    assert function["parameters"]["required"] == ["city"]


@pytest.mark.parametrize(
    ("body", "order"),
    [
        ('{{role "system"}}S{{history}}M{{role "user"}}U', "SabMU"),
        ('{{role "system"}}S{{role "user"}}U{{history}}', "SUab"),
        ('{{role "system"}}S{{role "user"}}U', "SabU"),
        ('{{role "system"}}S{{#if no}}{{history}}{{/if}}', "Sab"),
        ('{{role "user"}}U{{role "model"}}M', "UMab"),
    ],
)
def test_a_cases_turns_go_where_dotprompt_puts_them(body, order):
    roles = {"S": "system", "U": "user", "M": "assistant", "a": "user", "b": "assistant"}
    cases = "cases: [{id: a, input: [user: a, assistant: b], checks: [valid_json]}]"
    assert sent(suite_of("p.prompt", body, MODEL + cases)) == [(roles[text], text) for text in order]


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
    "path",
    ["reply.yaml", "reply.j2", "prompts.ts:reply", "reply.prompt.yml", "reply.prompty", "reply.prompt"],
)
def test_the_documented_prompts_say_the_same(path):
    model = MODEL if path in ("reply.yaml", "reply.j2", "prompts.ts:reply") else ""
    suite = load(f"prompt: {path}\n{model}vars: {{shop: Kettle & Co}}\n{ONE_CASE}", examples("prompts.md"))
    messages = [(role, content.strip()) for role, content in sent(suite)]
    assert messages == [("system", "You answer for Kettle & Co. Be brief."), ("user", "Hi")]
    assert suite.configuration.model.name == "gpt-6-luna"
