"""A tree for a text that is in memory only."""

from prompttest.repo.trees import DiskTree, EntryKind


class OneFileTree(DiskTree):
    def __init__(self, path: str, text: str) -> None:
        self.paths, self._text = [path], text

    def kind(self, path: str) -> EntryKind | None:
        return "file" if path in self.paths else None

    def read(self, path: str) -> bytes:
        return self._text.encode()
