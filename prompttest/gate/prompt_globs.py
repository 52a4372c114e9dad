"""Reads `prompts`: the globs of the files that some suite must read."""

import posixpath
from collections.abc import Sequence
from itertools import takewhile

from prompttest.core.errors import input_error
from prompttest.gate.workspace import Workspace
from prompttest.repo.files import is_glob


def read_globs(written: Sequence[str], workspace: Workspace) -> list[str]:
    """Gives globs that run from the root. A folder stands for all the files in it.

    Raises InputError for a folder or file that is not there, since a slip would leave the prompts unguarded.
    """
    globs = []
    for each in written:
        glob = posixpath.normpath(each.replace("\\", "/")).lstrip("/")
        fixed_part = "/".join(takewhile(lambda name: not is_glob(name), glob.split("/")))
        if fixed_part not in ("", ".") and not _exists(fixed_part, workspace):
            raise input_error(
                f'prompts names "{each}", but the repository has no {fixed_part}',
                "write the path from the repository's root, or remove it",
            )
        globs.append(glob)
        if glob == fixed_part or each.endswith("/"):
            globs.append(posixpath.normpath(f"{glob}/**"))
    return globs


def _exists(path: str, workspace: Workspace) -> bool:
    """At the head, or until this change."""
    paths = [*workspace.head_tree.starting_with(path), *workspace.changed]
    return any(other == path or other.startswith(f"{path}/") for other in paths)
