"""How often the gate is wrong: python -m benchmarks.verdicts"""

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from benchmarks.simulation import (
    Histograms,
    Rates,
    SimulatedSuite,
    Trial,
    compare,
    draw_rates,
    read_histograms,
    span,
)
from prompttest.stats.known_failures import should_be_listed
from prompttest.stats.rule import RECORDED_RUNS, Rule

# Gives the pass rates of so many cases.
Draw = Callable[[int], list[float]]
JUDGE_SLIPS = 0.02


def one_check(rates: list[float]) -> list[Rates]:
    return [{"own": rate} for rate in rates]


def unchanged(draw: Draw, cases: int = 40, suites: int = 1, **options) -> list[SimulatedSuite]:
    found = [one_check(draw(cases)) for _ in range(suites)]
    return [SimulatedSuite(rates, rates, **options) for rates in found]


def five_checks(draw: Draw) -> list[SimulatedSuite]:
    """Each check is as unsteady as a whole case is elsewhere."""
    rates = [dict(zip("abcde", draw(5), strict=True)) for _ in range(40)]
    return [SimulatedSuite(rates, rates)]


def judged(draw: Draw) -> list[SimulatedSuite]:
    """Each case always gets the same answer, so all the noise is the judge's."""
    rates = one_check([1 - JUDGE_SLIPS if rate >= 0.5 else JUDGE_SLIPS for rate in draw(40)])
    return [SimulatedSuite(rates, rates)]


def one_fall(draw: Draw, start: float, end: float, cases: int = 40, other: Rates | None = None, **options):
    """Case 0 falls, and the others stay as they are."""
    rest = one_check(draw(cases - 1))
    before, after = ({"own": rate, **(other or {})} for rate in (start, end))
    return [SimulatedSuite([before, *rest], [after, *rest], **options)]


def dropped_rule(draw: Draw, share: float, beside_noise: bool = False) -> list[SimulatedSuite]:
    """Each of 40 cases has a literal check of its own, which the baseline never fails."""
    others = one_check(draw(40)) if beside_noise else [{}] * 40
    before, after = (
        [{f"contains: {case}": rate, **other} for case, other in enumerate(others)] for rate in (1, 1 - share)
    )
    return [SimulatedSuite(before, after)]


def stated_fall(draw: Draw, cases: int, rule: Rule) -> list[SimulatedSuite]:
    """The fall that a green report on these cases says it would have seen."""
    rates = draw(cases)
    green = compare(
        [SimulatedSuite(one_check(rates), one_check(rates), rule=rule)], random.Random(str(rates))
    )
    fall = green.suites[0].pools[0].pool.visible_fall(rule)
    kept = max(0, 1 - fall / fmean(rates)) if fall else 0
    return [SimulatedSuite(one_check(rates), one_check([rate * kept for rate in rates]), rule=rule)]


def steady_critical(draw: Draw, critical: int, **options) -> list[SimulatedSuite]:
    rates = one_check([0.99] * critical + draw(40 - critical))
    return [SimulatedSuite(rates, rates, critical=range(critical), **options)]


def slide(draw: Draw) -> list[SimulatedSuite]:
    return [SimulatedSuite(one_check([0.9] * 30), one_check([0.5] * 30))]


@dataclass(frozen=True)
class Setting:
    name: str
    suites: Callable[[Draw], list[SimulatedSuite]]
    counts: Callable[[Trial], bool] = lambda trial: trial.is_red


def is_caught(trial: Trial) -> bool:
    return 0 in trial.regressed()


def is_blocked(trial: Trial) -> bool:
    return trial.is_blocked


ONCE = Rule(runs=1, required=1, decide_by="checks")
SETTINGS = [
    *(Setting(f"Harmless, {n} cases: red", partial(unchanged, cases=n)) for n in (9, 40, 200)),
    Setting("Harmless, 20 suites of 40 cases: red", partial(unchanged, suites=20)),
    Setting("Harmless, five checks a case: red", five_checks),
    Setting("Harmless, ten groups of 4: red", partial(unchanged, groups=10)),
    Setting("Harmless, ten groups of 20: red", partial(unchanged, cases=200, groups=10)),
    Setting("Harmless, repeated answers and a judge that is wrong 2% of the time: red", judged),
    Setting(
        "Harmless, 200 rows in ten groups, run once: red", partial(unchanged, cases=200, groups=10, rule=ONCE)
    ),
    Setting(
        "Harmless, five critical cases at 99%: blocked", partial(steady_critical, critical=5), is_blocked
    ),
    Setting(
        "Harmless, ten critical cases at 99%: blocked", partial(steady_critical, critical=10), is_blocked
    ),
    Setting("The same, under `known_failures`: red", partial(steady_critical, critical=10, listed=range(10))),
    Setting(
        "A critical case falls from 100% to 80%: red",
        partial(one_fall, start=1.0, end=0.8, critical=range(1)),
    ),
    Setting("The same: blocked", partial(one_fall, start=1.0, end=0.8, critical=range(1)), is_blocked),
    *(
        Setting(
            f"One case falls from {start:.0%} to {end:.0%}{words}: caught",
            partial(one_fall, start=start, end=end, other=other),
            is_caught,
        )
        for words, other in (("", None), (", and already fails another check", {"other": 0.0}))
        for start, end in ((1.0, 0.6), (1.0, 0.4), (0.9, 0.5))
    ),
    Setting("Thirty cases all fall from 90% to 50%: red", slide),
    Setting("A rule is dropped in 8% of steady answers: red", partial(dropped_rule, share=0.08)),
    Setting("The same, beside a noisy check: red", partial(dropped_rule, share=0.08, beside_noise=True)),
    Setting("The fall that a green report names, 40 cases: red", partial(stated_fall, cases=40, rule=Rule())),
    Setting("The same, 200 rows run once: red", partial(stated_fall, cases=200, rule=ONCE)),
    *(
        setting
        for n in (40, 200)
        for setting in (
            Setting(
                f"Drift, {n} cases, harmless: red", partial(unchanged, cases=n, recorded_runs=RECORDED_RUNS)
            ),
            Setting(
                f"Drift, one of {n} cases falls from 100% to 40%: caught",
                partial(one_fall, start=1.0, end=0.4, cases=n, recorded_runs=RECORDED_RUNS),
                is_caught,
            ),
        )
    ),
]


