"""`prompttest import` and `prompttest init`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from prompttest.onboard.destination import WriteReport

MAX_LISTED = 10
_NAME = click.option("--name", help="The new suite's name, instead of one taken from the file's.")


def _print_outcome(outcome: "WriteReport") -> None:
    from prompttest.onboard.layout import describe

    for path in outcome.written:
        click.echo(f"Wrote {path}")
    for name, count in outcome.cases:
        click.echo(f"{name}: {count} case{'s' * (count != 1)} imported")
    headings = {
        "Left out:": outcome.left_out,
        "Changed:": tuple(note for note in outcome.notes if note not in outcome.left_out),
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
    from prompttest.onboard.importer import import_file

    _print_outcome(import_file(file, name))


@click.command("init")
@click.argument("prompt", required=False)
@click.option("--provider", help="The provider, instead of a guess from the repository's dependencies.")
@click.option("--model", help="The model that the prompt runs on, or your application's entry point.")
@_NAME
def init_command(prompt: str | None, provider: str | None, model: str | None, name: str | None) -> None:
    """Write a starter suite for PROMPT, or for the likeliest prompt here, and the GitHub workflow."""
    from prompttest.onboard.starter import WORKFLOW, start

    started = start(Path.cwd(), prompt, name, provider, model)
    _print_outcome(started.outcome)
    if not started.outcome.written:
        click.echo("There is a suite and a workflow already, so nothing was written.")
    if started.other_prompts:
        click.echo("\nThese look like prompts too. Run prompttest init with one to give it a suite:")
        for path in started.other_prompts[:MAX_LISTED]:
            click.echo(f"  {path if path.isprintable() else ascii(path)}")
    steps = []
    if set(started.outcome.written) - {WORKFLOW}:
        steps += ["Check the suite's model, and give it real cases.", "Try it: prompttest try SUITE"]
    if started.runs_application:
        steps.append(f"In {WORKFLOW}, fit the step that installs dependencies to your application.")
    if WORKFLOW in started.outcome.written:
        steps += _steps_on_github(WORKFLOW, started.secrets)
    if steps:
        click.echo("\nNext:")
    for number, step in enumerate(steps, 1):
        click.echo(f"  {number}. {step}")


def _steps_on_github(workflow: str, secrets: tuple[str, ...]) -> list[str]:
    return [
        f"In {workflow}, replace OWNER with the account that holds your copy of the action. "
        "If that copy is private, share it under its Settings > Actions > General > Access.",
        f"Add {' and '.join(secrets)} to the repository's Actions secrets.",
        "Create the label: gh label create prompt-regression-accepted",
        "Make prompttest a required check of the default branch.",
        "In the same rule, require branches to be up to date, or use the merge queue. "
        "Otherwise two changes that each pass can merge without being tested together.",
    ]
