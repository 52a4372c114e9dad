"""`prompttest import` and `prompttest init`."""

import os
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import click

from prompttest.cli.check import list_other_texts
from prompttest.cli.coverage import find_and_write_checks
from prompttest.cli.options import calling_options, load_one, open_folder, settings_from
from prompttest.cli.output import say
from prompttest.core import documents
from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.core.nodes import Fields
from prompttest.models.settings import Settings
from prompttest.onboard.drafts import Draft, Notes, name_for, slug
from prompttest.onboard.importer import draft_prompt_file, write_drafts
from prompttest.onboard.layout import Destination, WriteReport, describe
from prompttest.onboard.request_log import Log, log_text
from prompttest.onboard.starter import WORKFLOW, start
from prompttest.onboard.write_checks import add_stand_in
from prompttest.promptfoo.importer import draft_config, is_config
from prompttest.prompts.formats import read_prompt_file
from prompttest.prompts.formats.wire import provider_of
from prompttest.repo.files import Files
from prompttest.suite.discovery import is_suite

MAX_LISTED = 10
_NAME = click.option("--name", help="The new suite's name, instead of one taken from the file's.")


def read_drafts(files: Files, path: str, name: str, notes: Notes) -> list[Draft]:
    if file := read_prompt_file(files, path):
        return [draft_prompt_file(files, path, file, name, notes)]
    if path.lower().endswith((".yaml", ".yml", ".json")):
        config = documents.parse(files.text(path), path)
        if isinstance(config, Fields) and is_config(config):
            return draft_config(files, config, name, notes)
    raise input_error(
        f"{path} is no promptfoo config in YAML or JSON, .prompt.yml, .prompty or Dotprompt",
        "for any other prompt, run prompttest init with its path",
    )


def import_file(file: Path, name: str | None = None) -> WriteReport:
    """Writes the suites beside `file`. Raises InputError where none can be written."""
    destination, path = Destination.holding(file)
    name, notes = slug(name or "") or name_for(path), Notes()
    drafts = read_drafts(Files(destination.tree()), path, name, notes)
    return write_drafts(destination, path, name, drafts, notes)


def _print_outcome(outcome: WriteReport, notes_heading: str = "Changed:") -> None:
    for path in outcome.written:
        click.echo(f"Wrote {path}")
    for name, count in outcome.cases:
        click.echo(f"{name}: {count} case{'s' * (count != 1)} imported")
    headings = {
        "Left out:": outcome.left_out,
        notes_heading: tuple(note for note in outcome.notes if note not in outcome.left_out),
        "To fix before the first run:": outcome.mistakes,
    }
    for heading, problems in headings.items():
        if problems:
            click.echo("\n".join(["", heading, *describe(problems)]))
    if outcome.compare_commands:
        click.echo("\nA suite gates one provider. To set the others beside it:")
    for command in outcome.compare_commands:
        click.echo(f"  {command if command.isprintable() else ascii(command)}")


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@_NAME
def import_command(file: Path, name: str | None) -> None:
    """Write suites for a promptfoo config, .prompt.yml, .prompty or Dotprompt FILE."""
    _print_outcome(import_file(file, name))


