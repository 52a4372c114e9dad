"""Says where a file or a constant has gone, when a change moved it and did not update the suite."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from prompttest.core.errors import InputError, Problem
from prompttest.gate.workspace import Workspace
from prompttest.prompts.formats.constants import constants_in, is_code
from prompttest.repo.files import Files, as_named_in
from prompttest.repo.trees import Tree
from prompttest.suite.loader import Loaded

# Of two files' words, the share that they must have in common. Git's own limit for a rename is the same.
MIN_LIKENESS = 0.5
_MISSING = re.compile(r'(?P<path>.+) (does not exist|has no constant "(?P<constant>.+)")')


def with_new_paths(loaded: Loaded, workspace: Workspace) -> Loaded:
    """Gives the suite with the new path in the remedy of each missing file that has moved."""
    if not loaded.problems or not workspace.base_tree:
        return loaded
    problems = tuple(_with_new_path(problem, workspace, workspace.base_tree) for problem in loaded.problems)
    return replace(loaded, problems=problems)


def _with_new_path(problem: Problem, workspace: Workspace, base: Tree) -> Problem:
    missing = _MISSING.fullmatch(problem.message)
    if not missing or missing["path"] not in workspace.changed or not problem.path:
        return problem
    if missing["constant"]:
        new_path = _file_with_constant(missing["constant"], missing["path"], workspace)
    else:
        likeness, path = max(_candidates(missing["path"], workspace, base), default=(0, ""))
        new_path = path if likeness >= MIN_LIKENESS else None
    if not new_path:
        return problem
    return replace(problem, help=f"it has moved; write its new path, {as_named_in(problem.path, new_path)}")


def _file_with_constant(name: str, old_path: str, workspace: Workspace) -> str | None:
    files = Files(workspace.head_tree)
    for path in sorted(filter(is_code, workspace.changed - {old_path})):
        with suppress(InputError):
            if name.rpartition(".")[2] in files.text(path) and name in constants_in(files, path):
                return path
    return None


def _candidates(old_path: str, workspace: Workspace, base: Tree) -> Iterator[tuple[float, str]]:
    """Yields each new file with its likeness. One of the same name counts however much it was edited."""
    with suppress(InputError):
        old_words = set(Files(base).bytes(old_path).split())
        for path in workspace.changed:
            with suppress(InputError):
                if not base.kind(path):
                    words = set(Files(workspace.head_tree).bytes(path).split())
                    likeness = len(words & old_words) / max(len(words | old_words), 1)
                    has_same_name = posixpath.basename(path) == posixpath.basename(old_path)
                    yield likeness + (MIN_LIKENESS if has_same_name else 0), path
