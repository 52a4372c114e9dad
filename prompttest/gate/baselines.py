"""What each affected suite is compared with, and what is known of that before any call."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from prompttest.core.errors import InputError
from prompttest.core.ids import digest
from prompttest.core.text import some
from prompttest.gate import weakening
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.records import Archive
from prompttest.gate.renames import Rename, find_renames
from prompttest.gate.versions import version_findings
from prompttest.gate.workspace import Workspace
from prompttest.prompts.formats import read_prompt
from prompttest.repo.edited_tree import EditedTree
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.suite.application import Application
from prompttest.suite.loader import Loaded, load_suite
from prompttest.suite.types import Configuration, Suite


def compare_suites(
    suites: list[Suite], gone: list[Loaded], workspace: Workspace, with_held_out: bool, archive: Archive
) -> tuple[list[Comparison], dict[str, Rename]]:
    """Compares each suite with itself at the base commit, also if it had another path there."""
    base = workspace.base_tree
    earlier, renames = {}, {}
    if base:
        new = [suite for suite in suites if not base.kind(suite.path)]
        renames = find_renames(new, gone, base, workspace.head_tree)
        for suite in suites:
            path = renames[suite.path].old.path if suite.path in renames else suite.path
            if base.kind(path):
                earlier[suite.path] = load_suite(base, path, suite.name)
    return [
        _compare(suite, earlier.get(suite.path), workspace, with_held_out, archive) for suite in suites
    ], renames


def _compare(
    suite: Suite, old: Loaded | None, workspace: Workspace, with_held_out: bool, archive: Archive
) -> Comparison:
    before = old.suite if old and not old.problems else None
    baseline = None
    if old is None:
        baseline = _configuration_at_base(suite, workspace)
    elif before:
        baseline = _with_added_parts(before.configuration, suite, workspace)
    findings = version_findings(before, suite, archive, workspace.repository, workspace.base)
    if old and old.problems:
        problem = old.problems[0]
        message = f"The baseline cannot run: {problem.path}:{problem.line}: {problem.message}"
        findings.append(Finding("no_baseline", message))
    if before:
        findings += weakening.weakenings(before, suite) + _left_behind(before, suite, workspace.head_tree)
    if baseline:
        findings += weakening.confounds(baseline, suite.configuration)
        findings += weakening.dropped_values(baseline, suite, before)
    check_files = None
    if suite.check_functions or (before and before.check_functions):
        trees = (workspace.base_tree, workspace.head_tree)
        check_files = digest(*(tree and sorted(tree.content_ids.items()) for tree in trees))
    return Comparison(
        suite, baseline, before, with_held_out=with_held_out, findings=findings, check_files=check_files
    )


def _left_behind(before: Suite, after: Suite, head: Tree) -> list[Finding]:
    """Files that are still there, and so may still be in use, but are no longer under test."""
    messages = []
    was, now = before.configuration.prompt, after.configuration.prompt
    for reference in was.references:
        if reference not in now.references:
            with suppress(InputError):
                read_prompt(Files(head), "", reference, None)
                messages.append(f"The suite no longer tests {reference}, which still exists")
    for path in sorted({path for path, _ in was.tool_places.values()} - now.paths - {before.path}):
        if head.kind(path):
            messages.append(f"The suite no longer tests the tools in {path}, which still exists")
    if application := before.configuration.application:
        messages += _no_longer_watched(application, after.configuration.application, head)
    return [Finding("weakened", message) for message in messages]


def _no_longer_watched(was: Application, now: Application | None, head: Tree) -> Iterator[str]:
    if now is None:
        yield f"The suite no longer tests the application {was}"
        return
    yield from _fewer_team_tests(was, now, head)
    # A pattern that covers no file today may cover one tomorrow.
    added = [each for each in now.ignore if each not in was.ignore and not each.startswith("!")]
    if added:
        yield f"Added to ignore: {', '.join(added)}"
    elif was.is_endpoint or now.is_endpoint or was.ignore != now.ignore:
        key = "depends_on no longer covers" if now.is_endpoint else "ignore now covers"
        if lost := [path for path in head.paths if was.watches(path) and not now.watches(path)]:
            yield f"{key} {some(lost)}"


def _fewer_team_tests(was: Application, now: Application, head: Tree) -> Iterator[str]:
    if not was.tests:
        return
    if (was.name, was.folder) != (now.name, now.folder) or not now.tests:
        yield f"The command of the tests is no longer {was.name}, in {was.folder or 'the root'}"
    elif lost := [path for path in head.paths if was.is_test_file(path) and not now.is_test_file(path)]:
        yield f"tests.files no longer covers {some(lost)}"
    elif dropped := [pattern for pattern in was.tests.critical if pattern not in now.tests.critical]:
        yield f"No longer under tests.critical: {some(dropped)}"


def _with_added_parts(accepted: Configuration, suite: Suite, workspace: Workspace) -> Configuration:
    """A part that the suite starts to list may be edited too, so the baseline needs its old text."""
    was = accepted.prompt
    if not was.references or not set(was.references) < set(suite.configuration.prompt.references):
        return accepted
    at_base = _configuration_at_base(suite, workspace)
    if not at_base:
        return accepted
    return replace(accepted, prompt=replace(at_base.prompt, tools=was.tools, tool_places=was.tool_places))


def _configuration_at_base(suite: Suite, workspace: Workspace) -> Configuration | None:
    """For a new suite: what it would have tested at the base commit."""
    if not workspace.base_tree:
        return None
    tree = EditedTree(workspace.base_tree, suite.path, Files(workspace.head_tree).bytes(suite.path))
    partial = load_suite(tree, suite.path, suite.name, with_cases=False).suite
    return partial.configuration if partial else None
