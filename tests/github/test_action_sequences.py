"""Random lives of a pull request, with a model that gets lucky whenever it is asked about a change again.

PROMPTTEST_SEEDS sets how many.
"""

import os
import random

import pytest

from tests.support.github import RULES
from tests.support.github_site import LABEL, obey, prompt, suite
from tests.support.project import OLD_PROMPT, SUITE, cases

pytest_plugins = ["tests.support.github_site"]
VERDICTS = {
    OLD_PROMPT: "pass",
    prompt("politely")["prompt.md"]: "pass",
    prompt("breaks refund")["prompt.md"]: "needs_acceptance",
    prompt("breaks delivery")["prompt.md"]: "needs_acceptance",
    prompt("breaks safety")["prompt.md"]: "blocked",
}
STEPS = ["push", "base", "unlabel", "queue", "dispatch", "outage", "label"]
STEPS += ["prompt", "label", "rerun", "late"] * 2


def with_case(number):
    return {SUITE: suite(cases=cases("refund", "delivery", "safety", f"c{number}", critical=["safety"]))}


class Life:
    """Keeps its own account, from the files and the people's actions alone."""

    def __init__(self, site, rng, fork):
        self.site, self.rng, self.fork = site, rng, fork
        site.push(with_case(0))
        self.pull = site.open(prompt("breaks refund"), fork=fork)
        self.events = [self.pull.event()]
        # What has been decided, and what of that the label now on the pull request came after.
        self.reported, self.accepted = set(), set()

    def step(self):
        site, pull, rng = self.site, self.pull, self.rng
        site.github.seconds += rng.choice([0, 0, 1, 60])
        match rng.choice(STEPS):
            case "prompt":
                self.start(pull.push({"prompt.md": rng.choice(list(VERDICTS))}))
            case "push":
                self.start(pull.push({"notes.txt": str(rng.random())}))
            case "base":
                site.push(with_case(rng.randrange(3)))
            case "label":
                login = rng.choice(["wren", "wren", "ada", "tria", "labeler[bot]"])
                if LABEL not in pull.labels:
                    self.accepted = set(self.reported) if login in ("wren", "ada") else set()
                self.start(pull.label(login))
            case "unlabel":
                self.start(pull.label("tria", on=False))
            case "rerun":
                self.run(rng.choice(self.events))
            case "late" if site.github.queued_runs:
                self.run(site.github.queued_runs.pop(0).event)
            case "late":
                self.run(self.events[-1])
            case "queue":
                self.run(pull.enqueue(rng.choice([None, with_case(rng.randrange(3))])))
            case "dispatch":
                self.run(site.on_branch("workflow_dispatch"), {"pull-request": 1, "commit": pull.head})
            case "outage":
                site.github.fail(rng.choice(["GET .*comments", "DELETE", "POST .*check-runs"]), times=5)
                self.run(pull.event(), is_healthy=False)
                site.github.faults.clear()

    def start(self, event):
        """A run may wait in its concurrency group, or be dropped from it."""
        self.events.append(event)
        if self.rng.random() < 0.75:
            self.run(event)

    def run(self, event, inputs=None, is_healthy=True):
        site, pull = self.site, self.pull
        in_queue = event.name == "merge_group"
        files = site.files[event.sha if in_queue else pull.merge]
        tested, truth = (files["prompt.md"], files[SUITE]), VERDICTS[files["prompt.md"]]
        site.model.script = (lambda asked: "ok") if tested in self.reported else obey
        if LABEL not in pull.labels:
            self.accepted = set()
        before, checks = pull.comment, len(site.github.checks)
        ran = site.run(event, inputs=inputs)
        greens = [ran.code == 0, *(check["conclusion"] == "success" for check in site.github.checks[checks:])]
        if event.name == "pull_request" and event.payload["pull_request"]["head"]["sha"] != pull.head:
            assert not any(greens) and pull.comment == before
            return
        may_be_green = truth == "pass" or (truth == "needs_acceptance" and tested in self.accepted)
        assert may_be_green or not any(greens), ran.summary
        if is_healthy and not (self.fork and event.name == "pull_request"):
            assert ran.verdict in (truth, "accepted") and len(greens) == 2, ran.summary
        if ran.verdict != "undecided":
            self.reported.add(tested)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROMPTTEST_SEEDS", "6"))))
def test_nothing_is_green_without_a_pass_or_an_acceptance_of_that_result(site, seed):
    life = Life(site, random.Random(seed), fork=seed % 3 == 2)
    for _ in range(40):
        life.step()
    # A gate that never accepts would pass all of the above.
    life.pull.push(prompt("breaks refund", "at last"))
    site.model.script = obey
    life.pull.run()
    life.pull.dispatch()
    assert site.run(life.pull.label()).verdict == "accepted"
    # Whatever went before, the label clears it. A fork's own runs cannot re-run the older ones.
    if life.fork:
        life.pull.dispatch()
    site.finish_reruns()
    assert all(site.github.is_green(life.pull.head, rule) for rule in RULES)
