"""A prompt that the code puts together: from parts, imported constants and expressions."""

import re

import pytest

from tests.support.suites import MODEL, ONE_CASE, load, loaded, refusal, sent


def system_of(prompt, files, more=""):
    return sent(load(f"prompt: {prompt}\n{more}{MODEL}{ONE_CASE}", files))[0][1]


def test_parts_are_joined_by_an_empty_line_and_each_keeps_its_engine():
    files = {
        "a.md": 'Help {shop}. {"a": 1}\n',
        "b.j2": "{% if shop %}Be kind.{% endif %}",
        "c.py": "def ask(shop): return f'Sign as {shop} {{x}}.'",
    }
    text = system_of("[a.md, b.j2, c.py:ask]", files, "vars: {shop: Pans}\n")
    assert text == 'Help Pans. {"a": 1}\n\nBe kind.\n\nSign as Pans {x}.'


def test_a_text_goes_before_a_part_that_is_messages():
    files = {"a.md": "Be kind.", "b.yaml": "- user: 'Say: {input}'"}
    suite = load(f"prompt: [a.md, b.yaml]\n{MODEL}{ONE_CASE}", files)
    assert sent(suite) == [("system", "Be kind."), ("user", "Say: Hi")]


def test_a_list_of_one_part_has_the_id_of_that_part():
    one, listed = (load(f"prompt: {each}\n{MODEL}{ONE_CASE}") for each in ("p.md", "[p.md]"))
    assert one.configuration.id == listed.configuration.id


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("prompt: []", "prompt lists no part"),
        ("prompt:\n- p.md\n- gone.md", "yaml:3: gone.md does not exist"),
        ("prompt: [p.md, b.md]", "b.md:1: {% if a %} would be sent as it stands"),
        ("prompt: p.md\nignore: [b.md]", 'write "b.md:NAME"'),
        ("prompt: old/b.md", "there is b.md"),
    ],
)
def test_a_mistake_in_the_list_is_named(start, message):
    assert message in refusal(load, f"{start}\n{MODEL}{ONE_CASE}", {"b.md": "{% if a %}A{% endif %}"})


@pytest.mark.parametrize(
    ("reference", "source", "name"),
    [
        ("p.py:P", "P = f'Today is {date.today()}.'", "date.today()"),
        ("p.py:P", "P = f'Today is {now():%B %d}.'", "now()"),
        ("p.py:P", "def P(day): return f'Today is {day:%B %d}.'", "day"),
        ("p.py:P", "P = 'Today is ' + days[\"a b\"].upper() + '.'", 'days["a b"].upper()'),
        ("p.py:P", "from os import DAY\nP = f'Today is {DAY}.'", "DAY"),
        ("p.ts:P", "const P = `Today is ${new Date().toISOString()}.`;", "new Date().toISOString()"),
        ("p.ts:P", "const P = (a) => `Today is ${a\n  .map((d) => `{${d}}`)}.`;", "a.map((d) => `{${d}}`)"),
        (
            "p.ts:P",
            "function P(a) { return `Today is ${a.map(d => { return d })}.`; }",
            "a.map(d => { return d })",
        ),
    ],
)
@pytest.mark.parametrize("template", ["", "template: jinja\n"])
def test_an_expression_is_a_variable_under_its_source_text(reference, source, name, template):
    files = {reference.partition(":")[0]: source}
    assert system_of(reference, files, f"{template}vars: {{'{name}': Monday}}\n") == "Today is Monday."


def test_the_remedy_for_missing_expressions_can_be_pasted():
    files = {"p.py": "P = f'''{', '.join(names)} on {date.today()}'''"}
    remedy = re.search(r"vars: .*", refusal(system_of, "p.py:P", files))[0]
    assert system_of("p.py:P", files, remedy.replace("VALUE", "x") + "\n") == "x on x"


@pytest.mark.parametrize(
    ("reference", "source"),
    [
        ("app/p.py:P", "from .rules import TONE\nP = f'Be {TONE}.'"),
        ("app/p.py:P", "from app.rules import TONE as T\nP = 'Be ' + T + '.'"),
        ("app/p.py:P", "from . import rules\ndef P(): return f'Be {rules.TONE}.'"),
        ("app/p.py:P", "import app.rules\nP = f'Be {app.rules.Bot.TONE}.'"),
        ("app/p.py:P", "from rules import *\nP = ' '.join(['Be', TONE + '.'])"),
        ("app/p.py:WHOLE", "from app import WHOLE"),
        ("app/p.ts:P", "import { TONE } from '@/rules';\nconst P = `Be ${TONE}.`;"),
        ("app/p.ts:P", "import * as all from './index';\nconst P = `Be ${all.TONE}.`;"),
    ],
)
def test_an_imported_constant_is_followed_and_watched(reference, source):
    files = {
        "app/__init__.py": "from .rules import WHOLE",
        "app/rules.py": "TONE = 'kind'\nWHOLE = 'Be kind.'\nclass Bot:\n    TONE = TONE",
        "app/index.ts": "export * from './rules';",
        "app/rules.ts": "export const TONE = 'kind';",
        reference.partition(":")[0]: source,
    }
    result = loaded(f"prompt: {reference}\n{MODEL}{ONE_CASE}", files)
    assert sent(result.validated())[0] == ("system", "Be kind.")
    assert {"app/rules.py", "app/rules.ts"} & {
        path for path, _ in result.suite.configuration.prompt.constants
    }


def test_files_that_import_each_other_come_to_an_end():
    files = {"a.py": "from b import P", "b.py": "from a import P"}
    assert "cannot be read without running" in refusal(system_of, "a.py:P", files)


def test_a_text_may_grow_over_many_statements():
    source = "P = 'a'\n" + "P += 'a'\n" * 400
    assert system_of("p.py:P", {"p.py": source}) == "a" * 401
