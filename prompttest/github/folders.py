"""The runner's folders: where the action may write, and who owns what it wrote."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from prompttest.core.errors import input_error

CACHE_REMEDY = "leave cache-dir out, or use a folder under ${{ runner.temp }}"


@dataclass(frozen=True)
class Folders:
    workspace: Path
    # RUNNER_TEMP, which is emptied for each job. Runners before 2.329 do not mount it in the container.
    temp: Path | None
    home: Path | None
    in_container: bool

    def _require_kept(self, path: Path, written: str, remedy: str) -> None:
        # These are the only folders that the container shares with the runner.
        if self.in_container and not _lies_in(path, self.workspace, self.temp, self.home):
            raise input_error(f"{written} would be deleted with the action's container", remedy)

    def _passes_a_link(self, path: Path) -> bool:
        """Whether the path leads through a link in the workspace, which a pull request can commit."""
        steps = [step for step in (path, *path.parents) if step.is_relative_to(self.workspace)]
        return any(step.is_symlink() for step in steps if step != self.workspace)

    def cache_dir(self, written: str) -> Path | None:
        """The folder for the input cache-dir. Raises InputError for one that is unsafe or would be lost."""
        if not written:
            return self.temp / "prompttest" if self.temp else None
        path = self.workspace / written
        if _lies_in(path, self.workspace) or self._passes_a_link(path):
            raise input_error(
                "the cache lies in the checkout, where a pull request could plant answers", CACHE_REMEDY
            )
        self._require_kept(path, written, CACHE_REMEDY)
        return path

    def report_path(self, written: str) -> Path:
        """The file for a report. Raises InputError for one that is unsafe or would be lost."""
        path = self.workspace / written
        if self._passes_a_link(path):
            raise input_error(f"{written} is a symbolic link", "remove it, or write the report elsewhere")
        self._require_kept(path, written, "write it in the workspace, or under ${{ runner.temp }}")
        return path

    def restore_owner(self, path: Path) -> None:
        """Gives what the container wrote as root to the runner's user, who has to delete it later."""
        owner = self.workspace.stat()
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        if not is_root or owner.st_uid == 0 or not path.exists():
            return
        parents = [folder for folder in path.resolve().parents if _lies_in(folder, self.workspace, self.temp)]
        for each in (*parents, path, *path.rglob("*")):
            os.lchown(each, owner.st_uid, owner.st_gid)


def _lies_in(path: Path, *folders: Path | None) -> bool:
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders if folder)


def read_folders(env: Mapping[str, str]) -> Folders:
    def existing(variable: str) -> Path | None:
        if env.get(variable) and Path(env[variable]).is_dir():
            return Path(env[variable])
        return None

    return Folders(
        workspace=Path(env.get("GITHUB_WORKSPACE") or Path.cwd()).absolute(),
        temp=existing("RUNNER_TEMP"),
        home=existing("HOME"),
        # The Dockerfile sets it.
        in_container="PROMPTTEST_IN_CONTAINER" in env,
    )
