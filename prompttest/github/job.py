"""One run of the action: what it was started for, and how it ends."""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from prompttest.errors import InputError, ServiceError, input_error
from prompttest.gate.decide import EXIT_CODES
from prompttest.gate.plan import Plan, Scope, make_plan
from prompttest.gate.result import Result, Verdict
from prompttest.gate.workspace import Workspace
from prompttest.github import runner
from prompttest.github.api import GitHub
from prompttest.github.http import GitHubError, Http
from prompttest.github.inputs import read_inputs
from prompttest.models.settings import Settings
from prompttest.report import wording
from prompttest.report.files import require_writable, write_reports
from prompttest.report.gfm import block
from prompttest.report.markdown import render_lead, render_markdown
from prompttest.report.terminal import render_terminal
from prompttest.run import run_gate, run_shard
from prompttest.suite.git import Repository

MOST_ANNOTATIONS = 10


@dataclass(frozen=True)
class Ending:
    # "error" is a mistake in the files or settings; "shard" is a job that only fetched answers.
    verdict: Verdict | Literal["error", "shard"]
    title: str
    markdown: str

    @property
    def exit_code(self) -> int:
        return 2 if self.verdict == "error" else 0 if self.verdict == "shard" else EXIT_CODES[self.verdict]


def ending_of(result: Result) -> Ending:
    return Ending(result.verdict, wording.headline(result), render_markdown(result))


def undecided(why: str, *paragraphs: str) -> Ending:
    title = f"Undecided: {why}"
    return Ending("undecided", title, render_lead("undecided", title, *paragraphs))


def failure(error: InputError | ServiceError) -> Ending:
    """Also puts the error in the log, on its line where it has one."""
    runner.log(str(error))
    if isinstance(error, ServiceError):
        runner.annotate("error", str(error))
        return undecided("the gate could not run", block(str(error)), "Run this job again.")
    for problem in error.problems[:MOST_ANNOTATIONS]:
        runner.annotate("error", f"{problem.message}\nhelp: {problem.help}", problem.path, problem.line)
    title = f"Not run: {wording.plural(len(error.problems), 'mistake')} in the files or settings"
    return Ending("error", title, render_lead("blocked", title, block(str(error), limit=10_000)))


class Job:
    def __init__(self, env: Mapping[str, str], resources: ExitStack) -> None:
        """Raises InputError."""
        if missing := [
            name for name in ("EVENT_NAME", "EVENT_PATH", "REPOSITORY", "SHA") if f"GITHUB_{name}" not in env
        ]:
            raise input_error(f"GITHUB_{missing[0]} is not set", "outside GitHub Actions, use prompttest run")
        self.env, self._resources = env, resources
        self.event_name, self.name, self.sha = (
            env["GITHUB_EVENT_NAME"],
            env["GITHUB_REPOSITORY"],
            env["GITHUB_SHA"],
        )
        self.event: Any = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())
        self.run_id = int(env.get("GITHUB_RUN_ID") or 0)
        root = Path(env.get("GITHUB_WORKSPACE") or Path.cwd()).absolute()
        self.inputs = read_inputs(env, root)
        self.settings: Settings = self.inputs.settings
        self.repository = Repository(root.resolve(), trust=True)
        http = Http(env.get("GITHUB_API_URL") or "https://api.github.com", self.inputs.token)
        self.github = GitHub(http, self.name, self.inputs)
        # The commit that gets the check run, once it is known.
        self.check_sha: str | None = None
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            runner.annotate("warning", message)

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        """Whatever GitHub refuses, the verdict still has to reach the exit status and the summary."""
        try:
            yield
        except GitHubError as error:
            self.warn(str(error))

    @property
    def is_on_default_branch(self) -> bool:
        default = (self.event.get("repository") or {}).get("default_branch")
        return self.event_name == "schedule" or self.env.get("GITHUB_REF") == f"refs/heads/{default}"

    def fetch(self, what: str) -> str:
        """The commit that an id or a remote ref names. A checkout has only one, and perhaps no token."""
        if not (self.repository.root / ".git").exists():
            raise input_error("there is no checkout", "add an actions/checkout step before this one")
        if not what.startswith("refs/") and self.repository.find_commit(what):
            return what
        server = self.env.get("GITHUB_SERVER_URL") or "https://github.com"
        credentials = base64.b64encode(f"x-access-token:{self.inputs.token}".encode()).decode()
        # In the environment, where no process listing shows it. The empty value drops checkout's own header.
        header = f"http.{server}/.extraheader"
        auth = {
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_0": header,
            "GIT_CONFIG_VALUE_0": "",
            "GIT_CONFIG_KEY_1": header,
            "GIT_CONFIG_VALUE_1": f"AUTHORIZATION: basic {credentials}",
        }
        # A depth would cut a full clone short for the steps that follow.
        depth = (
            ["--depth=1"] if self.repository.attempt("rev-parse", "--is-shallow-repository") == "true" else []
        )
        try:
            options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", *depth)
            self.repository.run(
                "fetch", *options, "--", "origin", what, env=auth if self.inputs.token else None
            )
            return self.repository.commit("FETCH_HEAD")
        except InputError as error:
            remedy = 'check that the job has "contents: read", and that the pull request has no conflict'
            raise ServiceError(f"cannot fetch {what}; {remedy} ({error.problems[0].message})") from None
        finally:
            self._hand_back(self.repository.root / ".git")

    def _hand_back(self, path: Path) -> None:
        """The container writes as root, and the runner's own user must be able to clean up after it."""
        owner = self.repository.root.stat()
        if hasattr(os, "geteuid") and os.geteuid() == 0 and owner.st_uid != 0 and path.exists():
            for each in (path, *path.rglob("*")):
                os.lchown(each, owner.st_uid, owner.st_gid)

    def workspace(self, base: str | None, head: str) -> Workspace:
        return self._resources.enter_context(
            Workspace(self.repository, base and self.fetch(base), self.fetch(head))
        )

    def plan(self, base: str | None, head: str) -> Plan:
        return make_plan(
            self.workspace(base, head), Scope(prompts=self.inputs.prompts), cache(self.github.record)
        )

    def run(self, plan: Plan, with_reports: bool = True) -> Result:
        reports = (
            {name: self._report_path(path) for name, path in self.inputs.reports.items()}
            if with_reports
            else {}
        )
        require_writable(reports.values())
        result = run_gate(plan, self.settings)
        write_reports(result, reports)
        for path in filter(None, (*reports.values(), self.settings.cache_dir)):
            self._hand_back(path)
        if with_reports:
            runner.log_all(render_terminal(result))
            for cause in [cause for suite in result.suites for cause in suite.causes][:MOST_ANNOTATIONS]:
                runner.annotate(
                    "error",
                    f"{wording.cause_text(cause)}\n{wording.cause_diff(cause)}",
                    cause.path,
                    cause.line,
                )
        return result

    def _report_path(self, written: Path) -> Path:
        root, path = self.repository.root, self.repository.root / written
        # A pull request could commit a link there, and have us write wherever it points.
        if any(step.is_symlink() for step in (path, *path.parents) if step.is_relative_to(root)):
            raise input_error(f"{written} is a symbolic link", "remove it, or write the report elsewhere")
        return path

    def run_shard(self, plan: Plan) -> Ending:
        assert self.inputs.shard
        if errors := run_shard(plan, self.settings, self.inputs.shard):
            raise ServiceError(f"{len(errors)} runs of this shard are missing: {errors[0]}")
        return shard_ending()


def shard_ending() -> Ending:
    return Ending("shard", "This shard is done", "This shard is done. The last job gives the verdict.")
