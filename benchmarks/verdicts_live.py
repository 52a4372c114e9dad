"""Checks the simulated error rates through the real command: python -m benchmarks.verdicts_live"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from benchmarks.simulation import draw_rates, read_histograms
from tests.support.model import FakeModel
from tests.support.project import JUDGE, Project, cases

IDS = [str(4400 + n) for n in range(40)]


def at_rates(before, after, chance):
    def script(asked):
        rates = after if "NEW" in asked.system else before
        return f"ok {asked.input}" if chance.random() < rates[IDS.index(asked.input)] else "wrong"

    return script


def harmless(rates, chance):
    return cases(*IDS), {}, at_rates(rates, rates, chance)


def one_fall(rates, chance):
    return cases(*IDS), {}, at_rates([1, *rates[1:]], [0.6, *rates[1:]], chance)


def dropped_rule(rates, chance):
    own = [{"id": id, "input": id, "checks": [{"contains": id}]} for id in IDS]
    return own, {"every_case": None}, at_rates([1] * 40, [0.92] * 40, chance)


def slide(rates, chance):
    return cases(*IDS[:30]), {}, at_rates([0.9] * 30, [0.5] * 30, chance)


def known_critical(rates, chance):
    rates = [0.99] * 10 + rates[10:]
    return cases(*IDS, critical=IDS[:10]), {"known_failures": IDS[:10]}, at_rates(rates, rates, chance)


def slipping_judge(rates, chance):
    def script(asked):
        if asked.model == JUDGE["name"]:
            return json.dumps({"reason": "None.", "verdict": "FAIL" if chance.random() < 0.02 else "PASS"})
        return f"{asked.input}: {'Gladly.' if 'NEW' in asked.system else 'Of course.'}"

    return cases(*IDS), {"judge": JUDGE, "every_case": [{"judge": "It is polite."}]}, script


SETTINGS = {
    "Harmless": harmless,
    "Harmless, repeated answers and a judge that is wrong 2% of the time": slipping_judge,
    "One case falls from 100% to 60%": one_fall,
    "A rule is dropped in 8% of steady answers": dropped_rule,
    "Harmless, ten critical cases at 99% under `known_failures`": known_critical,
    "Thirty cases all fall from 90% to 50%": slide,
}


def trial(setting, histogram, chance):
    """Whether the gate is red, and how many calls it made."""
    own, keys, script = setting(draw_rates(histogram, len(IDS), chance), chance)
    with tempfile.TemporaryDirectory() as directory, FakeModel() as model:
        model.script = script
        project = Project(Path(directory), model.env)
        project.change_prompt(own, **keys)
        return project.cli("run", "--no-cache", "--no-blame").code != 0, len(model.calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", type=Path, help="as for benchmarks.verdicts; the last list is used")
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    histogram, chance = list(read_histograms(options.rates).values())[-1], random.Random(1)
    rows = []
    for name, setting in SETTINGS.items():
        red, calls = zip(*(trial(setting, histogram, chance) for _ in range(options.trials)), strict=True)
        rows.append([name, f"{sum(red)} of {len(red)}", f"{fmean(calls):,.0f} ({max(calls):,})"])
    print(tabulate(rows, ["", "Red", "Calls: mean (most)"], tablefmt="github"))


if __name__ == "__main__":
    main()
