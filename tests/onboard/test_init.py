import json
from functools import partial

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from prompttest.cli.onboard import import_file, init_command
from prompttest.onboard import starter
from prompttest.onboard.drafts import STARTER_INPUT
from prompttest.onboard.finder import find_prompts
from prompttest.onboard.layout import Destination
from prompttest.onboard.starter import WORKFLOW
from prompttest.repo.trees import DiskTree
from prompttest.suite.loader import load_suite
from tests.conftest import assert_current
from tests.support.schema import suite_schema
from tests.support.suites import HEAD, ONE_CASE, ROOT, MemoryTree, examples, git, refusal, sent, write

start = partial(starter.start, import_file=import_file)
PROMPT = "You are a support assistant for {shop}. Be brief."


@pytest.fixture
def root(tmp_path, monkeypatch):
    git(tmp_path, "init", "-q")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("provider", "entry"),
    [("python", "src/app.py:answer"), ("command", "node src/app.mjs"), ("endpoint", "help-desk")],
)
def test_only_an_endpoints_suite_lists_what_it_depends_on(root, provider, entry):
    code = {"src/app.py": "def answer(request): ...", "src/app.mjs": "1", "tests/test_app.py": "1"}
    write(root, {**code, "policy.txt": "Be kind.", "README.md": "Hi"})
    outcome = start(root, provider=provider, model=entry).outcome
    assert not outcome.mistakes
    written = yaml.safe_load((root / outcome.written[0]).read_bytes())
    assert written.get("depends_on") == (["./"] if provider == "endpoint" else None)


def test_an_endpoint_in_a_folder_depends_on_the_whole_repository(root):
    write(root, {"src/app.py": "1", "evals/desk/notes.md": "1"})
    (path, _) = start(root / "evals/desk", provider="endpoint", model="desk").outcome.written
    suite = load_suite(Destination(root).tree(), path, "app").validated()
    assert "src/app.py" in suite.configuration.application.depends_on


def workflow(root):
    return yaml.safe_load((root / WORKFLOW).read_text(encoding="utf-8"))


def test_init_writes_a_valid_suite_and_the_workflow(root):
    write(
        root, {"prompts/reply.md": PROMPT, "requirements.txt": "anthropic\n", "b.py": f"PROMPT = {PROMPT!r}"}
    )
    output = CliRunner().invoke(init_command).output
    suite = load_suite(DiskTree(root), "prompts/reply.prompttest.yaml", "reply").validated()
    assert [role for role, _ in sent(suite)] == ["system", "user"]
    assert suite.configuration.model.provider == "anthropic"
    assert all(part in output for part in ("replace OWNER", "ANTHROPIC_API_KEY", "b.py:PROMPT"))
    assert workflow(root)["permissions"] == {}
    assert workflow(root)["jobs"]["prompttest"]["steps"][2]["env"] == {
        "ANTHROPIC_API_KEY": "${{ secrets.ANTHROPIC_API_KEY }}"
    }


def test_likely_prompts_come_first_and_other_files_not_at_all():
    files = {
        "README.md": PROMPT,
        "docs/prompts.md": "How we write our prompts, at length.",
        "notes.txt": "Buy more tea for the office.",
        "app/llm.py": f"SYSTEM_PROMPT = {PROMPT!r}\nPROMPT_PATH = 'a.md'\nUSER_PROMPT = make()",
        "app/broken.py": "PROMPT = (",
        "prompts.yaml": "short: x\nsummary: Sum up this text in a line.",
        "node_modules/x/prompt.md": PROMPT,
        "prompt.txt": b"\xff",
    }
    assert find_prompts(MemoryTree(files)) == [
        "app/llm.py:SYSTEM_PROMPT",
        "prompts.yaml:summary",
        "docs/prompts.md",
    ]


def test_a_named_prompt_is_found_from_the_working_folder(root):
    write(root, {"app/llm.py": "ASK = 'Answer {{ question }}{% if short %} briefly{% endif %}.'"})
    outcome = start(root / "app", "llm.py:ASK", provider="ollama", model="qwen3:8b").outcome
    assert (outcome.written, outcome.mistakes) == (("app/ask.prompttest.yaml", WORKFLOW), ())
    suite = load_suite(DiskTree(root), outcome.written[0], "ask").validated()
    assert sent(suite) == [("user", "Answer your question here briefly.")]
    assert "OLLAMA_BASE_URL" in workflow(root)["jobs"]["prompttest"]["steps"][2]["env"]


