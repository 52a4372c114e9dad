"""Measure how long the gate waits for answers, against the least that it could. speed.md has the method.

    python -m benchmarks.speed_waits [--only NAME ...] [--answer-times ANSWERS.jsonl]

It prints a markdown table, and exits 1 if a target is missed.
"""

import argparse
import heapq
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from prompttest.models.settings import Settings
from tests.support.model import FakeModel
from tests.support.project import SUITE, Project, Ran, suite_text
from tests.support.providers import holding, numbered

ANSWER_SECONDS = 5
TIMEOUT_SECONDS = 10
# Of the forty cases. The rest always pass.
NOISY_PASS_RATES = (0.95, 0.95, 0.95, 0.9, 0.9, 0.9, 0.8, 0.8, 0.7, 0.6)
# Each paragraph before and after. Only the second edit does harm.
EDITS = (
    ("Greet the customer.", "Say hello to the customer."),
    ("Always give the order number.", "Keep it short."),
    ("Never promise a date.", "Do not promise a date."),
    ("Sign as the shop.", "Sign with the shop's name."),
)


@dataclass(frozen=True)
class Measured:
    title: str
    seconds: float
    mark: str
    mark_seconds: float
    # The most that we may take, as a multiple of the mark.
    target: float

    @property
    def ratio(self) -> float:
        return self.seconds / self.mark_seconds


@contextmanager
def _new_project() -> Iterator[tuple[Project, FakeModel]]:
    with tempfile.TemporaryDirectory() as folder, FakeModel() as model:
        yield Project(Path(folder), model.env), model


def _timed(project: Project, *arguments: object) -> tuple[Ran, float]:
    started = time.perf_counter()
    ran = project.run(*arguments, own_process=True)
    return ran, time.perf_counter() - started


def _require(condition: object, ran: Ran) -> None:
    if not condition:
        sys.exit(f"the run did not end as it should:\n{ran.output}")


def regressions_and_blame(pass_rate: float) -> Measured:
    def script(asked):
        time.sleep(ANSWER_SECONDS)
        if asked.input not in ("c0", "c1") or "order number" in asked.system:
            return "ok"
        # Seeded by the call, so that the order of the calls changes nothing.
        chance = random.Random(f"{asked.system} {asked.input} {asked.repeat}")
        return "ok" if chance.random() < pass_rate else "wrong"

    old, new = ("\n\nBe kind.\n\n".join(paragraphs) for paragraphs in zip(*EDITS, strict=True))
    with _new_project() as (project, model):
        model.script = script
        project.commit({"prompt.md": old, SUITE: suite_text(numbered(9))})
        project.write({"prompt.md": new})
        ran, seconds = _timed(project)
    _require(list(ran.outcomes.values()).count("regressed") == 2 and ran.suite["causes"], ran)
    title = f"9 cases, 2 fall to {pass_rate:.0%}, blame among 4 edits"
    return Measured(title, seconds, "one answer", ANSWER_SECONDS, 8)


def only_hangs() -> Measured:
    with _new_project() as (project, model), holding() as hold:
        model.script = lambda asked: hold.enter()
        project.change_prompt(numbered(40))
        ran, seconds = _timed(project, "--timeout-seconds", TIMEOUT_SECONDS)
    _require(ran.verdict == "undecided", ran)
    return Measured("A provider that only hangs", seconds, "the timeout", TIMEOUT_SECONDS, 1.5)


def noisy_cases(answer_times: Path) -> Measured:
    rows = [json.loads(line) for line in answer_times.read_bytes().splitlines()]
    spread = [row[column] / 1000 for row in rows for column in ("v1_ms", "v2_ms")]
    pass_rates = {f"c{number}": rate for number, rate in enumerate(NOISY_PASS_RATES)}
    served = []

    def script(asked):
        # Seeded by the call, so that the order of the calls changes nothing.
        chance = random.Random(f"{asked.system} {asked.input} {asked.repeat}")
        seconds = chance.choice(spread)
        served.append(seconds)
        time.sleep(seconds)
        return "ok" if chance.random() < pass_rates.get(asked.input, 1) else "wrong"

    with _new_project() as (project, model):
        model.script = script
        project.change_prompt(numbered(40))
        ran, seconds = _timed(project)
    _require(ran.code in (0, 1), ran)
    title = f"40 noisy cases, real answer times, {len(served)} calls"
    return Measured(title, seconds, "the best schedule", _best_schedule(served), 1.3)


def _best_schedule(durations: list[float]) -> float:
    """The seconds that the calls take if all are known at the start and the longest go first."""
    free_at = [0.0] * Settings.concurrency
    for seconds in sorted(durations, reverse=True):
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)


def main() -> None:
    shared = Path(os.environ.get("PROMPTTEST_SHARED", "."))
    parser = argparse.ArgumentParser(description="Measure how long the gate waits for answers.")
    parser.add_argument("--answer-times", type=Path, default=shared / "data/order-number/answers.jsonl")
    workloads = {
        "blame": lambda: regressions_and_blame(0),
        "partial": lambda: regressions_and_blame(0.4),
        "hangs": only_hangs,
        "noisy": lambda: noisy_cases(options.answer_times),
    }
    parser.add_argument("--only", nargs="+", choices=workloads, default=list(workloads))
    options = parser.parse_args()
    if "noisy" in options.only and not options.answer_times.exists():
        parser.error("set PROMPTTEST_SHARED, or name the file with --answer-times")

    results = [workloads[name]() for name in options.only]
    rows = [
        [
            each.title,
            f"{each.seconds:.1f} s",
            f"{each.mark}, {each.mark_seconds:.1f} s",
            f"{each.ratio:.2f}×",
            f"{each.target:g}×, {'met' if each.ratio <= each.target else '**missed**'}",
        ]
        for each in results
    ]
    print(tabulate(rows, ["Workload", "prompttest", "Mark", "Ours to the mark", "Target"], tablefmt="github"))
    sys.exit(any(each.ratio > each.target for each in results))


if __name__ == "__main__":
    main()
