"""What each affected suite is compared with, and what is known of that before any call."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from prompttest.core.errors import InputError
from prompttest.core.serialize import digest
from prompttest.core.text import some
from prompttest.gate import weakening
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.records import Archive, tag_name
from prompttest.gate.workspace import Workspace
from prompttest.prompts.formats import read_prompt
from prompttest.repo.files import Files
from prompttest.repo.git import Repository
from prompttest.repo.trees import CommitTree, EditedTree, Tree
from prompttest.suite.application import Application
from prompttest.suite.discovery import stem
from prompttest.suite.loader import Loaded, load_suite
from prompttest.suite.types import Configuration, Suite

# Of the words of two prompts together. Unrelated prompts have only everyday words in common.
MIN_SHARE_OF_WORDS = 1 / 3
# The length is limited for the languages that are written without spaces.
_WORD = re.compile(r"\w{1,8}")
MAX_COMMITS = 10


@dataclass(frozen=True)
class Rename:
    old: Loaded
    # False where only the cases or the file's name are alike: it may as well be a new suite from one pattern.
    tests_the_same: bool


@dataclass(frozen=True)
class _Traits:
    name: str
    prompt_file: str = ""
    words: frozenset[str] = frozenset()
    cases: frozenset[str] = frozenset()


@dataclass(frozen=True, order=True)
class _Likeness:
    """The signs that two suites are the same one, strongest first."""

    tests_the_same: bool
    keeps_most_cases: bool
    share_of_words: float
    same_name: bool


def find_renames(new: Sequence[Suite], gone: Sequence[Loaded], base: Tree, head: Tree) -> dict[str, Rename]:
    """By the new suite's path. The most alike are paired first."""
    if not new or not gone:
        return {}
    before = [_traits(each.suite, base) if each.suite else _Traits(stem(each.path)) for each in gone]
    candidates = []
    for suite in new:
        now = _traits(suite, head)
        candidates += [(_likeness(was, now), old, suite) for was, old in zip(before, gone, strict=True)]
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)

    renames: dict[str, Rename] = {}
    paired = set()
    for likeness, old, suite in candidates:
        is_alike = likeness.tests_the_same or likeness.keeps_most_cases or likeness.same_name
        if is_alike and suite.path not in renames and old.path not in paired:
            renames[suite.path] = Rename(old, likeness.tests_the_same)
            paired.add(old.path)
    return renames


def _traits(suite: Suite, tree: Tree) -> _Traits:
    prompt, application = suite.configuration.prompt, suite.configuration.application
    text = prompt.text
    if application and application.provider in ("python", "javascript"):
        # Its entry point may move together with the suite.
        text += Files(tree).text(application.name.rpartition(":")[0])
    words = set(_WORD.findall(text.lower()))
    cases = frozenset(case.content_id for case in suite.cases)
    tested = str(application) if application else prompt.reference
    return _Traits(stem(suite.path), tested, frozenset(words), cases)


def _likeness(was: _Traits, now: _Traits) -> _Likeness:
    share = len(was.words & now.words) / max(1, len(was.words | now.words))
    same_file = bool(was.prompt_file) and was.prompt_file == now.prompt_file
    keeps_most_cases = 2 * len(was.cases & now.cases) > len(was.cases)
    same_name = was.name == now.name
    only_grew = bool(was.words) and was.words <= now.words
    # Prompts that share their boilerplate are alike too, so that alone is not enough.
    is_edited_prompt = (share >= MIN_SHARE_OF_WORDS or only_grew) and (keeps_most_cases or same_name)
    return _Likeness(same_file or share == 1 or is_edited_prompt, keeps_most_cases, share, same_name)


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
    if was.record and not now.record:
        yield "record is now false, so an answer from a cache or a fallback can no longer be told"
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


def version_findings(
    before: Suite | None, after: Suite, archive: Archive, repository: Repository, base: str | None
) -> list[Finding]:
    findings = _mistakes(before, after, archive, repository, base)
    if not after.configuration.application:
        return findings
    # Whether an application needs a new version shows only in its runs, and nothing about it blocks.
    if before and before.version == after.version:
        return []
    return [replace(finding, kind="same_version") for finding in findings]


def _mistakes(
    before: Suite | None, after: Suite, archive: Archive, repository: Repository, base: str | None
) -> list[Finding]:
    if not after.version or (
        before and before.configuration.id == after.configuration.id and before.version == after.version
    ):
        return []
    if before and before.version == after.version:
        return [
            Finding("version", f"The configuration changed, but version is still {after.version}; raise it")
        ]
    record = archive(tag_name(after))
    earlier = record.id if record else _id_in_history(before, after.version, repository, base)
    if earlier == after.configuration.id:
        return []
    if earlier:
        message = (
            f"Version {after.version} already named another configuration ({earlier}); choose a new version"
        )
        return [Finding("version", message)]
    if not before or before.configuration.id == after.configuration.id:
        return []
    if not after.reason:
        return [Finding("version", f"Version {after.version} has no reason; say under reason why it changed")]
    if after.reason == before.reason:
        message = (
            f"Version {after.version} has the reason of the version before; say under reason why it changed"
        )
        return [Finding("version", message)]
    return []


def _id_in_history(
    before: Suite | None, version: str, repository: Repository, base: str | None
) -> str | None:
    """For repositories without tags. A shallow clone has no history to look in."""
    if not before or not base:
        return None
    # These commits added or dropped the version's name; it was last in force just before one of them.
    commits = repository.attempt(
        "log", f"-{MAX_COMMITS}", "--first-parent", "--format=%P", f"-S{version}", base, "--", before.path
    )
    for parents in filter(None, (commits or "").split("\n")):
        tree = CommitTree(repository, parents.split()[0])
        try:
            suite = load_suite(tree, before.path, before.name, with_cases=False).suite
        finally:
            tree.close()
        if suite and suite.version == version:
            return suite.configuration.id
    return None
