"""Gives promptfoo and the imported suites the same recorded answers, and compares each carried check.

Usage: python -m benchmarks.promptfoo_agreement PROMPTFOO [CONFIG...]

PROMPTFOO is its executable. A CONFIG has its tests written out, or in one YAML file. The assertions of
tests/onboard/test_import.py are always compared. No model or network is needed, so it can run under
`unshare -rn`. Judge and latency checks are not compared, as an answer's text does not decide them.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from prompttest.checks.check import Subject
from prompttest.core.answer import Answer
from prompttest.onboard.importer import read_drafts
from prompttest.onboard.layout import lay_out
from prompttest.onboard.new_suite import Notes
from prompttest.repo.files import Files
from tests.onboard.test_import import CARRIED, START
from tests.support.suites import MemoryTree, load

ANSWERS = 24
QUIET = dict.fromkeys(
    (f"PROMPTFOO_DISABLE_{name}" for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")), "1"
)


def imported(variables, assertion):
    """The case, through the very file that the import would write. None unless it is carried."""
    config = START + "tests: " + json.dumps([{"vars": variables, "assert": [assertion]}], ensure_ascii=False)
    files = Files(MemoryTree({"c.yaml": config}))
    (draft,) = read_drafts(files, "c.yaml", "s", Notes())
    if not draft.cases[0].checks or assertion["type"] in ("llm-rubric", "latency"):
        return None
    draft.variables = {"word": "unused"}
    return load(lay_out([draft], "", "s", [])["s.prompttest.yaml"], {"c.yaml": config}).cases[0]


def answers_for(assertions, chance):
    """Made of the words that the assertions look for, so that each both passes and fails."""
    phrases, fields = ["Nothing to add."], {}
    for assertion in assertions:
        value = assertion.get("value", "")
        if isinstance(value, dict):
            for name, about in value.get("properties", {}).items():
                samples = {"integer": [2, 3], "boolean": [True, False]}.get(about.get("type"))
                fields[name] = about.get("enum") or samples or ["unknown", "ACCT-123456"]
                if "minLength" in about:
                    fields[name] = None
        elif assertion["type"] == "javascript":
            found = re.findall(r"includes\('([^']+)'\)|/((?:[^/\\\n]|\\.)+)/i?(?=\.test|,|\n)", value)
            phrases += [
                re.sub(r"\\b|\(\?:|[()?\\]", "", part) for pair in found for part in "".join(pair).split("|")
            ]
        elif assertion["type"].endswith("regex"):
            phrases.append("ACCT-654321")
        elif "contains" in assertion["type"]:
            phrases += value if isinstance(value, list) else [str(value)]
    for number in range(ANSWERS):
        share = (0.05, 0.3, 0.7, 1)[number % 4]
        text = chance.choice([" ", "\n", "\u00a0"]).join(p for p in phrases if chance.random() < share)
        text = chance.choice([str, str, str.upper, str.lower])(text or phrases[0])
        if fields and number % 6:
            text = json.dumps({name: chance.choice(values or [text]) for name, values in fields.items()})
            text = f"```json\n{text}\n```" if number % 6 == 1 else text
        yield text


def rows_of(path):
    config, chance = yaml.safe_load(path.read_text(encoding="utf-8")), random.Random(path.name)
    tests = config["tests"]
    if isinstance(tests, str):
        tests = yaml.safe_load((path.parent / tests.removeprefix("file://")).read_text(encoding="utf-8"))
    for test in tests:
        assertions = config.get("defaultTest", {}).get("assert", []) + test.get("assert", [])
        yield test.get("vars", {}), assertions, list(answers_for(assertions, chance))


def ask_promptfoo(executable, tests):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.json").write_text(
            json.dumps({"prompts": ["x"], "providers": ["echo"], "tests": tests})
        )
        command = [
            executable,
            "eval",
            "-c",
            "c.json",
            "-o",
            "out.json",
            "--no-cache",
            "--no-write",
            "--no-table",
        ]
        env = {**os.environ, **QUIET, "PROMPTFOO_CONFIG_DIR": folder}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
        if not Path(folder, "out.json").exists():
            sys.exit(done.stdout + done.stderr)
        results = json.loads(Path(folder, "out.json").read_text(encoding="utf-8"))["results"]["results"]
    if errors := [result["error"] for result in results if not result.get("gradingResult")]:
        sys.exit(errors[0])
    return [result["success"] for result in sorted(results, key=lambda result: result["testIdx"])]


def compare(executable, name, rows):
    tests, ours, checks = [], [], 0
    for variables, assertions, answers in rows:
        for assertion in assertions:
            if case := imported(variables, assertion):
                checks += 1
                for answer in answers:
                    subject = Subject(Answer(answer), case.turns, case.variables)
                    ours.append(not any(check.evaluator.failure(subject) for check in case.checks))
                    tests.append({"vars": variables, "assert": [assertion], "providerOutput": answer})
    theirs = ask_promptfoo(executable, tests)
    differing = [test for test, a, b in zip(tests, ours, theirs, strict=True) if a != b]
    print(f"{name}: {checks} checks, {len(tests)} results, {sum(theirs)} passes, {len(differing)} differ")
    for test in differing[:10]:
        print(f"  {test['assert'][0]} on {test['providerOutput']!r}")
    return len(differing)


def main(executable, *configs):
    pool = sorted({answer for _, passing, failing in CARRIED for answer in passing + failing})
    differing = compare(
        executable, "each kind of assertion", [({"word": "tea"}, [row[0]], pool) for row in CARRIED]
    )
    differing += sum(compare(executable, config, rows_of(Path(config))) for config in configs)
    sys.exit(bool(differing))


if __name__ == "__main__":
    main(*sys.argv[1:])
