"""Keeps a copy from importing the checkout's code, as an editable install would have it do.

Every Python that starts in the copy runs this file first. It must work on Python 3.9.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

CHECKOUT, COPY = Path(os.environ["PROMPTTEST_CHECKOUT"]), Path(os.environ["PROMPTTEST_COPY"])
ALL_COPIES = COPY.parents[1]
HERE = Path(__file__).parent
INTERPRETER = (Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve())


def in_copy(location: str) -> str:
    """Gives this copy's path for code in the checkout or in another copy, and any other path as it is."""
    if "site-packages" in location or not location:
        return location
    path = Path(location).resolve()
    for folder in (COPY, HERE, *INTERPRETER):
        if path.is_relative_to(folder) and not CHECKOUT.is_relative_to(folder):
            return location
    if path.is_relative_to(ALL_COPIES):
        return str(COPY.joinpath(*path.relative_to(ALL_COPIES).parts[2:]))
    if path.is_relative_to(CHECKOUT):
        return str(COPY / path.relative_to(CHECKOUT))
    return location


class CopyFinder:
    """Asks the other finders, and points what they find at the copy."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if isinstance(finder, CopyFinder) or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec:
                return self._moved(spec)
        return None

    def _moved(self, spec: ModuleSpec) -> ModuleSpec | None:
        if spec.name.partition(".")[0] == "prompttest":
            return spec
        if not spec.has_location or not spec.origin:
            folders = list(spec.submodule_search_locations or ())
            if folders != list(map(in_copy, folders)):
                spec.submodule_search_locations = list(map(in_copy, folders))
            return spec
        origin = in_copy(spec.origin)
        if origin == spec.origin:
            return spec
        if not Path(origin).exists():
            raise ModuleNotFoundError(f"No module named {spec.name!r} in this version", name=spec.name)
        return spec_from_file_location(spec.name, origin)


def note_opened_files() -> None:
    """Tells the guard in leaks.py of each file outside the copy that has a changed file's name.

    A check's process also lists all that it reads inside the copy, in the file that PROMPTTEST_READS names.
    """
    names = set(json.loads((COPY.parent / ".names").read_text()))
    reads = os.environ.get("PROMPTTEST_READS")

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            # A module that comes from its bytecode is never opened.
            file = getattr(arguments[0], "co_filename", "")
        elif event == "sqlite3.connect" or (event == "open" and not arguments[2] & os.O_WRONLY):
            file = arguments[0]
        else:
            return
        with suppress(TypeError, ValueError, OSError):
            is_named = os.fsdecode(file).rpartition("/")[2] in names
            if is_named or reads:
                path = Path(os.fsdecode(file)).resolve()
                if path.is_relative_to(COPY):
                    if reads:
                        append(Path(reads), path.relative_to(COPY))
                elif is_named:
                    append(COPY.parent / ".opened", path)

    sys.addaudithook(on_event)


def append(log: Path, path: Path) -> None:
    with log.open("ab") as file:
        file.write(bytes(path) + b"\n")


def run_the_shadowed_file() -> None:
    others = [folder for folder in sys.path if Path(folder) != HERE]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.path[:] = map(in_copy, sys.path)
    sys.meta_path.insert(0, CopyFinder())
    note_opened_files()
    run_the_shadowed_file()
