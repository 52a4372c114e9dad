"""How often blame and coverage are right: python -m benchmarks.explanations"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from benchmarks.simulation import (
    SimulatedSampler,
    SimulatedSuite,
    compare,
    draw_rates,
    read_histograms,
    simulate_runs,
    span,
)
from benchmarks.verdicts import one_check
from prompttest.explain import ablation, blame
from prompttest.explain.search import Regression, Search
from prompttest.stats.sampling import CaseSample, tally

CASES = 40
RUNS = 5
FALLS_TO = (0.6, 0.4, 0.2, 0.0)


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
    named = set(Search(regressions, sampler).explain(edits))
    return "wrong" if named - {harmful} else "right" if named else "none"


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
    return bool(ablation.cases_that_notice(reference, screen, confirm))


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", type=Path, help="as for benchmarks.verdicts")
    parser.add_argument("--trials", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rows = defaultdict(list)
    for histogram in read_histograms(options.rates).values():
        for name, value in measure(histogram, options.trials, options.seed).items():
            rows[name].append(value)
    print(tabulate([[name, span(values)] for name, values in rows.items()], ["", "Share"], tablefmt="github"))


if __name__ == "__main__":
    main()
