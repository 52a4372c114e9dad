"""Damaged files may only ever fail with an InputError. FUZZ_ROUNDS=20000 makes a long run."""

import json
import os
import random
import re
from contextlib import suppress

import pytest

from prompttest.cli.onboard import read_drafts
from prompttest.core.answer import Answer, ToolCall
from prompttest.core.documents import parse
from prompttest.core.errors import InputError
from prompttest.models.calls import CodeError
from prompttest.onboard.drafts import Notes, complete
from prompttest.onboard.layout import describe, lay_out
from prompttest.repo.files import Files
from tests.support import prompt_samples
from tests.support.suites import HEAD, MODEL, ONE_CASE, SUITE, MemoryTree, examples, failures, load

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:jmespath")
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
PIECES = [
    *"{}[]()<>:,;'\"\\#*&!|%@`$?~-.=/ \n\t\r\0",
    *(
        "{{",
        "}}",
        "{%",
        "%}",
        "[]",
        "{}",
        "null",
        "true",
        "-1",
        "0",
        "1e999",
        "9" * 30,
        "²",
        "٣",
        "😀",
        "\u2028",
    ),
    *("\\ud800", "\n---\n", "<<: ", "&a ", "*a", "!!binary ", "../", "file://", "${file:c.json}", "${env:X}"),
    *("[a, b]", "{a: b}", "[[]]", "[{}]", "{$ref: '#/tests'}", "''"),
]
ANSWERS = ['{"a": [1, {"b": "\\ud800"}], "n": 1e999}', "```", "null", Answer("", (ToolCall("f", "["),))]
CHECKS = """checks:
  a: {json_value: {path: "a[?b > `1`].b | sort(@) | [0]", equals: "{input}"}, ignore_case: true}
  b: {json_schema: {properties: {a: {$ref: "#/$defs/x"}, n: {multipleOf: 0.5}}, $defs: {x: {pattern: a+}}}}
  c: [{not: {regex: "(?i)a{2}"}}, {any_of: [a, {max_words: 3}, {calls_tool: {name: f, arguments: {x: 1}}}]}]
  d: {json_value: {path: "ceil(n)"}}
pass_rule: {runs: 3, alpha: 0.1}
cases: [{id: a, input: Hi, expected: x, checks: [a, b, c, d, equals_expected]}]
"""
ROW = '{"id": "a", "input": [{"role": "user", "content": "Hi"}], "vars": {"n": 1.5}, "checks": ["json"]}'
CONFIG = """prompts: [{id: 'file://p.md', label: a}, 'Say {{word | upper}}', p.txt]
providers:
  - {id: 'openai:responses:gpt-4o', config: {response_format: {type: json_schema}, passthrough: {a: 1}}}
defaultTest: {vars: {word: [a, b]}, options: {provider: {text: 'google:g'}}, threshold: 0.5}
tests: [t.csv, {prompts: [a], assert: [{type: llm-rubric, value: '{{word}}'}, $ref: '#/x/0']}]
scenarios: [{config: [vars: {w: 'file://p.md'}], tests: [{assert: [{type: latency, threshold: 5}]}]}]
x: [{type: equals, value: [1], metric: m}]
"""
TABLE = 'word,__expected,__expected2,__threshold,__metric\na,"contains-any:a,b",similar(0.5):x,0.5,m\n'
TABLES = [
    'id,input,checks,price\na,"Hi, ""you""\nthere","json, {contains: a}",007\n',
    "\ufeffsep=;\r\nID;Input;Checks;Critical\r\na;Hi;json;WAHR\r\n;;;\r\n",
    "id\tinput\tchecks\na\tHi\tjson\n",
]
ASSERTIONS = [
    {"type": "not-icontains-all", "value": ["a", "{{word | upper}}"]},
    {"type": "contains-any", "value": 'a, "b,c"'},
    {"type": "regex", "value": "^(?<n>[a-z\\d]+)\\b\\u00e9{2,3}$"},
    {"type": "is-json", "value": {"type": "object", "required": ["a"]}},
    {"type": "word-count", "value": {"min": 1, "max": 3}},
    {"type": "javascript", "value": "JSON.parse(output).a === 'b' || !/x/i.test(output.trim())"},
    {"type": "assert-set", "threshold": 0.5, "assert": [{"type": "equals", "value": {"a": 1}, "weight": 2}]},
]
TYPESCRIPT = """import { A } from "./a";
const B = { c: ["x\\u00e9", A].join("\\n") } as const;
export function P({ a }: Q) { const d = dedent`${B.c} ${a}`.trim(); return [["human", d + "e"]]; }
"""
OTHERS = {
    "a.ts": "export const A = 'a';",
    "p.md": "Be brief.",
    "p.txt": "A\n---\nB",
    "tools.json": "[]",
    "_rules.prompt": "{{a}}",
    "t.csv": TABLE,
}


def templates(engine):
    return [text for name, text, _ in prompt_samples.FILLED if name == engine]