@pytest.mark.parametrize(
    ("path", "key", "written"),
    [
        ("app.py", "PROMPT", "app"),
        ("app.py", "systemPrompt", "app"),
        ("support/prompts.py", "SYSTEM_PROMPT", "support/support"),
        ("prompts.py", "SYSTEM_PROMPT", "system-prompt"),
        ("app.py", "TRIAGE_PROMPT", "triage-prompt"),
    ],
)
def test_a_key_that_says_nothing_does_not_name_the_suite(root, path, key, written):
    write(root, {path: f"{key} = {PROMPT!r}"})
    assert start(root, f"{path}:{key}").outcome.written[0] == f"{written}.prompttest.yaml"


def test_two_prompts_of_one_file_get_a_suite_each(root):
    write(root, {"app.py": f"SYSTEM_PROMPT = {PROMPT!r}\nUSER_PROMPT = {PROMPT!r}"})
    for key, name in (("SYSTEM_PROMPT", "app"), ("USER_PROMPT", "app-user-prompt")):
        assert start(root, f"app.py:{key}").outcome.written[0] == f"{name}.prompttest.yaml"
        assert f"{name}.prompttest.yaml exists already" in refusal(start, root, f"app.py:{key}")


def test_a_promptfoo_config_is_imported(root):
    write(root, {path: text for path, text in examples("import.md").items() if "prompttest" not in path})
    assert start(root).outcome.cases == (("triage", 2),)


def test_a_second_init_changes_nothing(root):
    write(root, {"prompt.md": PROMPT, WORKFLOW: "mine"})
    assert start(root).outcome.written == ("prompt.prompttest.yaml",)
    assert start(root).outcome.written == ()
    assert "exists already" in refusal(start, root, "prompt.md")
    assert (root / WORKFLOW).read_text() == "mine"


def test_without_a_prompt_init_says_how_to_name_one(root):
    assert "prompttest init app.py:SYSTEM_PROMPT" in refusal(start, root)
    assert not (root / ".github").exists()


def test_the_published_schema_is_current():
    jsonschema.Draft202012Validator.check_schema(suite_schema())
    assert_current(ROOT / "prompttest.schema.json", json.dumps(suite_schema(), indent=2) + "\n")


def test_the_schema_takes_the_examples():
    suites = [path.read_text(encoding="utf-8") for path in ROOT.glob("examples/**/*.prompttest.yaml")]
    suites += [
        examples("suites.md")["support-reply.prompttest.yaml"],
        examples("import.md")["triage.prompttest.yaml"],
    ]
    for text in suites:
        jsonschema.validate(yaml.safe_load(text), suite_schema())


@pytest.mark.parametrize(
    "mistake",
    [
        "promt: x",
        "every_case: [{contians: x}]",
        "every_case: [{max_words: 5, ignore_case: true}]",
        "pass_rule: {runs: 0}",
    ],
)
def test_the_schema_marks_mistakes(mistake):
    assert not jsonschema.Draft202012Validator(suite_schema()).is_valid(
        yaml.safe_load(HEAD + ONE_CASE + mistake)
    )


def test_the_pre_commit_hook_is_the_documented_one():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    config = yaml.safe_load(examples("suites.md")[".pre-commit-config.yaml"])
    assert (config["repos"][0]["hooks"], hook["entry"]) == ([{"id": hook["id"]}], "prompttest check")


def test_the_starter_case_follows_few_shot_turns_with_an_input(root):
    write(root, {"chat.yaml": "- system: Be brief.\n- user: Hello\n- assistant: Hi\n"})
    CliRunner().invoke(init_command, ["chat.yaml"])
    suite = load_suite(DiskTree(root), "chat.prompttest.yaml", "chat").validated()
    assert [role for role, _ in sent(suite)] == ["system", "user", "assistant", "user"]


JSON_SAMPLE = 'Route for {shop}. Reply as {{"team": "billing"}} and name the {{team}} only.'
ROUTED = 'Route for your shop here. Reply as {"team": "billing"} and name the {team} only.'


