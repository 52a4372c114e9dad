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
MAX_WORDS_IN_PATH = 20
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
        return re.sub(f"{_BEFORE_PATH}(?:{start}){_REST_OF_PATH}", self._redirect_match, text)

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

    def _redirect_match(self, match: re.Match[str]) -> str:
        """A space may end the path or be part of it, so it is the longest beginning that exists."""
        words = match[0].split(" ")
        beginnings = (" ".join(words[:count]) for count in range(min(len(words), MAX_WORDS_IN_PATH), 0, -1))
        written = next((each for each in beginnings if os.path.lexists(_expanded(each))), match[0])
        return self._in_copy(written) + match[0].removeprefix(written)

    def _in_copy(self, written: str) -> str:
        path = _expanded(written)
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
        if _has_any(path, self.differing & self.own):
            return True
        # A file that is only new, such as a stray note, is not worth the loss of the data beside it.
        return _has_any(path, self.own | self.differing) and not self._lacks_data_in(path)

    def _lacks_data_in(self, path: Path) -> bool:
        """Whether the checkout has more in this folder than the copy, such as an index that git ignores."""
        for folder, folders, files in os.walk(self.checkout / path):
            folders[:] = set(folders) - _NOT_DATA
            inside = Path(folder).relative_to(self.checkout)
            for name in {*folders, *files} - _NOT_DATA:
                if not os.path.lexists(self.root / inside / name) and not _has_any(
                    inside / name, self.differing
                ):
                    return True
        return False


def _expanded(written: str) -> Path:
    return Path(re.sub(f"^(?:{_HOME})", lambda _: os.path.expanduser("~"), written))  # noqa: PTH111


def _has_any(path: Path, files: Iterable[str]) -> bool:
    """Whether the path is one of the files, or a folder above one."""
    prefix = "".join(f"{name}/" for name in path.parts)
    return any(f"{file}/".startswith(prefix) for file in files)
