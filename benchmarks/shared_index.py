"""Measures how often the gate sees an edit that both versions of an application send in the same form.

The edits are this repository's own commits. Its manual stands in for an application's documents: each
section is a passage, and half of them are retrieved. Run it in a clone that has the history.
"""

import argparse
import random
import re
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from tabulate import tabulate

from prompttest.core.transcript import ApplicationTrace
from prompttest.gate.runs import Run
from prompttest.gate.unreached import unreached_edits
from prompttest.repo.git import Repository
from prompttest.repo.trees import CommitTree
from prompttest.suite.application import Application

ROOT = Path(__file__).parent.parent


def retrieved(tree, seed):
    """A section is drawn by its heading, so that both versions retrieve the same ones."""
    passages = set()
    for path in tree.paths:
        if path.startswith("docs/") and path.endswith(".md"):
            for section in re.split(r"\n(?=#)", tree.read(path).decode()):
                heading = section.partition("\n")[0]
                if random.Random(f"{seed} {path} {heading}").random() < 0.5:
                    passages.add(section)
    return passages


def is_red(old, new, sent_before, sent_now):
    def runs(passages):
        return SimpleNamespace(first=[Run(True, application=ApplicationTrace(prompts=tuple(passages)))])

    case = SimpleNamespace(turns=[], variables={})
    cases = [SimpleNamespace(case=case, baseline=runs(sent_before), candidate=runs(sent_now))]
    paths = {*old.content_ids, *new.content_ids}
    changed = sorted(path for path in paths if old.content_ids.get(path) != new.content_ids.get(path))
    before, after = (Application("python", "app.py:answer", tree=tree) for tree in (old, new))
    return bool(unreached_edits(before, after, cases, changed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--head", default="d08046e")
    parser.add_argument("--commits", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    log = ["git", "log", "--min-parents=1", "--max-parents=1", "--format=%P %H", f"-{options.commits}"]
    listed = subprocess.check_output([*log, options.head], cwd=ROOT, text=True)
    repository = Repository(ROOT)

    commits, red = Counter(), Counter()
    for line in listed.splitlines():
        old, new = (CommitTree(repository, commit) for commit in line.split())
        before, now = retrieved(old, options.seed), retrieved(new, options.seed)
        settings = {"Each version has its own index": (before, now)}
        if before != now:
            settings["A retrieved passage changes, and both get the new one"] = (now, now)
            settings["A retrieved passage changes, and both get the old one"] = (before, before)
        for name, sent in settings.items():
            commits[name] += 1
            red[name] += is_red(old, new, *sent)
        old.close()
        new.close()
    rows = [[name, count, red[name]] for name, count in commits.items()]
    print(tabulate(rows, ["", "Commits", "Red"], tablefmt="github"))


if __name__ == "__main__":
    main()
