"""How often blame and coverage are right: python -m benchmarks.explanations"""

import argparse
import asyncio
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from benchmarks.simulation import (
    Histograms,
    SimulatedSampler,
    SimulatedSuite,
    compare,
    draw_rates,
    finish,
    read_histograms,
    simulate_runs,
    span,
)
from benchmarks.verdicts import one_check
from prompttest.explain import ablation, blame
from prompttest.explain.search import PoolSearch, Regression, Search, most_fallen
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CaseSample, tally

CASES = 40
RUNS = 5
FALLS_TO = (0.6, 0.4, 0.2, 0.0)


@dataclass(frozen=True)
class PoolFall:
    """A check that gets worse across cases."""

    name: str
    # The share of its passing answers that each case loses.
    lost: float
    # Whether the baseline always passes. Otherwise it has the real pass rates.
    is_steady: bool = True
    # Whether undoing one of the edits repairs it.
    has_cause: bool = True
    # Whether that share of the cases always fails, and the others never do.
    sticks_to_cases: bool = False
    cases: int = CASES
    runs: int = RUNS


POOL_FALLS = [
    PoolFall("A steady check fails 8% of answers", 0.08),
    PoolFall("A steady check fails 16% of answers", 0.16),
    PoolFall("A steady check fails 30% of answers", 0.3),
    PoolFall("A steady check fails 16% of 110 rows, run once", 0.16, cases=110, runs=1),
    PoolFall("A steady check always fails on a quarter of the cases", 0.25, sticks_to_cases=True),
    PoolFall("An unsteady check loses 15% of its passes", 0.15, is_steady=False),
    PoolFall("An unsteady check loses 30% of its passes", 0.3, is_steady=False),
    PoolFall("An unsteady check loses 90% of its passes", 0.9, is_steady=False),
    PoolFall("An unsteady check loses 20% of its passes, 200 rows run once", 0.2, False, cases=200, runs=1),
    PoolFall("A steady check fails 16%, and no single edit is the cause", 0.16, has_cause=False),
    PoolFall("An unsteady check loses 30%, and no single edit is the cause", 0.3, False, has_cause=False),
]
OUTCOMES = ("right", "wrong", "none")


def blame_trial(histogram: list[int], falls_to: float, guilty: bool, chance: random.Random) -> str | None:
    """One to three cases that passed at 80% or more fall. None where the gate found no regression.

    With `guilty`, undoing one of two to eight edits repairs them; without, undoing none does.
    """
    before = draw_rates(histogram, CASES, chance)
    steady = [index for index, rate in enumerate(before) if rate >= 0.8]
    hurt = chance.sample(steady, min(len(steady), chance.randint(1, 3)))
    after = [falls_to if index in hurt else rate for index, rate in enumerate(before)]
    trial = compare([SimulatedSuite(one_check(before), one_check(after))], chance)
    cases, (suite,) = trial.regressed(), trial.suites
    if not cases:
        return None
    edits = range(chance.randint(2, 8))
    harmful = chance.choice(edits) if guilty else None

    def all_runs(case, version):
        runs = [*getattr(suite.cases[case], version), *suite.sampler.runs[case, version]]
        return tally(runs, suite.cases[case].all_checks)

    def rates_of(case, edit):
        return {"own": (before if edit == harmful else after)[cases[case]]}

    regressions = [Regression(all_runs(case, "baseline"), all_runs(case, "candidate")) for case in cases]
    sampler = SimulatedSampler(rates_of, chance, budget=blame.budget_for(2 * CASES * RUNS))
    return outcome_of(set(finish(Search(regressions, sampler).explain(edits))), harmful)