def asserting(assertion):
    tests = json.dumps([{"vars": {"word": "tea"}, "assert": [assertion]}])
    return f"prompts: ['Say {{{{word}}}}']\nproviders: ['openai:gpt-6-luna']\ntests: {tests}"


def prompt(reference, more=""):
    return f"prompt: {reference}\n{MODEL}vars: {json.dumps(prompt_samples.VALUES)}\n{more}{ONE_CASE}"


# The damaged file, the suite that reads it, and whole samples of it.
READ = {
    "suite": (SUITE, None, [HEAD + CHECKS, examples("suites.md")["support-reply.prompttest.yaml"]]),
    "json": ("c.json", HEAD + "cases: c.json", [f"[{ROW}]"]),
    "jsonl": ("c.jsonl", HEAD + "cases: c.jsonl", [f"{ROW}\n{ROW}\n"]),
    "csv": (
        "c.csv",
        HEAD + "cases: c.csv",
        [*TABLES, "id,vars,checks\na,a: 1,[json]"],
    ),
    "python": (
        "p.py",
        prompt("p.py:P"),
        ['A = "a"\nP = [{"role": "user", "content": dedent(f"{A}" + "b")}]'],
    ),
    "python function": (
        "p.py",
        prompt("p.py:P"),
        ['def P(a, n=1):\n    b = f"{a!r} {n:d}"\n    return b + "c"'],
    ),
    "typescript": ("p.ts", prompt("p.ts:P"), [TYPESCRIPT]),
    "toml": ("p.toml", prompt("p.toml:a.b"), ['[a.b]\nsystem = """x {a}"""\nuser = "y"\n[c]\nd = [1, true]']),
    "markdown": ("p.md", prompt("p.md"), ["---\nname: a\n---\n" + text for text in templates("default")]),
    "dollar": ("p.md", prompt("p.md", "template: dollar\n"), templates("dollar")),
    "mustache": ("p.md", prompt("p.md", "template: mustache\n"), templates("mustache")),
    "plain handlebars": ("p.md", prompt("p.md", "template: handlebars\n"), templates("handlebars")),
    "format": ("p.md", prompt("p.md", "template: format\n"), templates("format")),
    "jinja": ("p.j2", prompt("p.j2"), [*templates("jinja"), *prompt_samples.JINJA_FILES.values()]),
    "handlebars": ("p.prompt", prompt("p.prompt"), ["---\n---\n" + text for text in templates("dotprompt")]),
}
IMPORTED = {
    "github": (
        "p.prompt.yml",
        [prompt_samples.GITHUB + "evaluators: [{name: a, string: {contains: '{{input}}'}}]"],
    ),
    "prompty": ("p.prompty", [prompt_samples.OLDER, prompt_samples.NEWER]),
    "dotprompt": ("p.prompt", [prompt_samples.DOTPROMPT]),
    "promptfoo": ("c.yaml", [CONFIG]),
    "promptfoo table": ("t.csv", [TABLE]),
    "assertions": ("c.yaml", [asserting(each) for each in ASSERTIONS]),
}


def damaged(name, samples):
    chance = random.Random(name)
    for _ in range(ROUNDS):
        words = re.findall(r"\w+|\W", chance.choice(samples))
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(words) + 1)
            new = chance.choice(
                [[], [chance.choice(PIECES)], [chance.choice(PIECES)], [chance.choice(words or [""])]]
            )
            words[start : start + chance.choice([0, 1, 1, 1, 3])] = new
        yield "".join(words)


def require_clear(error):
    assert all(problem.message and problem.help for problem in error.problems)
    str(error).encode()


@pytest.mark.parametrize("name", READ)
def test_a_damaged_file_is_read_or_refused(name):
    path, suite, samples = READ[name]
    for text in damaged(name, samples):
        print(repr(text))
        try:
            cases = load(suite or text, {**OTHERS, path: text}).cases
        except InputError as error:
            require_clear(error)
            assert all(problem.path and problem.line for problem in error.problems)
            continue
        for answer in ANSWERS:
            # A check that cannot tell leaves its run missing.
            with suppress(CodeError):
                "".join(
                    reason for case in cases if not case.criteria for reason in failures(case, answer)
                ).encode()


@pytest.mark.parametrize("name", IMPORTED)
def test_a_damaged_file_is_imported_or_refused(name):
    path, samples = IMPORTED[name]
    for text in damaged(name, samples):
        print(repr(text))
        files, notes = Files(MemoryTree({**OTHERS, "c.yaml": CONFIG, path: text})), Notes()
        try:
            drafts = read_drafts(files, "c.yaml" if path == "t.csv" else path, "s", notes)
            for draft in drafts:
                complete(draft, files, None, notes)
        except InputError as error:
            require_clear(error)
            continue
        for written, content in lay_out(drafts, "", "s", describe(notes.found)).items():
            if written.endswith(".yaml"):
                parse(content.encode().decode(), written)
