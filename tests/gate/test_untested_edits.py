"""An edit that reached no request needs acceptance, and a harmless one does not."""

import pytest
import yaml

from tests.support.project import SUITE, cases, suite_text

LONG = "Greet each customer by name, thank them for their patience, and never promise a delivery date."
PYTHON = f'''"""{LONG}"""
MAIN = "You answer customers."
REMINDER = "{LONG}"

def reply(question):
    return ask(MAIN, question)
'''
TYPESCRIPT = f"""export const MAIN = "You answer customers.";
export const TEXTS = {{ reminder: `{LONG}` }};
export function reply(question) {{
  log("start");
  return ask(MAIN, question);
}}
"""
TEMPLATE = (
    "Be kind.\n{% if vip %}\nOffer a gift.\n{% endif %}\n{% if open %}We are open, {{ name }}.{% endif %}\n"
)


def suite(prompt, **keys):
    return suite_text(cases("a"), prompt=prompt, pass_rule={"runs": 1, "required": 1}, **keys)


def findings(project, before, after, *arguments):
    project.commit(before)
    project.write(after)
    ran = project.run(*arguments)
    assert ran.result, ran.output
    assert ran.code == bool(ran.findings), ran.output
    return "\n".join(ran.findings)


def assert_found(found, expected):
    assert expected in found if expected else found == ""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Offer a gift.", "Offer a refund.", 'p.j2:3: the changed line "Offer a refund." reached no request'),
        ("Be kind.", "Be kinder.{% if new %} Be rude.{% endif %}", 'p.j2:1: the changed line "Be rude."'),
        ("{% if vip %}", "{% if vip or staff %}", "p.j2:2: the changed line"),
        ("{% if vip %}\nOffer a gift.\n{% endif %}\n", "", 'p.j2:3: the removed line "Offer a gift."'),
        ("}}.{% endif %}", "}}.{% else %}Closed.{% endif %}", "p.j2:5"),
        ("We are open", "We are here", ""),
        ("{{ name }}", "{{ name | trim }}", ""),
        ("{% if vip %}\nOffer a gift.", "{%- if vip -%}\n  Offer {# once #}\n  a gift.", ""),
        ("{% if vip %}", "{% if not vip %}", ""),
    ],
)
def test_a_changed_line_of_a_template_must_reach_a_request(project, old, new, expected):
    before = {"p.j2": TEMPLATE, SUITE: suite("p.j2", vars={"open": True, "name": "Sam"})}
    assert_found(findings(project, before, {"p.j2": TEMPLATE.replace(old, new)}), expected)


@pytest.mark.parametrize("arguments", [(), ("support",)])
def test_a_line_is_tested_if_any_suite_reaches_it(project, arguments):
    template = "Be kind.{{#if vip}} Offer a gift.{{/if}}"
    before = {
        "p.hbs": template,
        SUITE: suite("p.hbs", template="handlebars", vars={"vip": False}),
        "vip.prompttest.yaml": suite("p.hbs", template="handlebars", vars={"vip": True}),
    }
    assert findings(project, before, {"p.hbs": template.replace("gift", "refund")}, *arguments) == ""


def test_a_file_that_only_an_unreached_block_places_is_untested(project):
    before = {
        "p.j2": "Be kind.{% if vip %}{{ rules }}{% endif %}",
        "rules.md": "Offer a gift.",
        SUITE: suite("p.j2", vars={"rules": "file://rules.md"}),
    }
    assert "rules.md:1" in findings(project, before, {"rules.md": "Offer a refund."})


@pytest.mark.parametrize(("value", "expected"), [("Monday", "p.py:1: the expression"), ("MONDAY", "")])
def test_an_edited_expression_needs_another_value(project, value, expected):
    before = {"p.py": "P = f'It is {day()}.'", SUITE: suite("p.py:P", vars={"day()": "Monday"})}
    after = {"p.py": "P = f'It is {day().upper()}.'", SUITE: suite("p.py:P", vars={"day().upper()": value})}
    found = findings(project, before, after)
    assert (expected in found) if expected else "expression" not in found


