"""How often a score is red, on a real judge's ratings: python -m benchmarks.scores"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from benchmarks.simulation import finish
from prompttest.stats.decision import SuiteDecision, decide
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CaseSample
from prompttest.stats.scores import ScoredCase, ScoreDecision, ScoreSample, visible_fall
from tests.support.model import FakeModel
from tests.support.project import JUDGE, Project, cases

TOLERANCE = 0.2
SIZES = (5, 10, 20, 40)
# Each setting gives, for one question, the ratings that each version's runs are drawn from.
# `models` has each model's ratings of its answer to that question, the best model's first.


def judged_again(models, chance):
    ratings = chance.choice(models)
    return ratings, ratings


def varying_answers(models, chance):
    ratings = [rating for model in models for rating in model]
    return ratings, ratings


def reworded(models, chance):
    return chance.sample(models[:2], 2)


def fall(before, after):
    return lambda models, chance: (models[before], models[after])


def settings(ratings):
    means = [fmean(map(fmean, model)) for model in ratings]
    falls = [(0, len(means) - 1), (1, len(means) - 1), (0, len(means) - 2)]
    return {
        "The same answers, judged again": judged_again,
        "Answers that vary as much as the models' do, on both versions": varying_answers,
        "Other answers that never vary, as good on average": reworded,
        **{f"A fall from {means[old]:.2f} to {means[new]:.2f}": fall(old, new) for old, new in falls},
    }


def draw_cases(ratings, setting, size, chance):
    questions = chance.sample(range(len(ratings[0])), size)
    return [setting([model[question] for model in ratings], chance) for question in questions]


class Ratings:
    """Draws fresh runs of a suite that has one score and no checks."""

    def __init__(self, pairs, chance):
        self.pairs, self.chance, self.runs = pairs, chance, {}

    def can_draw(self, version):
        return True

    async def draw(self, draws):
        for each in draws:
            runs = self.runs.setdefault((each.case, each.version), [])
            runs += self.chance.choices(
                self.pairs[each.case][each.version == "candidate"], k=each.runs - len(runs)
            )
        return [self.runs[each.case, each.version][: each.runs] for each in draws]


def simulated(pairs, rule, chance):
    """Whether the score is red, and the fresh runs as a share of the first."""
    first = [
        ScoredCase(index, index, chance.choices(old, k=rule.runs), chance.choices(new, k=rule.runs))
        for index, (old, new) in enumerate(pairs)
    ]
    fresh = Ratings(pairs, chance)
    score = ScoreDecision("helpful", ScoreSample(first), TOLERANCE, fresh.draw)
    # As in the product, the check that each case gives an answer takes its share of the error budget.
    passes = [frozenset()] * rule.runs
    answered = {index: CaseSample({"answer": "answer"}, passes, passes, index) for index in range(len(pairs))}
    finish(decide([SuiteDecision(rule, answered, fresh, scores=[score])]))
    return score.worse, sum(map(len, fresh.runs.values())) / (2 * len(pairs) * rule.runs)


def through_the_command(pairs, chance):
    """Whether the gate is red, and how many calls it made."""

    def script(asked):
        if asked.model != JUDGE["name"]:
            return f"{asked.input} {int('NEW' in asked.system)}"
        case, version = map(int, json.loads(asked.input)["answer"].split())
        return json.dumps({"reason": "As rated.", "score": chance.choice(pairs[case][version])})

    scores = {"helpful": {"judge": "How helpful is it?", "scale": [1, 5]}}
    with tempfile.TemporaryDirectory() as directory, FakeModel() as model:
        model.script = script
        project = Project(Path(directory), model.env)
        project.change_prompt(
            cases(*map(str, range(len(pairs)))), judge=JUDGE, every_case=None, scores=scores
        )
        return project.cli("run", "--no-cache", "--no-blame").code != 0, len(model.calls)


def print_simulated(ratings, trials, chance):
    columns = [*((size, Rule()) for size in SIZES), (40, Rule(runs=1, required=1))]
    rows = []
    for name, setting in settings(ratings).items():
        rows.append([name])
        for size, rule in columns:
            found = [
                simulated(draw_cases(ratings, setting, size, chance), rule, chance) for _ in range(trials)
            ]
            red, fresh = zip(*found, strict=True)
            rows[-1].append(f"{fmean(red):.1%} (+{fmean(fresh):.0%})")
    header = [f"{size} cases{', one run' * (rule.runs == 1)}" for size, rule in columns]
    print(tabulate(rows, ["Red (fresh runs)", *header], tablefmt="github"))

    rows = []
    for size in SIZES:
        for spread in (0.5, 1.6):
            promised = visible_fall(size, spread, TOLERANCE, Rule())
            pairs = [([-spread, spread], [-spread - promised, spread - promised])] * size
            found = fmean(simulated(pairs, Rule(), chance)[0] for _ in range(trials))
            rows.append([size, spread, f"{promised:.2f}", f"{found:.0%}"])
    print(
        "\n" + tabulate(rows, ["Cases", "Spread", "The fall that `plan` names", "Found"], tablefmt="github")
    )


def print_live(ratings, trials, chance):
    rows = []
    named = list(settings(ratings).items())
    for name, setting in (named[0], named[3]):
        found = [through_the_command(draw_cases(ratings, setting, 40, chance), chance) for _ in range(trials)]
        red, calls = zip(*found, strict=True)
        rows.append([name, f"{sum(red)} of {trials}", f"{fmean(calls):,.0f} ({max(calls):,})"])
    print(tabulate(rows, ["40 cases", "Red", "Calls: mean (most)"], tablefmt="github"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--ratings", type=Path, help="JSON: for each model, each question's ratings from 1 to 5"
    )
    parser.add_argument("--trials", type=int, default=1_000)
    parser.add_argument("--live", action="store_true", help="go through the real command")
    options = parser.parse_args()
    if not options.ratings and "PROMPTTEST_SHARED" not in os.environ:
        parser.error("name a file with --ratings, or set PROMPTTEST_SHARED")
    path = options.ratings or Path(os.environ["PROMPTTEST_SHARED"], "data/graded-scores/scores.json")
    ratings = sorted(json.loads(path.read_bytes()).values(), key=lambda model: -fmean(map(fmean, model)))
    (print_live if options.live else print_simulated)(ratings, options.trials, random.Random(1))


if __name__ == "__main__":
    main()
