"""What a change affects. Makes no model call."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from prompttest.core.errors import InputError, Problem, input_error
from prompttest.core.text import some
from prompttest.gate.findings import Finding
from prompttest.gate.fingerprint import fingerprint
from prompttest.gate.untested import find_untested
from prompttest.gate.workspace import Workspace, validated
from prompttest.prompts.formats import constants_in
from prompttest.prompts.formats.constants import is_code
from prompttest.repo.files import Files, as_named_in, is_glob, matches
from prompttest.repo.trees import Tree
from prompttest.stats.rule import Rule
from prompttest.suite.discovery import is_suite, misnamed_suites, no_suites, stem
from prompttest.suite.loader import Loaded, load_suite

if TYPE_CHECKING:
    from prompttest.gate.baselines import Rename
    from prompttest.gate.comparison import Comparison
    from prompttest.gate.records import Archive

# Enough to follow one suspect to the end.
MIN_RESERVED_CALLS = 2 * Rule.follow_up
# Takes `promts` for a slip of `prompts`, but not `prompttest`.
MIN_LIKENESS = 0.85
# Of two files' words, the share that they must have in common. Git's own limit for a rename is the same.
MIN_SHARED_WORDS = 0.5
_MISSING = re.compile(r'(?P<path>.+) (does not exist|has no constant "(?P<constant>.+)")')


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
    comparisons: list["Comparison"]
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
        # An accepted edit stays accepted when a later push only moves it to another line.
        findings = [replace(each, detail=re.sub(r":\d+\b", "", each.detail)) for each in self.findings]
        return fingerprint(self.comparisons, findings, self.contents)


def make_plan(workspace: Workspace, scope: Scope, archive: "Archive") -> Plan:
    """Raises InputError with every mistake in the affected suites."""
    prompt_globs = read_globs(scope.prompts, workspace)
    forced = bool(scope.suites or scope.everything)
    gone = _gone_suites(workspace)
    if not workspace.names and not gone:
        raise no_suites(workspace.head_tree)
    if not forced and not workspace.changed:
        return Plan(workspace, [])
    loaded = workspace.load(scope.suites)
    # Where a suite is too broken to tell what it reads, any change may be a change to it.
    affected = [each for each in loaded if forced or not each.suite or each.reads.touches(workspace.changed)]
    suites = validated(_with_new_paths(each, workspace) for each in affected)
    notes = [
        f"Suite {each.name} has mistakes, but this change does not touch it; run prompttest check"
        for each in loaded
        if each.problems
    ]
    notes += [
        f"{path} is not a suite; end its name with .prompttest.yaml if it is meant to be one"
        for path in misnamed_suites(workspace.head_tree)
    ]
    comparisons: list[Comparison] = []
    renames: dict[str, Rename] = {}
    if suites:
        # Imported late: most changes affect no suite.
        from prompttest.gate.baselines import compare_suites

        comparisons, renames = compare_suites(suites, gone, workspace, scope.with_held_out, archive)
    untested = find_untested(workspace, loaded, comparisons)
    findings, contents = [edit.finding for edit in untested], [edit.content for edit in untested]
    if scope.suites:
        return Plan(workspace, comparisons, findings, contents=contents)
    if renames:
        moves = [f"{rename.old.path} is now {path}" for path, rename in sorted(renames.items())]
        notes.append(f"Taken as renamed, and compared: {some(moves)}")
    renamed = {rename.old.path for rename in renames.values() if rename.tests_the_same}
    removed = [each for each in gone if each.path not in renamed]
    findings += [Finding("weakened", f"Suite {each.name} was removed ({each.path})") for each in removed]
    contents += [each.suite.test_set_id for each in removed if each.suite]
    for path in _untested_prompts(prompt_globs, loaded, workspace):
        findings.append(Finding("untested", f"The prompt file {path} changed, and no suite reads it"))
        contents.append(hashlib.sha256(Files(workspace.head_tree).bytes(path)).hexdigest())
    return Plan(workspace, comparisons, findings, notes, contents)


def _untested_prompts(globs: Sequence[str], loaded: Sequence[Loaded], workspace: Workspace) -> list[str]:
    prompts = [path for path in workspace.changed if any(matches(path, glob) for glob in globs)]
    existing = [path for path in prompts if not is_suite(path) and workspace.head_tree.kind(path)]
    return sorted(path for path in existing if not any(each.reads.includes(path) for each in loaded))


def _gone_suites(workspace: Workspace) -> list[Loaded]:
    base = workspace.base_tree
    paths = sorted(path for path in workspace.changed if is_suite(path) and path not in workspace.names)
    return [load_suite(base, path, stem(path)) for path in paths if base.kind(path)] if base else []


def read_globs(written: Sequence[str], workspace: Workspace) -> list[str]:
    """Gives globs that run from the root. A folder stands for all the files in it.

    Raises InputError for a slip, which would leave the prompts unguarded. Other folders may be yet to come.
    """
    globs = []
    # An empty entry, as from a variable that is not set, would stand for the whole repository.
    for each in filter(str.strip, written):
        glob = posixpath.normpath(each.replace("\\", "/")).lstrip("/")
        fixed_part = "/".join(takewhile(lambda name: not is_glob(name), glob.split("/")))
        if fixed_part not in ("", ".") and not _exists(fixed_part, workspace):
            meant = _folder_like(fixed_part, workspace.head_tree.paths)
            if meant:
                raise input_error(
                    f'prompts names "{each}", but the repository has no {fixed_part}',
                    f"did you mean {meant}? Paths run from the repository's root",
                )
        globs.append(glob)
        if not is_glob(posixpath.basename(glob)) or each.endswith("/"):
            globs.append(posixpath.normpath(f"{glob}/**"))
    # Brackets may be part of a name, as in Next.js's app/[locale].
    return globs + [glob.replace("[", "[[]") for glob in globs if "[" in glob]


def _exists(path: str, workspace: Workspace) -> bool:
    """At the head, or until this change."""
    paths = [*workspace.head_tree.starting_with(path), *workspace.changed]
    return any(other == path or other.startswith(f"{path}/") for other in paths)


def _folder_like(missing: str, paths: list[str]) -> str | None:
    """A folder that is spelled nearly like it, or has its name deeper down."""
    folders = {}
    for folder in sorted(set(map(posixpath.dirname, paths))):
        while folder and folder.lower() not in folders:
            folders[folder.lower()] = folder
            folder = posixpath.dirname(folder)
    alike = get_close_matches(missing.lower(), folders, n=1, cutoff=MIN_LIKENESS)
    alike += [folder for folder in folders if folder.endswith(f"/{missing.lower()}")]
    return folders[alike[0]] if alike else None


def _with_new_paths(loaded: Loaded, workspace: Workspace) -> Loaded:
    """Gives the suite with the new path in the remedy of each missing file that has moved."""
    if not loaded.problems or not workspace.base_tree:
        return loaded
    problems = tuple(_with_new_path(problem, workspace, workspace.base_tree) for problem in loaded.problems)
    return replace(loaded, problems=problems)


def _with_new_path(problem: Problem, workspace: Workspace, base: Tree) -> Problem:
    missing = _MISSING.fullmatch(problem.message)
    if not missing or missing["path"] not in workspace.changed or not problem.path:
        return problem
    if missing["constant"]:
        new_path = _file_with_constant(missing["constant"], missing["path"], workspace)
    else:
        likeness, path = max(_candidates(missing["path"], workspace, base), default=(0, ""))
        new_path = path if likeness >= MIN_SHARED_WORDS else None
    if not new_path:
        return problem
    return replace(problem, help=f"it has moved; write its new path, {as_named_in(problem.path, new_path)}")


def _file_with_constant(name: str, old_path: str, workspace: Workspace) -> str | None:
    files = Files(workspace.head_tree)
    for path in sorted(filter(is_code, workspace.changed - {old_path})):
        with suppress(InputError):
            if name.rpartition(".")[2] in files.text(path) and name in constants_in(files, path):
                return path
    return None


def _candidates(old_path: str, workspace: Workspace, base: Tree) -> Iterator[tuple[float, str]]:
    """Yields each new file with its likeness. One of the same name counts however much it was edited."""
    with suppress(InputError):
        old_words = set(Files(base).bytes(old_path).split())
        for path in workspace.changed:
            with suppress(InputError):
                if not base.kind(path):
                    words = set(Files(workspace.head_tree).bytes(path).split())
                    likeness = len(words & old_words) / max(len(words | old_words), 1)
                    has_same_name = posixpath.basename(path) == posixpath.basename(old_path)
                    yield likeness + (MIN_SHARED_WORDS if has_same_name else 0), path
