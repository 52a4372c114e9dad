"""Reads a suite's files, keeps it inside the repository, and remembers what it read."""

import codecs
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache

from prompttest.core.errors import InputError, input_error, suggest
from prompttest.repo.trees import Tree

MAX_LINKS = 40
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def is_glob(path: str) -> bool:
    return any(sign in path for sign in "*?[")


def matches(path: str, pattern: str) -> bool:
    """Whether a path fits a glob. `*` stays within one folder, and `**` crosses any number of them."""
    names, parts = path.split("/"), pattern.split("/")

    @cache
    def match(name: int, part: int) -> bool:
        if part == len(parts):
            return name == len(names)
        if parts[part] == "**":
            # At the end of a pattern, it stands for at least the file's name.
            first = name + 1 if part == len(parts) - 1 else name
            return any(match(skipped, part + 1) for skipped in range(first, len(names) + 1))
        return name < len(names) and fnmatchcase(names[name], parts[part]) and match(name + 1, part + 1)

    return match(0, 0)


def relative_to(origin: str, path: str) -> str:
    """The path from the root of `path`, which the file `origin` names."""
    path = path.strip().replace("\\", "/")
    joined = posixpath.normpath(posixpath.join(posixpath.dirname(origin), path))
    names = joined.lower().split("/")
    has_drive_letter = path[1:3] == ":/"
    if names[0] in ("", "..") or has_drive_letter or ".git" in names:
        raise input_error(
            f"{path} lies outside the repository's files", "use a relative path that stays inside"
        )
    if joined.count("/") > 100:
        raise input_error("the path is over 100 folders deep", "shorten it")
    return joined


def as_named_in(origin: str, path: str) -> str:
    """How the file `origin` would name `path`. Both run from the root."""
    return posixpath.relpath(f"/{path}", f"/{posixpath.dirname(origin)}")


@dataclass
class Reads:
    """All that could change a suite: also the links on the way, and files that were looked for in vain."""

    paths: set[str] = field(default_factory=set)
    patterns: set[str] = field(default_factory=set)
    # For code, which may read any file: whether a path is among those that it can reach.
    is_reachable: Callable[[str], bool] | None = None
    # What its checks in code read. A change of that runs the suite, but tests no prompt.
    of_checks: "Reads | None" = None

    def includes(self, path: str) -> bool:
        return path in self.paths or any(matches(path, pattern) for pattern in self.patterns)

    def touches(self, changed: set[str]) -> bool:
        if not self.paths.isdisjoint(changed):
            return True
        if self.of_checks and self.of_checks.touches(changed):
            return True
        if self.is_reachable and any(map(self.is_reachable, changed)):
            return True
        return bool(self.patterns) and any(self.includes(path) for path in changed)


class Files:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.reads = Reads()
        # The folders on the way to a suite's files are asked about again and again.
        self._kind = cache(tree.kind)

    def resolve(self, path: str) -> str:
        """Follows symbolic links, in folders too."""
        for _ in range(MAX_LINKS):
            names = path.split("/")
            for depth in range(1, len(names) + 1):
                step = "/".join(names[:depth])
                self.reads.paths.add(step)
                kind = self._kind(step)
                if kind == "submodule":
                    raise input_error(f"{path} is in a submodule", "keep the file in this repository")
                if kind == "link":
                    target = self.tree.read(step).decode(errors="replace")
                    path = relative_to(step, "/".join([target, *names[depth:]]))
                    break
            else:
                return path
        raise input_error(f"{path} is a loop of symbolic links", "point the link at a file")

    def exists(self, path: str) -> bool:
        return self._kind(self.resolve(path)) == "file"

    def bytes(self, path: str) -> bytes:
        if not self.exists(path):
            folder, name = posixpath.split(path)
            nearby = self.tree.starting_with(folder and f"{folder}/")[:1000]
            others = [other for other in nearby if other != path]
            remedy = "paths run from the suite's folder"
            namesakes = [other for other in self.tree.paths if posixpath.basename(other) == name]
            if len(namesakes) == 1 and namesakes != [path]:
                raise input_error(f"{path} does not exist", f"there is {namesakes[0]}; {remedy}")
            raise input_error(f"{path} does not exist", suggest(path, others, remedy))
        content = self.tree.read(self.resolve(path))
        if content.startswith(_LFS_POINTER):
            raise input_error(f"{path} is a Git LFS pointer", "commit the file itself, outside LFS")
        return content

    def text(self, path: str) -> str:
        """The file's text with Unix line ends, so that a Windows checkout gives the same ids."""
        return decode(self.bytes(path), path)

    def glob(self, pattern: str) -> list[str]:
        """The files that match, in order. A path that is no pattern stands for itself."""
        if not is_glob(pattern) or self.exists(pattern):
            return [pattern]
        names = pattern.split("/")
        fixed = next(index for index, name in enumerate(names) if is_glob(name))
        prefix = self.resolve("/".join(names[:fixed])) + "/" if fixed else ""
        pattern = prefix + "/".join(names[fixed:])
        self.reads.patterns.add(pattern)
        found = [
            path for path in self.tree.starting_with(prefix) if matches(path, pattern) and self.exists(path)
        ]
        if not found:
            raise input_error(f"no file matches {pattern}", "patterns run from the suite's folder")
        return found


def decode(content: bytes, path: str) -> str:
    """Reads UTF-8, or UTF-16 that starts with a byte-order mark, and gives it Unix line ends."""
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise _not_text(path, content.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise _not_text(path, text.count("\n", 0, text.index("\0")) + 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _not_text(path: str, line: int) -> InputError:
    remedy = 'save it as UTF-8; in Excel, choose File > Save As > "CSV UTF-8"'
    return input_error("the file is not UTF-8 text", remedy, path, line)
