import click

from prompttest.cli.options import chosen_suites, open_workspace, suites_argument
from prompttest.cli.output import say
from prompttest.core.text import clip, plural
from prompttest.gate.untested import ignore_line
from prompttest.prompts.prompt import Prompt
from prompttest.prompts.texts import NamedText, other_texts
from prompttest.repo.files import Files
from prompttest.suite.types import Suite
from prompttest.suite.validation import find_notes


@click.command("check")
@suites_argument
def check_command(suites: tuple[str, ...]) -> None:
    """Find the mistakes in suites, without calling a model."""
    workspace = open_workspace()
    chosen = chosen_suites(suites, workspace)
    files = Files(workspace.head_tree)
    tested = [suite.configuration.prompt for suite in chosen]
    if suites and any(_other_texts(suite, files, tested) for suite in chosen):
        # Another suite may test those texts. Only this is worth loading them all.
        tested = [each.suite.configuration.prompt for each in workspace.load() if each.suite]
    for suite in chosen:
        what = (
            "your own tests, which check does not run"
            if suite.has_team_tests
            else plural(len(suite.cases), "case")
        )
        say(f"{suite.path}: {what}, no mistakes")
        for note in find_notes(suite):
            say(f"{note.path}:{note.line}: note: {note.message}", "yellow")
        list_other_texts(suite, _other_texts(suite, files, tested))


def _other_texts(suite: Suite, files: Files, tested: list[Prompt]) -> list[NamedText]:
    if suite.configuration.application:
        return []
    return other_texts(files, suite.configuration.prompt, tested)


def list_other_texts(suite: Suite, texts: list[NamedText]) -> None:
    for text in texts:
        opening = clip(" ".join(text.text.split()), 50)
        say(
            f'{text.path}:{text.line}: note: no suite tests {text.name or "this text"} ("{opening}")',
            "yellow",
        )
    if texts:
        entries = ignore_line(suite, [(text.path, text.name) for text in texts])
        say(f"  help: an edit of these will need acceptance; list each under prompt, or write {entries}")
