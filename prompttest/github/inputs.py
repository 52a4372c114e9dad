"""The action's inputs, as the runner passes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from prompttest import limits
from prompttest.errors import input_error
from prompttest.models.settings import Settings, read_headers
from prompttest.nodes import Text, as_choice, as_count, as_flag, as_number
from prompttest.report.files import FORMATS
from prompttest.run import read_shard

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
    # By format, from the workspace.
    reports: dict[str, Path]
    settings: Settings


def read_inputs(env: Mapping[str, str], workspace: Path) -> Inputs:
    def given(name: str, default: object = "") -> Text:
        return Text(env.get(f"INPUT_{name.upper()}", "").strip() or str(default))

    def flag(name: str, default: bool = False) -> bool:
        return as_flag(given(name, default), f"the input {name}")

    commit = given("commit").lower()
    if commit and not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise input_error("the input commit is not a full commit id", "give all 40 characters of it")
    number = Text(given("pull-request").removeprefix("#"))
    cache_dir = workspace / given("cache-dir") if given("cache-dir") else None
    if cache_dir and (
        cache_dir.resolve().is_relative_to(workspace.resolve()) or _starts_in(cache_dir, workspace)
    ):
        raise input_error(
            "the cache lies in the checkout, where a pull request could plant answers",
            "use cache-dir: ${{ job_output.temp }}/prompttest",
        )
    refusal = "set allow-code: true in the workflow, if you trust everyone who can push a branch"
    return Inputs(
        token=given("github-token"),
        label=given("accept-label", DEFAULT_LABEL),
        role=as_choice(given("accept-role", "write"), "the input accept-role", ROLES),
        comment_author=given("comment-author") or None,
        report_only=flag("report-only"),
        pull_request=as_count(number, "the input pull-request", 1) if number else None,
        commit=commit or None,
        prompts=[
            glob.strip().removeprefix("- ").removeprefix("./")
            for glob in re.split(r"[\n,]", given("prompts"))
            if glob.strip()
        ],
        tag=flag("tag"),
        shard=read_shard(given("shard")) if given("shard") else None,
        reports={name: Path(given(name)) for name in FORMATS if given(name)},
        settings=Settings(
            env=env,
            cache_dir=cache_dir,
            concurrency=as_count(
                given("concurrency", Settings.concurrency), "the input concurrency", 1, limits.CONCURRENCY
            ),
            max_calls=as_count(given("max-calls", Settings.max_calls), "the input max-calls"),
            timeout_seconds=as_number(
                given("timeout-seconds", Settings.timeout_seconds), "the input timeout-seconds", 0.01, 3600
            ),
            headers=read_headers(given("header").split("\n")),
            code_refusal=None if flag("allow-code") else refusal,
            blame=flag("blame", True),
        ),
    )


def _starts_in(path: Path, workspace: Path) -> bool:
    """A link in the checkout could lead anywhere."""
    return path.is_relative_to(workspace) and path.relative_to(workspace).parts[:1] != ("..",)
