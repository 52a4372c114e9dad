"""The same work, written out for each client. Each function fills a folder and gives the command to time."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

MODEL = "gpt-6-luna"
RUNS = 5
PROMPTS = ("You answer a shop's customers.", "You answer a shop's customers, briefly.")
INSPECT_TASKS = """\
import json

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message

with open("work.json") as file:
    work = json.load(file)


def version(number):
    samples = [Sample(input=question, target="ok") for question in work["inputs"]]
    solver = [system_message(work["prompts"][number]), generate()]
    return Task(dataset=samples, solver=solver, scorer=includes(), epochs=work["runs"])


@task
def baseline():
    return version(0)


@task
def candidate():
    return version(1)
"""


def environment(home: Path, url: str) -> dict[str, str]:
    """Nothing is inherited but PATH, and every address in it is the stand-in's."""
    switched_off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "GIT_CONFIG_NOSYSTEM": "1",
        **{f"{provider}_BASE_URL": f"{url}/v1" for provider in ("OPENAI", "STANDIN")},
        **{f"{provider}_API_KEY": "none" for provider in ("OPENAI", "STANDIN")},
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
        **{f"PROMPTFOO_DISABLE_{feature}": "1" for feature in switched_off},
    }


def _inputs(cases: int) -> list[str]:
    return [f"When will order {5000 + number} arrive?" for number in range(cases)]


def _write_work(folder: Path, cases: int) -> None:
    work = {"model": MODEL, "runs": RUNS, "prompts": PROMPTS, "inputs": _inputs(cases)}
    (folder / "work.json").write_text(json.dumps(work))


def _option(flag: str, value: int | None) -> list[str]:
    return [flag, str(value)] if value else []


def prompttest(python: str, folder: Path, cases: int, concurrency: int | None) -> list[str]:
    suite = {
        "prompt": "prompt.md",
        "model": {"provider": "openai", "name": MODEL},
        "every_case": [{"contains": "ok"}],
        "cases": [{"id": f"c{number}", "input": text} for number, text in enumerate(_inputs(cases))],
    }
    (folder / "shop.prompttest.yaml").write_text(yaml.safe_dump(suite))
    (folder / "prompt.md").write_text(PROMPTS[0])
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in (["init", "-q", "-b", "main"], ["add", "-A"], ["commit", "-q", "-m", "Add the suite"]):
        subprocess.run([*git, *words], cwd=folder, env={"PATH": os.environ["PATH"]}, check=True)
    (folder / "prompt.md").write_text(PROMPTS[1])
    limits = ["--max-calls", str(2 * RUNS * cases), *_option("--concurrency", concurrency)]
    return [python, "-m", "prompttest", "run", "--json", "../result.json", *limits]


def bare(python: str, folder: Path, cases: int, concurrency: int | None) -> list[str]:
    """Always 64 at once: it is the mark for the others."""
    _write_work(folder, cases)
    return [python, str(Path(__file__).with_name("speed_bare.py").resolve())]


def promptfoo(executable: str, folder: Path, cases: int, concurrency: int | None) -> list[str]:
    config = {
        "prompts": [
            json.dumps([{"role": "system", "content": prompt}, {"role": "user", "content": "{{input}}"}])
            for prompt in PROMPTS
        ],
        "providers": [f"openai:chat:{MODEL}"],
        "defaultTest": {"assert": [{"type": "contains", "value": "ok"}]},
        "tests": [{"vars": {"input": text}} for text in _inputs(cases)],
    }
    (folder / "promptfooconfig.yaml").write_text(yaml.safe_dump(config))
    quiet = ["--no-table", "--no-progress-bar"]
    return [executable, "eval", "--repeat", str(RUNS), *quiet, *_option("--max-concurrency", concurrency)]


def inspect(executable: str, folder: Path, cases: int, concurrency: int | None) -> list[str]:
    _write_work(folder, cases)
    (folder / "tasks.py").write_text(INSPECT_TASKS)
    options = ["--model", f"openai-api/standin/{MODEL}", "--max-tasks", "2", "--display", "none"]
    return [executable, "eval", "tasks.py", *options, *_option("--max-connections", concurrency)]


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    exit_code: int


def timed(command: list[str], folder: Path, env: dict[str, str]) -> Timing:
    """The whole process, with the children that it waited for. Its output goes to a log beside the folder."""
    with (folder.parent / "output.log").open("wb") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, process.returncode)