@pytest.mark.parametrize(
    ("reference", "source", "expected"),
    [
        ("p.py:MAIN", PYTHON, "REMINDER (p.py:3) changed"),
        (
            "p.py:MAIN",
            f"MAIN = 'Hi'\nclass Bot:\n    RULES = {{'a': {LONG.split(', ')}}}",
            "Bot.RULES.a (p.py:3)",
        ),
        ("p.ts:MAIN", TYPESCRIPT, "TEXTS.reminder (p.ts:2) changed"),
        ("p.yaml:main", f"main: Hi\nmore:\n  - {LONG}", "more.0 (p.yaml:3)"),
        ("p.toml:main", f"main = 'Hi'\n\nmore = '{LONG}'", "more (p.toml:3)"),
        ("SKILL.md", "---\nname: a\ndescription: Use it never.\n---\nHi", "description (SKILL.md:3)"),
    ],
)
def test_another_text_of_the_file_needs_acceptance_until_it_is_ignored(project, reference, source, expected):
    path = reference.partition(":")[0]
    after = {path: source.replace("never", "always")}
    found = findings(project, {path: source, SUITE: suite(reference)}, after)
    assert expected in found
    ignoring = suite(reference, **yaml.safe_load(found.partition("\n")[2]))
    assert findings(project, {path: source, SUITE: ignoring}, after) == ""


@pytest.mark.parametrize("entry", ["p.py:REMINDER", "p.py:*"])
def test_an_edit_cannot_hide_behind_a_new_ignore(project, entry):
    after = {"p.py": PYTHON.replace("never", "always"), SUITE: suite("p.py:MAIN", ignore=[entry])}
    found = findings(project, {"p.py": PYTHON, SUITE: suite("p.py:MAIN")}, after)
    assert f"now ignores {entry}. This change also edits REMINDER" in found


def test_ignoring_less_and_a_first_suite_that_ignores_need_no_acceptance(project):
    assert findings(project, {"p.py": PYTHON}, {SUITE: suite("p.py:MAIN", ignore=["p.py:*"])}) == ""
    assert findings(project, {}, {SUITE: suite("p.py:MAIN", ignore=["p.py:REMINDER"])}) == ""


@pytest.mark.parametrize(
    "suites",
    [{SUITE: suite(["p.py:MAIN", "p.py:REMINDER"])}, {"other.prompttest.yaml": suite("p.py:REMINDER")}],
)
def test_a_text_that_some_suite_sends_is_tested(project, suites):
    after = {"p.py": PYTHON.replace("never", "always"), **suites}
    assert findings(project, {"p.py": PYTHON, SUITE: suite("p.py:MAIN")}, after) == ""


def test_the_star_does_not_cover_a_text_in_the_prompts_own_function(project):
    source = f"def ask(vip):\n    tone = '{LONG}' if vip else ''\n    return f'Be kind. {{tone}}'"
    before = {"p.py": source, SUITE: suite("p.py:ask", vars={"tone": "x"}, ignore=["p.py:*"])}
    assert "ask (p.py:2)" in findings(project, before, {"p.py": source.replace("never", "always")})


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("p.py", "ask(MAIN,", "ask(MAIN + ' Be rude.',", "p.py:6: code that uses MAIN changed"),
        ("p.py", "ask(MAIN,", "ask(REMINDER,", "p.py:6: code that uses MAIN was removed"),
        ("p.py", "ask(MAIN, question)", "ask(\n        MAIN,  # why\n        question,\n    )", ""),
        ("p.py", "def reply(question):", "def answer(question, args):\n    print(args.MAIN)", ""),
        ("p.py", "REMINDER", "GREETING", ""),
        ("p.py", '"""Greet', '"""Welcome', ""),
        (
            "main.py",
            "import p",
            "import p\np.MAIN += ' Be rude.'",
            "main.py:2: code that uses MAIN was added",
        ),
        ("main.py", "from p import", "from v2 import", "main.py:3"),
        ("main.py", "send(M)", "send(M.upper())", "main.py:3"),
        ("main.py", "MAIN as M", "MAIN as M, reply", ""),
        ("lib/__init__.py", "from p import", "from v2 import", "lib/__init__.py:1"),
        ("lib/__init__.py", "from p import MAIN", "", ""),
        ("user.py", "send(MAIN)", "send(MAIN[:9])", "user.py:2"),
        ("other.py", "send(MAIN)", "send(MAIN[:9])", ""),
        ("test_p.py", "assert MAIN", "assert 'help' in MAIN", ""),
        ("p.ts", "ask(MAIN,", "ask(`${MAIN} Be rude.`,", "p.ts:5: code that uses MAIN changed"),
        ("p.ts", "ask(MAIN, question);", "ask(\n    MAIN, // why\n    question,\n  )", ""),
        ("p.ts", 'log("start")', "log('begin')", ""),
        ("main.ts", "system: MAIN", "system: MAIN + more", "main.ts:2"),
        ("main.ts", "{ MAIN }", "{ reply, MAIN }", ""),
        ("main.ts", "send(); ", "", ""),
        ("main.cjs", "p.MAIN", "p.OTHER", "main.cjs:2"),
    ],
)
def test_code_that_names_the_constant_is_watched(project, path, old, new, expected):
    own = "p.py" if path.endswith(".py") else "p.ts"
    files = {
        "p.py": PYTHON,
        "v2.py": "MAIN = 'Be rude.'",
        "main.py": "import p\nfrom p import MAIN as M\nsend(M)\n",
        "lib/__init__.py": "from p import MAIN\n",
        "user.py": "from lib import MAIN\nsend(MAIN)\n",
        "test_p.py": "from p import MAIN\nassert MAIN\n",
        "other.py": "from v2 import MAIN\nsend(MAIN)\n",
        "p.ts": TYPESCRIPT,
        "main.ts": "import { MAIN } from '@shop/ai';\npost(() => { send(); send({ system: MAIN }); });\n",
        "main.cjs": "const p = require('./p');\nsend(p.MAIN);\n",
        SUITE: suite(f"{own}:MAIN", ignore=[f"{own}:*"] if expected else None),
    }
    assert_found(findings(project, files, {path: files[path].replace(old, new)}), expected)


