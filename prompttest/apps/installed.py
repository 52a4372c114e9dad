"""What a copy of a commit shares with the checkout: its `.env` files and its installed dependencies."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from prompttest.repo.trees import Tree

_ENV_FILE = re.compile(r"\.env(\..+)?|.+\.env")
_SAMPLE = re.compile(r"example|sample|template|\.dist$")
_LOCK_FILE = re.compile(
    r".*\.lockb?|.*-lock\.(json|yaml)|npm-shrinkwrap\.json|go\.sum|pylock.*\.toml|(requirements|constraints).*\.txt"
)


def is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.fullmatch(name)) and not _SAMPLE.search(name)


def is_lock_file(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return bool(_LOCK_FILE.fullmatch(name)) or (folder.endswith("requirements") and name.endswith(".txt"))


def env_files(root: Path) -> list[Path]:
    return sorted(path for path in _env_files_and_dependencies(root) if path.is_file())


def runnable_directory(tree: Tree, checkout: Path, tracked: list[str]) -> Path:
    """Gives the tree's files on disk, with links to what the checkout has beside its `tracked` files."""
    copy, checkout = tree.directory().resolve(), checkout.resolve()
    if copy == checkout:
        return copy
    in_git = set(tracked)
    for source in _env_files_and_dependencies(checkout):
        path = source.relative_to(checkout)
        link = copy / path
        if path.as_posix() in in_git or os.path.lexists(link):
            continue
        link.parent.mkdir(parents=True, exist_ok=True)
        if source.name == "node_modules":
            _link_packages(source, link, checkout, copy)
        else:
            link.symlink_to(source)
    return copy


def is_shared(path: str, copy: Path, checkout: Path) -> bool:
    """Whether the copy's path is a link to the checkout's, or lies behind one."""
    return os.path.realpath(copy / path) == os.path.realpath(checkout / path)


def _env_files_and_dependencies(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        yield from (Path(folder, name) for name in files if is_env_file(name))
        for name in list(folders):
            path = Path(folder, name)
            if name == "node_modules" or os.path.lexists(path / "pyvenv.cfg"):
                folders.remove(name)
                yield path
            elif name == ".git" or os.path.lexists(path / ".git"):
                folders.remove(name)


def _link_packages(source: Path, destination: Path, checkout: Path, copy: Path) -> None:
    """Links each package on its own, so that one of the repository's own leads to the copy's code."""
    destination.mkdir()
    for entry in source.iterdir():
        link, target = destination / entry.name, entry.resolve()
        if entry.name == ".cache":
            # It holds build output.
            continue
        if entry.is_dir() and (entry.name == ".bin" or entry.name.startswith("@")):
            _link_packages(entry, link, checkout, copy)
        elif target.is_relative_to(checkout) and "node_modules" not in target.relative_to(checkout).parts:
            link.symlink_to(copy / target.relative_to(checkout))
        else:
            link.symlink_to(target)
