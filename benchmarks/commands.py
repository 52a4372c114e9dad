"""Times each command in a repository of 50,000 files and 200 suites: python -m benchmarks.commands"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from tabulate import tabulate

from benchmarks.speed_server import StandIn
from prompttest.gate.records import TAG_PREFIX
from prompttest.stored.record import read_message, write_message
from tests.support.github import FakeGitHub
from tests.support.github_site import Site
from tests.support.model import Asked, FakeModel
from tests.support.project import ROOT, Project, git, suite_text

SIZES = {"small": 40, "large": 4_000}
PROMPT = "You answer for a shop in {city}. Be brief. Name the order. Promise no refund.\n"
LOAD = "import prompttest; prompttest.load({!r}).messages('Hello')"
MAX_CALLS = "--max-calls=200000"

Undo = Callable[[], object] | None


def source_files(count: int) -> dict[str, str]:
    return {f"src/m{n % 500}/p{n % 7}/f{n}.py": f"VALUE = {n}\n" for n in range(count)}


def repository(files: int, suites: int) -> dict[str, str]:
    content = source_files(files)
    for name, cases in {**SIZES, **{f"team{n}": SIZES["small"] for n in range(suites - len(SIZES))}}.items():
        listed = [
            {"id": f"c{n}", "input": f"Where is order {n} of {name}?", "checks": [{"max_words": 60}]}
            for n in range(cases)
        ]
        content[f"prompts/{name}/prompt.md"] = PROMPT
        content[f"prompts/{name}/{name}.prompttest.yaml"] = suite_text(listed, vars={"city": "Oslo"})
    return content


def build(project: Project, content: dict[str, str]) -> None:
    project.git("config", "gc.auto", "0")
    project.commit(content)
    project.git("gc", "--quiet")
    # Git reads every file again while the index is no newer than they are.
    time.sleep(1.1)
    project.git("update-index", "--refresh", "--force-write-index")


def cpu_seconds(project: Project, arguments: list[str], repeats: int, undo: Undo = None) -> float:
    """The median processor time of the process and its children. `undo` runs after each repeat."""
    times = []
    for _ in range(repeats):
        before = os.times()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=project.root, env=project.env, capture_output=True, text=True
        )
        after = os.times()
        times.append(
            after.children_user + after.children_system - before.children_user - before.children_system
        )
        if done.returncode:
            sys.exit(f"{arguments} failed:\n{done.stdout}{done.stderr}")
        if undo:
            undo()
    return median(times)


def tag_versions(project: Project, name: str, cases: int) -> list[str]:
    """Tags ten accepted versions with this many cases, and gives the tags' names."""
    record = read_message((ROOT / "tests/stored/record-1.txt").read_text(encoding="utf-8"))
    assert record
    case = next(iter(record.cases.values()))
    message = write_message(replace(record, suite=name, cases={f"c{n}": case for n in range(cases)}))
    tags = [f"{TAG_PREFIX}{name}/{number}" for number in range(10)]
    for tag in tags:
        git(project.root, "tag", "--annotate", "--file=-", tag, input=message)
    return tags


def measure(project: Project, name: str, repeats: int) -> dict[str, float]:
    def command(*arguments: object, repeats: int = repeats, undo: Undo = None) -> float:
        return cpu_seconds(project, ["-m", "prompttest", *map(str, arguments)], repeats, undo)

    suite = f"prompts/{name}/{name}.prompttest.yaml"
    saved, drafts, log = (project.scratch / file for file in ("result.json", "drafts.yaml", "log.json"))
    log.write_text(json.dumps({"messages": [{"role": "user", "content": "Where is my kettle?"}]}))
    original = (project.root / suite).read_bytes()
    tags = tag_versions(project, name, SIZES[name])
    project.write({f"prompts/{name}/prompt.md": PROMPT + "Be kind.\n"})
    compare = ("compare", name, "--model", "openai/gpt-6.2-sol", MAX_CALLS)
    rows = {
        "`check SUITE`": command("check", name),
        "`plan`": command("plan"),
        "`try`, instant answers": command("try", name, "--no-cache", repeats=1),
        "`try --case`": command("try", name, "--case", "c1", "--no-cache"),
        "`try --input`": command("try", name, "--input", "Hello", "--no-cache"),
        "`add`": command("add", name, "--from", log, undo=lambda: project.write({suite: original})),
        "`run`, instant answers": command("run", MAX_CALLS, "--json", saved, repeats=1),
        "`run`, all cached": command("run", MAX_CALLS),
        "`compare`, one model cached": command(*compare, repeats=1),
        "`compare`, all cached": command(*compare),
        "`report --html`": command("report", saved, "--html", project.scratch / "report.html"),
        "`coverage`, instant answers": command("coverage", name, MAX_CALLS, repeats=1),
        "`history`, ten versions": command("history", name),
        "`draft --no-model`": command("draft", name, "--no-model", "--output", drafts, undo=drafts.unlink),
        "`load(name)`": cpu_seconds(project, ["-c", LOAD.format(name)], repeats),
        "`load(path)`": cpu_seconds(project, ["-c", LOAD.format(suite)], repeats),
    }
    project.write({f"prompts/{name}/prompt.md": PROMPT})
    project.git("tag", "--delete", *tags)
    return rows