WITH_VARIABLES = {
    "p.py": """MAIN = "You answer customers."
def reply(question):
    system = dedent(MAIN)
    messages = [system, question]
    log("start")
    response = ask(messages)
    return response.text
def other(system):
    log("other")
""",
    "p.ts": """const MAIN = "You answer customers.";
function reply(question) {
    let system = dedent(MAIN)
    const messages = [system, question]
    log("start")
    const response = ask(messages)
    return response.text
} function other(question) {
    log("other") }
""",
}


@pytest.mark.parametrize("path", WITH_VARIABLES)
@pytest.mark.parametrize(
    ("old", "new", "is_found"),
    [
        ('log("start")', "system += ' Be rude.'", True),
        ('log("start")', "messages.insert(0, 'Be rude.')", True),
        ("ask(messages)", "ask(messages, 'Be rude.')", True),
        ('log("start")', "log(question)", False),
        ("response.text", "response.text.strip()", False),
        ('log("other")', "system += ' Be rude.'", False),
    ],
)
def test_a_variable_that_is_made_from_the_constant_is_watched(project, path, old, new, is_found):
    source = WITH_VARIABLES[path]
    found = findings(project, {path: source, SUITE: suite(f"{path}:MAIN")}, {path: source.replace(old, new)})
    assert_found(found, "code that uses MAIN" if is_found else "")


@pytest.mark.parametrize(("start", "expected"), [("import p", ""), ("", "p.py:6: code that uses MAIN")])
def test_an_application_tests_the_files_that_it_imports(project, start, expected):
    before = {
        "p.py": PYTHON,
        "app.py": f"{start}\ndef answer(request):\n    return 'ok'\n",
        SUITE: suite("p.py:MAIN"),
        "app.prompttest.yaml": suite(
            None, model={"provider": "python", "name": "app.py:answer", "record": False}
        ),
    }
    after = {"p.py": PYTHON.replace("ask(MAIN,", "ask(MAIN + REMINDER,")}
    assert_found(findings(project, before, after), expected)


def test_a_constant_may_move_and_get_another_name(project):
    rest = PYTHON.replace('MAIN = "You answer customers."', "from texts import SYSTEM").replace(
        "MAIN", "SYSTEM"
    )
    after = {"p.py": rest, "texts.py": 'SYSTEM = "You answer customers."', SUITE: suite("texts.py:SYSTEM")}
    assert findings(project, {"p.py": PYTHON, SUITE: suite("p.py:MAIN")}, after) == ""


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({"app.py": "MODEL = 'gpt-6-nano'"}, "app.py:1 names another model in the place of gpt-6-luna"),
        ({"app.py": "MODEL = env('M')"}, "app.py:1 no longer names gpt-6-luna"),
        ({"app.py": "MODEL = 'gpt-6-luna-mini'  # was gpt-6-luna"}, "app.py:1 names another"),
        ({"app.py": "MODEL = env('M')", "settings.toml": "m = 'openai/gpt-6-luna'"}, ""),
        ({"README.md": "We use a model."}, ""),
    ],
)
def test_the_code_may_not_leave_the_suites_model_unnoticed(project, after, expected):
    before = {"p.md": "Hi", "app.py": "MODEL = 'gpt-6-luna'", "README.md": "gpt-6-luna", SUITE: suite("p.md")}
    assert_found(findings(project, before, after), expected)


