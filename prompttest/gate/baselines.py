"""What each affected suite is compared with, and what is known of that before any call."""

from contextlib import suppress

from prompttest.core.errors import InputError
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
                earlier[suite.path] = load_suite(base, path, suite.name, later_check_data=suite.check_data)
    return [
        _compare(suite, earlier.get(suite.path), workspace, with_held_out, archive) for suite in suites
    ], renames


def _compare(
    suite: Suite, old: Loaded | None, workspace: Workspace, with_held_out: bool, archive: Archive
) -> Comparison:
    before = old.suite if old and not old.problems else None
    baseline = before.configuration if before else None
    if old is None:
        baseline = _configuration_at_base(suite, workspace)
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
    return Comparison(suite, baseline, before, with_held_out=with_held_out, findings=findings)


def _left_behind(before: Suite, after: Suite, head: Tree) -> list[Finding]:
    """Files that are still there, and so may still be in use, but are no longer under test."""
    messages = []
    was, now = before.configuration.prompt, after.configuration.prompt
    if was.reference not in ("", now.reference):
        with suppress(InputError):
            read_prompt(Files(head), "", was.reference, None)
            messages.append(f"The suite no longer tests {was.reference}, which still exists")
    for path in sorted({path for path, _ in was.tool_places.values()} - now.paths - {before.path}):
        if head.kind(path):
            messages.append(f"The suite no longer tests the tools in {path}, which still exists")
    if dropped := [path for path in before.depends_on if path not in after.depends_on and head.kind(path)]:
        messages.append(f"depends_on no longer covers {', '.join(dropped)}")
    return [Finding("weakened", message) for message in messages]


def _configuration_at_base(suite: Suite, workspace: Workspace) -> Configuration | None:
    """For a new suite: what it would have tested at the base commit."""
    if not workspace.base_tree:
        return None
    tree = EditedTree(workspace.base_tree, suite.path, Files(workspace.head_tree).bytes(suite.path))
    partial = load_suite(tree, suite.path, suite.name, with_cases=False).suite
    return partial.configuration if partial else None
