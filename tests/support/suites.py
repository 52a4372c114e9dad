"""Helpers for the tests of suites, checks and onboarding."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from prompttest.checks.check import Subject
from prompttest.core import limits
from prompttest.core.answer import Answer
from prompttest.core.errors import InputError
from prompttest.repo.trees import Tree, too_large
from prompttest.suite.discovery import stem
from prompttest.suite.loader import load_suite

ROOT = Path(__file__).parents[2]
SUITE = "s.prompttest.yaml"
MODEL = "model: {provider: openai, name: gpt-6-luna}\n"
JUDGE = "judge: {provider: anthropic, name: claude-sonnet-5-6}\n"
HEAD = f"prompt: p.md\n{MODEL}"
ONE_CASE = "cases: [{id: a, input: Hi, checks: [valid_json]}]\n"


class MemoryTree(Tree):
    def __init__(self, files):
        self.files = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}

    @property
    def paths(self):
        return sorted(self.files)

    def kind(self, path):
        return "file" if path in self.files else None

    def read(self, path):
        if len(self.files[path]) > limits.FILE_BYTES:
            raise too_large(path)
        return self.files[path]

    def directory(self):
        raise NotImplementedError


def loaded(suite, files=None, path=SUITE):
    return load_suite(MemoryTree({"p.md": "Be brief.", **(files or {}), path: suite}), path, stem(path))


def load(suite, files=None, path=SUITE):
    return loaded(suite, files, path).validated()


def refusal(function, *arguments, **named):
    """The text of the InputError that the call must raise."""
    with pytest.raises(InputError) as caught:
        function(*arguments, **named)
    assert all(problem.message and problem.help for problem in caught.value.problems)
    return str(caught.value)


def sent(suite, index=0):
    case = suite.cases[index]
    messages = suite.configuration.request(case.turns, case.variables).messages
    return [(message["role"], message["content"]) for message in messages]


def failures(case, answer, **more):
    answer = Answer(answer) if isinstance(answer, str) else answer
    subject = Subject(answer, case.turns, case.variables, **more)
    return [reason for check in case.checks if (reason := check.evaluator.failure(subject))]


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(textwrap.dedent(text).lstrip("\n").encode())


def git(root, *arguments):
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(
        command, cwd=root, env=env, check=True, capture_output=True, text=True
    ).stdout.strip()


def examples(page):
    """The files of each example on a page of docs: fenced blocks whose info string has `title="path"`."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return dict(re.findall(r'^```\w* title="(.+?)"\n(.*?)^```$', text, re.DOTALL | re.MULTILINE))
