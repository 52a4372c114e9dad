"""Random lives of a pull request. None may go green without a pass, or an acceptance of that very result."""

import os
import random

import pytest

from tests.support.fake_github import LABEL
from tests.support.project import NEW_PROMPT, OLD_PROMPT, SUITE, cases, suite_text

# The last one fails the critical case too.
PROMPTS = [OLD_PROMPT, "Harmless.", NEW_PROMPT, NEW_PROMPT + "More.", NEW_PROMPT + "FATAL"]
GOOD, ACCEPTABLE = PROMPTS[:2], PROMPTS[2:4]
SEEDS = int(os.environ.get("PROMPTTEST_SEEDS", 4))


def suite(size):
    return {
        SUITE: suite_text(
            cases("a", "b", *(f"c{n}" for n in range(size)), critical=["b"]),
            pass_rule={"runs": 1, "follow_up": 0},
        )
    }


class Life:
    """Keeps its own account of what has been shown and accepted, apart from the product's."""

    def __init__(self, hub, chance):
        self.hub, self.chance, self.jobs = hub, chance, []
        hub.move(suite(0))
        self.prompt, self.size = NEW_PROMPT, 0
        self.pull = hub.open({"prompt.md": self.prompt})
        self.shown, self.accepted = set(), set()

    def step(self):
        hub, pull, chance = self.hub, self.pull, self.chance
        hub.github.seconds += chance.choice([0, 0, 1, 60])
        action = chance.choice(
            ["prompt", "push", "base", "label", "label", "label", "unlabel", "rerun", "queue", "test"]
        )
        size = self.size
        if action == "prompt":
            self.prompt = chance.choice(PROMPTS)
            job = hub.push(pull, {"prompt.md": self.prompt})
        elif action == "push":
            job = hub.push(pull, {"notes.txt": str(chance.random())})
        elif action == "base":
            self.size += 1
            hub.move(suite(self.size))
            return
        elif action == "label":
            login = chance.choice(["writer", "admin", "triager", "helper[bot]"])
            if LABEL not in pull.labels:
                self.accepted = set(self.shown) if login in ("writer", "admin") else set()
            hub.github.set_label(pull, login, LABEL, on=True)
            # Its run may be dropped from the concurrency group.
            if chance.random() < 0.2:
                return
            job = hub.test(pull)
        elif action == "unlabel":
            job = hub.label(pull, "triager", on=False)
        elif action == "rerun" and self.jobs:
            job = hub.rerun(chance.choice(self.jobs))
        elif action == "queue":
            size += chance.choice([0, 1])
            job = hub.enqueue(pull, suite(size))
        else:
            job = hub.test(pull)
        if job.trigger.name == "pull_request":
            self.jobs.append(job)
        self.judge(job, (self.prompt, size))

    def judge(self, job, tested):
        if LABEL not in self.pull.labels:
            self.accepted = set()
        in_queue = job.trigger.name == "merge_group"
        if not in_queue and job.trigger.payload["pull_request"]["head"]["sha"] != self.pull.head:
            assert job.verdict == "undecided"
            return
        may_be_green = tested[0] in GOOD or (tested[0] in ACCEPTABLE and tested in self.accepted)
        is_green = job.code == 0
        assert may_be_green or not is_green, job.summary
        assert is_green or tested[0] not in GOOD, job.summary
        assert self.hub.check(job.trigger.sha if in_queue else self.pull.head) == (
            "success" if is_green else "failure"
        )
        # The comment holds the pull request's own result and at most one from the queue, both for its prompt.
        self.shown = {each for each in self.shown if each[0] == tested[0]} | {tested}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_green_without_a_pass_or_an_acceptance(hub, model, seed):
    def answer(asked):
        breaks = {"a": "NEW", "b": "FATAL"}.get(asked.input)
        return "wrong" if breaks and breaks in asked.system else "ok"

    model.script = answer
    life = Life(hub, random.Random(seed))
    for _ in range(40):
        life.step()
    # A gate that never accepts would pass all of the above.
    hub.push(life.pull, {"prompt.md": NEW_PROMPT})
    hub.label(life.pull, "writer", on=False)
    assert hub.label(life.pull, "writer").verdict == "accepted"
