"""Options that several commands share."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from prompttest.core import limits
from prompttest.core.errors import input_error
from prompttest.gate.plan import Plan, Scope, make_plan
from prompttest.gate.workspace import Workspace, validated
from prompttest.models.settings import Settings, read_headers
from prompttest.repo.git import Repository
from prompttest.stored.record import local_records
from prompttest.suite.discovery import is_suite, no_suites
from prompttest.suite.types import Suite

F = TypeVar("F", bound=Callable[..., Any])
OUTPUT_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


suites_argument = click.argument("suites", nargs=-1, metavar="[SUITE]...")
held_out_option = click.option("--held-out", is_flag=True, help="Also run the held-out cases.")
json_option = click.option("--json", type=OUTPUT_FILE, help="Write everything as JSON.")
html_option = click.option("--html", type=OUTPUT_FILE, help="Write one self-contained HTML page.")
report_options = _together(
    json_option,
    click.option("--markdown", type=OUTPUT_FILE, help="Write the pull request comment."),
    html_option,
    click.option("--junit", type=OUTPUT_FILE, help="Write JUnit XML."),
)
comparison_options = _together(
    suites_argument,
    click.option(
        "--base", metavar="REF", help="The branch with the accepted version. [default: the default branch]"
    ),
    click.option("--head", metavar="REF", help="The commit to test. [default: the working tree]"),
    click.option("--all", "everything", is_flag=True, help="Every suite, changed or not."),
    click.option(
        "--held-out/--no-held-out",
        default=True,
        help="Run the held-out cases, with their text withheld. [default: run]",
    ),
    click.option("--prompts", metavar="GLOB", multiple=True, help="Changed files that some suite must read."),
)
calling_options = _together(
    click.option(
        "--cache-dir", type=click.Path(file_okay=False, path_type=Path), help="[default: ~/.cache/prompttest]"
    ),
    click.option("--no-cache", is_flag=True, help="Read and store no answers."),
    click.option(
        "--concurrency",
        type=click.IntRange(1, limits.CONCURRENCY),
        default=Settings.concurrency,
        show_default=True,
        help="The most calls at once.",
    ),
    click.option(
        "--max-calls",
        type=click.IntRange(0),
        default=Settings.max_calls,
        show_default=True,
        help="Refuse a larger plan, and stop follow-ups and blame there.",
    ),
    click.option(
        "--timeout-seconds",
        type=click.FloatRange(0, 3600, min_open=True),
        default=Settings.timeout_seconds,
        show_default=True,
        help="For one call.",
    ),
    click.option(
        "--header", metavar="'NAME: VALUE'", multiple=True, help="Sent with every call, to mark test traffic."
    ),
)


def settings_from(options: dict[str, Any]) -> Settings:
    default_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "prompttest")
    return Settings(
        env=os.environ,
        cache_dir=None if options["no_cache"] else options["cache_dir"] or default_cache,
        concurrency=options["concurrency"],
        max_calls=options["max_calls"],
        timeout_seconds=options["timeout_seconds"],
        headers=read_headers(options["header"]),
        blame=not options.get("no_blame"),
    )


def open_workspace(base: str | None = None, head: str | None = None, compare: bool = False) -> Workspace:
    """Closed when the command ends."""
    repository = Repository.around(Path.cwd())
    head_sha = repository.commit(head) if head else None
    base_ref = base_sha = None
    # Before the first commit there is nothing to compare with.
    if compare and (base or repository.find_commit(head_sha or "HEAD")):
        base_ref = base or repository.default_branch()
        base_sha = repository.merge_base(base_ref, head_sha or "HEAD")
    return click.get_current_context().with_resource(Workspace(repository, base_sha, head_sha, base_ref))


def from_root(words: Sequence[str], workspace: Workspace) -> list[str]:
    """A suite's path is typed from the working directory."""
    root = workspace.repository.root.resolve()
    paths = {word: Path(word).parent.resolve() / Path(word).name for word in words if is_suite(word)}
    inside = {word: path for word, path in paths.items() if path.is_relative_to(root) and path.exists()}
    return [inside[word].relative_to(root).as_posix() if word in inside else word for word in words]


def chosen_suites(words: Sequence[str], workspace: Workspace) -> list[Suite]:
    if not workspace.names:
        raise no_suites(workspace.head_tree)
    return validated(workspace.load(from_root(words, workspace)))


def one_suite(word: str | None, workspace: Workspace) -> Suite:
    if not word and len(workspace.names) > 1:
        raise input_error("which suite?", f"name one of {', '.join(list(workspace.names.values())[:10])}")
    return chosen_suites([word] if word else [], workspace)[0]


def plan_from(options: dict[str, Any]) -> Plan:
    workspace = open_workspace(options["base"], options["head"], compare=True)
    suites = from_root(options["suites"], workspace)
    scope = Scope(suites, options["everything"], options["held_out"], options["prompts"])
    return make_plan(workspace, scope, lambda tag: local_records(workspace.repository, tag).get(tag))