def measure(setting: Setting, histogram: list[int], trials: int, seed: int) -> tuple[float, float, float]:
    """The share of trials that count, the share that the bare pass rule calls red, and the calls added."""
    chance = random.Random(f"{seed} {setting.name} {histogram}")
    figures = []
    for _ in range(trials):
        trial = compare(setting.suites(lambda cases: draw_rates(histogram, cases, chance)), chance)
        figures.append((setting.counts(trial), trial.breaks_bare_rule, trial.extra_calls))
    counted, bare, extra = map(fmean, zip(*figures, strict=True))
    return counted, bare, extra


def fifty_pull_requests(rates: list[Rates], chance: random.Random) -> tuple[int, float]:
    """Harmless changes to an application whose team pastes the list of known failures whenever it is asked.

    Gives how often it was asked, and the share of red verdicts after the first time.
    """
    listed: set[int] = set()
    asked, later = 0, []
    for _ in range(50):
        # Half of the changes leave the requests as they are.
        is_unrelated = chance.random() < 0.5
        suite = SimulatedSuite(rates, rates, listed=listed, is_application=True, shares_answers=is_unrelated)
        trial = compare([suite], chance)
        if asked:
            later.append(trial.is_red)
        if trial.asks_for_list:
            asked += 1
            cases = trial.suites[0].cases
            listed |= {index for index, case in cases.items() if should_be_listed(case, suite.rule)}
    return asked, fmean(later or [0])


def known_failures_rows(histograms: Histograms, teams: int, seed: int) -> list[list[str]]:
    rows = []
    for cases in (40, 200):
        figures = []
        for histogram in histograms.values():
            chance = random.Random(f"{seed} {cases} {histogram}")
            found = [
                fifty_pull_requests(one_check(draw_rates(histogram, cases, chance)), chance)
                for _ in range(teams)
            ]
            asked, red = zip(*found, strict=True)
            figures.append((fmean(asked), fmean(times > 2 for times in asked), fmean(red)))
        asked, too_often, red = zip(*figures, strict=True)
        rows.append([f"{cases} cases", f"{min(asked):.1f} to {max(asked):.1f}", span(too_often), span(red)])
    return rows


def plot(histograms: Histograms, trials: int, seed: int, path: Path) -> None:
    import matplotlib.pyplot as plt

    percents, gate, bare = range(100, -1, -10), [], []
    for percent in percents:
        setting = Setting("plot", partial(one_fall, start=1.0, end=percent / 100))
        figures = [measure(setting, histogram, trials, seed) for histogram in histograms.values()]
        gate.append(100 * fmean(each[0] for each in figures))
        bare.append(100 * fmean(each[1] for each in figures))
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    axes.plot(percents, gate, "o-", label="prompttest")
    axes.plot(percents, bare, "s--", label="bare 4-of-5 rule")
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
    parser.add_argument("--trials", type=int, default=2_000, help="for each setting and list of rates")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="the settings whose name holds this text")
    parser.add_argument("--plot", type=Path, help="draw this picture instead; needs matplotlib")
    options = parser.parse_args()
    histograms = read_histograms(options.rates)
    if options.plot:
        plot(histograms, options.trials, options.seed, options.plot)
        return
    rows = []
    for setting in SETTINGS:
        if options.only in setting.name:
            figures = [measure(setting, each, options.trials, options.seed) for each in histograms.values()]
            counted, bare, extra = zip(*figures, strict=True)
            rows.append([setting.name, span(counted), span(bare), f"{fmean(extra):.0%} ({max(extra):.0%})"])
    print(tabulate(rows, ["", "Gate", "Bare rule is red", "Calls added: mean (most)"], tablefmt="github"))
    if options.only in "Known failures":
        rows = known_failures_rows(histograms, max(1, options.trials // 50), options.seed)
        headers = ["Known failures", "Times asked", "Asked more than twice", "Red once listed"]
        print("\n" + tabulate(rows, headers, tablefmt="github"))


if __name__ == "__main__":
    main()
