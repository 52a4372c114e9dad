"""A tree as it would be with one file edited."""

from prompttest.repo.trees import EntryKind, Tree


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
