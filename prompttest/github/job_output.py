"""What the job puts out: its log, annotations, summary and outputs, and the result that they tell."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from prompttest.core.errors import InputError, ServiceError
from prompttest.core.machine import describe_crash
from prompttest.core.secrets import Secrets, keys_in_environment
from prompttest.core.text import clip, inert, plural, printable
from prompttest.gate.findings import EXIT_CODES, Verdict
from prompttest.gate.result import Result
from prompttest.report import wording
from prompttest.report.gfm import block
from prompttest.report.markdown import render_lead, render_markdown

MAX_ANNOTATION_CHARACTERS = 4_000
MAX_ANNOTATIONS = 10


def log(text: str) -> None:
    print(inert(text), flush=True)


def log_all(lines: Iterable[tuple[str, str | None]]) -> None:
    log("\n".join(text for text, _ in lines))


def _escape(text: str, is_property: bool = False) -> str:
    text = printable(text).replace("%", "%25").replace("\n", "%0A").replace("##[", "## [")
    return text.replace(":", "%3A").replace(",", "%2C") if is_property else text


def annotate(level: str, message: str, path: str | None = None, line: int | None = None) -> None:
    properties = {"file": path, "line": line if path else None, "title": "prompttest"}
    written = ",".join(f"{name}={_escape(str(value), True)}" for name, value in properties.items() if value)
    print(f"::{level} {written}::{_escape(clip(message, MAX_ANNOTATION_CHARACTERS))}", flush=True)


def _append(env: Mapping[str, str], variable: str, text: str) -> None:
    if env.get(variable):
        with Path(env[variable]).open("ab") as file:
            file.write(text.encode())


def write_summary(env: Mapping[str, str], markdown: str) -> None:
    _append(env, "GITHUB_STEP_SUMMARY", f"{markdown}\n")


def write_outputs(env: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    for name, value in outputs.items():
        delimiter = secrets.token_hex(16)
        written = f"{name}<<{delimiter}\n{value}\n{delimiter}" if "\n" in value else f"{name}={value}"
        _append(env, "GITHUB_OUTPUT", f"{written}\n")


@dataclass(frozen=True)
class JobResult:
    # "error" is a mistake in the files or settings. The last three had no verdict to give.
    verdict: Verdict | Literal["error", "shard", "merged", "closed"]
    title: str
    markdown: str

    @property
    def exit_code(self) -> int:
        match self.verdict:
            case "error":
                return 2
            case "shard" | "merged" | "closed":
                return 0
            case verdict:
                return EXIT_CODES[verdict]


SHARD_DONE = JobResult("shard", "This shard is done", "This shard is done. The last job gives the verdict.")
MERGED = JobResult("merged", "Already merged", "This pull request is merged, so there is nothing to decide.")
CLOSED = JobResult("closed", "Closed", "This pull request is closed, and the others at its commit are green.")


def job_result_of(result: Result) -> JobResult:
    return JobResult(result.verdict, wording.headline(result), render_markdown(result))


def undecided(why: str, *paragraphs: str) -> JobResult:
    title = f"Undecided: {why}"
    return JobResult("undecided", title, render_lead("undecided", title, *paragraphs))


def crashed(error: Exception, env: Mapping[str, str]) -> JobResult:
    """Logs the traceback of a bug of ours. Its text stays out of the comment, where no secret is masked."""
    log(Secrets(keys_in_environment(env)).hide(describe_crash(error)))
    annotate("error", "prompttest crashed; the traceback is in the log")
    return undecided("prompttest crashed", "This is a bug in prompttest. The job's log has the traceback.")


def failure(error: InputError | ServiceError) -> JobResult:
    """The result for an error. Also logs it, and annotates its line where it has one."""
    log(str(error))
    if isinstance(error, ServiceError):
        annotate("error", str(error))
        return undecided("the gate could not run", block(str(error)), "Run this job again.")
    for problem in error.problems[:MAX_ANNOTATIONS]:
        annotate("error", f"{problem.message}\nhelp: {problem.help}", problem.path, problem.line)
    title = f"Not run: {plural(len(error.problems), 'mistake')} in the files or settings"
    return JobResult("error", title, render_lead("blocked", title, block(str(error), limit=10_000)))
