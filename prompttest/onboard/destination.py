"""Writes new files into the user's repository."""

import os
from dataclasses import dataclass
from pathlib import Path

from prompttest.core.errors import InputError, Problem, input_error
from prompttest.repo.git import Repository
from prompttest.repo.trees import DiskTree, Tree, WorkingTree
from prompttest.suite.discovery import SUFFIXES, stem
from prompttest.suite.loader import load_suite


@dataclass(frozen=True)
class WriteReport:
    """What `import` or `init` did. Paths run from the repository's root."""

    written: tuple[str, ...] = ()
    # Cases carried over, by suite. A starter case does not count.
    cases: tuple[tuple[str, int], ...] = ()
    notes: tuple[Problem, ...] = ()
    # What `prompttest check` still finds.
    mistakes: tuple[Problem, ...] = ()
    # Those of the notes that are about something that was left out.
    left_out: tuple[Problem, ...] = ()
    # The commands that set the other tool's further models beside each suite's.
    compare_commands: tuple[str, ...] = ()


class Destination:
    def __init__(self, folder: Path) -> None:
        """Takes the git repository around `folder`. Outside one, the working directory or `folder`."""
        here, self._repository = Path.cwd().resolve(), None
        try:
            self._repository = Repository.around(folder)
            self.root = self._repository.root.resolve()
        except InputError:
            self.root = here if folder.resolve().is_relative_to(here) else folder.resolve()

    @classmethod
    def holding(cls, file: Path) -> tuple["Destination", str]:
        if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            raise input_error(f"{file} is not a file", "give its path from the working directory")
        destination = cls(file.parent)
        return destination, (file.parent.resolve() / file.name).relative_to(destination.root).as_posix()

    def tree(self) -> Tree:
        """Gives the files as they are now. In git, ignored files such as .env stay unread."""
        return WorkingTree(self._repository) if self._repository else DiskTree(self.root)

    def has(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def create(self, files: dict[str, str]) -> tuple[Problem, ...]:
        """Writes all the files, or none if one exists. Gives the mistakes that are left in the suites."""
        if existing := [path for path in files if self.has(path)]:
            remedy = "nothing was written; move it away, or choose another name with --name"
            raise InputError(Problem(f"{path} exists already", remedy) for path in existing)
        for path, text in files.items():
            try:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                with (self.root / path).open("x", encoding="utf-8", newline="\n") as file:
                    file.write(text)
            except OSError as error:
                raise input_error(f"cannot write {path}: {error.strerror}", "check its folder") from None
        tree, mistakes = self.tree(), list[Problem]()
        for path in files:
            try:
                if path.endswith(SUFFIXES):
                    load_suite(tree, path, stem(path)).validated()
            except InputError as error:
                mistakes += error.problems
        return tuple(mistakes)
