"""Copies of one version's files, for the user's code to run in."""

import asyncio
import itertools
import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from prompttest.apps.leaks import SITE, Guard, Redirection
from prompttest.apps.processes import Processes
from prompttest.core.errors import InputError, ServiceError
from prompttest.models.calls import CodeError, Side
from prompttest.repo.git import Repository
from prompttest.repo.trees import CommitTree, Tree, WorkingTree

T = TypeVar("T")
_ENV_FILE = re.compile(r"\.env(\..+)?|.+\.env")
# By path from the root: the mode, the size, and the time of the last change of any kind.
Snapshot = dict[str, tuple[int, int, int]]


class Copy:
    """A folder in which the user's code runs, and the environment that it gets there."""

    def __init__(self, root: Path, env: dict[str, str], redirection: Redirection | None, guard: Guard | None):
        self.root, self.env = root, env
        self._redirection, self._guard = redirection, guard
        # Whether anything has been written into it since `take_snapshot`, as far as we have looked.
        self.is_touched = False
        self._snapshot: Snapshot | None = None
        # What `restore` goes back to.
        self._kept: Snapshot = {}
        self._looks = 0
        self._looking = asyncio.Lock()

    @property
    def has_setup(self) -> bool:
        return bool(self._redirection and self._redirection.has_setup)

    def activate(self, folder: str) -> None:
        """Makes the nearest `.venv` at or above the folder the active one. Call it after `setup`."""
        for parent in (Path(folder), *Path(folder).parents):
            environment = self.root / parent / ".venv"
            if (environment / "pyvenv.cfg").exists():
                self.env["VIRTUAL_ENV"] = str(environment)
                self.env["PATH"] = os.pathsep.join(
                    [str(environment / "bin"), self.env.get("PATH", os.defpath)]
                )
                return

    def env_with(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Gives the whole environment for a process, with the recorder's variables."""
        env = {**self.env, **variables}
        if self._guard:
            preload = json.dumps(str(SITE / "guard.cjs"), ensure_ascii=False)
            env["NODE_OPTIONS"] = f"--require {preload} {env.get('NODE_OPTIONS', '')}".strip()
        return env

    def redirect(self, line: str) -> str:
        """Makes the full paths in a line for the shell lead here."""
        return self._redirection.in_command(line, self.root) if self._redirection else line

    def require_own_files(self) -> None:
        """Raises CodeError if its processes were seen to use another version's files."""
        if self._guard:
            self._guard.check()

    async def scan(self) -> Snapshot:
        return await asyncio.to_thread(_scan, self.root)

    async def take_snapshot(self) -> None:
        """What it holds by now does not count as a write."""
        self._snapshot = await self.scan()

    @property
    def has_snapshot(self) -> bool:
        return self._snapshot is not None

    async def look_for_writes(self) -> bool:
        """Whether anything was written between the snapshot and this call. Many callers share one look."""
        looks_before = self._looks
        async with self._looking:
            if self._looks == looks_before and not self.is_touched:
                self._looks += 1
                self.is_touched = await self.scan() != self._snapshot
        return self.is_touched

    @property
    def _backup(self) -> Path:
        return self.root.with_name(f"{self.root.name}.backup")

    async def keep_changes(self) -> None:
        """Makes what was written since `restore` a part of what that goes back to."""

        def keep() -> Snapshot:
            now = _scan(self.root)
            for path, status in now.items():
                if status != self._kept.get(path) and not stat.S_ISDIR(status[0]):
                    (self._backup / path).parent.mkdir(parents=True, exist_ok=True)
                    _copy_entry(self.root, self._backup, path)
            return now

        self._snapshot = self._kept = await _off_loop(keep)

    async def restore(self, original: "Copy") -> None:
        """Undoes what was written into a clone. `original` is the untouched copy that it came from."""

        def undo() -> Snapshot:
            before, now = self._kept, _scan(self.root)
            if now == before:
                return now
            for path, status in now.items():
                if path not in before or before[path][0] != status[0] or stat.S_ISLNK(status[0]):
                    _remove(self.root / path)
            for path, status in before.items():
                if now.get(path) != status or not os.path.lexists(f"{self.root}/{path}"):
                    if stat.S_ISDIR(status[0]):
                        (self.root / path).mkdir(stat.S_IMODE(status[0]), exist_ok=True)
                    elif os.path.lexists(self._backup / path):
                        _copy_entry(self._backup, self.root, path)
                    else:
                        _copy_entry(original.root, self.root, path)
            return _scan(self.root)

        self._snapshot = self._kept = await _off_loop(undo)
        self.is_touched = False


class Copies:
    """Makes the copies of one session. Its methods raise CodeError."""

    def __init__(
        self, repository: Repository, trees: Mapping[Side, Tree], env: Mapping[str, str], processes: Processes
    ) -> None:
        self._repository, self._trees, self._processes = repository, trees, processes
        self._baseline = trees.get("baseline", trees["candidate"])
        self.checkout = repository.root.resolve()
        # The action's inputs hold its token.
        self._env = {name: value for name, value in env.items() if not name.startswith("INPUT_")}
        self._env["PYTHONDONTWRITEBYTECODE"] = "1"
        # A set in a prompt would otherwise have another order in each process, and share no answer.
        self._env.setdefault("PYTHONHASHSEED", "0")
        self._numbers = itertools.count()
        self._one_at_a_time = asyncio.Lock()

    @cached_property
    def in_place(self) -> Copy:
        """The working tree itself."""
        return Copy(self.checkout, {**self._env, "PROMPTTEST_SIDE": "candidate"}, None, None)

    async def make(
        self,
        side: Side,
        watches: Callable[[str], bool],
        has_setup: bool = False,
        in_place_of: Copy | None = None,
    ) -> Copy:
        """Copies the watched files and the `.env` files. Links in the dependencies, unless `has_setup`."""
        root = in_place_of.root if in_place_of else self._new_root()

        def is_copied(path: str) -> bool:
            # A name that is not UTF-8 has lost its bytes on the way from git.
            return watches(path) and not _lies_in(path, self._shared) and "\ufffd" not in path

        def write() -> Copy:
            _remove(root)
            root.mkdir()
            _write_tree(self._trees[side], self._repository, self._on_disk, root, is_copied)
            edited = self._changed & self._baseline.content_ids.keys()
            redirection = Redirection(self.checkout, self._paths, edited, has_setup)
            for path in self._shared:
                is_file = (self.checkout / path).is_file()
                if has_setup and not is_file:
                    continue
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                if is_file:
                    # Not a link, through which `setup` could overwrite the user's keys.
                    shutil.copy(self.checkout / path, root / path)
                else:
                    _link_dependencies(self.checkout, root, path)
            for path in {*self._shared, *self._trees[side].paths}:
                if is_env_file(path) and (root / path).is_file():
                    _rewrite(root / path, lambda text: redirection.in_setting(text, root))
            return self._copy_at(root, side, redirection)

        async with self._one_at_a_time:
            return await _off_loop(write)

    async def clone(self, source: Copy, side: Side) -> Copy:
        """Copies a copy, and links to its dependencies."""
        assert source._redirection
        copy = self._copy_at(self._new_root(), side, source._redirection)
        await self.add_missing(source, copy)
        copy._kept = await copy.scan()
        return copy

    async def add_missing(self, source: Copy, copy: Copy) -> None:
        """Adds the files that only the source has, and links to its dependencies in the place of others."""

        def add() -> None:
            for path, entry in _walk(source.root):
                if entry.is_dir() and _is_dependency(entry.path):
                    _remove(copy.root / path)
                if not os.path.lexists(f"{copy.root}/{path}"):
                    _copy_entry(source.root, copy.root, path)

        await _off_loop(add)
        if source.env.get("VIRTUAL_ENV") != self._env.get("VIRTUAL_ENV"):
            copy.env |= {name: source.env[name] for name in ("VIRTUAL_ENV", "PATH")}

    def _new_root(self) -> Path:
        # It has the checkout's name, which tools take for the project's.
        root = self._processes.scratch / str(next(self._numbers)) / (self.checkout.name or "root")
        root.mkdir(parents=True)
        return root

    def _copy_at(self, root: Path, side: Side, redirection: Redirection) -> Copy:
        env = {name: redirection.in_setting(value, root) for name, value in self._env.items()}
        own, on_disk = self._trees[side], self._on_disk.content_ids
        differing = {path for path in self._changed if own.content_ids.get(path) != on_disk.get(path)}
        guard = Guard(root, self.checkout, own, self._changed, differing)
        env |= {"PROMPTTEST_CHECKOUT": str(self.checkout), "PROMPTTEST_COPY": str(root)}
        # For the name of what cannot lie in the copy, such as a table.
        env["PROMPTTEST_SIDE"] = side
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SITE), env.get("PYTHONPATH")]))
        # Or `uv run` would point a shared environment's editable install at this copy.
        env["UV_NO_SYNC"] = "1"
        return Copy(root, env, redirection, guard)

    @cached_property
    def _on_disk(self) -> WorkingTree:
        head = self._trees["candidate"]
        return head if isinstance(head, WorkingTree) else WorkingTree(self._repository)

    @cached_property
    def _paths(self) -> list[str]:
        """The files of either version."""
        paths = {path for tree in self._trees.values() for path in tree.content_ids}
        return sorted(path for path in paths if not _lies_in(path, self._shared))

    @cached_property
    def _changed(self) -> set[str]:
        """The files that differ between the versions."""
        candidate = self._trees["candidate"].content_ids
        baseline = self._baseline.content_ids
        return {path for path in self._paths if candidate.get(path) != baseline.get(path)}

    @cached_property
    def _shared(self) -> tuple[str, ...]:
        """The checkout's `.env` files and installed dependencies, unless they are committed."""
        found = []
        for path, entry in _walk(self.checkout):
            if (entry.is_file() and is_env_file(path)) or (entry.is_dir() and _is_dependency(entry.path)):
                found.append(path)
        on_disk = self._on_disk
        tracked = set(on_disk.paths) - on_disk.untracked
        return tuple(path for path in found if tracked.isdisjoint([path, *on_disk.starting_with(f"{path}/")]))


