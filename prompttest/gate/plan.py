"""What a change affects, and what each affected suite is compared with. Makes no model call."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from prompttest.core.errors import InputError
from prompttest.core.ids import digest
from prompttest.core.text import some
from prompttest.gate import weakening
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.prompt_globs import read_globs
from prompttest.gate.records import Archive
from prompttest.gate.renames import Rename, find_renames
from prompttest.gate.untouched import is_untouched
from prompttest.gate.versions import version_findings
from prompttest.gate.workspace import Workspace, validated
from prompttest.repo.edited_tree import EditedTree
from prompttest.repo.files import Files, matches
from prompttest.repo.trees import Tree
from prompttest.stats.rule import Rule
from prompttest.suite.discovery import is_suite, misnamed_suites, no_suites, stem
from prompttest.suite.formats import read_prompt
from prompttest.suite.loader import Loaded, load_suite
from prompttest.suite.types import Configuration, Suite

# Raising it ends every open acceptance.
FINGERPRINT_VERSION = 1
MAX_SUITES_READ_IN_FULL = 20
# Each changed file's name is searched for in each suite.
MAX_CHANGED_FILES = 300
# Enough to follow one suspect to the end.
MIN_RESERVED_CALLS = 2 * Rule.follow_up


@dataclass(frozen=True)
class Scope:
    # Names or paths. These run whether they changed or not, and no others do.
    suites: Sequence[str] = ()
    everything: bool = False
    with_held_out: bool = True
    # Globs of the files that hold prompts.
    prompts: Sequence[str] = ()


@dataclass(frozen=True)
class Plan:
    workspace: Workspace
    comparisons: list[Comparison]
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Hashes of what the findings are about, so that accepting one edit does not accept the next.
    contents: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.comparisons and not self.findings

    @property
    def calls(self) -> int:
        return sum(comparison.calls for comparison in self.comparisons)

    @property
    def calls_with_follow_ups(self) -> int:
        """A `max-calls` that leaves follow-ups room."""
        reserved = sum(comparison.calls_to_reserve for comparison in self.comparisons)
        return self.calls + (max(reserved, MIN_RESERVED_CALLS) if reserved else 0)

    @cached_property
    def fingerprint(self) -> str:
        """Covers everything that a result rests on, and nothing else."""
        suites = [_what_it_rests_on(comparison) for comparison in self.comparisons]
        findings = [finding.detail for finding in self.findings]
        return digest(FINGERPRINT_VERSION, suites, findings, self.contents)


def _what_it_rests_on(comparison: Comparison) -> list[object]:
    """Comments store the fingerprint, so the order and the shape of this list must stay."""
    suite = comparison.suite
    versions = [
        each and (each.configuration.id, each.test_set_id, each.version)
        for each in (comparison.before, suite)
    ]
    prompts_own_model = suite.configuration.prompt.model and suite.configuration.prompt.model.id
    findings = [finding.detail for finding in comparison.findings]
    groups = sorted((case.id, case.group) for case in suite.cases if case.group)
    return [
        versions,
        comparison.id,
        suite.name,
        prompts_own_model,
        findings,
        *sorted(suite.budget.items()),
        *groups,
    ]


def make_plan(workspace: Workspace, scope: Scope, archive: Archive) -> Plan:
    """Raises InputError with every mistake in the affected suites."""
    prompt_globs = read_globs(scope.prompts, workspace)
    forced = bool(scope.suites or scope.everything)
    gone = _gone_suites(workspace)
    if not workspace.names and not gone:
        raise no_suites(workspace.head_tree)
    if not forced and not workspace.changed:
        return Plan(workspace, [])
    loaded = workspace.load(scope.suites) if forced else _load_possibly_affected(workspace)
    # Where a suite is too broken to tell what it reads, any change may be a change to it.
    affected = [each for each in loaded if forced or not each.suite or each.reads.touches(workspace.changed)]
    suites = validated(affected)
    notes = [
        f"Suite {each.name} has mistakes, but this change does not touch it; run prompttest check"
        for each in loaded
        if each.problems
    ]
    notes += [
        f"{path} is not a suite; end its name with .prompttest.yaml if it is meant to be one"
        for path in misnamed_suites(workspace.head_tree)
    ]
    comparisons, renames = _comparisons(suites, gone, workspace, scope, archive)
    if scope.suites:
        return Plan(workspace, comparisons)
    if renames:
        moves = [f"{rename.old.path} is now {path}" for path, rename in sorted(renames.items())]
        notes.append(f"Taken as renamed, and compared: {some(moves)}")
    renamed = {rename.old.path for rename in renames.values() if rename.tests_the_same}
    gone = [each for each in gone if each.path not in renamed]
    findings = [Finding("weakened", f"Suite {each.name} was removed ({each.path})") for each in gone]
    contents = [each.suite.test_set_id for each in gone if each.suite]
    for path in sorted(workspace.changed) if prompt_globs else []:
        is_prompt = any(matches(path, glob) for glob in prompt_globs) and not is_suite(path)
        if (
            is_prompt
            and workspace.head_tree.kind(path)
            and not any(each.reads.includes(path) for each in loaded)
        ):
            findings.append(Finding("untested", f"The prompt file {path} changed, and no suite reads it"))
            contents.append(hashlib.sha256(Files(workspace.head_tree).bytes(path)).hexdigest())
    return Plan(workspace, comparisons, findings, notes, contents)


def _load_possibly_affected(workspace: Workspace) -> list[Loaded]:
    tree, changed = workspace.head_tree, workspace.changed
    # A few suites are quick to load in full, which also finds their mistakes.
    is_worth_it = len(workspace.names) > MAX_SUITES_READ_IN_FULL and len(changed) <= MAX_CHANGED_FILES
    return [
        load_suite(tree, path, name)
        for path, name in workspace.names.items()
        if not (is_worth_it and is_untouched(tree, path, changed))
    ]


def _gone_suites(workspace: Workspace) -> list[Loaded]:
    base = workspace.base_tree
    paths = sorted(path for path in workspace.changed if is_suite(path) and path not in workspace.names)
    return [load_suite(base, path, stem(path)) for path in paths if base.kind(path)] if base else []


def _comparisons(
    suites: list[Suite], gone: list[Loaded], workspace: Workspace, scope: Scope, archive: Archive
) -> tuple[list[Comparison], dict[str, Rename]]:
    """Compares each suite with itself at the base commit, also if it had another path there."""
    base = workspace.base_tree
    earlier, renames = {}, {}
    if base:
        for suite in suites:
            if base.kind(suite.path):
                earlier[suite.path] = load_suite(
                    base, suite.path, suite.name, later_check_data=suite.check_data
                )
        new = [suite for suite in suites if suite.path not in earlier]
        renames = find_renames(new, gone, base, workspace.head_tree)
        earlier |= {path: rename.old for path, rename in renames.items()}
    return [_compare(suite, earlier.get(suite.path), workspace, scope, archive) for suite in suites], renames


def _compare(
    suite: Suite, old: Loaded | None, workspace: Workspace, scope: Scope, archive: Archive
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
    return Comparison(suite, baseline, before, with_held_out=scope.with_held_out, findings=findings)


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
