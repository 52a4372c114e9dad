"""Blame for prompts and for applications, through the real command: python -m benchmarks.explanations_code"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml
from tabulate import tabulate

from benchmarks.explanations_live import TOPICS
from tests.apps.applications import PYTHON, python_app
from tests.support.model import FakeModel
from tests.support.project import SUITE, Project, cases, suite_text

CASES = ("first", "second", "third", "fourth")
PASSES, FALLS_TO = 0.95, 0.2
OUTCOMES = ("right", "wrong", "none", "not red")
NODE_APP = """import { readFileSync } from "node:fs";
import { rules as one } from "./one.mjs";
import { rules as two } from "./two.mjs";
const question = JSON.parse(readFileSync(0, "utf8")).messages.at(-1).content;
const system = one(question) + two(question);
const messages = [{ role: "system", content: system }, { role: "user", content: question }];
const body = JSON.stringify({ model: "gpt-6-luna", messages });
const sent = { method: "POST", headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` }, body };
const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, sent);
console.log((await reply.json()).choices[0].message.content);
"""
PYTHON_APP = python_app("return ask(q, one.rules(q) + two.rules(q))", top="import one, two")
TESTS = f"""import pytest
from app import answer
@pytest.mark.parametrize("question", {CASES})
def test_answer(question):
    assert answer({{"messages": [{{"content": question}}]}}) == "ok"
"""
PYTEST = {"command": f"{sys.executable} -m pytest evals -q", "files": ["evals/"]}
# By target: the ending of its two files of rules, and its other files.
TARGETS = {
    "A prompt": (
        ".md",
        {SUITE: suite_text(cases(*CASES, vars={"tone": "calm"}), prompt=["one.md", "two.md"])},
    ),
    "A Python function": (
        ".py",
        {SUITE: suite_text(cases(*CASES), prompt=None, model=PYTHON), "app.py": PYTHON_APP},
    ),
    "A Node command": (
        ".mjs",
        {
            SUITE: suite_text(
                cases(*CASES), prompt=None, model={"provider": "command", "name": "node app.mjs"}
            ),
            "app.mjs": NODE_APP,
        },
    ),
    "A pytest suite": (
        ".py",
        {SUITE: yaml.safe_dump({"tests": PYTEST}), "app.py": PYTHON_APP, "evals/test_app.py": TESTS},
    ),
}
# What a rule is before and after each kind of edit.
EDITS = {"reworded": ("in full", "briefly"), "removed": ("in full", None), "added": (None, "briefly")}


def lines_of(topic, manner, style, ending):
    """Writes one rule as plain text, with a value filled in, or as two literals. Its manner comes last."""
    value = {".md": "{tone}", ".py": "{question}", ".mjs": "${question}"}[ending]
    start = f"Answer {value if style == 'value' else 'all'} questions about {topic} "
    if ending == ".md":
        return [f"{start}{manner}."]
    texts = [start, f"{manner}.\\n"] if style == "joined" else [f"{start}{manner}.\\n"]
    return [f'        f"{text}"' if ending == ".py" else f"  + `{text}`" for text in texts]


def files_of(manners, styles, ending):
    """Gives the two files, and the place of each rule: that of its manner, or where it would start."""
    files, places = {}, {}
    for name, topics in (("one", TOPICS[:4]), ("two", TOPICS[4:])):
        lines = {
            ".md": [f"Part {name}."],
            ".py": ["def rules(question):", "    return (", f'        "Part {name}.\\n"'],
            ".mjs": [f'export const rules = (question) => "Part {name}.\\n"'],
        }[ending]
        for topic in topics:
            if manners[topic]:
                lines += lines_of(topic, manners[topic], styles[topic], ending)
            last = len(lines)
            if not manners[topic]:
                places[topic] = {(name + ending, last + 1)}
            elif styles[topic] == "joined" and ending != ".md":
                places[topic] = {(name + ending, last - 1), (name + ending, last)}
            else:
                places[topic] = {(name + ending, last)}
        lines += {
            ".md": ["Be kind."],
            ".py": ['        "Be kind.\\n"', "    )"],
            ".mjs": ['  + "Be kind.\\n";'],
        }[ending]
        files[name + ending] = "\n".join(lines) + "\n"
    return files, places


def trial(target, chance):
    """Two of the four rules in each file are edited, and one of those edits makes one case fall."""
    ending, other_files = TARGETS[target]
    edited = [*chance.sample(TOPICS[:4], 2), *chance.sample(TOPICS[4:], 2)]
    edits = {topic: EDITS[chance.choice(list(EDITS))] for topic in edited}
    styles = {topic: chance.choice(["plain", "value", "joined"]) for topic in TOPICS}
    old, new = ({topic: edits.get(topic, ("in full",) * 2)[side] for topic in TOPICS} for side in (0, 1))
    harmful, hurt, seed = chance.choice(edited), chance.choice(CASES), chance.random()

    def script(asked):
        if old[harmful]:
            is_harmed = f"{harmful} in full" not in asked.system
        else:
            is_harmed = f"{harmful} briefly" in asked.system
        # Seeded by the request, because requests arrive in any order.
        luck = random.Random(f"{seed} {asked.system} {asked.input} {asked.repeat}").random()
        return "ok" if luck < (FALLS_TO if is_harmed and asked.input == hurt else PASSES) else "wrong"

    changed_files, places = files_of(new, styles, ending)
    with tempfile.TemporaryDirectory() as directory, FakeModel() as model:
        model.script = script
        project = Project(Path(directory), {**model.env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
        project.commit({**other_files, **files_of(old, styles, ending)[0]})
        project.write(changed_files)
        ran = project.run("--no-cache")
    if ran.verdict == "pass":
        return "not red"
    named = {(cause["path"], cause["line"]) for cause in ran.suite["causes"]}
    # A rule that goes where another comes is one edit, which stands at the new rule's line.
    replaced = [cause["added"] for cause in ran.suite["causes"] if harmful in cause["removed"]]
    topics = [harmful, *(topic for topic in edited if not old[topic] and topic in "".join(replaced))]
    if named - {place for topic in topics for place in places[topic]}:
        return "wrong"
    return "right" if named else "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--only", default="", help="a word in the target's name")
    options = parser.parse_args()
    rows = []
    for target in (name for name in TARGETS if options.only in name):
        counts = Counter(trial(target, random.Random(number)) for number in range(options.trials))
        rows.append([target, options.trials, *(counts[outcome] for outcome in OUTCOMES)])
    headers = ["", "Trials", "Right line", "Wrong line", "No line", "Not red"]
    print(tabulate(rows, headers, tablefmt="github"))


if __name__ == "__main__":
    main()
