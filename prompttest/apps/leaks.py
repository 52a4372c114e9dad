"""Keeps a copy from the checkout's files: full paths in settings lead to it, and a guard sees the rest."""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from prompttest.core.errors import InputError
from prompttest.models.calls import CodeError
from prompttest.repo.trees import Tree

# What every Python and every node in a copy runs first.
SITE = Path(__file__).with_name("hosts") / "site"
PYTHON_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
MAX_WORDS_IN_PATH = 20
_HOME = r"~|\$HOME|\$\{HOME\}"
# Not in the middle of a relative path, nor at the host of a URL.
_BEFORE_PATH = r"(?<![\w.}])(?<!:/)"
# A path may be one of a list, or stand among options. A space within it is followed by a word.
_REST_OF_PATH = r"""(?:[^\s:;,="')}\]]| \w)*"""
_NOT_DATA = {".git", "__pycache__", ".DS_Store", "node_modules", ".venv"}


@dataclass(frozen=True)
class Redirection:
    """Decides which of the checkout's full paths lead to a copy, in the same way for both versions."""

    checkout: Path
    # The files of either version, sorted.
    paths: list[str]
    # Those that the change edits or deletes. A stray new file is not worth the loss of the data beside it.
    edited: Set[str]
    # Then each copy makes its own data.
    has_setup: bool

    def in_command(self, line: str, root: Path) -> str:
        return self.in_setting(line.replace(f"{self.checkout}/", f"{root}/"), root)

    def in_setting(self, text: str, root: Path) -> str:
        """Rewrites the value of a variable, or a `.env` file."""

        def redirected(match: re.Match[str]) -> str:
            # A space may end the path or be part of it, so it is the longest beginning that exists.
            words = match[0].split(" ")[:MAX_WORDS_IN_PATH]
            beginnings = [" ".join(words[:count]) for count in range(len(words), 0, -1)]
            written = next((each for each in beginnings if os.path.lexists(_expanded(each))), match[0])
            return self._in_copy(written, root) + match[0].removeprefix(written)

        start = rf"{re.escape(str(self.checkout))}|(?:{_HOME})?/(?!/)"
        return re.sub(f"{_BEFORE_PATH}(?:{start}){_REST_OF_PATH}", redirected, text)

    def _in_copy(self, written: str, root: Path) -> str:
        path = _expanded(written)
        # Links are followed only as far as the checkout, since the change may edit those inside it.
        for folder in (*reversed(path.parents), path):
            if not os.path.lexists(folder):
                break
            real = Path(os.path.realpath(folder))
            if real.is_relative_to(self.checkout):
                inside = Path(os.path.relpath(real / path.relative_to(folder), self.checkout))
                if ".." not in inside.parts and self._belongs_in_copy(inside):
                    return f"{root / inside}{'/' if written.endswith('/') else ''}"
                break
        return written

    def _belongs_in_copy(self, path: Path) -> bool:
        if "node_modules" in path.parts:
            return True
        if any(self._is_environment(folder) for folder in (path, *path.parents)):
            return False
        if self.has_setup:
            return True
        # A pattern, or a file that is yet to be written, goes with its folder.
        while not os.path.lexists(self.checkout / path) and not self._has_files_in(path):
            path = path.parent
        if any(f"{file}/".startswith(_prefix(path)) for file in self.edited):
            return True
        return self._has_files_in(path) and not self._has_ignored_data_in(path)

    def _is_environment(self, folder: Path) -> bool:
        return any(os.path.lexists(self.checkout / folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))

    def _has_files_in(self, path: Path) -> bool:
        """Whether it is a file of either version, or a folder above one."""
        prefix = _prefix(path)
        exact, below = bisect_left(self.paths, prefix[:-1]), bisect_left(self.paths, prefix)
        return prefix[:-1] in self.paths[exact : exact + 1] or any(
            file.startswith(prefix) for file in self.paths[below : below + 1]
        )

    def _has_ignored_data_in(self, path: Path) -> bool:
        for folder, folders, files in os.walk(self.checkout / path):
            folders[:] = set(folders) - _NOT_DATA
            inside = Path(folder).relative_to(self.checkout)
            if not all(self._has_files_in(inside / name) for name in {*folders, *files} - _NOT_DATA):
                return True
        return False


def _prefix(path: Path) -> str:
    return "".join(f"{name}/" for name in path.parts)


def _expanded(written: str) -> Path:
    return Path(re.sub(f"^(?:{_HOME})", lambda _: os.path.expanduser("~"), written))  # noqa: PTH111


class Guard:
    """Sees a copy use a changed file in another version's form.

    The scripts in hosts/site/ read the changed files' names from `.names`, beside the copy. They list each
    file of such a name that is opened outside the copy in `.opened`.
    """

    def __init__(
        self, root: Path, checkout: Path, tree: Tree, changed: Set[str], differing: Set[str]
    ) -> None:
        """`differing` are the changed files of which the checkout has another form than `tree`."""
        self._checkout, self._tree, self._changed, self._differing = checkout, tree, changed, differing
        self._opened = root.parent / ".opened"
        self._opened.touch()
        (root.parent / ".names").write_text(json.dumps(sorted({path.rpartition("/")[2] for path in changed})))
        self._bytes_read = 0
        self._harmless: set[bytes] = set()
        self._reason: str | None = None

    def check(self) -> None:
        """Raises CodeError from the first such use on."""
        with self._opened.open("rb") as log:
            log.seek(self._bytes_read)
            lines = log.read().split(b"\n")[:-1]
        for line in lines:
            self._bytes_read += len(line) + 1
            if not self._reason and line not in self._harmless:
                self._reason = self._objection(Path(os.fsdecode(line)))
                self._harmless.add(line)
        if self._reason:
            raise CodeError(self._reason, permanent=True)

    def _objection(self, file: Path) -> str | None:
        if file.is_relative_to(self._checkout):
            path = file.relative_to(self._checkout).as_posix()
            if path in self._differing:
                return f"it opens {path} in the working tree; find that file by a relative path"
        for path in self._changed:
            is_install = path.endswith(file.name) and str(file).endswith(tuple(self._installed_as(path)))
            if is_install and not self._is_own(path, file):
                return (
                    f"it uses an installed copy of {path}, which is not this version's; "
                    "install that package as editable (pip install -e), or into a .venv in setup"
                )
        return None

    def _installed_as(self, path: str) -> Iterator[str]:
        """Gives the ends of the paths at which a plain install of its project would put the file."""
        file = PurePosixPath(path)
        for project in file.parents:
            inside = file.relative_to(project)
            if any(str(project / name) in self._tree.content_ids for name in PYTHON_PROJECT_FILES):
                is_below = inside.parts[0] in ("src", "lib", "python")
                yield f"-packages/{'/'.join(inside.parts[is_below:])}"
            if str(project / "package.json") in self._tree.content_ids:
                with suppress(InputError, ValueError, LookupError, TypeError):
                    name = json.loads(self._tree.read(str(project / "package.json")))["name"]
                    yield f"/node_modules/{name}/{inside}"

    def _is_own(self, path: str, file: Path) -> bool:
        try:
            return path in self._tree.content_ids and self._tree.read(path) == file.read_bytes()
        except (InputError, OSError):
            return False
