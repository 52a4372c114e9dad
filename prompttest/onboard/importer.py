"""`prompttest import`: writes suites for a file that another tool reads."""

import posixpath
import shlex
from pathlib import Path

from prompttest.core import documents
from prompttest.core.errors import InputError, input_error
from prompttest.core.nodes import Fields, Text
from prompttest.onboard.completion import complete
from prompttest.onboard.destination import Destination, WriteReport
from prompttest.onboard.layout import describe, lay_out
from prompttest.onboard.new_suite import Draft, Notes, name_for, slug, watch_whole_repository
from prompttest.onboard.prompt_files import draft_prompt_file
from prompttest.promptfoo import draft_config, is_config
from prompttest.prompts.formats import read_prompt_file
from prompttest.repo.files import Files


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
    tree, folder = destination.tree(), posixpath.dirname(path)
    files, notes = Files(tree), Notes()
    name = slug(name or "") or name_for(path)
    drafts = read_drafts(files, path, name, notes)
    if not drafts:
        nothing = input_error("no prompt could be carried over", "see the notes above", path)
        raise InputError([*notes.found, *nothing.problems])
    counts = tuple((draft.name, len(draft.cases)) for draft in drafts)
    origin = Text("", path, 1)
    for draft in drafts:
        complete(draft, files, origin, notes)
        watch_whole_repository(draft, folder, origin, notes)
    commands = tuple(_compare_command(draft) for draft in drafts if draft.compared)
    comment = [f"Imported from {posixpath.basename(path)!r}."]
    if notes.found:
        comment.append("Left out or changed (delete these lines once you have seen to them):")
        comment += describe(notes.found)
    new = lay_out(drafts, folder, name, comment)
    mistakes = destination.create(new)
    return WriteReport(tuple(new), counts, tuple(notes.found), mistakes, notes.left_out, commands)


def _compare_command(draft: Draft) -> str:
    words = ["prompttest", "compare", draft.name]
    for argument in draft.compared:
        words += ["--model", argument]
    return shlex.join(words)