@click.command("init")
@click.argument("prompt", required=False)
@click.option("--provider", help="The provider, instead of a guess from the repository's dependencies.")
@click.option("--model", help="The model that the prompt runs on, or your application's entry point.")
@click.option("--tests", metavar="COMMAND", help="Gate the tests that you have, as in 'pytest evals'.")
@click.option(
    "--from",
    "log_path",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="LOG",
    help="Take cases from this log of requests, and call the model to find their checks.",
)
@_NAME
@calling_options
def init_command(
    prompt: str | None,
    provider: str | None,
    model: str | None,
    tests: str | None,
    log_path: str | None,
    name: str | None,
    **options: Any,
) -> None:
    """Write a starter suite for PROMPT, or for the likeliest prompt here, and the GitHub workflow."""
    settings = settings_from(options)
    log = _read_log(log_path) if log_path else None
    if log and not provider and not os.environ.get("OPENAI_BASE_URL"):
        _require_known_provider(log, model)
    started = start(Path.cwd(), prompt, name, provider, model, import_file=import_file, tests=tests, log=log)
    _print_outcome(started.outcome, "To check:")
    if log:
        _write_first_checks(started.root / started.outcome.written[0], settings)
    if not started.outcome.written:
        click.echo("There is a suite and a workflow already, so nothing was written.")
    for suite, texts in started.other_texts:
        click.echo("\nThe prompt's file has other long texts:")
        list_other_texts(suite, texts)
    if started.unreadable:
        click.echo(
            "\n".join(
                [
                    "\nThese look like prompts, but could not be read:",
                    *describe(started.unreadable[:MAX_LISTED]),
                ]
            )
        )
    if started.other_prompts:
        click.echo("\nThese look like prompts too. Run prompttest init with one to give it a suite:")
        for path in started.other_prompts[:MAX_LISTED]:
            click.echo(f"  {path if path.isprintable() else ascii(path)}")
    steps = []
    if log:
        steps.append("Read the suite's checks and cases, and commit it.")
    elif set(started.outcome.written) - {WORKFLOW}:
        check = "Check the suite's files." if tests else "Check the suite's model, and give it real cases."
        written = started.root / next(filter(is_suite, started.outcome.written))
        steps += [check, f"Try it: {shlex.join(['prompttest', 'try', os.path.relpath(written)])}"]
    if started.runs_application:
        steps.append(f"In {WORKFLOW}, fit the step that installs dependencies to your application.")
    if WORKFLOW in started.outcome.written:
        steps += _steps_on_github(WORKFLOW, started.secrets)
    if steps:
        click.echo("\nNext:")
    for number, step in enumerate(steps, 1):
        click.echo(f"  {number}. {step}")


def _require_known_provider(log: Log, model: str | None) -> None:
    """The log's requests are about to be sent, and must not go to a provider that we only guessed."""
    usual_model, _ = Counter(model or each.model_name for each in log.requests).most_common(1)[0]
    if not provider_of(usual_model or ""):
        remedy = "name it with --provider, or set OPENAI_BASE_URL for a server of your own"
        raise input_error(f"the provider of {usual_model or 'its model'} is not known", remedy, log.name)


def _read_log(path: str) -> Log:
    try:
        with click.open_file(path, "rb") as file:
            return Log(*log_text(file), os.environ)
    except OSError as error:
        raise input_error(f"cannot read {path}: {error.strerror}", "give the log's path") from None


def _write_first_checks(path: Path, settings: Settings) -> None:
    say(
        "\nKeys were removed. Names and addresses are still there, so read the cases before you commit.",
        "yellow",
    )
    say()
    suite = os.path.relpath(path)
    workspace = open_folder(suite)
    try:
        outcomes = find_and_write_checks(load_one(suite, workspace), workspace, settings, with_held_out=False)
    except (InputError, ServiceError):
        command = shlex.join(["prompttest", "coverage", suite, "--write"])
        say(f"The suite has no checks yet. Put right what follows, and run: {command}", "yellow")
        raise
    if not any(outcome.check for outcome in outcomes):
        add_stand_in(workspace, load_one(suite, workspace))
        say("No check was found, so the suite only asks for an answer. Write what a good one does.", "yellow")


def _steps_on_github(workflow: str, secrets: tuple[str, ...]) -> list[str]:
    return [
        f"In {workflow}, replace OWNER with the account that holds your copy of the action. "
        "If that copy is private, share it under its Settings > Actions > General > Access.",
        f"Add {' and '.join(secrets)} to the repository's Actions secrets.",
        "Create the label: gh label create prompt-regression-accepted",
        "Make prompttest a required check of the default branch.",
        "In the same rule, require branches to be up to date, or use the merge queue. "
        "Otherwise two changes are tested together only after the merge.",
    ]
