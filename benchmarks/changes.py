"""How often "what else changed" is right, and how long it takes: python -m benchmarks.changes -h"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from tabulate import tabulate

from prompttest.core.answer import ToolCall
from prompttest.explain.changes import find_changes
from prompttest.gate.result import CaseResult, CaseSide, SuiteResult, VersionResult
from prompttest.gate.runs import Run
from prompttest.stats.rule import Rule

# A case's input, and the answers that a version may give to it.
Pool = tuple[str, list[Run]]
Case = tuple[str, list[Run], list[Run]]

EDITS: dict[str, Callable[[str], str]] = {
    "a closing sentence": lambda text: f"{text} Thank you for shopping with us.",
    "an emoji": lambda text: f"{text} 😊",
    "twice as long": lambda text: f"{text} {text}",
    "no order number": lambda text: " ".join(word for word in text.split() if "A-" not in word),
}


def result_of(cases: Sequence[Case]) -> SuiteResult:
    """Builds the result of a suite whose checks all pass. Cases with one input share their request."""
    version = VersionResult("id", len(cases), None, "prompt.md", "openai/model", {}, [])
    results = []
    for number, (text, before, after) in enumerate(cases):
        turns = [{"role": "user", "content": text}]
        baseline, candidate = (CaseSide(len(runs), len(runs), turns, runs) for runs in (before, after))
        case = CaseResult(
            f"c{number}", False, "unchanged_pass", baseline, candidate, turns=turns, variables={"input": text}
        )
        results.append(case)
    return SuiteResult("suite", "suite.yaml", "pass", [], version, version, "id", Rule(), results, [])


def read_pools(data: Path) -> dict[str, list[Pool]]:
    """Pools both versions' answers to each case, so that draws from them differ only by chance."""
    orders = map(json.loads, (data / "order-number/answers.jsonl").read_bytes().splitlines())
    primes = map(
        json.loads, gzip.decompress((data / "two-models/answers.jsonl.gz").read_bytes()).splitlines()
    )
    trials = defaultdict(list)
    for row in map(json.loads, (data / "agent-runs/runs.jsonl").read_bytes().splitlines()):
        calls = tuple(ToolCall(call["name"], json.dumps(call["arguments"])) for call in row["calls"])
        trials[f"Task {row['task']}"].append(Run(True, "Done.", tool_calls=calls))
    return {
        "order-number": [(row["message"], [Run(True, row["v1"]), Run(True, row["v2"])]) for row in orders],
        "two-models": [
            (row["question"], [Run(True, row["march"]["text"]), Run(True, row["june"]["text"])])
            for row in primes
        ],
        "agent-runs": list(trials.items()),
    }


def draw(pools: list[Pool], cases: int, runs: int, chance: random.Random) -> list[Case]:
    """Draws both versions from the same answers. A pool that is used again gets an input of its own."""
    chosen = chance.sample(pools * (1 + (cases - 1) // len(pools)), cases)
    return [
        (f"{text} ({number})", chance.choices(answers, k=runs), chance.choices(answers, k=runs))
        for number, (text, answers) in enumerate(chosen)
    ]


def share_reported(make_cases: Callable[[random.Random], list[Case]], comparisons: int) -> str:
    results = (result_of(make_cases(random.Random(seed))) for seed in range(comparisons))
    return f"{sum(bool(find_changes(result)) for result in results) / comparisons:.1%}"


def false_reports(pools: dict[str, list[Pool]], comparisons: int) -> None:
    settings = [
        ("order-number", 9, 1),
        ("order-number", 9, 5),
        ("order-number", 40, 1),
        ("order-number", 40, 5),
        ("two-models", 40, 5),
        ("agent-runs", 25, 2),
        ("order-number", 1_000, 1),
    ]
    for name, cases, runs in settings:
        share = share_reported(lambda chance: draw(pools[name], cases, runs, chance), comparisons)  # noqa: B023
        print(f"{name}, {cases:,} cases of {runs}: {share} false reports", flush=True)


def power(pools: list[Pool], comparisons: int) -> None:
    def edited(
        edit: Callable[[str], str], cases: int, runs: int, changed: int, chance: random.Random
    ) -> list[Case]:
        drawn = draw(pools, cases, runs, chance)
        for _, _, after in drawn[:changed]:
            after[:] = [Run(True, edit(run.text)) for run in after]
        return drawn

    sizes = [(9, 1, 9), (9, 5, 9), (9, 5, 7), (40, 5, 20), (40, 5, 12)]
    rows = [
        [name, *(share_reported(lambda chance: edited(edit, *size, chance), comparisons) for size in sizes)]  # noqa: B023
        for name, edit in EDITS.items()
    ]
    headers = [f"{changed} of {cases} cases, runs: {runs}" for cases, runs, changed in sizes]
    print(tabulate(rows, ["Edit", *headers], "github"))


def time_once(pools: list[Pool], cases: int, answers_joined: int) -> None:
    """Times the real change between v1 and v2, with answers made longer by joining other cases' to them."""
    chance = random.Random(0)

    def runs(answers: list[Run], version: int) -> list[Run]:
        def text() -> str:
            others = [other[version].text for _, other in chance.sample(pools, answers_joined - 1)]
            return " ".join([answers[version].text, *others])

        return [Run(True, text()) for _ in range(5)]

    drawn = enumerate(chance.choices(pools, k=cases))
    result = result_of([(f"{text} ({number})", runs(own, 0), runs(own, 1)) for number, (text, own) in drawn])
    started = time.process_time()
    changes = find_changes(result)
    seconds = time.process_time() - started
    words = len(result.cases[0].candidate.answers[0].text.split())
    print(f"{cases:,} cases of 5, about {words} words: {seconds:.2f} s of CPU, {len(changes)} changes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with order-number, two-models and agent-runs")
    parser.add_argument("part", choices=["false-reports", "power", "speed"])
    parser.add_argument("--comparisons", type=int, default=1_000)
    parser.add_argument("--once", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    pools = read_pools(options.data)
    if options.part == "false-reports":
        false_reports(pools, options.comparisons)
    elif options.part == "power":
        power(pools["order-number"], options.comparisons)
    elif options.once:
        time_once(pools["order-number"], *options.once)
    else:
        # Each in a process of its own, so that it pays for its imports.
        for size in (("40", "1"), ("40", "9"), ("4000", "1"), ("4000", "9")):
            command = [sys.executable, "-m", "benchmarks.changes", options.data, "speed", "--once", *size]
            subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
