"""An edit that reached no request was not tested, so it needs acceptance. Makes no model call."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from prompttest.core.errors import InputError
from prompttest.core.serialize import digest
from prompttest.core.text import clip, some
from prompttest.gate.findings import Finding
from prompttest.gate.model_names import places_of, replaced_place, spellings_of, text_of, undated
from prompttest.gate.workspace import Workspace
from prompttest.prompts.formats import split_reference
from prompttest.prompts.formats.constants import Constant, is_code
from prompttest.prompts.mentions import changed_mentions, imported_files
from prompttest.prompts.probes import Probe, line_in_file, probes_of_changes
from prompttest.prompts.prompt import Prompt
from prompttest.prompts.texts import NamedText, SentText, is_ignored, long_texts, shared_files
from prompttest.repo.files import Files, as_named_in
from prompttest.repo.trees import Tree
from prompttest.suite.discovery import is_suite
from prompttest.suite.loader import Loaded, load_suite
from prompttest.suite.prompt_mistakes import filling_of
from prompttest.suite.types import Case, Configuration, Suite

if TYPE_CHECKING:
    from prompttest.gate.comparison import Comparison

_TEST_FILE = re.compile(r"(^|/)(tests?|__tests__)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$")
# Documents, data and tests may go on naming a model that the application has left.
_NOT_CODE_OR_SETTINGS = re.compile(
    r"\.(md|mdx|rst|txt|html|csv|tsv|jsonl|log|lock|snap|ipynb|(cases|drafts)\.ya?ml)$"
    rf"|(^|/)docs?/|{_TEST_FILE.pattern}"
)


@dataclass(frozen=True)
class UntestedEdit:
    finding: Finding
    # A hash of the edit, so that accepting it does not accept the next one.
    content: str


def _untested(message: str, *content: object) -> UntestedEdit:
    return UntestedEdit(Finding("untested", message), digest(*content))


@dataclass(frozen=True)
class _Versions:
    """A suite that tests a prompt, at the head and at the base."""

    suite: Suite
    # None for a suite that is new.
    before: Suite | None
    # What the prompt was. A new suite has one too, unless its prompt is new as well.
    baseline: Configuration | None
    # Whether the run is about it. The others only count for what they test.
    is_chosen: bool

    @property
    def prompt(self) -> Prompt:
        return self.suite.configuration.prompt


def find_untested(
    workspace: Workspace, chosen: Sequence[Loaded], comparisons: Sequence["Comparison"]
) -> list[UntestedEdit]:
    """Finds the edits around the chosen suites' prompts that no suite tests."""
    if not workspace.base_tree:
        return []
    change = _BothVersions(workspace, workspace.base_tree, chosen, comparisons)
    return [
        *_unreached_lines(change),
        *_edited_expressions(change),
        *_edited_gaps(change),
        *_other_texts(change),
        *_added_ignores(change),
        *_changed_uses(change),
        *_abandoned_models(change),
    ]


class _CachedFiles(Files):
    """Each suite looks through the same changed files."""

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self._text = cache(super().text)

    def text(self, path: str) -> str:
        return self._text(path)


class _BothVersions:
    """The two versions of the files, and of all suites."""

    def __init__(
        self, workspace: Workspace, base: Tree, chosen: Sequence[Loaded], comparisons: Sequence["Comparison"]
    ) -> None:
        self.workspace, self.paths = workspace, workspace.changed
        self.base, self.head = _CachedFiles(base), _CachedFiles(workspace.head_tree)
        compared = {comparison.suite.path: comparison for comparison in comparisons}
        chosen_paths = {each.path for each in chosen}
        self.suites: list[_Versions] = []
        self._applications: list[Suite] = []
        for each in chosen if len(chosen) == len(workspace.names) else workspace.load():
            if each.suite and each.suite.configuration.application:
                self._applications.append(each.suite)
            elif each.path in compared:
                comparison = compared[each.path]
                self.suites.append(_Versions(comparison.suite, comparison.before, comparison.baseline, True))
            elif each.suite:
                is_touched = each.reads.touches(self.paths)
                before = load_suite(base, each.path, each.name).suite if is_touched else each.suite
                baseline = before.configuration if before else None
                self.suites.append(_Versions(each.suite, before, baseline, each.path in chosen_paths))
        self.chosen = [each for each in self.suites if each.is_chosen]
        self.new_prompts = [each.prompt for each in self.suites]
        self.old_prompts = [each.baseline.prompt for each in self.suites if each.baseline]

    @cached_property
    def run_by_applications(self) -> set[str]:
        """The files that an application under test imports. Its suite runs them, edits and all."""
        paths = set()
        for suite in self._applications:
            application = suite.configuration.application
            if application and application.provider in ("python", "javascript"):
                entry = application.name.rpartition(":")[0] or application.name
                paths |= set(filter(application.watches, imported_files(self.head, entry)))
        return paths


