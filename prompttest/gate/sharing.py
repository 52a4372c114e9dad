"""What an application's versions may share outside their copies: an index, a database or libraries.

The baseline then runs on the candidate's, so it is no excuse for a run that fails.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence

from prompttest.core.text import some
from prompttest.core.transcript import ApplicationTrace
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.team_tests import belongs_to_tests
from prompttest.gate.unreached import text_of, unreached_edits
from prompttest.suite.application import Application
from prompttest.suite.discovery import is_suite

_LOCK_FILE = re.compile(r"([.-]lock(b|\.json|\.yaml)?|requirements[\w/.-]*\.txt|go\.sum)$")
_PYTHON_LOCK_FILE = re.compile(r"((uv|poetry|pdm|Pipfile)\.lock|requirements[\w/.-]*\.txt)$")
_BUILT_ELSEWHERE = (
    "setup wrote nothing into the copy, so both versions used what the candidate's built. "
    "Build it there (libraries in a .venv), use $PROMPTTEST_SIDE in the setup line itself, "
    "or run it before the gate if they may share it."
)


def changed_files(comparison: Comparison) -> list[str]:
    before = comparison.baseline and comparison.baseline.application
    after = comparison.suite.configuration.application
    if not before or not after or not before.tree or not after.tree:
        return []
    old, new = before.tree.content_ids, after.tree.content_ids
    return sorted(path for path in {*old, *new} if new.get(path) != old.get(path) and after.watches(path))


def same_texts(cases: Sequence[CaseRuns], comparison: Comparison) -> list[Finding]:
    before = comparison.baseline and comparison.baseline.application
    after = comparison.suite.configuration.application
    if not before or not after:
        return []
    # Tests may quote what is sent, and their accepted form runs on both versions.
    changed = [
        path
        for path in changed_files(comparison)
        if not is_suite(path) and not (before.tests and belongs_to_tests(path, before))
    ]
    paths = unreached_edits(before, after, cases, changed) if changed else []
    message = (
        f"Both versions sent the same text where the change edits {some(paths)}. Add a case that "
        "reaches the edit. If they share an index or a path, build it in the copy under setup, "
        "or put $PROMPTTEST_SIDE in its name"
    )
    return [Finding("blind", message)] if paths else []


def shared_installs(
    baseline: Sequence[ApplicationTrace], candidate: Sequence[ApplicationTrace], comparison: Comparison
) -> list[str]:
    """Says what the baseline may have got from the candidate, each with its remedy."""
    messages = [_shared_libraries(baseline, comparison)]
    application = comparison.suite.configuration.application
    builds_elsewhere = all(trace.built == "nothing" for trace in (*baseline, *candidate))
    if baseline and builds_elsewhere and application and "PROMPTTEST_SIDE" not in str(application.setup):
        messages.append(_BUILT_ELSEWHERE)
    return list(filter(None, messages))


def _shared_libraries(baseline: Sequence[ApplicationTrace], comparison: Comparison) -> str | None:
    before = comparison.baseline and comparison.baseline.application
    after = comparison.suite.configuration.application
    if not before or not after or before.is_endpoint:
        return None
    if all(trace.built == "virtualenv" for trace in baseline):
        return None
    # With any `setup`, a copy has no node_modules but its own.
    if before.setup and before.provider == "javascript":
        return None
    lock_file = _PYTHON_LOCK_FILE if before.setup else _LOCK_FILE
    manifests = ("pyproject.toml",) if before.setup else ("pyproject.toml", "package.json")
    upgraded = [
        path
        for path in changed_files(comparison)
        if lock_file.search(path)
        or (path.endswith(manifests) and _libraries(before, path) != _libraries(after, path))
    ]
    if not upgraded:
        return None
    return (
        f"The change touches {some(upgraded)}, but both versions ran on the libraries that are installed "
        "now. To compare the old ones with the new, install them under setup, Python's into a .venv."
    )


def _libraries(application: Application, manifest: str) -> list[object]:
    """Gives a manifest's lists of libraries, without its version and the settings of tools."""

    def lists_in(table: object) -> Iterator[object]:
        for key, value in sorted(table.items()) if isinstance(table, dict) else ():
            yield from [value] if "dependenc" in key.lower() else lists_in(value)

    parse = tomllib.loads if manifest.endswith(".toml") else json.loads
    try:
        return list(lists_in(parse(text_of(application, manifest))))
    except (ValueError, RecursionError):
        return []


def cannot_have_fallen(cases: Sequence[CaseRuns], comparison: Comparison) -> bool:
    """Whether no baseline could have done better."""
    runs = [run for each in cases for run in each.candidate.all]
    return not comparison.suite.budget and all(run.passed and not run.scores for run in runs)
