import click

from prompttest.cli.options import chosen_suites, open_workspace, suites_argument
from prompttest.cli.output import say
from prompttest.core.text import plural
from prompttest.suite.validation import find_notes


@click.command("check")
@suites_argument
def check_command(suites: tuple[str, ...]) -> None:
    """Find the mistakes in suites, without calling a model."""
    for suite in chosen_suites(suites, open_workspace()):
        say(f"{suite.path}: {plural(len(suite.cases), 'case')}, no mistakes")
        for note in find_notes(suite):
            say(f"{note.path}:{note.line}: note: {note.message}", "yellow")
