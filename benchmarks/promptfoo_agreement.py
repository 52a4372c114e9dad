"""Gives promptfoo and the imported checks the same answers, and lists each result that differs.

Usage: python -m benchmarks.promptfoo_agreement PROMPTFOO

PROMPTFOO is its executable. No model or network is needed. benchmarks/import.md has the method.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.promptfoo_assertions import CARRIED, DIFFERENT
from prompttest.checks.check import Subject
from prompttest.cli.onboard import import_file
from prompttest.core.answer import Answer
from prompttest.models.calls import CodeError
from prompttest.repo.trees import DiskTree
from prompttest.suite.loader import load_suite

VARIABLES = {"word": "tea"}
MAX_ANSWERS_SHOWN = 5
QUIET = {f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}


def import_assertion(assertion):
    """Gives the case, through the very file that the import writes."""
    test = {"vars": VARIABLES, "assert": [assertion]}
    config = {"prompts": ["Say {{word}}"], "providers": ["openai:gpt-6-luna"], "tests": [test]}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "c.json").write_text(json.dumps(config), encoding="utf-8")
        report = import_file(folder / "c.json")
        if report.left_out:
            sys.exit(f"{assertion}: {report.left_out[0]}")
        return load_suite(DiskTree(folder), report.written[0], "c").validated().cases[0]


def our_result(case, answer):
    subject = Subject(Answer(answer), case.turns, case.variables)
    try:
        has_failed = any(check.evaluator.failure(subject) for check in case.checks)
    except CodeError:
        return "undecided"
    return "fail" if has_failed else "pass"


def promptfoo_results(executable, pairs):
    """An error, as from a transform that throws, counts as a failure, as in promptfoo's exit code."""
    tests = []
    for assertion, answer in pairs:
        tests.append({"vars": VARIABLES, "assert": [assertion], "providerOutput": answer})
    command = [
        executable,
        *["eval", "-c", "c.json", "-o", "out.json", "--no-cache", "--no-write", "--no-table"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = {"prompts": ["x"], "providers": ["echo"], "tests": tests}
        Path(folder, "c.json").write_text(json.dumps(config), encoding="utf-8")
        env = {**os.environ, **QUIET, "PROMPTFOO_CONFIG_DIR": folder}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
        if not Path(folder, "out.json").exists():
            sys.exit(done.stdout + done.stderr)
        results = json.loads(Path(folder, "out.json").read_text(encoding="utf-8"))["results"]["results"]
    results.sort(key=lambda result: result["testIdx"])
    return ["pass" if result["success"] else "fail" for result in results]


def compare(executable, name, rows, shared_answers=None):
    """Prints the differences, and gives their number. Without `shared_answers`, each row gets its own."""
    pairs, ours = [], []
    for assertion, passing, failing in rows:
        case = import_assertion(assertion)
        for answer in shared_answers or passing + failing:
            pairs.append((assertion, answer))
            ours.append(our_result(case, answer))
    theirs = promptfoo_results(executable, pairs)
    differences = defaultdict(list)
    for (assertion, answer), our, their in zip(pairs, ours, theirs, strict=True):
        if our != their:
            differences[json.dumps(assertion), our, their].append(answer)
    count = sum(map(len, differences.values()))
    print(
        f"{name}: {len(rows)} assertions, {len(pairs)} results, {theirs.count('pass')} passes, {count} differ"
    )
    for (assertion, our, their), answers in differences.items():
        print(f"  {assertion}: {our} here, {their} there, on {len(answers)}: {answers[:MAX_ANSWERS_SHOWN]}")
    return count


def main(executable):
    answers = sorted({answer for _, passing, failing in CARRIED for answer in passing + failing})
    javascript = [row for row in CARRIED if row[0]["type"].endswith("javascript")]
    others = [row for row in CARRIED if row not in javascript]
    differing = compare(executable, "JavaScript", javascript, answers)
    compare(executable, "Other types", others, answers)
    compare(executable, "Different by design", DIFFERENT)
    sys.exit(bool(differing))


if __name__ == "__main__":
    main(*sys.argv[1:])
