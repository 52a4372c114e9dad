"""The two versions of the repository that a run compares."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from prompttest.core.errors import Problems
from prompttest.repo.git import Repository, Running
from prompttest.repo.trees import CommitTree, DiskTree, Tree, WorkingTree
from prompttest.suite.discovery import choose, find_suites

# The readers of suites are slow to import, and a command starts git before it waits for them.
if TYPE_CHECKING:
    from prompttest.suite.loader import Loaded
    from prompttest.suite.types import Suite


class Workspace:
    def __init__(
        self, repository: Repository, base: str | None, head: str | None, base_ref: str | None = None
    ) -> None:
        """`base` and `head` are commit ids. No base means no accepted version; no head, the working tree."""
        self.repository, self.base, self.head = repository, base, head
        # The branch or other name by which the base was found.
        self.base_ref = base_ref
        self.base_tree = CommitTree(repository, base) if base else None
        self.head_tree: Tree = CommitTree(repository, head) if head else WorkingTree(repository)
        self._diff: Running | None = None

    @classmethod
    def on_disk(cls, folder: Path, working_directory: Path) -> Self:
        """Opens the working tree around `folder`, with no baseline. Outside a repository it needs no git."""
        # Where git is missing or refuses a repository, that is an error: only git knows the ignored files.
        if any((each / ".git").exists() for each in (folder, *folder.parents)):
            return cls(Repository.around(folder), base=None, head=None)
        root = working_directory if folder.is_relative_to(working_directory) else folder
        workspace = cls(Repository(root), base=None, head=None)
        workspace.head_tree = DiskTree(root)
        return workspace

    def reopened(self) -> Self:
        """Gives a workspace on disk that also sees the files written since this one was opened."""
        return self.on_disk(self.repository.root, self.repository.root)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._diff:
            self._diff.wait()
        self.head_tree.close()
        if self.base_tree:
            self.base_tree.close()

    def start_listing(self) -> None:
        """Sets git to work on `changed` and `names` in the background."""
        self.head_tree.start_listing()
        if self.base and not self._diff:
            self._diff = self.repository.start_diff(self.base, self.head)

    @cached_property
    def changed(self) -> set[str]:
        self.start_listing()
        if not self._diff:
            return set(self.head_tree.paths)
        changed = set(self._diff.output().split("\0")[:-1])
        if isinstance(self.head_tree, WorkingTree):
            changed |= self.head_tree.untracked
        return changed

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each suite at the head, by its path."""
        return find_suites(self.head_tree)

    def load(self, wanted: Iterable[str] = ()) -> list["Loaded"]:
        """The head's suites of these names or paths, or all of them."""
        from prompttest.suite.loader import load_suite

        return [
            load_suite(self.head_tree, path, self.names[path])
            for path in choose(self.names, wanted) or self.names
        ]


def validated(loaded: Iterable["Loaded"]) -> list["Suite"]:
    """Raises one InputError with the mistakes of all of them."""
    suites, problems = [], Problems()
    for each in loaded:
        with problems.collect():
            suites.append(each.validated())
    problems.raise_any()
    return suites