def _unreached_lines(change: _BothVersions) -> Iterator[UntestedEdit]:
    """A changed line of a template, as in a new `{% if %}` block that no case turns on."""
    reached: set[tuple[str, str, str]] = set()
    unreached: list[tuple[_Versions, str, Probe]] = []
    for each in change.suites:
        if not each.baseline or each.baseline.prompt.content_id == each.prompt.content_id:
            continue
        removed, changed = probes_of_changes(each.baseline.prompt, each.prompt)
        sides = [
            ("changed", changed, _Requests(each.suite.configuration, _inputs(each.suite.cases))),
            ("removed", removed, _Requests(each.baseline, _baseline_inputs(each))),
        ]
        for action, probes, requests in sides:
            missed = [probe for probe in probes if not requests.differ_with(probe.prompt)]
            unreached += [(each, action, probe) for probe in missed if each.is_chosen]
            # One suite may have the same text in a block that it reaches, and in one that it does not.
            hit = {(action, probe.path, probe.text) for probe in probes}
            reached |= hit - {(action, probe.path, probe.text) for probe in missed}
    by_path = defaultdict(list)
    for each, action, probe in unreached:
        if (action, probe.path, probe.text) not in reached:
            by_path[probe.path].append((each, action, probe))
    for path, found in by_path.items():
        each, action, first = found[0]
        lines = sorted({probe.line for _, other, probe in found if other == action} - {first.line})
        more = f" The same holds for {some([f'{path}:{line}' for line in lines], 3)}." if lines else ""
        yield _untested(
            f'{path}:{first.line}: the {action} line "{clip(first.opening, 60)}" reached no request.{more} '
            f"Add a case to {each.suite.path} with vars for which it makes a difference",
            [(action, probe.text) for _, action, probe in found],
        )


_Inputs = list[tuple[Case, Mapping[str, Any]]]


def _inputs(cases: Iterable[Case]) -> _Inputs:
    return [(case, case.variables) for case in cases]


def _baseline_inputs(versions: _Versions) -> _Inputs:
    """Today's cases. A variable that one no longer has comes from the base commit."""
    before = versions.before or versions.suite
    old_cases = {case.id: case for case in before.cases}
    cases = versions.suite.cases
    return [(case, {**old_cases.get(case.id, before).variables, **case.variables}) for case in cases]


class _Requests:
    """What the cases send with one version of a prompt."""

    def __init__(self, configuration: Configuration, inputs: _Inputs) -> None:
        self._configuration, self._inputs = configuration, inputs

    def differ_with(self, prompt: Prompt) -> bool:
        """Tells whether any case would send other words with this prompt, or could not fill it in."""
        other = replace(self._configuration, prompt=prompt)
        return any(_words(other, *each) != _words(self._configuration, *each) for each in self._inputs)


def _words(configuration: Configuration, case: Case, variables: Mapping[str, Any]) -> list[str] | None:
    try:
        messages = configuration.request(case.turns, variables).messages
    except InputError:
        return None
    return ["".join([message["role"], *message["content"].split()]) for message in messages]


def _edited_expressions(change: _BothVersions) -> Iterator[UntestedEdit]:
    """An expression was edited, and the suite gives the new one the values of the old one."""
    for each in change.chosen:
        if not each.baseline:
            continue
        old, new = each.baseline.prompt, each.prompt
        gone = old.expressions.keys() - new.expressions.keys()
        for name in sorted(new.expressions.keys() - old.expressions.keys()):
            values = _values_of(name, new, _inputs(each.suite.cases))
            if any(values == _values_of(former, old, _baseline_inputs(each)) for former in gone):
                part = next(part for part in new.parts if name in part.text)
                source = new.expressions[name]
                line = line_in_file(new, part, part.text.index(name), source)
                yield _untested(
                    f'{part.path}:{line}: the expression "{clip(source, 60)}" changed, but its '
                    f"value did not. Under vars in {each.suite.path}, write what the new code gives",
                    name,
                )


def _values_of(placeholder: str, prompt: Prompt, inputs: _Inputs) -> list[Any] | None:
    with suppress(InputError):
        return [prompt.expression_values(variables)[placeholder] for _, variables in inputs]
    return None


