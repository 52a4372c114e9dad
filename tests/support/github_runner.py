"""One job, as GitHub's runner does it: a checkout one commit deep, a token, and the action's environment."""

import io
import json
import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml

from prompttest.github.action import run_action
from tests.support.github import REPOSITORY, Token, WorkflowRun
from tests.support.project import CLEAN_ENV, ROOT, git

DECLARED = yaml.safe_load((ROOT / "action.yml").read_bytes())
PERMISSIONS = {"contents": "read", "pull-requests": "write", "checks": "write", "actions": "write"}
IMAGE_ENV = dict(re.findall(r"^ENV (\w+)=(.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
# A command that starts the built image in place of entrypoint.py. "{options}" in it becomes
# the --env and --volume options, and "{workspace}" the checkout.
ENTRY_COMMAND = shlex.split(os.environ.get("PROMPTTEST_ENTRY_COMMAND", ""))
RUNNER_UID = 1001


@dataclass
class Event:
    name: str
    payload: dict
    sha: str
    ref: str
    run_id: int
    attempt: int = 0
    actor: str = "dev"
    # Set for an attempt that someone else started.
    triggering_actor: str | None = None
    is_from_fork: bool = False

    @property
    def has_secrets(self):
        """Dependabot's limits follow who caused the event, whoever opened the pull request or re-runs it."""
        return not self.is_from_fork and self.actor != "dependabot[bot]"


@dataclass
class Ran:
    event: Event
    code: int
    log: str
    summary: str
    outputs: dict
    workspace: Path
    token: str
    model_calls: int
    # For the benchmarks.
    seconds: float

    @property
    def verdict(self):
        return self.outputs["verdict"]

    @property
    def commands(self):
        """Each line that the runner would obey."""
        return [line for line in re.split(r"[\r\n]", self.log) if re.search(r"^\s*::|##\[", line)]


def read_outputs(text):
    outputs, lines = {}, iter(text.split("\n")[:-1])
    for line in lines:
        name, sign, value = re.fullmatch(r"([\w-]+)(=|<<)(.*)", line).groups()
        outputs[name] = value if sign == "=" else "\n".join(iter(lines.__next__, value))
    assert outputs.keys() <= DECLARED["outputs"].keys()
    return outputs


class FakeJob:
    """One attempt of a workflow run: its folders, its token and its variables."""

    def __init__(self, site, event, permissions):
        event.attempt += 1
        self.site, self.event, self.log, self.rerun = site, event, "", None
        self.folder = Path(tempfile.mkdtemp(dir=site.directory))
        self.workspace, self.temp = self.folder / "workspace", self.folder / "temp"
        self.summary, self.output = self.folder / "summary", self.folder / "output"
        self.workspace.mkdir()
        self.temp.mkdir()
        self.summary.touch()
        self.output.touch()
        payload = {"repository": {"full_name": REPOSITORY, "default_branch": "main"}, **event.payload}
        (self.folder / "event.json").write_text(json.dumps(payload))

        github = site.github
        self.token = f"ghs_{secrets.token_hex(18)}"
        github.tokens[self.token] = Token(
            dict.fromkeys(permissions, "read") if event.is_from_fork else permissions
        )
        head_sha = payload["pull_request"]["head"]["sha"] if "pull_request" in payload else event.sha
        run = WorkflowRun(event, head_sha, lambda: self.rerun(), created=github.seconds)
        self._run = github.runs.setdefault(event.run_id, run)
        self._run.conclusion = None
        self._calls_before, self._seconds = len(site.model.calls), 0
        self.env = {
            **CLEAN_ENV,
            **site.model.env,
            **({} if event.has_secrets else {"OPENAI_API_KEY": ""}),
            # Above the jobs' folders, so that a test can keep a cache from one job to the next.
            "HOME": str(site.directory),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": github.url + github.prefix,
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/{run.workflow_file}@{event.ref}",
            "GITHUB_EVENT_NAME": event.name,
            "GITHUB_ACTOR": event.actor,
            "GITHUB_TRIGGERING_ACTOR": event.triggering_actor or event.actor,
            "GITHUB_SHA": event.sha,
            "GITHUB_REF": event.ref,
            "GITHUB_RUN_ID": str(event.run_id),
            "GITHUB_RUN_ATTEMPT": str(event.attempt),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_EVENT_PATH": str(self.folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "GITHUB_OUTPUT": str(self.output),
        }
        event.triggering_actor = None

    def run_container(self, inputs, env, own_process=False):
        """Runs the action of action.yml, and gives its exit status."""
        given = {name: spec.get("default", "") for name, spec in DECLARED["inputs"].items()}
        given |= {"github-token": self.token, **inputs}
        assert given.keys() == DECLARED["inputs"].keys()
        passed = {f"INPUT_{name.upper()}": str(value) for name, value in given.items()}
        variables = {**IMAGE_ENV, **self.env, **passed, **env}
        if own_process and os.name == "posix" and os.geteuid() == 0:
            # As in the container, where the action is root and the folders are the runner's.
            for path in (self.temp, self.workspace, *self.workspace.rglob("*")):
                os.lchown(path, RUNNER_UID, RUNNER_UID)
        started = time.perf_counter()
        code, log = _in_own_process(variables, self.workspace) if own_process else _in_this_process(variables)
        self._seconds = time.perf_counter() - started
        self.log += log
        return code

    def finish(self, code, crashes=False):
        self.site.github.finish_run(self._run, "failure" if code else "success")
        summary, outputs = self.summary.read_bytes().decode(), read_outputs(self.output.read_bytes().decode())
        assert ("Traceback" in self.log) == crashes and len(summary.encode()) < 2**20, self.log
        calls = len(self.site.model.calls) - self._calls_before
        return Ran(
            self.event, code, self.log, summary, outputs, self.workspace, self.token, calls, self._seconds
        )


def run_job(site, event, inputs=None, permissions=PERMISSIONS, env=None, own_process=False, crashes=False):
    """A job of two steps: a checkout and the action."""
    job = FakeJob(site, event, permissions)
    job.rerun = lambda: run_job(site, event, inputs, permissions, env)
    git(job.workspace, "init", "-q", "--template=")
    git(job.workspace, "remote", "add", "origin", site.github.origin.as_uri())
    git(job.workspace, "fetch", "-q", "--no-tags", "--no-auto-gc", "--depth=1", "origin", event.sha)
    git(job.workspace, "checkout", "-q", event.sha)
    site.after_checkout(job.workspace)
    return job.finish(job.run_container(inputs or {}, env or {}, own_process), crashes)


def _in_this_process(variables):
    with mock.patch.dict(os.environ, variables, clear=True), redirect_stdout(io.StringIO()) as log:
        return run_action(variables), log.getvalue()


def _in_own_process(variables, workspace):
    command = [sys.executable, "-I", ROOT / "entrypoint.py"]
    if ENTRY_COMMAND:
        passed = [f"--env={name}={value}" for name, value in variables.items() if name != "PATH"]
        options = [*passed, f"--volume={workspace.parents[1]}:{workspace.parents[1]}"]
        fill = {"{options}": options, "{workspace}": [str(workspace)]}
        command, variables = [word for part in ENTRY_COMMAND for word in fill.get(part, [part])], None
    done = subprocess.run(command, cwd=workspace, env=variables, stdout=-1, stderr=subprocess.STDOUT)
    return done.returncode, done.stdout.decode()