def pool_blame_trial(histogram: list[int], fall: PoolFall, chance: random.Random) -> str | None:
    """The prompt has two to eight edits. None where the gate found no fall across cases."""
    before = [1.0] * fall.cases if fall.is_steady else draw_rates(histogram, fall.cases, chance)
    after = [rate * (1 - fall.lost) for rate in before]
    if fall.sticks_to_cases:
        after = [0.0 if index < fall.lost * fall.cases else rate for index, rate in enumerate(before)]
    rule = Rule(runs=fall.runs, required=min(fall.runs, Rule.required), decide_by="checks")
    (suite,) = compare([SimulatedSuite(one_check(before), one_check(after), rule=rule)], chance).suites
    pool = next((each.pool for each in suite.pools if each.worse), None)
    if not pool:
        return None
    edits = range(chance.randint(2, 8))
    harmful = chance.choice(edits) if fall.has_cause else None
    cases = most_fallen({member.case: member.difference for member in pool.members})

    def rates_of(case, edit):
        return {"own": (before if edit == harmful else after)[cases[case]]}

    sampler = SimulatedSampler(rates_of, chance, budget=blame.pool_budget_for(2 * fall.cases * fall.runs))
    search = PoolSearch(pool.baseline, pool.candidate, sampler, len(cases))
    return outcome_of(set(finish(search.explain(edits))), harmful)


def outcome_of(named: set[int], harmful: int | None) -> str:
    if named - {harmful}:
        return "wrong"
    return "right" if named else "none"


def coverage_trial(histogram: list[int], least_rate: float | None, chance: random.Random) -> bool:
    """Whether the instruction is called covered. Without it, a case of `least_rate` or more drops to 20%."""
    whole = draw_rates(histogram, CASES, chance)
    without = list(whole)
    if least_rate:
        without[chance.choice([index for index, rate in enumerate(whole) if rate >= least_rate])] = 0.2

    def rates_of(case, version):
        return {"own": (whole if version == "baseline" else without)[case]}

    reference = {
        index: CaseSample({"own": "own"}, simulate_runs(rates, ablation.REFERENCE_RUNS, chance), [], index)
        for index, rates in enumerate(one_check(whole))
    }
    screen, confirm = SimulatedSampler(rates_of, chance), SimulatedSampler(rates_of, chance, budget=1_000)
    return bool(asyncio.run(ablation.cases_that_notice(reference, screen, confirm)))


def measure(histogram: list[int], trials: int, seed: int) -> dict[str, float]:
    chance, figures = random.Random(f"{seed} {histogram}"), {}
    for falls_to in FALLS_TO:
        counts = Counter(
            filter(None, (blame_trial(histogram, falls_to, True, chance) for _ in range(trials)))
        )
        for outcome in ("right", "wrong"):
            figures[f"Blame, cases fall to {falls_to:.0%}: names the {outcome} edit"] = (
                counts[outcome] / counts.total()
            )
    counts = Counter(filter(None, (blame_trial(histogram, 0.4, False, chance) for _ in range(trials))))
    figures["Blame, no single edit is the cause: names one"] = counts["wrong"] / counts.total()
    for name, least_rate in (
        ("has no effect", None),
        ("holds a case at 100%", 1.0),
        ("holds a case at 80% or more", 0.8),
    ):
        covered = fmean(coverage_trial(histogram, least_rate, chance) for _ in range(trials))
        figures[f"Coverage, the instruction {name}: called covered"] = covered
    return figures


def measure_pool(histogram: list[int], fall: PoolFall, trials: int, seed: int) -> dict[str, float]:
    """The share of each outcome, among the falls that the gate found."""
    chance = random.Random(f"{seed} {fall.name} {histogram}")
    counts = Counter(filter(None, (pool_blame_trial(histogram, fall, chance) for _ in range(trials))))
    return {outcome: counts[outcome] / counts.total() for outcome in OUTCOMES}


def pool_table(histograms: Histograms, trials: int, seed: int) -> str:
    rows = []
    for fall in POOL_FALLS:
        shares = [measure_pool(histogram, fall, trials, seed) for histogram in histograms.values()]
        rows.append([fall.name, *(span([each[outcome] for each in shares]) for outcome in OUTCOMES)])
    return tabulate(rows, ["", "Right edit", "Wrong edit", "No edit"], tablefmt="github")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", type=Path, help="as for benchmarks.verdicts")
    parser.add_argument("--trials", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--across-cases", action="store_true", help="measure blame for a fall across cases")
    options = parser.parse_args()
    histograms = read_histograms(options.rates)
    if options.across_cases:
        print(pool_table(histograms, options.trials, options.seed))
        return
    rows = defaultdict(list)
    for histogram in histograms.values():
        for name, value in measure(histogram, options.trials, options.seed).items():
            rows[name].append(value)
    print(tabulate([[name, span(values)] for name, values in rows.items()], ["", "Share"], tablefmt="github"))


if __name__ == "__main__":
    main()
