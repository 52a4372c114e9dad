"""The files that one version of the user's code runs from, and how a copy is kept from the checkout's."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_HOME = r"~|\$HOME|\$\{HOME\}"
# Not in the middle of a relative path, nor at the host of a URL.
_BEFORE_PATH = r"(?<![\w.}])(?<!:/)"
# A path may be one of a list, or stand among options. A space within it is followed by a word.
_REST_OF_PATH = r"""(?:[^\s:;,="')}\]]| \w)*"""
_NOT_DATA = {"__pycache__", ".DS_Store", "node_modules", ".venv"}


@dataclass(frozen=True)
class CodeFiles:
    """The checkout itself, or a copy of a commit. The sets hold paths from the root."""

    root: Path
    checkout: Path
    # The copy's own files, without the installed dependencies that it links to.
    own: frozenset[str] = frozenset()
    # The files that the change touches, where the checkout has another version's.
    differing: frozenset[str] = frozenset()

    def redirect(self, text: str) -> str:
        """Makes the absolute paths in a setting lead to the copy, where they name the repository's files."""
        start = rf"{re.escape(str(self.checkout))}|(?:{_HOME})?/(?!/)"
        return re.sub(f"{_BEFORE_PATH}(?:{start}){_REST_OF_PATH}", lambda path: self._in_copy(path[0]), text)

    def redirect_file(self, file: Path) -> None:
        """Redirects the paths in one of the copy's `.env` files."""
        text = os.fsdecode(file.read_bytes())
        redirected = self.redirect(text)
        if redirected != text:
            # It may be a link to the user's own file.
            file.unlink()
            file.write_bytes(os.fsencode(redirected))

    def in_checkout(self, opened: Iterable[str]) -> set[str]:
        """Picks the checkout's files from those that a copy opened by their full path."""
        paths = [path for path in map(Path, opened) if path.is_relative_to(self.checkout)]
        return {path.relative_to(self.checkout).as_posix() for path in paths}

    def _in_copy(self, written: str) -> str:
        path = Path(re.sub(f"^(?:{_HOME})", lambda _: os.path.expanduser("~"), written))  # noqa: PTH111
        # Links are followed only as far as the checkout, since the change may edit those inside it.
        for folder in (*reversed(path.parents), path):
            if not os.path.lexists(folder):
                break
            real = Path(os.path.realpath(folder))
            if real.is_relative_to(self.checkout):
                inside = os.path.relpath(real / path.relative_to(folder), self.checkout)
                if self._belongs_in_copy(Path(inside)):
                    return f"{self.root / inside}{'/' if written.endswith('/') else ''}"
                break
        return written

    def _belongs_in_copy(self, path: Path) -> bool:
        # A pattern, or a file that is yet to be written, goes with its folder.
        while not os.path.lexists(self.checkout / path) and not os.path.lexists(self.root / path):
            path = path.parent
        if _has_any(path, self.differing):
            return True
        return _has_any(path, self.own) and not self._lacks_data_in(path)

    def _lacks_data_in(self, path: Path) -> bool:
        """Whether the checkout has more in this folder than the copy, such as an index that git ignores."""
        for folder, folders, files in os.walk(self.checkout / path):
            folders[:] = set(folders) - _NOT_DATA
            copied = self.root / Path(folder).relative_to(self.checkout)
            if not all(os.path.lexists(copied / name) for name in {*folders, *files} - _NOT_DATA):
                return True
        return False


def _has_any(path: Path, files: Iterable[str]) -> bool:
    """Whether the path is one of the files, or a folder above one."""
    prefix = "".join(f"{name}/" for name in path.parts)
    return any(f"{file}/".startswith(prefix) for file in files)
