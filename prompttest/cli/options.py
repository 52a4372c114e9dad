"""Options that several commands share."""

import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from prompttest.cli.output import progress_bar
from prompttest.core.errors import input_error
from prompttest.core.text import some, well_formed
from prompttest.gate.workspace import Workspace, validated
from prompttest.models.settings import Settings, read_headers
from prompttest.repo.git import Repository
from prompttest.suite.discovery import is_suite, no_suites

if TYPE_CHECKING:
    from prompttest.gate.plan import Plan
    from prompttest.gate.session import Session
    from prompttest.suite.loader import Loaded
    from prompttest.suite.types import Suite

MAX_SUITES_LISTED = 10
T = TypeVar("T")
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
no_held_out_option = click.option(
    "--held-out/--no-held-out",
    default=True,
    help="Run the held-out cases, with their text withheld. [default: run]",
)
variables_option = click.option(
    "--var", "variables", metavar="NAME=VALUE", multiple=True, help="A variable of the new case."
)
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
    no_held_out_option,
    click.option(
        "--prompts",
        metavar="GLOB",
        multiple=True,
        help="Changed files that some suite must read, by their path from the root.",
    ),
)
calling_options = _together(
    click.option(
        "--cache-dir", type=click.Path(file_okay=False, path_type=Path), help="[default: ~/.cache/prompttest]"
    ),
    click.option("--no-cache", is_flag=True, help="Read and store no answers."),
    click.option(
        "--concurrency",
        type=int,
        default=Settings.concurrency,
        show_default=True,
        help="The most calls at once.",
    ),
    click.option(
        "--max-calls",
        type=int,
        default=Settings.max_calls,
        show_default=True,
        help="Refuse a larger plan, and stop follow-ups and blame there.",
    ),
    click.option(
        "--timeout-seconds",
        type=float,
        default=Settings.timeout_seconds,
        show_default=True,
        help="For one call.",
    ),
    click.option(
        "--header", metavar="'NAME: VALUE'", multiple=True, help="Sent with every call, to mark test traffic."
    ),
)


def settings_from(options: dict[str, Any]) -> Settings:
    """Reads the `calling_options`. Raises InputError."""
    return Settings(
        env=os.environ,
        cache_dir=_cache_dir(options),
        concurrency=options["concurrency"],
        max_calls=options["max_calls"],
        timeout_seconds=options["timeout_seconds"],
        headers=read_headers(options["header"]),
        blame=not options.get("no_blame"),
    )


def _cache_dir(options: dict[str, Any]) -> Path | None:
    if options["no_cache"]:
        return None
    if options["cache_dir"]:
        return Path(options["cache_dir"])
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "prompttest")


def read_variables(assignments: Sequence[str]) -> dict[str, str]:
    """Reads the values of `--var`."""
    variables = {}
    for assignment in assignments:
        name, equals_sign, value = assignment.partition("=")
        if not name.strip() or not equals_sign:
            raise input_error("--var takes a name and a value", "write it as in --var city=Oslo")
        variables[name.strip()] = well_formed(value)
    return variables


def open_workspace(base: str | None = None, head: str | None = None, compare: bool = False) -> Workspace:
    """Opens the repository around the working directory, until the command ends."""
    repository = Repository.around(Path.cwd())
    head_sha = repository.commit(head) if head else None
    base_ref = base_sha = None
    # Before the first commit there is nothing to compare with.
    if compare and (base or repository.find_commit(head_sha or "HEAD")):
        base_ref = base or repository.default_branch()
        base_sha = repository.merge_base(base_ref, head_sha)
    return click.get_current_context().with_resource(Workspace(repository, base_sha, head_sha, base_ref))


def open_folder(suite: str | None) -> Workspace:
    """Opens the files on disk, with or without git, until the command ends. `suite` is a name or a path."""
    folder = Path.cwd()
    if suite and is_suite(suite) and Path(suite).is_file():
        folder = Path(suite).parent.resolve()
    workspace = click.get_current_context().with_resource(Workspace.on_disk(folder, Path.cwd()))
    workspace.start_listing()
    return workspace


def _from_root(word: str, workspace: Workspace) -> str:
    """Makes a suite's path, which is typed from the working directory, run from the root. A name stays."""
    if not is_suite(word):
        return word
    root = workspace.repository.root.resolve()
    path = Path(word).parent.resolve() / Path(word).name
    if path.is_relative_to(root) and path.exists():
        return path.relative_to(root).as_posix()
    return word


def _load(words: Sequence[str], workspace: Workspace) -> list["Loaded"]:
    if not workspace.names:
        raise no_suites(workspace.head_tree)
    return workspace.load([_from_root(word, workspace) for word in words])


def chosen_suites(words: Sequence[str], workspace: Workspace) -> list["Suite"]:
    """Loads the suites of these names or paths, or else all. Raises InputError with their mistakes."""
    return validated(_load(words, workspace))


def load_one(word: str | None, workspace: Workspace) -> "Loaded":
    """Loads the suite of this name or path, or else the only one. It may have mistakes."""
    if word:
        return _load([word], workspace)[0]
    if len(workspace.names) > 1:
        names = some(list(workspace.names.values()), MAX_SUITES_LISTED)
        raise input_error("which suite?", f"name one of {names}")
    return _load([], workspace)[0]


def one_suite(word: str | None, workspace: Workspace) -> "Suite":
    loaded = load_one(word, workspace)
    refuse_team_tests(loaded)
    return loaded.validated()


def refuse_team_tests(loaded: "Loaded") -> None:
    """For what needs a suite's own cases."""
    if loaded.suite and loaded.suite.has_team_tests:
        message = f"{loaded.name} runs your own tests, and this needs a suite with cases"
        raise input_error(message, "use your test runner for it", loaded.path, loaded.suite.lines["tests"])


def open_comparison(options: dict[str, Any]) -> Workspace:
    """Opens the two versions that the `comparison_options` name, and sets git to work on them."""
    workspace = open_workspace(options["base"], options["head"], compare=True)
    workspace.start_listing()
    return workspace


def plan_from(options: dict[str, Any], workspace: Workspace) -> "Plan":
    # Imported late: commands without a baseline start sooner without them.
    from prompttest.gate.plan import Scope, make_plan
    from prompttest.stored.record import local_records

    suites = [_from_root(word, workspace) for word in options["suites"]]
    scope = Scope(suites, options["everything"], options["held_out"], options["prompts"])
    return make_plan(workspace, scope, lambda tag: local_records(workspace.repository, tag).get(tag))


def refuse_overwriting(outputs: Iterable[Path | None], workspace: Workspace) -> None:
    """Raises InputError if a report would replace any suite, its prompt or its cases."""
    root = workspace.repository.root.resolve()
    existing = [path.resolve() for path in outputs if path and path.is_file()]
    replaced = {path.relative_to(root).as_posix() for path in existing if path.is_relative_to(root)}
    if not replaced:
        return
    sources = set(workspace.names)
    for loaded in workspace.load():
        if loaded.suite:
            sources.update(
                loaded.suite.configuration.prompt.sources, (case.path for case in loaded.suite.cases)
            )
    for path in sorted(sources):
        if (root / path).resolve() in existing:
            raise input_error(f"the report would replace {path}, which is under test", "give it another name")


def run_in_session(work: "Callable[[Session], Awaitable[T]]", workspace: Workspace, settings: Settings) -> T:
    """Does the work with a session open, and shows its progress."""
    import asyncio

    from prompttest.gate.session import open_session

    async def run() -> T:
        with progress_bar() as progress:
            async with open_session(workspace, settings, progress) as session:
                return await work(session)

    return asyncio.run(run())
