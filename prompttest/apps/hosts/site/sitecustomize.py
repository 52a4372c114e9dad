"""Keeps a copy of a commit from importing the checkout's code, as an editable install would have it do.

Every Python that starts in the copy runs this file first. It must work on Python 3.9.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

CHECKOUT, COPY = Path(os.environ["PROMPTTEST_CHECKOUT"]), Path(os.environ["PROMPTTEST_COPY"])
HERE = Path(__file__).parent


def in_copy(location: str) -> str:
    """Gives the copy's own path for one in the checkout's code, and any other path as it is."""
    path = Path(location).resolve()
    if not path.is_relative_to(CHECKOUT) or "site-packages" in path.parts:
        return location
    for folder in (COPY, HERE, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()):
        if path.is_relative_to(folder) and not CHECKOUT.is_relative_to(folder):
            return location
    return str(COPY / path.relative_to(CHECKOUT))


class CopyFinder:
    """Asks the other finders, and points what they find at the copy."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if isinstance(finder, CopyFinder) or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec:
                return self._moved(spec, is_installed=finder is not PathFinder)
        return None

    def _moved(self, spec: ModuleSpec, is_installed: bool) -> ModuleSpec | None:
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
        if is_installed and Path(origin).exists():
            return spec_from_file_location(spec.name, origin)
        # Not an ImportError, which the application might catch and go on.
        raise SystemExit(f"it imports {spec.name} from the working tree")


def run_the_shadowed_file() -> None:
    others = [folder for folder in sys.path if Path(folder) != HERE]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.path[:] = map(in_copy, sys.path)
    sys.meta_path.insert(0, CopyFinder())
    run_the_shadowed_file()
