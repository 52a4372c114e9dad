"""The action's inputs, as the runner passes them, and the folders that they may name."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from prompttest.core.errors import input_error
from prompttest.core.nodes import Text, as_choice, as_count, as_flag, as_number
from prompttest.models.settings import Settings, read_headers
from prompttest.report.files import FORMATS
from prompttest.run.suites import read_shard

CACHE_REMEDY = "leave cache-dir out, or use a folder under ${{ runner.temp }}"
ROLES = ("triage", "write", "maintain", "admin")
DEFAULT_LABEL = "prompt-regression-accepted"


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


@dataclass(frozen=True)
class Inputs:
    token: str
    label: str
    role: str
    comment_author: str | None
    report_only: bool
    pull_request: int | None
    commit: str | None
    prompts: list[str]
    tag: bool
    shard: tuple[int, int] | None
    checkout_path: Path
    # Whether a push pays for answers only to cache them. That is wasted unless the workflow saves the
    # cache, and a cache-dir of the user's own is our only sign that it does.
    warms_cache: bool
    # Each report's path as it was written, by format.
    reports: dict[str, str]
    settings: Settings


def read_inputs(env: Mapping[str, str], folders: Folders) -> Inputs:
    """Raises InputError."""
    shard = _text(env, "shard")
    return Inputs(
        token=_text(env, "github-token"),
        label=_text(env, "accept-label", DEFAULT_LABEL),
        role=as_choice(_text(env, "accept-role", "write"), "the input accept-role", ROLES),
        comment_author=_text(env, "comment-author") or None,
        report_only=_flag(env, "report-only"),
        pull_request=_pull_number(_text(env, "pull-request")),
        commit=_commit_id(_text(env, "commit")),
        prompts=_globs(_text(env, "prompts")),
        tag=_flag(env, "tag"),
        shard=read_shard(shard) if shard else None,
        checkout_path=(folders.workspace / _text(env, "checkout-path")).resolve(),
        warms_cache=bool(_text(env, "cache-dir")),
        reports={name: _text(env, name) for name in FORMATS if _text(env, name)},
        settings=_settings(env, folders),
    )


def _text(env: Mapping[str, str], name: str, default: object = "") -> Text:
    return Text(env.get(f"INPUT_{name.upper()}", "").strip() or str(default))


def _flag(env: Mapping[str, str], name: str, default: bool = False) -> bool:
    return as_flag(_text(env, name, default), f"the input {name}")


def _pull_number(text: str) -> int | None:
    if not text:
        return None
    return as_count(Text(text.removeprefix("#")), "the input pull-request", 1)


def _commit_id(text: str) -> str | None:
    if text and not re.fullmatch(r"[0-9a-fA-F]{40}", text):
        raise input_error("the input commit is not a full commit id", "give all 40 characters of it")
    return text.lower() or None


def _globs(text: str) -> list[str]:
    """Takes lines, commas, or a YAML list written inside the text."""
    entries = [entry.strip() for entry in re.split(r"[\n,]", text)]
    return [entry.removeprefix("- ").removeprefix("./") for entry in entries if entry]


def _settings(env: Mapping[str, str], folders: Folders) -> Settings:
    concurrency = _text(env, "concurrency", Settings.concurrency)
    max_calls = _text(env, "max-calls", Settings.max_calls)
    timeout = _text(env, "timeout-seconds", Settings.timeout_seconds)
    code_refusal = None
    if not _flag(env, "allow-code"):
        code_refusal = "set allow-code: true in the workflow, if you trust everyone who can push a branch"
    return Settings(
        env=env,
        cache_dir=folders.cache_dir(_text(env, "cache-dir")),
        concurrency=as_count(concurrency, "the input concurrency"),
        max_calls=as_count(max_calls, "the input max-calls"),
        timeout_seconds=as_number(timeout, "the input timeout-seconds"),
        headers=read_headers(_text(env, "header").split("\n")),
        code_refusal=code_refusal,
        blame=_flag(env, "blame", True),
    )
