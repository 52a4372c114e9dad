"""How often a cost or latency budget is wrong: python -m benchmarks.budgets"""

import argparse
import gzip
import json
import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from benchmarks.simulation import SimulatedSuite, finish, span
from prompttest.stats.decision import SuiteDecision, decide
from prompttest.stats.rises import Measure, measure_rise
from prompttest.stats.rule import Rule

BUDGET = 0.2
CASES = (1, 2, 3, 5, 10)


@dataclass(frozen=True)
class Setting:
    name: str
    runs: int
    # What the change multiplies each run's cost or time by.
    factor: float = 1
    suites: int = 1


SETTINGS = [
    Setting("Harmless, run once", runs=1),
    Setting("Harmless, 3 runs", runs=3),
    Setting("Harmless, 5 runs", runs=5),
    Setting("Harmless, 5 runs, five suites", runs=5, suites=5),
    Setting("Up 10%, 5 runs", runs=5, factor=1.1),
    Setting("Four times as much, run once", runs=1, factor=4),
    Setting("Four times as much, 5 runs", runs=5, factor=4),
]


def read_spreads(shared: Path) -> dict[Measure, list[list[float]]]:
    """Real answers' lengths, which stand for their cost, and their times in seconds."""
    lines = (shared / "data/order-number/answers.jsonl").read_bytes().splitlines()
    support = [json.loads(line) for line in lines]
    with gzip.open(shared / "data/two-models/answers.jsonl.gz") as file:
        primes = [json.loads(line) for line in file]
    lengths = [[len(row[prompt]) for row in support] for prompt in ("v1", "v2")]
    lengths.append([row["march"]["output_tokens"] for row in primes])
    times = [[row[key] / 1000 for row in support] for key in ("v1_ms", "v2_ms")]
    times += [[row[month]["seconds"] for row in primes] for month in ("march", "june")]
    return {"cost": lengths, "latency": times}


def red_share(
    setting: Setting, measure: Measure, spread: list[float], cases: int, trials: int, seed: int
) -> float:
    """The share of pull requests that are over budget. Every run is a draw from `spread`, and passes."""
    chance = random.Random(f"{seed} {setting.name} {measure} {cases}")
    rates, rule = [{"own": 1.0}] * cases, Rule(runs=setting.runs, required=setting.runs)

    def draw(factor: float) -> list[float]:
        return [factor * value for value in chance.choices(spread, k=setting.runs)]

    def suite() -> SuiteDecision:
        decision = SimulatedSuite(rates, rates, rule=rule).first_runs(chance)
        values = [(draw(1), draw(setting.factor)) for _ in range(cases)]
        decision.rises = [measure_rise(measure, values, BUDGET)]
        return decision

    def is_red() -> bool:
        suites = [suite() for _ in range(setting.suites)]
        finish(decide(suites))
        return any(each.rises[0].is_over_budget for each in suites)

    return fmean(is_red() for _ in range(trials))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4_000, help="for each cell and list of values")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if "PROMPTTEST_SHARED" not in os.environ:
        sys.exit("Set PROMPTTEST_SHARED to the folder that holds the recorded answers.")
    rows = []
    for measure, spreads in read_spreads(Path(os.environ["PROMPTTEST_SHARED"])).items():
        for setting in SETTINGS:
            cells = [
                span(
                    [
                        red_share(setting, measure, each, cases, options.trials, options.seed)
                        for each in spreads
                    ]
                )
                for cases in CASES
            ]
            rows.append([measure.capitalize(), setting.name, *cells])
    header = ["Budget", "Change", "1 case", *(f"{cases} cases" for cases in CASES[1:])]
    print(tabulate(rows, header, tablefmt="github"))


if __name__ == "__main__":
    main()
