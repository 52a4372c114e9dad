"""Reads `file:name`, by which a suite names a function of the user's own, and finds a check's files."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import PurePosixPath

from prompttest.checks.check import CheckCode
from prompttest.core.errors import InputError, input_error, suggest
from prompttest.core.nodes import Node, Text, as_list, as_text, errors_at
from prompttest.core.text import some
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS
from prompttest.prompts.formats.constants import is_code
from prompttest.prompts.mentions import imported_files
from prompttest.prompts.prompt import Prompt
from prompttest.repo.files import Files, as_named_in, relative_to
from prompttest.suite.application import Application

_ENDINGS = {"python": (".py",), "javascript": JAVASCRIPT_ENDINGS}
_EXAMPLES = {"python": "checks.py:is_polite", "javascript": "app.mjs:answer"}
# With one of these, a JavaScript file can export a name that it does not spell out.
_UNNAMED_EXPORTS = re.compile(r"module\.exports\b|export\s*\*")
# What Python, Node and tsx read to load modules: settings, bytecode and libraries.
_READ_BY_RUNTIME = re.compile(
    r"(^|/)(package|[jt]sconfig[^/]*)\.json$|(^|/)(node_modules|site-packages|__pycache__)/|\.egg-info/"
)


@dataclass(frozen=True)
class Function:
    # From the repository's root.
    path: str
    name: str
    source: str

    @property
    def reference(self) -> str:
        return f"{self.path}:{self.name}"


def read_function(files: Files, suite_path: str, reference: Text, language: str) -> Function:
    """`language` is "python" or "javascript". Raises InputError."""
    with errors_at(reference):
        written, _, name = reference.strip().rpartition(":")
        if not written.endswith(_ENDINGS[language]) or not name.replace("$", "_").isidentifier():
            raise input_error(
                f'"{reference}" does not name a function', f"write it as in {_EXAMPLES[language]}"
            )
        path = relative_to(suite_path, written)
        source = files.text(path)
        is_named = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", source)
        if not is_named and not (language == "javascript" and _UNNAMED_EXPORTS.search(source)):
            defined = re.findall(r"\b(?:def|function|const) (\w+)", source)
            raise input_error(f'{path} has no "{name}"', suggest(name, defined, "define it"))
        return Function(path, name, source)


def listed_files(files: Files, suite_path: str, written: Node) -> list[str]:
    """Gives the files that one entry of `depends_on` names. Raises InputError."""
    pattern = relative_to(suite_path, as_text(written, "depends_on"))
    if str(written).endswith("/"):
        pattern = posixpath.normpath(f"{pattern}/**")
    return files.glob(pattern)


class CodeReader:
    """Reads one suite's checks in code. A check is its file, the modules that it imports, and `depends_on`.

    It may read no other file of the repository, or an edit of that file would go unseen. Such files are still
    in its copy, since a check that looks for its lists with a glob would pass everything without them.
    What it shares with the prompt or the application is under test, and so no part of the check.
    """

    def __init__(
        self,
        files: Files,
        suite_path: str,
        prompt: Prompt | None = None,
        application: Application | None = None,
        depends_on: Sequence[str] = (),
    ) -> None:
        """`depends_on` is the suite's. It names an endpoint's files, or else those of all its checks."""
        self._suite_files, self._suite_path, self._application = files, suite_path, application
        self._files = Files(files.tree)
        files.reads.of_checks = self._files.reads
        self._prompt_files = frozenset(prompt.paths if prompt else ())
        self._depends_on = depends_on
        self._listed_for_all = () if application else depends_on
        self._imports_of = cache(partial(_with_imports, self._files))
        self._named_by = cache(partial(imported_files, self._files))
        self._content_of = cache(self._content)

    def read(self, reference: Text, language: str, depends_on: Node | None) -> CheckCode:
        """Raises InputError."""
        function = read_function(self._suite_files, self._suite_path, reference, language)
        entry = self._files.resolve(function.path)
        listed = {self._files.resolve(path) for path in (*self._listed_for_all, *self._listed(depends_on))}
        modules = self._imports_of(entry).union(*map(self._imports_of, filter(is_code, listed)))
        shared = self._under_test(entry, modules)
        watched = self._prompt_files | {self._suite_path, entry}
        # A package's `__init__.py` runs too, but may hold a version or import the whole product.
        named = set().union(*map(self._named_by, [entry, *filter(is_code, listed)]))
        own = frozenset((named - shared) | listed) - watched
        # The application's modules read its data, which nobody has to list.
        runs_application = bool(shared - self._prompt_files)

        def objection(read: list[str]) -> str | None:
            unlisted = set(read) - modules - listed - watched
            if self._application and runs_application:
                unlisted = {path for path in unlisted if not self._application.watches(path)}
            return self._objection(function, unlisted)

        return CheckCode(function.reference, function.source, own, self._content_of, objection)

    def _listed(self, depends_on: Node | None) -> list[str]:
        paths = []
        for node in as_list(depends_on):
            with errors_at(node):
                for path in listed_files(self._files, self._suite_path, node):
                    if not self._files.exists(path):
                        # For its error. A file that exists is not read, so it may be large, or in LFS.
                        self._files.bytes(path)
                    paths.append(path)
        return paths

    def _content(self, path: str) -> str:
        with suppress(InputError):
            if is_code(path):
                return self._files.text(path)
        return self._files.tree.content_ids.get(path, "")

    def _under_test(self, entry: str, modules: frozenset[str]) -> frozenset[str]:
        """Gives those of a check's modules that belong to the prompt or the application."""
        tested = set().union(*map(self._imports_of, modules & self._prompt_files))
        if self._application and self._application.is_endpoint:
            # A list that has the check itself does not tell the service from its tests.
            if entry not in self._application.depends_on:
                tested.update(self._application.depends_on)
        else:
            tested |= self._application_modules
        return modules & tested

    @cached_property
    def _application_modules(self) -> frozenset[str]:
        """The files of code that the application's `name` has, with all that they import."""
        application, files = self._application, Files(self._files.tree)
        if not application:
            return frozenset()
        entries = [application.name.rpartition(":")[0]]
        if application.provider == "command":
            entries = []
            for word in filter(is_code, shlex.split(application.name)):
                with suppress(InputError):
                    entries.append(relative_to(self._suite_path, word))
        return frozenset().union(*(_with_imports(files, entry) for entry in entries))

    def _objection(self, function: Function, unlisted: Iterable[str]) -> str | None:
        # Not what git ignores, such as libraries and what `setup` made.
        tracked = self._files.tree.content_ids
        paths = sorted(path for path in unlisted if path in tracked and not _READ_BY_RUNTIME.search(path))
        # The suite's own files, such as its datasets, are compared already.
        suite_reads = self._suite_files.reads.paths.difference(self._depends_on)
        paths = [path for path in paths if path not in suite_reads]
        if not paths:
            return None
        remedy = (
            f"add depends_on: [{some([as_named_in(self._suite_path, path) for path in paths])}] to the check"
        )
        return f"{function.reference} reads files whose edits the gate would miss; {remedy}"


def _with_imports(files: Files, entry: str) -> frozenset[str]:
    """Gives a file of code with all that it imports, and the `__init__.py` of each package on the way."""
    found: set[str] = set()
    waiting = [entry]
    while waiting:
        path = waiting.pop()
        if path in found:
            continue
        modules = imported_files(files, path) - found
        found |= modules
        folders = {
            folder for each in modules if each.endswith(".py") for folder in PurePosixPath(each).parents
        }
        for package in (str(folder / "__init__.py") for folder in folders):
            with suppress(InputError):
                if files.exists(package):
                    waiting.append(files.resolve(package))
    return frozenset(found)