def _edited_gaps(change: _BothVersions) -> Iterator[UntestedEdit]:
    """A part of the prompt's file that the suite fills in changed or went, and the suite did not follow."""
    for each in change.chosen:
        if not each.before:
            continue
        kept = [(gap.key, gap.names, gap.written) for gap in each.prompt.gaps]
        for gap in each.before.configuration.prompt.gaps:
            filling = filling_of(gap, each.suite)
            is_edited = (gap.key, gap.names, gap.written) not in kept
            if is_edited and filling and filling == filling_of(gap, each.before):
                yield _untested(
                    f"{gap.problem.path}:{gap.problem.line}: a setting that {each.suite.path} fills in "
                    f"changed or went, and reached no request. Under {gap.key} there, write what is now sent",
                    kept,
                )


def _other_texts(change: _BothVersions) -> Iterator[UntestedEdit]:
    """Another long text changed in a file that a suite takes its prompt from."""
    owners: dict[str, _Versions] = {}
    for each in change.chosen:
        read = {each.prompt.path, *each.prompt.sources, *(path for path, _ in each.prompt.constants)}
        if read & change.paths:
            owners = dict.fromkeys(shared_files(change.head, each.prompt), each) | owners
    if not owners:
        return
    # A text that has only moved between these files, or got another name, is the same text.
    paths = change.paths & {*owners, *(path for prompt in change.old_prompts for path in prompt.sources)}
    old, new = _texts_in(change.base, paths), _texts_in(change.head, paths)
    came, went = _only_in(new, old), _only_in(old, new)
    # The old form of an edited text need not have been tested.
    edited = {(text.path, text.name) for text in came}
    sent_before, sent_now = SentText(change.old_prompts), SentText(change.new_prompts)
    texts = [text for text in came if text not in sent_now]
    texts += [text for text in went if (text.path, text.name) not in edited and text not in sent_before]
    by_path = defaultdict(list)
    for text in texts:
        if text.path in owners and not is_suite(text.path) and not _is_spared(text, change):
            by_path[text.path].append(text)
    for path, found in by_path.items():
        suite = owners[path].suite
        places = dict.fromkeys(f"{text.name or 'a text'} ({path}:{text.line})" for text in found)
        yield _untested(
            f"{some(list(places), 5)} changed, and reached no request. If it is sent with the prompt, "
            f"list it under prompt in {suite.path}. If it needs no test, write there:\n"
            + ignore_line(suite, [(path, text.name) for text in found]),
            [text.text for text in found],
        )


def _texts_in(files: Files, paths: Iterable[str]) -> list[NamedText]:
    texts = []
    for path in sorted(paths):
        # The file may be new, or may have been broken before the change.
        with suppress(InputError):
            texts += long_texts(files, path)
    return texts


def _only_in(texts: Sequence[NamedText], others: Sequence[NamedText]) -> list[NamedText]:
    known = {"".join(text.text.split()) for text in others}
    return [text for text in texts if "".join(text.text.split()) not in known]


def _is_spared(text: NamedText, change: _BothVersions) -> bool:
    ignore = [entry for prompt in change.new_prompts for entry in prompt.ignore]
    return _covers(ignore, text.path, text.name, change) or text.path in change.run_by_applications


def _covers(ignore: Sequence[tuple[str, str]], path: str, name: str, change: _BothVersions) -> bool:
    if any((path, name) in prompt.constants for prompt in change.new_prompts):
        # A text in the prompt's own function is none of the file's other texts, so * does not cover it.
        return (path, name) in ignore
    return is_ignored(path, name, ignore)


def ignore_line(suite: Suite, texts: Iterable[tuple[str, str]]) -> str:
    """Gives the suite's `ignore` with these paths and names added."""
    entries = [*suite.configuration.prompt.ignore, *texts]
    written = dict.fromkeys(f"{as_named_in(suite.path, path)}:{name or '*'}" for path, name in entries)
    return f"ignore: {json.dumps(list(written), ensure_ascii=False)}"


def _added_ignores(change: _BothVersions) -> Iterator[UntestedEdit]:
    """What `ignore` gains is watched no longer, in this change too. So the team is asked, once."""
    accepted = [each.before.configuration.prompt for each in change.suites if each.before]
    known = [entry for prompt in accepted for entry in prompt.ignore]
    for each in change.chosen:
        added = [entry for entry in each.prompt.ignore if not _covers(known, *entry, change)]
        if not added:
            continue
        watched = {path for prompt in accepted for path in shared_files(change.base, prompt)}
        if each.before:
            # Its prompt may have moved to another file.
            watched |= set(shared_files(change.head, each.prompt))
        added = [(path, name) for path, name in added if path in watched]
        if not added:
            continue
        paths = {path for path, _ in added}
        old, new = _texts_in(change.base, paths), _texts_in(change.head, paths)
        edits = [*_only_in(new, old), *_only_in(old, new)]
        hidden = [text for text in edits if is_ignored(text.path, text.name, added)]
        message = f"{each.suite.path} now ignores {some([f'{path}:{name}' for path, name in added])}"
        if hidden:
            names = list(dict.fromkeys(text.name or "a text" for text in hidden))
            message += f". This change also edits {some(names)}, which is not tested"
        yield UntestedEdit(Finding("weakened", message), digest([text.text for text in hidden]))