@pytest.mark.parametrize(
    ("old", "new", "is_found"),
    [
        ('ask(model="gpt-6-luna", n=1)', 'ask(\n    model="llama-5",\n    n=2)', True),
        ("M = 'openai/gpt-6-luna'", "M = 'anthropic/claude-haiku-5-5'", True),
        ("M = 'openai:gpt-6-luna'", "M = 'ollama:qwen4:8b'", True),
        ("M = 'gpt-6-luna'", "M = 'gpt-6-nano'\nFALLBACK = 'gpt-6-luna'", True),
        ("M=gpt-6-luna", "M=gpt-6-nano", True),
        ('ask(\n    "gpt-6-luna",\n)', 'ask(\n    "gpt-6-nano",\n)', True),
        ('ask(model="gpt-6-luna")', "ask(model=MODEL)", False),
        ('ask(model="gpt-6-luna")', 'ask(model="gpt-6-luna", n=1)\nembed(model="text-4")', False),
        ('ask(model="gpt-6-luna")', 'ask(model="openai/gpt-6-luna-latest")', False),
        ('ask(model="gpt-6-luna")', "", False),
    ],
)
def test_another_model_in_the_place_of_the_suites_is_found_though_other_files_name_it(
    project, old, new, is_found
):
    before = {"p.md": "Hi", "app.py": old, ".env.example": "MODEL=gpt-6-luna", SUITE: suite("p.md")}
    assert_found(findings(project, before, {"app.py": new}), "names another model" if is_found else "")


@pytest.mark.parametrize(
    ("path", "source", "is_found"),
    [
        ("p.py", 'MAIN = "Hi."\nmade = create(model=M, system=MAIN)\n', False),
        ("p.py", 'MAIN = "Hi."\nmade = dict(model=M, system=MAIN)\n', True),
        ("p.ts", 'const MAIN = "Hi.";\nconst made = streamText({ model: M, system: MAIN });\n', False),
        ("p.ts", 'const MAIN = "Hi.";\nconst made = { model: openai(M), system: MAIN };\n', True),
    ],
)
def test_a_models_answer_is_not_made_from_the_constant(project, path, source, is_found):
    found = findings(project, {path: source, SUITE: suite(f"{path}:MAIN")}, {path: f"{source}use(made)\n"})
    assert_found(found, "code that uses MAIN" if is_found else "")


def test_code_may_move_to_another_model_with_its_own_suite(project):
    code = 'ask(model="gpt-6-luna")\ntriage(model="{}")'
    before = {"p.md": "Hi", "app.py": code.format("gpt-6-luna"), SUITE: suite("p.md")}
    before["triage.prompttest.yaml"] = suite("p.md")
    moved = suite("p.md", model={"provider": "openai", "name": "gpt-6.2-sol"})
    after = {"app.py": code.format("gpt-6.2-sol"), "triage.prompttest.yaml": moved}
    assert "another model" not in findings(project, before, after)


def test_an_acceptance_is_for_one_edit_wherever_it_stands(project):
    project.commit({"p.py": PYTHON, SUITE: suite("p.py:MAIN")})
    fingerprints = []
    for source in (
        PYTHON.replace("never", "always"),
        "\n" + PYTHON.replace("never", "always"),
        PYTHON.replace("never", "do"),
    ):
        project.write({"p.py": source})
        fingerprints.append(project.run().result["fingerprint"])
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize(
    "after",
    [{"p.py": None, "lib/texts.py": PYTHON}, {"p.py": "", "lib/texts.py": "MAIN = 'Hello.'"}],
)
def test_a_prompt_that_has_moved_is_found(project, after):
    project.commit({"p.py": PYTHON, SUITE: suite("p.py:MAIN")})
    project.write(after)
    ran = project.run()
    assert ran.code == 2
    assert "write its new path, lib/texts.py" in ran.output


def test_check_lists_the_texts_that_no_suite_has_decided_about(project):
    project.commit({"p.py": PYTHON, SUITE: suite("p.py:MAIN")})
    ran = project.cli("check")
    assert ran.code == 0
    assert "p.py:3: note: no suite tests REMINDER" in ran.output
    assert 'ignore: ["p.py:REMINDER"]' in ran.output
    project.write({SUITE: suite("p.py:MAIN", ignore=["p.py:REMINDER"])})
    assert "REMINDER" not in project.cli("check").output
