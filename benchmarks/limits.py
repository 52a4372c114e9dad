"""Measures how fast, and in how much memory, input past a limit is refused. Needs Linux.

Usage: python -m benchmarks.limits
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "model: {provider: openai, name: gpt-6-luna}\nevery_case: [valid_json]\n"
CASE = "cases: [{id: a, input: Hi}]\n"
TOO_LONG, TOO_SLOW, TOO_MANY = "over 4,000,000 characters", "the template takes over", "500,000 values"
TOO_LARGE = "MB of memory"


def suite(rest):
    return f"prompt: p.md\n{MODEL}{rest}", {"p.md": "Be brief."}


def cases(name, text):
    return f"prompt: p.md\n{MODEL}cases: {name}", {"p.md": "Be brief.", name: text}


def prompt(name, text, more="", **files):
    return f"prompt: {name}\n{MODEL}{CASE}{more}", {name: text, **files}


def jinja(text, message, **files):
    return lambda: prompt("p.j2", text, **files), message


def doubling(first, step, last, times=40):
    return (
        first + "".join(step.replace("NEXT", str(n + 1)).replace("THIS", str(n)) for n in range(times)) + last
    )


def partials(leaf):
    files = {f"_p{n}.prompt": f"{{{{>p{n + 1}}}}}" * 4 for n in range(30)}
    return prompt("p.prompt", "{{>p0}}", **files, **{"_p30.prompt": leaf})


OVERSIZED = {
    "a 21 MB file": (lambda: cases("c.json", " " * 21_000_000), "over 20 MB"),
    "YAML aliases": (
        lambda: suite(doubling("vars:\n  a0: &a0 [x, x]\n", "  aNEXT: &aNEXT [*aTHIS, *aTHIS]\n", CASE)),
        TOO_MANY,
    ),
    "YAML nesting": (lambda: suite("vars: " + "[" * 100_000), "nested over 64"),
    "JSON nesting": (lambda: cases("c.json", "[" * 100_000), "nested over 64"),
    "JSON values": (lambda: cases("c.json", '{"a":[' + "[]," * 6_000_000 + "0]}"), TOO_MANY),
    "values in YAML": (lambda: cases("c.yaml", ("- [" + "0," * 9_999 + "0]\n") * 101), TOO_MANY),
    "cases in YAML": (
        lambda: cases("c.yaml", "".join(f"- id: c{n}\n  input: Hi\n" for n in range(200_000))),
        "over 20,000",
    ),
    "cases in JSON Lines": (lambda: cases("c.jsonl", '{"id": "a"}\n' * 200_000), "over 20,000"),
    "cases in CSV": (lambda: cases("c.csv", "id,input\n" + "a,Hi\n" * 200_000), "over 20,000"),
    "cells in CSV": (lambda: cases("c.csv", "id,input\na" + "," * 19_000_000), TOO_MANY),
    "checks that double": (
        lambda: suite(doubling("checks:\n  c0: json\n", "  cNEXT: [cTHIS, cTHIS]\n", CASE)),
        "over 1,000 parts",
    ),
    "a JSON path that doubles": (
        lambda: suite("checks: {c: {json_value: {path: '" + "[@,@]|" * 40 + "@'}}}\n" + CASE),
        "too involved",
    ),
    "a Python constant that doubles": (
        lambda: prompt("p.py:A40", "", **{"p.py": doubling("A0 = 'xx'\n", "ANEXT = ATHIS + ATHIS\n", "")}),
        TOO_LONG,
    ),
    "placeholders": (lambda: prompt("p.md", "{a}" * 50_000, f"vars: {{a: {'x' * 100_000}}}"), TOO_LONG),
    "a TypeScript constant that doubles": (
        lambda: prompt(
            "p.ts:A40", "", **{"p.ts": doubling("const A0 = 'xx';", "const ANEXT = ATHIS + ATHIS;", "")}
        ),
        TOO_LONG,
    ),
    "TypeScript constants that fail twice": (
        lambda: prompt("p.ts:A40", "", **{"p.ts": doubling("", "const ANEXT = ATHIS + ATHIS;", "")}),
        "50,000 expressions",
    ),
    "Python lists that double": (
        lambda: prompt("p.py", "", **{"p.py": doubling("A0 = []\n", "ANEXT = [ATHIS, ATHIS]\n", "")}),
        "which constant",
    ),
    "format width": (lambda: prompt("p.md", "{input:>9999999999}", "template: format"), TOO_LARGE),
    "Jinja output": jinja("{{ 'x' * 5000000 }}", TOO_LONG),
    "Jinja repetition": jinja("{{ 'x' * 10**10 }}", TOO_LARGE),
    "Jinja text that doubles": jinja(
        doubling("{% set a0 = input %}", "{% set aNEXT = aTHIS ~ aTHIS %}", ""), TOO_LARGE
    ),
    "Jinja power": jinja("{{ 9 ** (9 ** 9) }}", TOO_SLOW),
    "Jinja silent loops": jinja("{% for a in range(99999) %}" * 3 + "{% endfor %}" * 3, TOO_SLOW),
    "Jinja recursion": jinja("{% include 'p.j2' %}", "without end"),
    "Jinja tags": jinja("{{ input }}" * 90_000, TOO_SLOW),
    "Jinja source": jinja("x" * 1_000_001, "over 1,000,000 characters"),
    "Handlebars silent partials": (lambda: partials(""), TOO_SLOW),
    "Handlebars output": (lambda: partials("x" * 100_000), TOO_LARGE),
    "Handlebars recursion": (lambda: prompt("p.prompt", "{{>a}}", **{"_a.prompt": "{{>a}}"}), "without end"),
    "Mustache loops": (
        lambda: prompt("p.md", "{{#a}}" * 30 + "{{/a}}" * 30, "template: mustache\nvars: {a: [1, 2, 3]}"),
        TOO_SLOW,
    ),
}

_DOCUMENTS = json.dumps([{"title": f"Page {n}", "text": "word " * 200} for n in range(1_000)])
ORDINARY = {
    "a loop over 1,000 documents": lambda: prompt(
        "p.j2",
        "{% for d in docs | sort(attribute='title') %}"
        "{{ loop.index }}. {{ d.text | trim | indent }}{% endfor %}",
        f"vars: {{docs: {_DOCUMENTS}}}",
    ),
    "the same in Handlebars": lambda: prompt(
        "p.prompt", "{{#each docs}}{{@index}}. {{text}}{{/each}}", f"vars: {{docs: {_DOCUMENTS}}}"
    ),
    "a 3 MB prompt": lambda: prompt("p.md", "word " * 600_000),
    "1,900 tags": lambda: prompt("p.j2", "{{ input }} " * 1_900, "vars: {input: Hi}"),
    "20,000 cases on a Jinja prompt": lambda: (
        f"prompt: p.j2\n{MODEL}cases: c.csv",
        {
            "p.j2": "{% if vip %}Be formal with {{ name | title }}.{% endif %}",
            "c.csv": "id,input,name,vip\n" + "".join(f"c{n},Hi,sam{n},TRUE\n" for n in range(20_000)),
        },
    ),
}


def measure(folder):
    """Runs in a process of its own, so that the peak is this input's."""
    from prompttest.core.errors import InputError
    from prompttest.prompts.templates import isolation
    from prompttest.repo.trees import DiskTree
    from prompttest.suite.loader import load_suite

    start, outcome = time.process_time(), "taken"
    try:
        load_suite(DiskTree(Path(folder)), "s.prompttest.yaml", "s").validated()
    except InputError:
        outcome = "refused"
    # A child process is counted once it has ended.
    isolation.CHILD.stop()
    child = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = time.process_time() - start + child.ru_utime + child.ru_stime
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(
        f"{outcome:8}{seconds:5.2f} s {int(peak.split()[1]) // 1024:4} MB, child {child.ru_maxrss // 1024} MB"
    )


def main():
    for name, build in {**{name: entry[0] for name, entry in OVERSIZED.items()}, **ORDINARY}.items():
        text, files = build()
        with tempfile.TemporaryDirectory() as folder:
            for path, content in {**files, "s.prompttest.yaml": text}.items():
                Path(folder, path).write_text(content, encoding="utf-8")
            print(f"{name:36}", end="", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks.limits", folder], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
