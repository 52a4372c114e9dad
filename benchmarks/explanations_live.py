"""Checks blame for a fall across cases through the real command: python -m benchmarks.explanations_live"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.explanations import CASES, outcome_of
from tests.support.model import FakeModel
from tests.support.project import SUITE, Project, cases, suite_text

FAILING_SHARE = 0.16
TOPICS = ("orders", "refunds", "delivery", "invoices", "returns", "repairs", "vouchers", "accounts")


def prompt(topics, manner):
    return "".join(f"- Answer questions about {topic} {manner}.\n" for topic in topics)


def trial(chance):
    """One of two to eight edits, each on a line of its own, makes a steady check slip."""
    topics = TOPICS[: chance.randint(2, len(TOPICS))]
    harmful = chance.choice(topics)
    seed = chance.random()

    def script(asked):
        # Seeded by the request, because requests arrive in any order.
        luck = random.Random(f"{seed} {asked.system} {asked.input} {asked.repeat}").random()
        return "wrong" if f"{harmful} briefly" in asked.system and luck < FAILING_SHARE else "ok"

    suite = suite_text(cases(*(f"c{n}" for n in range(CASES))), pass_rule={"decide_by": "checks"})
    with tempfile.TemporaryDirectory() as directory, FakeModel() as model:
        model.script = script
        project = Project(Path(directory), model.env)
        project.commit({"prompt.md": prompt(topics, "in full"), SUITE: suite})
        project.write({"prompt.md": prompt(topics, "briefly")})
        ran = project.run("--no-cache")
    if ran.verdict == "pass":
        return "not found"
    return outcome_of({cause["line"] for cause in ran.suite["causes"]}, topics.index(harmful) + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    options = parser.parse_args()
    chance = random.Random(1)
    for outcome, count in Counter(trial(chance) for _ in range(options.trials)).most_common():
        print(f"{outcome}: {count} of {options.trials}")


if __name__ == "__main__":
    main()
