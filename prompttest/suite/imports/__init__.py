"""Finds the repository's modules that a file of code imports, directly or through others. Runs none of it."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS
from prompttest.repo.files import Files


def hash_of(files: Files, path: str) -> str:
    """Hashes a file with Unix line ends, so that a Windows checkout gives the same ids."""
    return hashlib.sha256(files.bytes(path).replace(b"\r\n", b"\n")).hexdigest()


def imported_files(files: Files, entry: str) -> dict[str, str]:
    """Gives a hash of each file that `entry` imports, by its path. `entry` itself is left out."""
    imports_of = _finder_for(files, entry)
    hashes, waiting = {}, [entry]
    while waiting:
        path = waiting.pop()
        # What git ignores, or what is too large to read, cannot be watched.
        with suppress(InputError):
            if path not in hashes and files.exists(path):
                hashes[path] = hash_of(files, path)
                waiting += imports_of(path)
    hashes.pop(entry, None)
    return hashes


def _finder_for(files: Files, entry: str) -> Callable[[str], Iterable[str]]:
    """Gives a function that lists the paths where a file's imports may lie."""
    paths = files.tree.paths
    if entry.endswith(".py"):
        from prompttest.suite.imports.python import PythonImports

        return PythonImports(files, paths, entry).of
    if entry.endswith(JAVASCRIPT_ENDINGS):
        from prompttest.suite.imports.javascript import JavaScriptImports

        return JavaScriptImports(files, paths).of
    return lambda path: ()
