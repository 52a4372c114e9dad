"""Finds the files that the user's code reads and its suite does not watch. An edit of one would start no run.

A check or a Python application tells us what it opens. For any other, the evidence is the text that it sent.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from prompttest.core.application_trace import ApplicationTrace
from prompttest.core.errors import InputError
from prompttest.core.nodes import show
from prompttest.core.text import some
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.workspace import Workspace
from prompttest.repo.files import Files
from prompttest.suite.imports import imported_files
from prompttest.suite.types import Suite

# Texts are compared in pieces, since a template has placeholders and source code wraps its strings.
# A piece of this length is rarely in two texts by chance.
PIECE_CHARACTERS = 24
# Lines that fewer cases sent are retrieved or computed, and are no part of the prompt.
MIN_SHARE_OF_CASES = 0.25
MAX_COMPARED_PIECES = 200
# Git reads the whole repository for each of them.
MAX_SEARCHED_PIECES = 16
MAX_COMPARED_FILES = 50
MAX_LISTED_ENTRIES = 8


def unwatched_files(cases: Sequence[CaseRuns], suite: Suite, workspace: Workspace) -> list[Finding]:
    traces = [[run.application for run in each.candidate.all if run.application] for each in cases]
    prompt, model = suite.configuration.prompt, suite.configuration.model
    watched = {suite.path, prompt.path, *prompt.sources, *model.watched}
    if model.provider == "python":
        did = "opened"
        paths = {path for of_case in traces for trace in of_case for path in trace.unwatched_files}
    else:
        did = "sent the text of"
        paths = _sources_of(_common_lines(traces), suite, watched, workspace)
    return _not_watched(f"The application {did}", paths - watched, suite)


def files_of_checks(
    opened: Mapping[str, set[str]], comparison: Comparison, workspace: Workspace
) -> list[Finding]:
    """Reports the data that checks have read and that their ids do not cover. `opened` is by function."""
    suite, files = comparison.suite, Files(workspace.head_tree)
    prompt, model = suite.configuration.prompt, suite.configuration.model
    checked_before = comparison.before.check_functions if comparison.before else []
    listed = set(map(files.resolve, (*suite.depends_on, *model.watched)))
    listed_before = comparison.before.depends_on if comparison.before else ()
    deleted = [path for path in listed_before if path in workspace.changed and not files.tree.kind(path)]
    findings = []
    for function, paths in opened.items():
        entry = function.rpartition(":")[0]
        covered = {suite.path, prompt.path, *prompt.sources, *suite.check_data}
        covered |= {entry, *imported_files(files, entry)}
        data = paths.intersection(files.tree.paths) - {files.resolve(path) for path in covered if path}
        findings += _not_watched(f"The check {function} opened", data - listed, suite)
        # An application's files are no part of a check's id, so only the run shows that the check reads one.
        edited = data & listed & workspace.changed
        # A check that reads a whole folder never opens the file that was deleted from it.
        folders = set(map(posixpath.dirname, data & listed))
        edited |= {path for path in deleted if posixpath.dirname(path) in folders}
        if edited and function in checked_before:
            findings.append(Finding("weakened", f"Check {function} edited: it reads {some(sorted(edited))}"))
    return findings


def _not_watched(who_did: str, paths: set[str], suite: Suite) -> list[Finding]:
    unwatched = sorted(paths)
    if not unwatched:
        return []
    message = (
        f"{who_did} {some(unwatched)}, which the suite does not watch; "
        f"add to {suite.path}: depends_on: [{', '.join(_entries(unwatched, suite.path))}]"
    )
    return [Finding("untested", message)]


def _entries(paths: Sequence[str], suite_path: str) -> list[str]:
    """What to write under `depends_on`: the files, or their folders if they are many."""
    entries = [posixpath.relpath(path, posixpath.dirname(suite_path) or ".") for path in paths]
    if len(entries) <= MAX_LISTED_ENTRIES:
        return entries
    return sorted({f"{posixpath.dirname(entry)}/" if "/" in entry else entry for entry in entries})


def _common_lines(traces: Sequence[Sequence[ApplicationTrace]]) -> list[str]:
    """The lines that the application sent for many cases. `traces` has those of each case."""
    counts: Counter[str] = Counter()
    for of_case in traces:
        counts.update(_lines(prompt for trace in of_case for prompt in trace.prompts))
    return [line for line, count in counts.items() if count >= MIN_SHARE_OF_CASES * len(traces)]


def _watched_text(suite: Suite, watched: set[str], files: Files) -> str:
    """All the text whose change would start a run: that of the watched files, and of the cases."""
    texts = [_text_of(files, path) for path in sorted(watched) if path]
    for case in suite.cases:
        texts += [turn["content"] for turn in case.turns]
        texts += map(show, case.variables.values())
    return "\n".join(dict.fromkeys(texts))


def _sources_of(sent_lines: list[str], suite: Suite, watched: set[str], workspace: Workspace) -> set[str]:
    """The files that consist mostly of text which was sent, and which is not watched elsewhere."""
    if not sent_lines:
        return set()
    files = Files(workspace.head_tree)
    watched_text = _watched_text(suite, watched, files)
    watched_lines, watched_letters = set(_lines([watched_text])), _letters(watched_text)
    pieces = _pieces([line for line in sent_lines if line not in watched_lines])
    unexplained = [piece for piece in pieces if _letters(piece) not in watched_letters]
    if not unexplained:
        return set()

    sent_text, sources = "\n".join(sent_lines), set()
    found = workspace.repository.files_containing(_spread(unexplained, MAX_SEARCHED_PIECES), workspace.head)
    for path in [path for path in found if path not in watched][:MAX_COMPARED_FILES]:
        own = _pieces(_lines([_text_of(files, path)]))
        sent_from_here = sum(piece in sent_text and _letters(piece) not in watched_letters for piece in own)
        # A page of the docs or a test that quotes the prompt has much else.
        if 2 * sent_from_here >= len(own) > 0:
            sources.add(path)
    return sources


def _text_of(files: Files, path: str) -> str:
    with suppress(InputError):
        return files.text(path)
    return ""


def _letters(text: str) -> str:
    """Drops the quotes, commas and escapes that source code puts between the parts of a text."""
    return re.sub(r"\\[nt]|\W", "", text)


def _lines(texts: Iterable[str]) -> list[str]:
    """Each different line once, in order."""
    return list(dict.fromkeys(line.strip() for text in texts for line in text.splitlines()))


def _pieces(lines: Sequence[str]) -> list[str]:
    pieces = []
    for line in lines:
        for end in range(PIECE_CHARACTERS, len(line) + 1, PIECE_CHARACTERS):
            pieces.append(line[end - PIECE_CHARACTERS : end])
    return _spread(pieces, MAX_COMPARED_PIECES)


def _spread(pieces: list[str], limit: int) -> list[str]:
    """At most `limit` of them, evenly from first to last."""
    return pieces[:: len(pieces) // limit + 1]
