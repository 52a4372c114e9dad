"""A repository on the fake GitHub, and a runner that checks it out and starts the action."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from unittest import mock

import yaml

from prompttest.github.action import run_action
from tests.support.fake_github import BOT, FORK_TOKEN, LABEL, REPOSITORY, TOKEN, PullRequest
from tests.support.project import ROOT, git

DEFAULTS = {
    name: about.get("default", "")
    for name, about in yaml.safe_load((ROOT / "action.yml").read_bytes())["inputs"].items()
}


@dataclass(frozen=True)
class Trigger:
    """All that a re-run replays."""

    name: str
    payload: dict
    sha: str
    ref: str
    run_id: int
    has_secrets: bool = True
    token: str = TOKEN
    attempt: int = 1


@dataclass
class Job:
    trigger: Trigger
    code: int
    log: str
    summary: str
    outputs: dict
    checkout: Path
    model_calls: int

    @property
    def verdict(self):
        return self.outputs["verdict"]


class Hub:
    def __init__(self, project, github, model):
        self.project, self.github, self.model = project, github, model
        self.inputs = {}
        # Whether each job is a process of entrypoint.py. In this process the same code runs sooner.
        self.as_process = False
        self._numbers = count(1)
        project.git("config", "uploadpack.allowAnySHA1InWant", "true")

    def _commit_on(self, start, files):
        self.project.git("checkout", "-q", "--detach", start)
        return self.project.commit(files)

    def _merge_commit(self, base, head):
        self.project.git("checkout", "-q", "--detach", base)
        self.project.git("merge", "-q", "--no-ff", "-m", f"merge {next(self._numbers)}", head)
        return self.project.git("rev-parse", "HEAD")

    def refresh(self, pull):
        pull.merge = self._merge_commit(pull.base, pull.head)
        self.project.git("update-ref", f"refs/pull/{pull.number}/merge", pull.merge)

    def move(self, files, branch="main", sha=None):
        """A commit lands on a branch. Gives the push's trigger."""
        before, after = self.project.git("rev-parse", branch), sha or self._commit_on(branch, files)
        self.project.git("update-ref", f"refs/heads/{branch}", after)
        for pull in self.github.pulls.values():
            if not pull.merged_as:
                self.refresh(pull)
        return self.trigger("push", {"before": before}, after, f"refs/heads/{branch}")

    def open(self, files, **about):
        pull = PullRequest(len(self.github.pulls) + 1, **about)
        pull.head = self._commit_on(pull.base, files)
        self.github.pulls[pull.number] = pull
        self.refresh(pull)
        return pull

    def push(self, pull, files):
        pull.head = self._commit_on(pull.head, files)
        self.refresh(pull)
        return self.test(pull)

    def label(self, pull, login, name=LABEL, on=True):
        self.github.set_label(pull, login, name, on)
        return self.test(pull)

    def merge(self, pull):
        pull.merged_as = self._merge_commit(pull.base, pull.head)
        return self.run(self.move(None, pull.base, pull.merged_as))

    def trigger(self, name, payload=None, sha=None, ref="refs/heads/main", **more):
        payload = {**(payload or {}), "repository": {"default_branch": "main"}}
        return Trigger(
            name, payload, sha or self.project.git("rev-parse", ref), ref, next(self._numbers), **more
        )

    def event_of(self, pull):
        limits = {"has_secrets": not pull.is_fork and pull.author != "dependabot[bot]"}
        limits["token"] = FORK_TOKEN if pull.is_fork else TOKEN
        payload = {"pull_request": pull.as_json()}
        return self.trigger("pull_request", payload, pull.merge, f"refs/pull/{pull.number}/merge", **limits)

    def test(self, pull, **inputs):
        return self.run(self.event_of(pull), **inputs)

    def dispatch(self, pull, commit=None):
        return self.run(
            self.trigger("workflow_dispatch"), pull_request=pull.number, commit=commit or pull.head
        )

    def enqueue(self, pull, ahead=None):
        """`ahead` are the files that earlier entries of the queue change."""
        base = self._commit_on("main", ahead) if ahead else self.project.git("rev-parse", "main")
        head, ref = (
            self._merge_commit(base, pull.head),
            f"refs/heads/gh-readonly-queue/main/pr-{pull.number}-{base}",
        )
        group = {"base_sha": base, "head_sha": head, "head_ref": ref, "base_ref": "refs/heads/main"}
        return self.run(self.trigger("merge_group", {"merge_group": group}, head, ref))

    def rerun(self, job):
        return self.run(replace(job.trigger, attempt=job.trigger.attempt + 1))

    def comment(self, pull):
        """Our one comment, or "" without one."""
        ours = [each["body"] for each in pull.comments if each["user"]["login"] == BOT]
        assert len(ours) <= 1
        return "".join(ours)

    def check(self, sha):
        """The newest check run's conclusion."""
        return next(
            (each["conclusion"] for each in self.github.checks[::-1] if each["head_sha"] == sha), None
        )

    def run(self, trigger, **inputs):
        folder = self.project.scratch / f"job-{next(self._numbers)}"
        checkout = folder / "workspace"
        checkout.mkdir(parents=True)
        git(checkout, "init", "-q", "--template=")
        git(checkout, "remote", "add", "origin", self.project.root.as_uri())
        git(checkout, "fetch", "-q", "--no-tags", "--depth=1", "origin", trigger.sha)
        git(checkout, "checkout", "-q", "--detach", trigger.sha)
        (folder / "event.json").write_text(json.dumps(trigger.payload))
        given = {name.replace("_", "-"): str(value) for name, value in {**self.inputs, **inputs}.items()}
        assert given.keys() <= DEFAULTS.keys()
        env = {
            **{k: v for k, v in self.project.env.items() if trigger.has_secrets or not k.endswith("_KEY")},
            **{
                f"INPUT_{k.upper()}": v
                for k, v in {**DEFAULTS, "github-token": trigger.token, **given}.items()
            },
            "GITHUB_API_URL": self.github.api_url,
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_EVENT_NAME": trigger.name,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_SHA": trigger.sha,
            "GITHUB_REF": trigger.ref,
            "GITHUB_RUN_ID": str(trigger.run_id),
            "GITHUB_RUN_ATTEMPT": str(trigger.attempt),
            "GITHUB_WORKSPACE": str(checkout),
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
        }
        calls = len(self.model.calls)
        code, log = self.start(env, checkout)
        assert (folder / "summary").exists() and "Traceback" not in log, log
        summary, outputs = ((folder / name).read_text(encoding="utf-8") for name in ("summary", "output"))
        return Job(
            trigger, code, log, summary, _read_outputs(outputs), checkout, len(self.model.calls) - calls
        )

    def start(self, env, checkout):
        if self.as_process:
            # PROMPTTEST_ENTRY names another way in, such as image.py.
            command = shlex.split(os.environ.get("PROMPTTEST_ENTRY", "")) or [
                sys.executable,
                "-I",
                ROOT / "entrypoint.py",
            ]
            done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, encoding="utf-8")
            return done.returncode, done.stdout + done.stderr
        with mock.patch.dict(os.environ, env, clear=True), redirect_stdout(io.StringIO()) as log:
            return run_action(env), log.getvalue()


def _read_outputs(text):
    found = re.findall(r"^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", text, re.MULTILINE | re.DOTALL)
    return {name: short or long for name, short, _, long in found}
