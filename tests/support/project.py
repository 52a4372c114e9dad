"""A real git repository, and the real command run in it."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml
from click.testing import CliRunner

from prompttest.cli import main

ROOT = Path(__file__).parents[2]
OLD_PROMPT = "You answer customers.\n"
NEW_PROMPT = "You answer NEW customers.\n"
SUITE = "support.prompttest.yaml"
MODEL = {"provider": "openai", "name": "gpt-6-luna"}
JUDGE = {"provider": "openai", "name": "gpt-6.2-sol"}
# Shuts out the user's git config, keys and proxies.
CLEAN_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}


def git(directory, *arguments, input=None):
    done = subprocess.run(
        ["git", *arguments], cwd=directory, env=CLEAN_ENV, input=input, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def cases(*ids, critical=(), **more):
    """Each case's input is its id."""
    return [{"id": id, "input": id, **({"critical": True} if id in critical else {}), **more} for id in ids]


def suite_text(cases, **keys):
    suite = {
        "prompt": "prompt.md",
        "model": MODEL,
        "every_case": [{"contains": "ok"}],
        "cases": cases,
        **keys,
    }
    return yaml.safe_dump(
        {key: value for key, value in suite.items() if value is not None}, allow_unicode=True, sort_keys=False
    )


@dataclass
class Ran:
    code: int
    output: str
    result: dict | None = None

    @property
    def verdict(self):
        return self.result["verdict"]

    @property
    def suite(self):
        (suite,) = self.result["suites"]
        return suite

    @property
    def cases(self):
        return {case["id"]: case for case in self.suite["cases"]}

    @property
    def outcomes(self):
        return {id: case["outcome"] for id, case in self.cases.items()}

    @property
    def findings(self):
        groups = [*(suite["findings"] for suite in self.result["suites"]), self.result["findings"]]
        return [finding["message"] for group in groups for finding in group]


class Project:
    def __init__(self, directory, env):
        self.root, self.scratch = directory / "repo", directory
        self.env = {**CLEAN_ENV, "HOME": str(directory / "home"), **env}
        self.root.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        return git(self.root, *arguments)

    def write(self, files):
        """None deletes a file."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD")

    def change_prompt(self, cases, **keys):
        """Commits a suite on main, and leaves its prompt changed in the working tree."""
        self.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(cases, **keys)})
        self.write({"prompt.md": NEW_PROMPT})

    def cli(self, *arguments):
        """The real command, in this process for speed."""
        with chdir(self.root), mock.patch.dict(os.environ, self.env, clear=True):
            done = CliRunner().invoke(main, [str(word) for word in arguments], catch_exceptions=False)
        return Ran(done.exit_code, done.output)

    def start(self, *arguments):
        """The real command, as a process of its own."""
        command = [sys.executable, "-m", "prompttest", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.root, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def run(self, *arguments, command="run", own_process=False):
        report = self.scratch / "result.json"
        report.unlink(missing_ok=True)
        if own_process:
            process = self.start(command, *arguments, "--json", report)
            output = process.communicate()[0]
            ran = Ran(process.returncode, output)
        else:
            ran = self.cli(command, *arguments, "--json", report)
        ran.result = json.loads(report.read_bytes()) if report.exists() else None
        return ran
