"""Reads `prompts`: the globs of the files that some suite must read."""

import posixpath
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import takewhile

from prompttest.core.errors import input_error
from prompttest.gate.workspace import Workspace
from prompttest.repo.files import is_glob

# Takes `promts` for a slip of `prompts`, but not `prompttest`.
MIN_LIKENESS = 0.85


def read_globs(written: Sequence[str], workspace: Workspace) -> list[str]:
    """Gives globs that run from the root. A folder stands for all the files in it.

    Raises InputError for a slip, which would leave the prompts unguarded. Other folders may be yet to come.
    """
    globs = []
    # An empty entry, as from a variable that is not set, would stand for the whole repository.
    for each in filter(str.strip, written):
        glob = posixpath.normpath(each.replace("\\", "/")).lstrip("/")
        fixed_part = "/".join(takewhile(lambda name: not is_glob(name), glob.split("/")))
        if fixed_part not in ("", ".") and not _exists(fixed_part, workspace):
            meant = _folder_like(fixed_part, workspace.head_tree.paths)
            if meant:
                raise input_error(
                    f'prompts names "{each}", but the repository has no {fixed_part}',
                    f"did you mean {meant}? Paths run from the repository's root",
                )
        globs.append(glob)
        if not is_glob(posixpath.basename(glob)) or each.endswith("/"):
            globs.append(posixpath.normpath(f"{glob}/**"))
    # Brackets may be part of a name, as in Next.js's app/[locale].
    return globs + [glob.replace("[", "[[]") for glob in globs if "[" in glob]


def _exists(path: str, workspace: Workspace) -> bool:
    """At the head, or until this change."""
    paths = [*workspace.head_tree.starting_with(path), *workspace.changed]
    return any(other == path or other.startswith(f"{path}/") for other in paths)


def _folder_like(missing: str, paths: list[str]) -> str | None:
    """A folder that is spelled nearly like it, or has its name deeper down."""
    folders = {}
    for folder in sorted(set(map(posixpath.dirname, paths))):
        while folder and folder.lower() not in folders:
            folders[folder.lower()] = folder
            folder = posixpath.dirname(folder)
    alike = get_close_matches(missing.lower(), folders, n=1, cutoff=MIN_LIKENESS)
    alike += [folder for folder in folders if folder.endswith(f"/{missing.lower()}")]
    return folders[alike[0]] if alike else None
