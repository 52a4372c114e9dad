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
from tests.support.github import REPOSITORY, Token
from tests.support.project import CLEAN_ENV, ROOT, git

DECLARED = yaml.safe_load((ROOT / "action.yml").read_bytes())
PERMISSIONS = {"contents": "read", "pull-requests": "write", "checks": "write"}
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
    has_secrets: bool = True
    may_write: bool = True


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


def run_job(site, event, inputs=None, permissions=PERMISSIONS, env=None, own_process=False, crashes=False):
    event.attempt += 1
    home = Path(tempfile.mkdtemp(dir=site.directory))
    workspace = home / "workspace"
    git(home, "init", "-q", "--template=", workspace.name)
    git(workspace, "remote", "add", "origin", site.github.origin.as_uri())
    git(workspace, "fetch", "-q", "--no-tags", "--no-auto-gc", "--depth=1", "origin", event.sha)
    git(workspace, "checkout", "-q", event.sha)
    site.after_checkout(workspace)

    token = f"ghs_{secrets.token_hex(18)}"
    site.github.tokens[token] = Token(permissions if event.may_write else dict.fromkeys(permissions, "read"))
    given = {name: spec.get("default", "") for name, spec in DECLARED["inputs"].items()}
    given |= {"github-token": token, **(inputs or {})}
    assert given.keys() == DECLARED["inputs"].keys()
    payload = {"repository": {"full_name": REPOSITORY, "default_branch": "main"}, **event.payload}
    for name, text in {"event.json": json.dumps(payload), "summary": "", "output": ""}.items():
        (home / name).write_text(text)
    variables = {
        **CLEAN_ENV,
        **site.model.env,
        **({} if event.has_secrets else {"OPENAI_API_KEY": ""}),
        **{f"INPUT_{name.upper()}": str(value) for name, value in given.items()},
        "HOME": str(home),
        "GITHUB_ACTIONS": "true",
        "GITHUB_API_URL": site.github.url + site.github.prefix,
        "GITHUB_SERVER_URL": site.github.url,
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/prompts.yml@{event.ref}",
        "GITHUB_EVENT_NAME": event.name,
        "GITHUB_SHA": event.sha,
        "GITHUB_REF": event.ref,
        "GITHUB_RUN_ID": str(event.run_id),
        "GITHUB_RUN_ATTEMPT": str(event.attempt),
        "GITHUB_WORKSPACE": str(workspace),
        "GITHUB_EVENT_PATH": str(home / "event.json"),
        "GITHUB_STEP_SUMMARY": str(home / "summary"),
        "GITHUB_OUTPUT": str(home / "output"),
        **(env or {}),
    }
    if own_process and os.name == "posix" and os.geteuid() == 0:
        # As in the container, where the action is root and the checkout is the runner's.
        for path in (workspace, *workspace.rglob("*")):
            os.lchown(path, RUNNER_UID, RUNNER_UID)
    calls, started = len(site.model.calls), time.perf_counter()
    code, log = _in_own_process(variables, workspace) if own_process else _in_this_process(variables)
    seconds = time.perf_counter() - started
    summary, outputs = ((home / name).read_bytes().decode() for name in ("summary", "output"))
    assert ("Traceback" in log) == crashes and len(summary.encode()) < 2**20, log
    calls = len(site.model.calls) - calls
    return Ran(event, code, log, summary, read_outputs(outputs), workspace, token, calls, seconds)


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
