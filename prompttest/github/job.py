"""One run of the action: what it was started for, and what it has at hand."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from prompttest.errors import ServiceError, input_error
from prompttest.gate.plan import Plan, Scope, make_plan
from prompttest.gate.result import Result
from prompttest.gate.workspace import Workspace
from prompttest.github import job_output
from prompttest.github.api import GitHub
from prompttest.github.checkout import Checkout
from prompttest.github.http import GitHubError, Http
from prompttest.github.inputs import read_inputs
from prompttest.github.job_result import SHARD_DONE, JobResult
from prompttest.report import wording
from prompttest.report.files import require_writable, write_reports
from prompttest.report.terminal import render_terminal
from prompttest.run import run_gate, run_shard


class WorkflowJob:
    def __init__(self, env: Mapping[str, str], resources: ExitStack) -> None:
        """Raises InputError."""
        for name in ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_REPOSITORY", "GITHUB_SHA"):
            if name not in env:
                raise input_error(f"{name} is not set", "outside GitHub Actions, use prompttest run")
        self.env, self._resources = env, resources
        self.event_name = env["GITHUB_EVENT_NAME"]
        self.event: Any = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())
        self.repository_name = env["GITHUB_REPOSITORY"]
        self.sha = env["GITHUB_SHA"]
        self.attempt = int(env.get("GITHUB_RUN_ATTEMPT") or 1)
        server = env.get("GITHUB_SERVER_URL") or "https://github.com"
        run = f"{env.get('GITHUB_RUN_ID', 0)}/attempts/{self.attempt}"
        self.url = f"{server}/{self.repository_name}/actions/runs/{run}"

        root = Path(env.get("GITHUB_WORKSPACE") or Path.cwd()).absolute()
        self.inputs = read_inputs(env, root)
        self.settings = self.inputs.settings
        self.checkout = Checkout(root.resolve(), server, self.inputs.token)
        http = Http(env.get("GITHUB_API_URL") or "https://api.github.com", self.inputs.token)
        self.github = GitHub(http, self.repository_name, self.inputs)
        # The commit that gets the check run, once it is known.
        self.check_sha: str | None = None
        self.warnings: list[str] = []
        if self.settings.cache_dir:
            resources.callback(self.checkout.hand_back, self.settings.cache_dir)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            job_output.annotate("warning", message)

    @contextmanager
    def tolerating(self, outages: bool = True) -> Iterator[None]:
        """Whatever GitHub refuses, the verdict still has to reach the exit status and the summary.

        Without `outages`, a failure that may pass is raised: it could be hiding a red result.
        """
        try:
            yield
        except GitHubError as error:
            if error.is_outage and not outages:
                raise
            self.warn(str(error))

    def refuse_code(self, why: str) -> None:
        self.settings = replace(self.settings, code_refusal=why)

    def require_default_branch(self, remedy: str) -> None:
        """A green job of the same name on a pull request's commit would cover its red check."""
        default = (self.event.get("repository") or {}).get("default_branch")
        if self.event_name != "schedule" and self.env.get("GITHUB_REF") != f"refs/heads/{default}":
            raise input_error(f"a {self.event_name} run is for the default branch only", remedy)

    def workspace(self, base: str | None, head: str) -> Workspace:
        fetch = self.checkout.fetch
        return self._resources.enter_context(Workspace(self.checkout, base and fetch(base), fetch(head)))

    def plan(self, base: str | None, head: str) -> Plan:
        scope = Scope(prompts=self.inputs.prompts)
        return make_plan(self.workspace(base, head), scope, cache(self.github.record))

    def run(self, plan: Plan) -> Result:
        """Also writes the report files, the log and the annotations."""
        reports = {name: self.checkout.report_path(path) for name, path in self.inputs.reports.items()}
        require_writable(reports.values())
        result = run_gate(plan, self.settings)
        write_reports(result, reports)
        for path in reports.values():
            self.checkout.hand_back(path)
        job_output.log_all(render_terminal(result))
        for cause in [cause for suite in result.suites for cause in suite.causes][
            : job_output.MAX_ANNOTATIONS
        ]:
            message = f"{wording.cause_text(cause)}\n{wording.cause_diff(cause)}"
            job_output.annotate("error", message, cause.path, cause.line)
        return result

    def run_shard(self, plan: Plan) -> JobResult:
        assert self.inputs.shard
        if errors := run_shard(plan, self.settings, self.inputs.shard):
            raise ServiceError(f"{len(errors)} runs of this shard are missing: {errors[0]}")
        return SHARD_DONE