def _changed_uses(change: _BothVersions) -> Iterator[UntestedEdit]:
    """Code that uses the prompt's constant came, went or changed, so it may now send something else."""
    suites = {pair: each.suite for each in change.chosen for pair in _constants_of(each)}
    tested = {each for prompt in change.old_prompts + change.new_prompts for each in prompt.constants}
    # What a unit test does with the constant reaches no user.
    paths = sorted(path for path in change.paths if is_code(path) and not _TEST_FILE.search(path))
    for (old, new), suite in suites.items():
        came, went = changed_mentions(change.base, change.head, paths, old, new, tested)
        mentions = [each for each in (*came, *went) if each.path not in change.run_by_applications]
        if not mentions:
            continue
        places = [f"{each.path}:{each.line}" for each in mentions if each in (came or went)]
        action = "changed" if came and went else "was added" if came else "was removed"
        yield _untested(
            f"{some(places or [mentions[0].path], 5)}: code that uses {new.name} {action}, and {suite.path} "
            "tests only the constant. Accept the change if the same prompt is sent. "
            "Otherwise name what is sent under prompt, or test the code as an application",
            sorted(each.code for each in mentions),
        )


def _constants_of(versions: _Versions) -> Iterator[tuple[Constant, Constant]]:
    """Yields each constant that the suite names, after what it was called at the base commit."""
    new = versions.prompt.references
    old = versions.baseline.prompt.references if versions.baseline else ()
    gone = [reference for reference in old if reference not in new]
    for reference in new:
        former = gone.pop(0) if gone and reference not in old else reference
        (old_path, old_name), (path, name) = split_reference(former), split_reference(reference)
        # A prompt that is new, or new in code, had no uses to compare with.
        if old and name and old_name and is_code(path) and is_code(old_path):
            yield Constant(old_path, old_name), Constant(path, name)


def _abandoned_models(change: _BothVersions) -> Iterator[UntestedEdit]:
    """The code or its settings put another model in the place of a suite's, or name it no longer."""
    suites = defaultdict(list)
    # By a model's name: the spellings of those to which other suites have moved from it.
    successors: dict[str, list[str]] = defaultdict(list)
    for each in change.suites:
        if not each.before:
            continue
        old, new = (side.configuration.model.name.rpartition("/")[2] for side in (each.before, each.suite))
        if old != new:
            successors[old] += spellings_of(new)
        elif each.is_chosen and not _names_its_model(each.prompt):
            suites[new].append(each.suite.path)
    changed = sorted(filter(_is_code_or_settings, change.paths))
    for name, paths in suites.items():
        before = places_of(name, change.base, changed)
        if not before:
            continue
        if replaced := replaced_place(before, change.base, change.head, name, successors[name]):
            place, what = replaced, f"names another model in the place of {name}"
        elif not places_of(name, change.head, changed) and not _is_still_named(name, change):
            place, what = before[0], f"no longer names {name}, and no other code or setting does"
        else:
            continue
        yield _untested(
            f"{place.path}:{place.line} {what}. "
            f"Write the model that the application now uses under model in {some(paths, 3)}",
            _new_lines(change, place.path),
        )


def _names_its_model(prompt: Prompt) -> bool:
    """Then the comparison has a finding of its own."""
    return bool(prompt.model and prompt.model.name) and not any(gap.key == "model" for gap in prompt.gaps)


def _is_code_or_settings(path: str) -> bool:
    return not is_suite(path) and not _NOT_CODE_OR_SETTINGS.search(path.lower())


def _is_still_named(model: str, change: _BothVersions) -> bool:
    paths = change.workspace.repository.files_containing([undated(model)], change.workspace.head)
    return bool(places_of(model, change.head, sorted(filter(_is_code_or_settings, paths))))


def _new_lines(change: _BothVersions, path: str) -> list[str]:
    """Gives the file's new lines, one of which may name the new model."""
    old = set(text_of(change.base, path).split("\n"))
    return [each for each in text_of(change.head, path).split("\n") if each not in old]