def measure_first_call(project: Project, name: str, repeats: int) -> float:
    """The median time on the clock from starting `try` until the model has its first call."""
    arrivals, waits = [], []

    def answer(asked: Asked) -> str:
        arrivals.append(time.perf_counter())
        return "ok"

    with FakeModel() as model:
        model.script = answer
        command = [sys.executable, "-m", "prompttest", "try", name, "--case", "c1", "--no-cache"]
        for _ in range(repeats):
            started = time.perf_counter()
            subprocess.run(
                command, cwd=project.root, env=project.env | model.env, capture_output=True, check=True
            )
            waits.append(arrivals[-1] - started)
    return median(waits)


def measure_init(folder: Path, files: int, repeats: int) -> float:
    """In a repository of its own, which has a prompt and no suite."""
    folder.mkdir()
    project = Project(folder, {})
    build(project, source_files(files) | {"prompts/support.md": PROMPT})
    return cpu_seconds(project, ["-m", "prompttest", "init"], repeats, lambda: project.git("clean", "-fdq"))


def measure_action(site: Site, name: str, env: dict[str, str]) -> dict[str, float]:
    """Once each, from a checkout one commit deep, so the fetch of the base counts."""
    pull = site.open({f"prompts/{name}/prompt.md": PROMPT + "Be kind.\n"})
    rows = {}
    for row in ("The action, instant answers", "The action, result stored"):
        ran = pull.run(own_process=True, inputs={"max-calls": 200_000}, env=env)
        assert ran.verdict == "pass", ran.log
        rows[row] = ran.seconds
    return rows


def print_sizes(title: str, columns: list[dict[str, float]]) -> None:
    small, large = columns
    rows = [
        [row, f"{small[row]:.2f} s", f"{large[row]:.2f} s", f"{large[row] / small[row]:.1f}"] for row in small
    ]
    header = [title, *(f"{cases:,} cases" for cases in SIZES.values()), "Ratio"]
    print(tabulate(rows, header, tablefmt="github", disable_numparse=True) + "\n", flush=True)


def print_whole_repository(project: Project, files: int, repeats: int) -> None:
    project.write({"src/m0/p0/f0.py": "VALUE = -1\n"})
    commands = {"`run`, no suite affected": "run", "`check`": "check", "`--help`": "--help"}
    times = {row: cpu_seconds(project, ["-m", "prompttest", word], repeats) for row, word in commands.items()}
    for count in (files // 100, files):
        times[f"`init`, {count:,} files"] = measure_init(project.scratch / f"init-{count}", count, repeats)
    rows = [[row, f"{seconds:.2f} s"] for row, seconds in times.items()]
    print(tabulate(rows, ["For the repository", "Processor time"], tablefmt="github") + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--suites", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-action", action="store_true", help="time only the command line")
    parser.add_argument(
        "--keep", type=Path, help="build the repository in this new folder, and leave it there"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        project = Project(folder, {"OPENAI_BASE_URL": f"{StandIn().url}/v1", "OPENAI_API_KEY": "stand-in"})
        content = repository(options.files, options.suites)
        build(project, content)
        print_sizes("Processor time", [measure(project, name, options.repeats) for name in SIZES])

        columns = [
            {"`try`, to its first call": measure_first_call(project, name, options.repeats)} for name in SIZES
        ]
        if not options.no_action:
            with FakeModel() as unused, FakeGitHub(folder / "origin.git") as github:
                site = Site(folder, github, unused)
                site.push(content)
                for column, name in zip(columns, SIZES, strict=True):
                    column |= measure_action(site, name, project.env)
        print_sizes("Time on the clock", columns)
        print_whole_repository(project, options.files, options.repeats)


if __name__ == "__main__":
    main()
