"""Where the imports of a Python file may lie."""

import ast
import posixpath
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from prompttest.core.errors import InputError
from prompttest.repo.files import Files, relative_to

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


class PythonImports:
    def __init__(self, files: Files, paths: list[str], entry: str) -> None:
        self._files = files
        listed = set(paths)
        top = PurePosixPath(entry).parent
        while top.name and f"{top}/__init__.py" in listed:
            top = top.parent
        # The folders that are always on the import path, and those that an editable install may add.
        self._roots = [str(top), ".", "src"]
        projects = [posixpath.dirname(path) for path in paths if posixpath.basename(path) in _PROJECT_FILES]
        self._project_roots = [folder for each in projects if each for folder in (each, f"{each}/src")]

    def of(self, path: str) -> Iterator[str]:
        if not path.endswith(".py"):
            return
        folders = PurePosixPath(path).parents
        # Importing a module runs the packages around it first.
        yield from (f"{folder}/__init__.py" for folder in folders if folder.name)
        nodes = list(_parse(self._files.bytes(path)))
        for script in _scripts_run(nodes):
            with suppress(InputError):
                script = relative_to(path, script)
                # A script imports the files beside it.
                self._roots.append(posixpath.dirname(script))
                yield script
        for level, module in _imported_modules(nodes):
            if level:
                roots = [str(folder) for folder in folders[level - 1 : level]]
            elif module.partition(".")[0] in sys.stdlib_module_names:
                roots = self._roots
            else:
                roots = [*self._roots, *self._project_roots]
            for root in roots:
                stem = PurePosixPath(root, *module.split("."))
                yield from (f"{stem}.py", str(stem / "__init__.py"))


def _scripts_run(nodes: list[ast.AST]) -> Iterator[str]:
    """Yields the paths that are written out in calls of `runpy.run_path`."""
    for node in nodes:
        match node:
            case ast.Call(ast.Name("run_path") | ast.Attribute(attr="run_path"), [argument, *_]):
                texts = [str(each.value) for each in ast.walk(argument) if isinstance(each, ast.Constant)]
                yield from (text for text in texts if text.endswith(".py"))


def _imported_modules(nodes: list[ast.AST]) -> Iterator[tuple[int, str]]:
    """Yields each module with its number of leading dots. `from a import b` may mean `a.b`."""
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield level, module or ""
                yield from ((level, f"{module or ''}.{alias.name}") for alias in names if alias.name != "*")
            case ast.Call(
                ast.Name("__import__" | "import_module") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(name)), *_],
            ) if all(part.isidentifier() for part in name.lstrip(".").split(".")):
                yield len(name) - len(name.lstrip(".")), name.lstrip(".")


def _parse(source: bytes) -> Iterator[ast.AST]:
    """Yields the file's nodes. In a file for a newer Python than ours, it parses each import alone."""
    tree = _try_parse(source)
    if tree:
        yield from ast.walk(tree)
        return
    lines = source.split(b"\n")
    for start, line in enumerate(lines):
        if line.lstrip().startswith((b"import ", b"from ")):
            ends = range(start + 1, min(start + 100, len(lines)) + 1)
            attempts = (_try_parse(b"\n".join(lines[start:end]).lstrip()) for end in ends)
            yield from ast.walk(next(filter(None, attempts), ast.Pass()))


def _try_parse(source: bytes) -> ast.AST | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
