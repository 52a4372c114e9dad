"""One check, read as a suite would read it, without the rest of a suite."""

from prompttest.checks.check import Subject
from prompttest.core.answer import Answer
from prompttest.core.documents import parse_yaml
from prompttest.core.errors import InputError
from prompttest.core.nodes import Fields, as_typed
from prompttest.repo.files import Files
from prompttest.suite.check_reader import CheckReader
from tests.support.suites import SUITE, MemoryTree


def reader(files=None):
    return CheckReader(Fields(SUITE, 1), Files(MemoryTree(files or {})), SUITE)


def read(check, files=None):
    return reader(files).read(parse_yaml(check, SUITE))


def variables_of(text):
    return as_typed(parse_yaml(f"{{{text}}}", SUITE))


def subject(answer, variables=""):
    return Subject(Answer(answer) if isinstance(answer, str) else answer, (), variables_of(variables))


def mistakes(check, variables=""):
    """All that is said against the check before any call, as one text."""
    try:
        problems = read(check).evaluator.mistakes(variables_of(variables))
    except InputError as error:
        assert all(problem.path == SUITE and problem.line for problem in error.problems)
        problems = error.problems
    return "\n".join(map(str, problems))