@pytest.mark.parametrize(
    ("reference", "files", "first_message"),
    [
        ("p.py:P", {"p.py": f"P = {JSON_SAMPLE!r}\ntext = P.format(shop='Pans')"}, ROUTED),
        ("p.py:P", {"p.py": "P = 'Say {{a}}.'", "app.py": "import p\np.P.format()"}, "Say {a}."),
        ("p.py:P", {"p.py": "P = ChatPromptTemplate.from_template('{a} {{b}}')"}, "your a here {b}"),
        ("p.py:P", {"p.py": "from jinja2 import Template\nP = Template('{a} {{ b }}')"}, "{a} your b here"),
        ("p.py:P", {"p.py": "from string import Template\nP = Template('$shop $$')"}, "your shop here $"),
        ("p.ts:P", {"p.ts": "const P = '{a} {{b}}';\nHandlebars.compile(P);"}, "{a} your b here"),
        ("p.yaml:a", {"p.yaml": "a: '{x} {{y}}'", "app.py": "config.a.format(x=1)"}, "your x here {y}"),
        ("p.md", {"p.md": "Help ${shop}."}, "Help your shop here."),
        ("p.md", {"p.md": "{a} costs ${price}."}, "your a here costs $your price here."),
        ("p.md", {"p.md": "{% for d in docs %}{{ d.title }}{% endfor %}"}, "your title here"),
        (
            "p.hbs",
            {"p.hbs": "{{#each docs}}{{title}}{{/each}} {{user.name}}"},
            "your title here your name here",
        ),
        ("skprompt.txt", {"skprompt.txt": "Sum up: {{$input}}"}, f"Sum up: {STARTER_INPUT}"),
        ("a/SKILL.md", {"a/SKILL.md": "---\nname: a\n---\nRun {baseDir}/{{x}}."}, "Run {baseDir}/{{x}}."),
    ],
)
def test_init_fills_a_prompt_in_as_the_application_does(project, model, reference, files, first_message):
    project.commit(files)
    assert "To fix" not in project.cli("init", reference).output
    assert project.run("--all").code == 0
    assert model.calls[0].body["messages"][0]["content"] == first_message


def test_init_makes_a_brace_that_would_crash_the_application_an_error(project):
    app = 'SYSTEM_PROMPT = """You are an assistant for {shop}.%s"""\nSYSTEM_PROMPT.format(shop="Pots")\n'
    project.commit({"app.py": app % ""})
    project.cli("init")
    project.commit({})
    project.write({"app.py": app % ' Reply as {"answer": "..."}.'})
    ran = project.run()
    assert ran.code == 2 and "app.py:1: bad format template" in ran.output


@pytest.mark.parametrize(
    ("path", "text", "reference"),
    [
        (
            "prompts.ts",
            "export const replyPrompt = `You answer for a shop.`, titlePrompt = `A title.`;",
            "replyPrompt",
        ),
        ("prompts.toml", "[reply]\nsystem = 'You answer for a shop.'\nuser = '{{ question }}'", "reply"),
        ("prompt.yaml", "_type: prompt\ninput_variables: []\ntemplate: You answer for a shop.", "template"),
        ("settings.json", '// Ours\n{"Prompts": {"Reply": "You answer for a shop."}}', "Prompts.Reply"),
    ],
)
def test_init_finds_a_prompt_inside_a_file_and_never_takes_the_whole(project, model, path, text, reference):
    project.commit({path: text})
    refused = project.cli("init", path)
    assert refused.code == 2 and f"as in {path}:{reference}\n" in refused.output
    assert project.cli("init").code == project.run("--all").code == 0
    assert model.calls[0].body["messages"][0] == {"role": "system", "content": "You answer for a shop."}


def test_init_finds_a_skill():
    skill = "---\nname: pdf\n---\nFill in the form, field by field."
    files = {".claude/skills/pdf/SKILL.md": skill, ".claude/commands/prompt.md": skill}
    assert find_prompts(MemoryTree(files)) == [".claude/skills/pdf/SKILL.md"]


ASK = f"ASK = {PROMPT!r}\n"
CHAT = "client.chat.completions.create(model=%s, messages=[ASK], temperature=%s)"
LUNA = {"provider": "openai", "name": "gpt-6-luna"}
SOL = {"provider": "openai", "name": "gpt-6.2-sol"}
SONNET = {"provider": "anthropic", "name": "claude-sonnet-5-6"}


