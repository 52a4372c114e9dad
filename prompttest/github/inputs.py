"""The action's inputs, as the runner passes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from prompttest.core.errors import input_error
from prompttest.core.nodes import Text, as_choice, as_count, as_flag, as_number
from prompttest.github.folders import Folders
from prompttest.models.settings import Settings, read_headers
from prompttest.report.files import FORMATS
from prompttest.run.shards import read_shard

ROLES = ("triage", "write", "maintain", "admin")
DEFAULT_LABEL = "prompt-regression-accepted"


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
