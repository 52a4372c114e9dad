"""How often the gate is wrong, beside the bare pass rule: python -m benchmarks.verdicts"""

import argparse
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from benchmarks.simulation import Histograms, Trial, compare, draw_rates, read_histograms, span

SIZES = (40, 200)
FALLS = ((1.0, 0.6), (1.0, 0.4), (0.8, 0.0))
DROPPED = 0.16


def fall_trials(
    histogram: list[int], cases: int, fall: tuple[float, float], trials: int, chance: random.Random
) -> list[Trial]:
    """Case 0 falls, and the others stay as they are."""
    others = (draw_rates(histogram, cases - 1, chance) for _ in range(trials))
    return [compare([fall[0], *rates], [fall[1], *rates], chance) for rates in others]


def measure(histogram: list[int], cases: int, trials: int, seed: int) -> dict[str, tuple[float, float]]:
    """Each figure for the gate and for the bare rule."""
    chance = random.Random(f"{seed} {cases} {histogram}")

    def suites() -> list[list[float]]:
        return [draw_rates(histogram, cases, chance) for _ in range(trials)]

    def red(found: list[Trial]) -> tuple[float, float]:
        return fmean(trial.is_red for trial in found), fmean(bool(trial.bare_regressed) for trial in found)

    def caught(found: list[Trial]) -> tuple[float, float]:
        return fmean(0 in each.regressed for each in found), fmean(0 in each.bare_regressed for each in found)

    same = [compare(rates, rates, chance) for rates in suites()]
    figures = {
        "Unchanged: some case is called regressed": (
            fmean(bool(trial.regressed) for trial in same),
            red(same)[1],
        ),
        "Unchanged: the gate is red": red(same),
        "Unchanged: calls added": (fmean(trial.extra_calls for trial in same), 0.0),
    }
    for fall in FALLS:
        found = fall_trials(histogram, cases, fall, trials, chance)
        figures[f"One case falls from {fall[0]:.0%} to {fall[1]:.0%}: caught"] = caught(found)
    name = f"A rule is dropped in {DROPPED:.0%} of answers"
    figures[f"{name}, with its own check: red"] = red([compare(r, r, chance, DROPPED) for r in suites()])
    lowered = [compare(rates, [rate * (1 - DROPPED) for rate in rates], chance) for rates in suites()]
    figures[f"{name}, under one noisy check: red"] = red(lowered)
    figures["Drift check, unchanged: red"] = red([compare(r, r, chance, recorded=True) for r in suites()])
    for rate in (0.4, 0.2, 0.0):
        found = [compare([1.0, *r[1:]], [rate, *r[1:]], chance, recorded=True) for r in suites()]
        figures[f"Drift check, one case falls from 100% to {rate:.0%}: caught"] = caught(found)
    return figures


def plot(histograms: Histograms, trials: int, seed: int, path: Path) -> None:
    import matplotlib.pyplot as plt

    chance, rates = random.Random(seed), [step / 10 for step in range(10, -1, -1)]
    found = [
        [t for h in histograms.values() for t in fall_trials(h, 40, (1.0, rate), trials, chance)]
        for rate in rates
    ]
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    percents = [100 * rate for rate in rates]
    axes.plot(percents, [100 * fmean(t.is_red for t in each) for each in found], "o-", label="prompttest")
    axes.plot(
        percents,
        [100 * fmean(bool(t.bare_regressed) for t in each) for each in found],
        "s--",
        label="bare 4-of-5 rule",
    )
    axes.set(
        xlabel="Pass rate to which one of 40 cases falls from 100% (%)",
        ylabel="Gate is red (%)",
        ylim=(0, 103),
    )
    axes.invert_xaxis()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=120, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rates", type=Path, help="JSON: by name, how many cases passed 0, 1, ... of their samples"
    )
    parser.add_argument("--trials", type=int, default=2_000, help="for each figure, size and list of rates")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path, help="draw this picture instead; needs matplotlib")
    options = parser.parse_args()
    histograms = read_histograms(options.rates)
    if options.plot:
        plot(histograms, options.trials, options.seed, options.plot)
        return
    rows = defaultdict(list)
    for cases in SIZES:
        results = [
            measure(histogram, cases, options.trials, options.seed) for histogram in histograms.values()
        ]
        for name in results[0]:
            rows[name] += [span([result[name][side] for result in results]) for side in (0, 1)]
    header = ["", *(f"{who}, {cases} cases" for cases in SIZES for who in ("Gate", "Bare rule"))]
    print(tabulate([[name, *cells] for name, cells in rows.items()], header, tablefmt="github"))


if __name__ == "__main__":
    main()
