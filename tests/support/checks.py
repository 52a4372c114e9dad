"""One check, read as a suite would read it, without the rest of a suite."""

from prompttest.checks.check import Subject
from prompttest.errors import InputError
from prompttest.models.types import Answer
from prompttest.nodes import Fields, as_typed
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.documents import parse_yaml
from prompttest.suite.files import Files
from tests.suite_helpers import SUITE, MemoryTree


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
        problems = read(check).test.mistakes(variables_of(variables))
    except InputError as error:
        assert all(problem.path == SUITE and problem.line for problem in error.problems)
        problems = error.problems
    return "\n".join(map(str, problems))
