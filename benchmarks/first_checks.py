"""Writes a suite from a real model's recorded answers, and runs it on each edit of the prompt.

PROMPTTEST_SHARED=... python -m benchmarks.first_checks
"""

import json
import os
import random
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from tests.support.model import FakeModel, completion
from tests.support.project import Project

SEEDS = 10
REQUESTS = 300


def replay(versions: dict[str, Any], seed: int, shares_answers: bool) -> Any:
    """A model that draws from the recorded answers: to the same email, or to any if they are shared."""
    by_prompt = {each["prompt"].strip(): each["answers"] for each in versions.values()}

    def answer(asked: Any) -> Any:
        # No answers were recorded without the first line, so that line makes no difference here.
        answers = by_prompt.get(asked.system.strip(), versions["whole"]["answers"])
        chance = random.Random(f"{seed}{asked.system}{asked.input}{asked.repeat}")
        email = chance.choice(list(answers)) if shares_answers else asked.input
        drawn = chance.choice(answers[email])
        (theirs,), (own,) = (re.findall(r"\d{4}", text) for text in (email, asked.input))
        return completion(drawn["text"].replace(theirs, own), finish_reason=drawn["finish_reason"])

    return answer


def red_versions(project: Project, versions: dict[str, Any]) -> list[str]:
    """Starts a suite from a log, and gives the versions of the prompt for which it is red."""
    prompt, emails = versions["whole"]["prompt"], list(versions["whole"]["answers"])
    lines = []
    for number in range(REQUESTS):
        user = {"role": "user", "content": emails[number % len(emails)]}
        lines.append(
            json.dumps({"model": "gpt-6-luna", "messages": [{"role": "system", "content": prompt}, user]})
        )
    project.write({"reply.md": prompt, "../log": "\n".join(lines)})
    started = project.cli("init", "reply.md", "--from", "../log")
    assert started.code == 0, started.output
    project.commit({})
    red = []
    for name in sorted(versions.keys() - {"whole"}):
        project.write({"reply.md": versions[name]["prompt"]})
        ran = project.cli("run", "--no-blame")
        assert ran.code in (0, 1), ran.output
        if ran.code:
            red.append(name)
    return red


def main() -> None:
    path = Path(os.environ["PROMPTTEST_SHARED"], "data/dropped-instructions/answers.json")
    versions = json.loads(path.read_bytes())
    for shares_answers in (True, False):
        red = Counter[str]()
        for seed in range(SEEDS):
            with FakeModel() as model, tempfile.TemporaryDirectory() as folder:
                model.script = replay(versions, seed, shares_answers)
                red.update(red_versions(Project(Path(folder), model.env), versions))
        print(
            "Any email's answers:" if shares_answers else "The same email's answers:", dict(red), flush=True
        )


if __name__ == "__main__":
    main()
