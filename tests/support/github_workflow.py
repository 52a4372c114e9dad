"""Acts out a workflow file's own steps, on a private repository, with GitHub's rules for caches."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.github import REPOSITORY
from tests.support.github_git import GitServer
from tests.support.github_runner import FakeJob, read_outputs
from tests.support.project import ROOT


def read_yaml(path):
    """Every value stays text, as it does for the runner."""
    return yaml.load(path.read_bytes(), yaml.BaseLoader)


def evaluate(expression, context):
    """The part of GitHub's expression language that our files use."""

    def translate(match):
        word = match[0]
        if word.startswith("'"):
            return word
        return {"&&": "and", "||": "or", "always()": "True"}.get(word) or repr(context.get(word, ""))

    return eval(re.sub(r"'[^']*'|&&|\|\||always\(\)|[a-z][\w.-]*", translate, expression))


def fill(values, context):
    return {
        name: re.sub(r"\${{(.*?)}}", lambda match: str(evaluate(match[1], context)), value)
        for name, value in values.items()
    }


def run_workflow(site, event, workflow, inputs=None, env=None):
    """Runs the one job that the event starts. `inputs` are those of workflow_dispatch."""
    assert event.name in workflow["on"]
    pull = event.payload.get("pull_request")
    context = {
        "github.event_name": event.name,
        "github.repository": REPOSITORY,
        "github.event.pull_request.head.repo.full_name": pull["head"]["repo"]["full_name"] if pull else "",
        **{f"inputs.{name}": value for name, value in (inputs or {}).items()},
    }
    (spec,) = [job for job in workflow["jobs"].values() if evaluate(job.get("if", "always()"), context)]
    job = FakeJob(site, event, spec["permissions"])
    job.rerun = lambda: run_workflow(site, event, workflow, inputs, env)
    context |= {
        "github.run_id": event.run_id,
        "github.run_attempt": event.attempt,
        "runner.temp": str(job.temp),
        "secrets.OPENAI_API_KEY": job.env.pop("OPENAI_API_KEY"),
    }
    with GitServer(site.github) as server:
        job.env |= {"GITHUB_SERVER_URL": server.url, "HOME": str(job.temp), **(env or {})}
        return job.finish(_Steps(job, server).run(spec["steps"], context))


class _Steps:
    def __init__(self, job, server):
        self.job, self.server, self.caches = job, server, job.site.github.caches

    def run(self, steps, context, env=None):
        """Gives the exit status of the first step that failed. Without always(), none runs after that."""
        status = 0
        for step in steps:
            condition = step.get("if", "'yes'")
            if (status and "always()" not in condition) or not evaluate(condition, context):
                continue
            step_env = {**(env or {}), **fill(step.get("env", {}), context)}
            code, outputs = self._run_step(step, fill(step.get("with", {}), context), step_env)
            context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
            status = status or code
        return status

    def _run_step(self, step, given, env):
        job = self.job
        match step.get("uses", "").partition("@")[0]:
            case "":
                return self._run_script(step, env), read_outputs(job.output.read_text())
            case "OWNER/prompttest-action":
                return job.run_container(given, env), read_outputs(job.output.read_text())
            case "OWNER/prompttest-action/native":
                return self._run_composite(ROOT / "native", given, env)
            case "actions/checkout":
                self.server.check_out(job.workspace, job.event.sha, job.token, given)
            case "actions/setup-python":
                if given.get("update-environment") != "false":
                    job.env["PATH"] = f"{Path(sys.executable).parent}:{job.env['PATH']}"
                return 0, {"python-path": sys.executable}
            case "actions/cache/restore":
                self._restore(given)
            case "actions/cache/save":
                self._save(given)
            case unknown:
                raise AssertionError(f"{unknown} is not faked")
        return 0, {}

    def _run_composite(self, folder, given, env):
        action = read_yaml(folder / "action.yml")
        defaults = {name: spec.get("default", "") for name, spec in action["inputs"].items()}
        inputs = fill(defaults, {"github.token": self.job.token}) | given
        context = {f"inputs.{name}": value for name, value in inputs.items()}
        code = self.run(action["runs"]["steps"], context, {**env, "GITHUB_ACTION_PATH": str(folder)})
        return code, fill({name: spec["value"] for name, spec in action["outputs"].items()}, context)

    def _run_script(self, step, env):
        job = self.job
        assert step.get("shell", "bash") == "bash" and "${{" not in step["run"]
        files = {name: job.temp / name for name in ("GITHUB_ENV", "GITHUB_PATH")}
        for file in files.values():
            file.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "-c", step["run"]],
            cwd=job.workspace,
            env={**job.env, **files, **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        job.log += done.stdout.decode()
        job.env |= dict(line.split("=", 1) for line in files["GITHUB_ENV"].read_text().splitlines())
        job.env["PATH"] = ":".join([*files["GITHUB_PATH"].read_text().splitlines(), job.env["PATH"]])
        return done.returncode

    def _restore(self, given):
        """A run reads its own ref's entries, then the default branch's. The newest match wins."""
        for scope in (self.job.event.ref, "refs/heads/main"):
            for (ref, key), folder in reversed(self.caches.items()):
                if ref == scope and (key == given["key"] or key.startswith(given["restore-keys"])):
                    shutil.copytree(folder, given["path"])
                    return

    def _save(self, given):
        """A run writes only to its own ref, and never replaces an entry."""
        entry = (self.job.event.ref, given["key"])
        if entry in self.caches or not Path(given["path"]).exists():
            self.job.log += "::warning::Cache save failed.\n"
        else:
            self.caches[entry] = shutil.copytree(given["path"], self.job.folder / "saved-cache")