async def _off_loop(work: Callable[[], T]) -> T:
    """Works on files, off the event loop."""
    task = asyncio.create_task(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        # It cannot be stopped, and must not write on once the copies are removed.
        await asyncio.gather(task, return_exceptions=True)
        raise
    except (OSError, InputError, ServiceError) as error:
        raise CodeError(f"its files cannot be copied: {error}", permanent=True) from None


def _write_tree(
    tree: Tree, repository: Repository, on_disk: WorkingTree, root: Path, watches: Callable[[str], bool]
) -> None:
    """Takes each file from the checkout if it is the same there, so that LFS files are as it has them."""
    checkout = repository.root.resolve()
    paths = [path for path in tree.content_ids if watches(path)]
    for folder in {path.rpartition("/")[0] for path in paths}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    # What a sparse checkout lacks is in its last commit.
    commit = tree if isinstance(tree, CommitTree) else CommitTree(repository, "HEAD")
    from_git = []
    for path in paths:
        is_same = tree.content_ids[path] == on_disk.content_ids.get(path)
        is_on_disk = is_same and os.path.lexists(f"{checkout}/{path}")
        source = tree if is_on_disk else commit
        kind = source.kind(path)
        if kind == "submodule":
            _write_submodule(tree, checkout, root, path, watches)
        elif kind == "link":
            _write_link(os.fsdecode(source.read(path)), checkout, root, path)
        elif kind and is_on_disk:
            shutil.copy(f"{checkout}/{path}", f"{root}/{path}")
        elif kind:
            from_git.append(path)
    if from_git:
        commit.write_files(from_git, root)
    if commit is not tree:
        commit.close()


def _write_link(written: str, checkout: Path, root: Path, path: str) -> None:
    """It leads where it does in the checkout, but to the copy's file if that is in the repository."""
    folder = (checkout / path).parent
    target = Path(os.path.normpath(folder / written))
    if target.is_relative_to(checkout):
        target = Path(os.path.relpath(target, folder))
    (root / path).symlink_to(target)


def _write_submodule(
    tree: Tree, checkout: Path, root: Path, path: str, watches: Callable[[str], bool]
) -> None:
    (root / path).mkdir(exist_ok=True)
    if not (checkout / path / ".git").exists():
        return
    repository = Repository(checkout / path, trust=True)
    on_disk = WorkingTree(repository)
    inner = CommitTree(repository, tree.content_ids[path]) if isinstance(tree, CommitTree) else on_disk
    try:
        _write_tree(inner, repository, on_disk, root / path, lambda name: watches(f"{path}/{name}"))
    finally:
        inner.close()


def is_env_file(path: str) -> bool:
    return ".env" in path and bool(_ENV_FILE.fullmatch(path.rpartition("/")[2]))


def _is_dependency(folder: str) -> bool:
    return folder.endswith("/node_modules") or os.path.lexists(f"{folder}/pyvenv.cfg")


def _lies_in(path: str, entries: tuple[str, ...]) -> bool:
    return path.startswith(entries) and any(f"{path}/".startswith(f"{each}/") for each in entries)


def _walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Gives each folder before what it holds. It does not look into dependencies, links or git's files."""
    folders = [""]
    while folders:
        prefix = folders.pop()
        try:
            entries = list(os.scandir(f"{root}/{prefix}"))
        except OSError:
            # A run has just removed it, or it is not ours to read.
            continue
        for entry in entries:
            yield prefix + entry.name, entry
            if (
                entry.is_dir(follow_symlinks=False)
                and entry.name != ".git"
                and not _is_dependency(entry.path)
            ):
                folders.append(f"{prefix}{entry.name}/")


def _scan(root: Path) -> Snapshot:
    """A folder's own time shows a file that came and went."""
    status = root.stat()
    found = {".": (status.st_mode, 0, status.st_ctime_ns)}
    for path, entry in _walk(root):
        try:
            status = entry.stat(follow_symlinks=False)
        except OSError:
            continue
        found[path] = (status.st_mode, status.st_size, status.st_ctime_ns)
    return found


def _copy_entry(source: Path, root: Path, path: str) -> None:
    """Copies a file, a link or an empty folder, or links to a folder of dependencies."""
    old, new = f"{source}/{path}", f"{root}/{path}"
    mode = os.lstat(old).st_mode
    if stat.S_ISLNK(mode):
        Path(new).symlink_to(Path(old).readlink())
    elif stat.S_ISREG(mode):
        # Into the same file if it exists, since a loaded application may hold its log open.
        shutil.copy2(old, new)
        if is_env_file(path):
            _rewrite(Path(new), lambda text: text.replace(f"{source}", f"{root}"))
    elif _is_dependency(old):
        _link_dependencies(source, root, path)
    elif stat.S_ISDIR(mode):
        Path(new).mkdir()


def _link_dependencies(source: Path, root: Path, path: str) -> None:
    if (source / path).name == "node_modules":
        _link_packages(source / path, root / path, source, root)
    else:
        (root / path).symlink_to(source / path)


def _link_packages(packages: Path, destination: Path, source: Path, root: Path) -> None:
    """Links each package on its own, so that one of the repository's own leads to the copy's code."""
    destination.mkdir()
    for entry in packages.iterdir():
        link, target = destination / entry.name, entry.resolve()
        if entry.name == ".cache":
            # It holds build output.
            continue
        if entry.is_dir() and (entry.name == ".bin" or entry.name.startswith("@")):
            _link_packages(entry, link, source, root)
        elif target.is_relative_to(source) and "node_modules" not in target.relative_to(source).parts:
            link.symlink_to(root / target.relative_to(source))
        else:
            link.symlink_to(target)


def _rewrite(file: Path, edit: Callable[[str], str]) -> None:
    text = os.fsdecode(file.read_bytes())
    if edit(text) != text:
        # It may be a link to the user's own file.
        file.unlink()
        file.write_bytes(os.fsencode(edit(text)))


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
