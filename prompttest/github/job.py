"""The job that the action runs in: its event and inputs, and the steps that all events share."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

from prompttest.core.errors import ServiceError, input_error
from prompttest.gate.plan import Plan, Scope, make_plan
from prompttest.gate.result import Result
from prompttest.gate.workspace import Workspace
from prompttest.github import job_output
from prompttest.github.api import GitHub
from prompttest.github.checkout import Checkout
from prompttest.github.event import Event
from prompttest.github.http import GitHubError
from prompttest.github.inputs import Folders, Inputs
from prompttest.github.job_output import SHARD_DONE, JobResult
from prompttest.report import wording
from prompttest.report.files import require_writable, write_reports
from prompttest.report.terminal import render_terminal
from prompttest.run import run_gate
from prompttest.run.suites import run_shard


class WorkflowJob:
    def __init__(
        self, event: Event, inputs: Inputs, folders: Folders, github: GitHub, checkout: Checkout
    ) -> None:
        self.event, self.inputs, self.github, self.checkout = event, inputs, github, checkout
        self.sha = event.sha
        self.settings = inputs.settings
        # The commit that gets the check run, once it is known.
        self.check_sha: str | None = None
        self.warnings: list[str] = []
        # Whether the cache may hold new answers.
        self.ran_suites = False
        self._folders = folders
        self._workspaces = ExitStack()

    def close(self) -> None:
        self._workspaces.close()
        self._folders.restore_owner(self.checkout.root / ".git")
        if self.inputs.settings.cache_dir:
            self._folders.restore_owner(self.inputs.settings.cache_dir)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            job_output.annotate("warning", message)

    @contextmanager
    def tolerating_errors(self) -> Iterator[None]:
        """Turns any failure of GitHub into a warning, so that the verdict still reaches the exit status."""
        try:
            yield
        except GitHubError as error:
            self.warn(str(error))

    @contextmanager
    def tolerating_refusals(self) -> Iterator[None]:
        """Turns a missing permission into a warning. An outage is raised: it could be hiding a red result."""
        try:
            yield
        except GitHubError as error:
            if error.is_outage:
                raise
            self.warn(str(error))

    def refuse_code(self, why: str) -> None:
        self.settings = replace(self.settings, code_refusal=why)

    def require_default_branch(self, remedy: str) -> None:
        """Raises InputError on other branches, where a green job would cover a pull request's red check."""
        if not self.event.is_on_default_branch:
            raise input_error(f"a {self.event.name} run is for the default branch only", remedy)

    def workspace(self, base: str | None, head: str) -> Workspace:
        """Fetches both commits, and opens them until the job is closed."""
        if base:
            base = self.checkout.fetch(base)
        return self._workspaces.enter_context(Workspace(self.checkout, base, self.checkout.fetch(head)))

    def plan(self, base: str | None, head: str) -> Plan:
        scope = Scope(prompts=self.inputs.prompts)
        return make_plan(self.workspace(base, head), scope, cache(self.github.record))

    def run_quietly(self, plan: Plan) -> Result:
        """Runs the gate, and writes nothing but the cache."""
        self.ran_suites |= bool(plan.comparisons)
        return run_gate(plan, self.settings)

    def run(self, plan: Plan) -> Result:
        """Runs the gate, and writes the report files, the log and the annotations."""
        reports = {name: self._folders.report_path(path) for name, path in self.inputs.reports.items()}
        require_writable(reports.values())
        result = self.run_quietly(plan)
        write_reports(result, reports)
        for path in reports.values():
            self._folders.restore_owner(path)
        job_output.log_all(render_terminal(result))
        causes = [cause for suite in result.suites for cause in suite.causes]
        for cause in causes[: job_output.MAX_ANNOTATIONS]:
            message = f"{wording.cause_text(cause)}\n{wording.cause_diff(cause)}"
            job_output.annotate("error", message, cause.path, cause.line)
        return result

    def run_shard(self, plan: Plan) -> JobResult:
        """Puts this shard's answers in the cache. Raises ServiceError if some stay missing."""
        assert self.inputs.shard
        self.ran_suites |= bool(plan.comparisons)
        errors = asyncio.run(run_shard(plan, self.settings, self.inputs.shard))
        if errors:
            raise ServiceError(f"{len(errors)} runs of this shard are missing: {errors[0]}")
        return SHARD_DONE
