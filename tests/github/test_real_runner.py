"""The shipped workflows on nektos/act, a real workflow runner, in host mode. CONTRIBUTING.md has the set-up.

GitHub and the model are still fakes, and so are the three actions of GitHub's own that the workflows use.
"""

import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.github.test_action_applications import app, app_suite
from tests.support.github import REPOSITORY
from tests.support.github_runner import PERMISSIONS, FakeJob
from tests.support.github_site import GOOD, REGRESSED
from tests.support.github_workflow import read_yaml
from tests.support.project import ROOT, git

pytest_plugins = ["tests.support.github_site"]
pytestmark = pytest.mark.skipif(not os.environ.get("PROMPTTEST_ACT"), reason="PROMPTTEST_ACT is not set")

# The inputs and the script of each stand-in. A run reads its own ref's cache, or else the default branch's.
STAND_INS = {
    "checkout": (
        ["persist-credentials"],
        'git init -q; git remote add origin "$ORIGIN"; git fetch -q --depth=1 origin "$GITHUB_SHA"; '
        "git checkout -q FETCH_HEAD",
    ),
    "setup-python": (
        ["python-version", "update-environment"],
        f'echo "python-path={sys.executable}" >> "$GITHUB_OUTPUT"',
    ),
    "cache/restore": (
        ["path", "key", "restore-keys"],
        'for ref in "$GITHUB_REF" refs/heads/main; do if [ -d "$CACHES/$ref" ]; then '
        'cp -r "$CACHES/$ref" "${{ inputs.path }}"; break; fi; done',
    ),
    "cache/save": (
        ["path", "key"],
        'mkdir -p "$CACHES/$GITHUB_REF"; cp -r "${{ inputs.path }}/." "$CACHES/$GITHUB_REF"',
    ),
}


class Act:
    def __init__(self, site, workflow_name):
        self.site, self.folder = site, site.directory / "act"
        for name, (inputs, script) in STAND_INS.items():
            action = {
                "inputs": {each: {} for each in inputs},
                "outputs": {"python-path": {"value": "${{ steps.only.outputs.python-path }}"}},
                "runs": {"using": "composite", "steps": [{"id": "only", "shell": "bash", "run": script}]},
            }
            (self.folder / name).mkdir(parents=True)
            (self.folder / name / "action.yml").write_text(yaml.safe_dump(action))
        for path in git(ROOT, "ls-files", "prompttest", "native", "requirements", "entrypoint.py").split():
            (self.folder / "ours" / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, self.folder / "ours" / path)

        text = (ROOT / "examples/workflows" / workflow_name).read_text()
        # act does not know `queue`, and in host mode it runs no container.
        text = text.replace("  queue: max\n", "").replace("-action@main", "-action/native@main")
        self.workflow = self.folder / "prompts.yml"
        self.workflow.write_text(text)

    def run(self, event):
        """Gives the exit status, the number of model calls and the log."""
        site, calls_before = self.site, len(self.site.model.calls)
        job = FakeJob(site, event, PERMISSIONS | {"contents": "write"})
        pinned_python = read_yaml(ROOT / "native/action.yml")["runs"]["steps"][0]["uses"]
        repositories = {
            "OWNER/prompttest-action@main": "ours",
            "actions/checkout@v7": "checkout",
            "actions/cache@v6": "cache",
            "actions/setup-python@v7": "setup-python",
            pinned_python: "setup-python",
        }
        names = ("GITHUB_API_URL", "GITHUB_REF", "GITHUB_RUN_ID", "GITHUB_WORKFLOW_REF", "OPENAI_BASE_URL")
        variables = {name: job.env[name] for name in names} | {
            "GITHUB_SERVER_URL": "http://localhost",
            "GITHUB_REPOSITORY": REPOSITORY,
            "SHA_REF": event.sha,
            "ORIGIN": site.github.origin.as_uri(),
            "CACHES": self.folder / "caches",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": os.environ["PROMPTTEST_WHEELS"],
        }
        command = [os.environ["PROMPTTEST_ACT"], event.name, "--workflows", self.workflow]
        command += ["--eventpath", job.env["GITHUB_EVENT_PATH"], "--platform", "ubuntu-latest=-self-hosted"]
        command += ["--action-offline-mode", "--no-skip-checkout", "--container-daemon-socket", "-"]
        command += ["--no-cache-server", "--artifact-server-addr", "127.0.0.1"]
        command += [f"--local-repository={name}={self.folder / path}" for name, path in repositories.items()]
        command += [f"--env={name}={value}" for name, value in variables.items()]
        command += [
            f"--secret=GITHUB_TOKEN={job.token}",
            f"--secret=OPENAI_API_KEY={job.env['OPENAI_API_KEY']}",
        ]
        env = {"PATH": os.environ["PATH"], "HOME": str(job.temp), "ACT_DISABLE_VERSION_CHECK": "1"}
        done = subprocess.run(command, cwd=job.workspace, env=env, capture_output=True, text=True)
        site.github.finish_run(site.github.runs[event.run_id], "failure" if done.returncode else "success")
        return done.returncode, len(site.model.calls) - calls_before, done.stdout + done.stderr


@pytest.mark.parametrize("workflow", ["application.yml", "least.yml", "full.yml"])
def test_a_red_pull_request_the_label_a_fix_and_the_merge(site, workflow):
    regression, fix = REGRESSED, GOOD
    if workflow == "application.yml":
        site.push({**app(), **app_suite(), "requirements.txt": ""})
        regression, fix = app("It breaks refund."), app("Be brief.")
    site.push({"prompts/README.md": "For the input prompts.\n"})
    act, pull = Act(site, workflow), site.open(regression)

    status, first_calls, log = act.run(pull.event())
    assert (status, pull.check) == (1, "failure"), log
    assert "`refund`" in pull.comment

    status, calls, log = act.run(pull.label())
    assert (status, calls, pull.check) == (0, 0, "success"), log
    assert len(site.github.queued_runs) == 1

    status, calls, log = act.run(pull.push(fix))
    assert (status, pull.check) == (0, "success"), log
    assert 0 < calls <= first_calls / 2

    entry = pull.enqueue()
    status, calls, log = act.run(entry)
    assert (status, calls, site.check(entry.sha)) == (0, 0, "success"), log

    status, _, log = act.run(pull.land())
    assert status == 0, log
    assert (act.folder / "caches/refs/heads/main").exists() == (workflow != "least.yml")
    assert bool(git(site.github.origin, "tag")) == (workflow == "full.yml")
