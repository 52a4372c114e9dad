"""Times each command in a repository of 50,000 files and 200 suites: python -m benchmarks.commands"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tabulate import tabulate

from benchmarks.speed_server import StandIn
from tests.support.github import FakeGitHub
from tests.support.github_site import Site
from tests.support.model import FakeModel
from tests.support.project import Project, suite_text

SIZES = {"small": 40, "large": 4_000}
PROMPT = "You answer for a shop in {city}. Be brief. Name the order. Promise no refund.\n"
LOAD = "import prompttest; prompttest.load({!r}).messages('Hello')"


def repository(files: int, suites: int) -> dict[str, str]:
    content = {f"src/m{n % 500}/p{n % 7}/f{n}.py": f"VALUE = {n}\n" for n in range(files)}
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


def seconds(project: Project, arguments: list[str], repeats: int, before: str | None = None) -> float:
    """The median for the whole process. `before` names a file to delete before each repeat."""
    times = []
    for _ in range(repeats):
        if before:
            (project.scratch / before).unlink(missing_ok=True)
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=project.root, env=project.env, capture_output=True, text=True
        )
        times.append(time.perf_counter() - started)
        if done.returncode:
            sys.exit(f"{arguments} failed:\n{done.stdout}{done.stderr}")
    return median(times)


def measure(project: Project, name: str, repeats: int) -> dict[str, float]:
    def command(*arguments: str, repeats: int = repeats, before: str | None = None) -> float:
        return seconds(project, ["-m", "prompttest", *arguments], repeats, before)

    project.write({f"prompts/{name}/prompt.md": PROMPT + "Be kind.\n"})
    saved = str(project.scratch / "result.json")
    rows = {
        "`check SUITE`": command("check", name),
        "`plan`": command("plan"),
        "`run`, instant answers": command("run", "--max-calls=200000", "--json", saved, repeats=1),
        "`run`, all cached": command("run", "--max-calls=200000"),
        "`report --html`": command("report", saved, "--html", str(project.scratch / "report.html")),
        "`coverage`, instant answers": command("coverage", name, "--max-calls=200000", repeats=1),
        "`draft --no-model`": command(
            "draft",
            name,
            "--no-model",
            "--output",
            str(project.scratch / "drafts.yaml"),
            before="drafts.yaml",
        ),
        "`load(name)`": seconds(project, ["-c", LOAD.format(name)], repeats),
        "`load(path)`": seconds(
            project, ["-c", LOAD.format(f"prompts/{name}/{name}.prompttest.yaml")], repeats
        ),
    }
    project.write({f"prompts/{name}/prompt.md": PROMPT})
    return rows


def measure_action(site: Site, name: str, env: dict[str, str]) -> dict[str, float]:
    """Once each, from a checkout one commit deep, so the fetch of the base counts."""
    pull = site.open({f"prompts/{name}/prompt.md": PROMPT + "Be kind.\n"})
    rows = {}
    for row in ("The action, instant answers", "The action, result stored"):
        ran = pull.run(own_process=True, inputs={"max-calls": 200_000}, env=env)
        assert ran.verdict == "pass", ran.log
        rows[row] = ran.seconds
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--suites", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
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
        columns = [measure(project, name, options.repeats) for name in SIZES]
        with FakeModel() as unused, FakeGitHub(folder / "origin.git") as github:
            site = Site(folder, github, unused)
            site.push(content)
            for column, name in zip(columns, SIZES, strict=True):
                column |= measure_action(site, name, project.env)
        rows = [[name, *(f"{column[name]:.2f} s" for column in columns)] for name in columns[0]]
        print(
            tabulate(
                rows, ["For one suite", *(f"{cases:,} cases" for cases in SIZES.values())], tablefmt="github"
            )
        )
        project.write({"src/m0/p0/f0.py": "VALUE = -1\n"})
        whole = {
            "`run`, no suite affected": "run",
            "`check`": "check",
            "`history`": "history",
            "`--help`": "--help",
        }
        rows = [
            [name, f"{seconds(project, ['-m', 'prompttest', word], options.repeats):.2f} s"]
            for name, word in whole.items()
        ]
        print("\n" + tabulate(rows, ["For the repository", "Time"], tablefmt="github"))


if __name__ == "__main__":
    main()
