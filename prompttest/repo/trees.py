"""One version of the repository's files: a commit, or the working tree."""

import io
import os
import stat
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from bisect import bisect_left
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import IO, Literal, cast

from prompttest.core import limits
from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.repo.git import Repository, Running

EntryKind = Literal["file", "link", "submodule"]


def too_large(path: str) -> InputError:
    return input_error(f"{path} is over {limits.FILE_BYTES // 10**6} MB", "split it into several files")


class Tree(ABC):
    """Paths run from the root, with forward slashes."""

    @property
    @abstractmethod
    def paths(self) -> list[str]:
        """Sorted."""

    @abstractmethod
    def kind(self, path: str) -> EntryKind | None:
        """None for a directory, and for what does not exist."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """A file's content, or a link's target."""

    @cached_property
    def content_ids(self) -> dict[str, str]:
        """By path, an id that changes with the file. Only git has them: elsewhere they are empty."""
        return dict.fromkeys(self.paths, "")

    def starting_with(self, prefix: str) -> list[str]:
        paths = self.paths
        later = (paths[index] for index in range(bisect_left(paths, prefix), len(paths)))
        return list(takewhile(lambda path: path.startswith(prefix), later))

    def start_listing(self) -> None:  # noqa: B027
        """Sets git to work on `paths` in the background, where the tree needs git for them."""

    def close(self) -> None:  # noqa: B027
        """Frees what the tree holds, if anything."""


class DiskTree(Tree):
    """Any directory, with or without git: a deployed application has none."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def paths(self) -> list[str]:
        found = []
        for folder, folders, files in os.walk(self._root):
            folders[:] = [name for name in folders if not self._is_foreign(Path(folder, name))]
            prefix = Path(folder).relative_to(self._root).as_posix()
            found += [name if prefix == "." else f"{prefix}/{name}" for name in files]
        return sorted(found)

    @staticmethod
    def _is_foreign(folder: Path) -> bool:
        return folder.name in (".git", "node_modules", "__pycache__") or (folder / "pyvenv.cfg").exists()

    def _file(self, path: str) -> str:
        """Text, since building a Path takes longer than asking the system about the file."""
        # Git and suites write paths in UTF-8, whatever the locale takes file names to be.
        return f"{self._root}/{os.fsdecode(path.encode())}"

    def kind(self, path: str) -> EntryKind | None:
        try:
            mode = os.lstat(self._file(path)).st_mode
        except (OSError, ValueError):
            return None
        if stat.S_ISDIR(mode):
            return "submodule" if os.access(self._file(f"{path}/.git"), os.F_OK) else None
        return "link" if stat.S_ISLNK(mode) else "file" if stat.S_ISREG(mode) else None

    def read(self, path: str) -> bytes:
        file = self._file(path)
        try:
            status = os.lstat(file)
            if stat.S_ISLNK(status.st_mode):
                return Path(file).readlink().as_posix().encode()
            if status.st_size > limits.FILE_BYTES:
                raise too_large(path)
            with io.FileIO(file) as opened:
                return opened.read()
        except OSError as error:
            raise input_error(f"cannot read {path}: {error.strerror}", "check its permissions") from None


class WorkingTree(DiskTree):
    """What git tracks, and the new files that it does not ignore."""

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository.root)
        self._repository = repository
        self._git: Running | None = None

    def start_listing(self) -> None:
        if not self._git:
            options = ("-z", "-t", "--cached", "--others", "--exclude-standard")
            self._git = self._repository.run_in_background("ls-files", *options)

    @cached_property
    def _listing(self) -> list[str]:
        """Each entry is a letter for the file's state, a space and its path."""
        self.start_listing()
        assert self._git
        return self._git.output().split("\0")[:-1]

    @cached_property
    def paths(self) -> list[str]:
        # A file in conflict is listed several times. A dict keeps git's order, which is quick to sort.
        return sorted(dict.fromkeys([entry[2:] for entry in self._listing]))

    @cached_property
    def _not_checked_out(self) -> set[str]:
        return {entry[2:] for entry in self._listing if entry[0] == "S"}

    @property
    def untracked(self) -> set[str]:
        return {entry[2:] for entry in self._listing if entry[0] == "?"}

    def kind(self, path: str) -> EntryKind | None:
        kind = super().kind(path)
        if kind is None and path in self._not_checked_out:
            raise input_error(f"{path} is outside the sparse checkout", "check it out, or use --head HEAD")
        if kind is None and "\ufffd" in path and self._is_listed(path):
            raise input_error(f"the name of {path} is not UTF-8", "rename the file")
        if kind == "file" and not self._is_listed(path):
            # An ignored file, such as .env, must not reach a model; nor would the action find it.
            raise input_error(
                f"{path} is ignored by git, or spelled in another letter case",
                "commit it, under this very name",
            )
        return kind

    @cached_property
    def content_ids(self) -> dict[str, str]:
        rows = self._repository.run("ls-files", "-z", "--stage").split("\0")[:-1]
        ids = {path: about.split()[1] for about, _, path in (row.partition("\t") for row in rows)}
        edited = self._repository.run("ls-files", "-z", "--modified").split("\0")[:-1]
        for path in (*edited, *self.untracked):
            try:
                status = os.lstat(self._file(path))
            except OSError:
                ids.pop(path, None)
            else:
                # A file that is not committed is never the same as a commit's, so this can stand in for it.
                ids[path] = f"{status.st_size} {status.st_mtime_ns}"
        return ids

    @cached_property
    def _unmerged(self) -> set[str]:
        return {entry[2:] for entry in self._listing if entry[0] == "M"}

    def read(self, path: str) -> bytes:
        content = super().read(path)
        marker = content.find(b"<<<<<<< ")
        # Only git knows whether it is a conflict: a prompt or a case may well quote one.
        if marker >= 0 and path in self._unmerged:
            line = content.count(b"\n", 0, marker) + 1
            raise input_error("the file has an unresolved merge conflict", "resolve it first", path, line)
        return content

    def _is_listed(self, path: str) -> bool:
        index = bisect_left(self.paths, path)
        return self.paths[index : index + 1] == [path]

    def close(self) -> None:
        if self._git:
            self._git.wait()