@pytest.mark.parametrize(
    ("files", "model", "note"),
    [
        ({"a.py": ASK + CHAT % ("'gpt-6.2-sol'", 0.2)}, SOL | {"params": {"temperature": 0.2}}, "this call"),
        ({"a.py": ASK + CHAT % ("'gpt-6.2-sol'", "heat()")}, SOL, "temperature is left out"),
        (
            {
                "a.py": ASK,
                "b.py": CHAT % ("config.MODEL", "HEAT"),
                "config.py": "MODEL = os.getenv('M', 'gpt-6.2-sol')\nHEAT = 0",
            },
            SOL | {"params": {"temperature": 0}},
            "this call",
        ),
        (
            {
                "a.py": ASK
                + "def f(): c.responses.create(model='gpt-6.2-sol', input=ASK, max_output_tokens=9)\n"
                "def g(): c.responses.create(model='gpt-6-luna', input='Hi')"
            },
            SOL | {"api": "responses", "params": {"max_output_tokens": 9}},
            "this call",
        ),
        (
            {"a.py": ASK + "generate(model='gemini-3.8-flash', contents=q, config=C(top_p=0.5, a=ASK))"},
            {"provider": "gemini", "name": "gemini-3.8-flash", "params": {"topP": 0.5}},
            "this call",
        ),
        ({"a.py": ASK + "completion(model='anthropic/claude-sonnet-5-6', messages=m)"}, SONNET, "this call"),
        (
            {
                "a.ts": f"const {ASK}const model = anthropic('claude-sonnet-5-6');\n"
                "const f = async () => generateText({ model, system: ASK, maxOutputTokens: 1_024, ...rest });"
            },
            SONNET | {"params": {"max_tokens": 1024}},
            "this call",
        ),
        (
            {
                "a.py": ASK,
                "b.py": "ChatOpenAI(model='gpt-6.2-sol')\nChatAnthropic(model='claude-sonnet-5-6')",
            },
            LUNA,
            "the code calls gpt-6.2-sol",
        ),
        (
            {
                "a.py": ASK
                + "model = 'gpt-6.2-sol'\ndef f(model): "
                + CHAT % ("model", 0)
                + "\nField(model='User')\nembed(model='text-embedding-3-small', input=q)",
                "tests/test_a.py": CHAT % ("'gpt-6.2-sol'", 0),
            },
            LUNA,
            "no call in the code names a model",
        ),
    ],
)
def test_init_takes_the_model_and_its_parameters_from_the_code(root, files, model, note):
    write(root, files)
    outcome = start(root, f"{next(iter(files))}:ASK").outcome
    assert yaml.safe_load((root / outcome.written[0]).read_bytes())["model"] == model
    assert any(note in each.message for each in outcome.notes)
    assert not outcome.mistakes


LONG = "Answer the customer's question in a few plain words, and never promise anything about money."


def test_data_and_the_strings_of_an_interface_are_no_prompts():
    files = {
        "runs/first.json": json.dumps({"records": [{"prompt": f"You are a judge. {LONG}"}]}),
        "eval_results/last.json": json.dumps({"prompt": LONG}),
        "locales/en.json": json.dumps({"systemPrompt": LONG}),
        "web/ExamplePrompts.tsx": "const EXAMPLES = [{text: 'Build a todo app in React'}];",
        "web/Chat.tsx": "const promptText = 'Type a message to begin';",
        "cli.py": "DELETE_PROMPT = 'Do you want to delete this file?'\nOFF = 'You are offline, try again'",
        "settings.yaml": f"promptTooltip: {LONG}\nagents: [{{text: You are a tutor of maths.}}]",
        "app/prompts.py": f"SUMMARY = 'Write a title for this.'\nREPLY = {LONG!r}",
    }
    assert set(found := find_prompts(MemoryTree(files))) == {
        "app/prompts.py:REPLY",
        "app/prompts.py:SUMMARY",
        "settings.yaml:agents.0.text",
    }
    assert found.index("app/prompts.py:REPLY") < found.index("app/prompts.py:SUMMARY")


def test_init_lists_the_files_other_texts_and_the_prompts_that_it_cannot_read(project):
    built = f"SYSTEM_PROMPT = 'You are a clerk. {LONG[21:] * 3}'\nif debug:\n    SYSTEM_PROMPT += 'Explain.'"
    project.commit({"app.py": f"PROMPT = {PROMPT!r}\nGREETING = {LONG!r}", "built.py": built})
    output = project.cli("init").output
    assert "Wrote app.prompttest.yaml" in output
    assert "app.py:2: note: no suite tests GREETING" in output
    assert "could not be read:\nbuilt.py:" in output