class CommitTree(Tree):
    """Read from git's objects, so nothing in the checkout can stand in for them."""

    def __init__(self, repository: Repository, sha: str) -> None:
        self._repository, self._sha = repository, sha
        self._lock = threading.Lock()

    @cached_property
    def _entries(self) -> dict[str, str]:
        rows = self._repository.run("ls-tree", "-r", "-z", "--full-tree", self._sha).split("\0")[:-1]
        return {path: about for about, _, path in (row.partition("\t") for row in rows)}

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self._entries)

    @cached_property
    def content_ids(self) -> dict[str, str]:
        return {path: about.split()[2] for path, about in self._entries.items()}

    @cached_property
    def _reader(self) -> "subprocess.Popen[bytes]":
        return self._repository.start("cat-file", "--batch")

    def kind(self, path: str) -> EntryKind | None:
        if not (about := self._entries.get(path)):
            return None
        return "link" if about.startswith("120") else "submodule" if about.startswith("160") else "file"

    def read(self, path: str) -> bytes:
        with self._lock:
            questions, answers = cast(IO[bytes], self._reader.stdin), cast(IO[bytes], self._reader.stdout)
            questions.write(f"{self._entries[path].split()[2]}\n".encode())
            questions.flush()
            header = answers.readline().split()
            if len(header) == 3 and int(header[2]) <= limits.FILE_BYTES:
                return answers.read(int(header[2]) + 1)[:-1]
            self._stop_reader()
        if len(header) == 3:
            raise too_large(path)
        # Not an InputError: a base that we failed to fetch must not pass for a broken suite.
        raise ServiceError(f"git does not have {path} at {self._sha[:12]}; clone without a filter")

    def write_files(self, paths: list[str], folder: Path) -> None:
        """Writes these files as a checkout would, with git's filters."""
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            env = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
            self._repository.run("read-tree", self._sha, env=env)
            git = self._repository.start("checkout-index", "-z", "--stdin", f"--prefix={folder}/", env=env)
            _, complaint = git.communicate("\0".join(paths).encode())
        if git.returncode:
            raise ServiceError(f"git checkout-index failed: {complaint.decode(errors='replace').strip()}")

    def _stop_reader(self) -> None:
        if reader := self.__dict__.pop("_reader", None):
            reader.kill()
            reader.communicate()

    def close(self) -> None:
        self._stop_reader()


class EditedTree(Tree):
    """Lets an edit be tried before it is saved, or without ever saving it."""

    def __init__(self, tree: Tree, path: str, content: bytes) -> None:
        self._tree, self._path, self._content = tree, path, content

    @property
    def paths(self) -> list[str]:
        return self._tree.paths

    def kind(self, path: str) -> EntryKind | None:
        return "file" if path == self._path else self._tree.kind(path)

    def read(self, path: str) -> bytes:
        return self._content if path == self._path else self._tree.read(path)


class OneFileTree(DiskTree):
    def __init__(self, path: str, text: str) -> None:
        self.paths, self._text = [path], text

    def kind(self, path: str) -> EntryKind | None:
        return "file" if path in self.paths else None

    def read(self, path: str) -> bytes:
        return self._text.encode()
