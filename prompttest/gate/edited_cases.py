"""Matches each accepted case and check with what it has become, and gives the form in which it runs again."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

from prompttest.checks.check import Check
from prompttest.checks.function import edited_files, has_same_code
from prompttest.checks.score import GIVES_AN_ANSWER, Score
from prompttest.core.errors import InputError
from prompttest.core.messages import without_media
from prompttest.core.nodes import show
from prompttest.core.serialize import short_id
from prompttest.prompts.prompt import FileText
from prompttest.suite.cases.case import Script
from prompttest.suite.cases.columns import is_note, with_roots
from prompttest.suite.types import Case, Suite
from prompttest.suite.validation import offered_tools

_Key = Callable[[Case], Hashable]


@dataclass(frozen=True)
class AcceptedCase(Case):
    """A case as the base commit has it. Its checks in code run in that commit's files."""


@dataclass(frozen=True)
class CaseHistory:
    """One accepted case, and what the change makes of it."""

    old: Case
    # None if it was removed.
    new: Case | None
    before: Suite
    after: Suite

    @property
    def is_held_out(self) -> bool:
        return self.old.held_out or bool(self.new and self.new.held_out)

    def name_of(self, check: Check) -> str:
        """As a report may show it. The name of a check that is written out holds its text."""
        return check.kind if self.is_held_out else check.name

    @cached_property
    def checks(self) -> list[tuple[Check, Check | None]]:
        """Each accepted check, with what it has become."""
        return match_checks(self.old.checks, self.new.checks if self.new else ())

    @cached_property
    def checks_and_scores(self) -> list[tuple[Check, Check | None]]:
        """The same, with the check of each score."""
        scores = match_scores(self.old.scores, self.new.scores if self.new else ())
        return [*self.checks, *((old.check, new.check if new else None) for old, new in scores)]

    @cached_property
    def changed_variables(self) -> frozenset[str]:
        """Those that were edited, added or removed. One may come or go with the prompt that places it."""
        if not self.new:
            return frozenset()
        was, now = self.old.variables, self.new.variables
        with_prompt = self.before.configuration.placed_variables ^ self.after.configuration.placed_variables
        edited = {name for name in was.keys() & now.keys() if not _is_same_value(was[name], now[name])}
        return frozenset(edited | ((was.keys() ^ now.keys()) - with_prompt))

    def is_input_edited(self, in_substance: bool = False) -> bool:
        """Whether the case sends something else. `in_substance` leaves out columns of notes."""
        if not self.new:
            return False
        if _what_it_says(self.old, self._script) != _what_it_says(self.new, self.new.script):
            return True
        was, now = self.before.configuration, self.after.configuration
        if self.changed_variables & (was.placed_variables | now.placed_variables):
            return True
        gets_all = bool(now.application) or now.prompt.reads_all_variables
        return gets_all and bool(self._changed(in_substance) - {"expected"})

    def is_check_edited(self, old: Check, new: Check, in_substance: bool = False) -> bool:
        """Also by way of a variable, or of a file that its code reads.

        `in_substance` leaves out columns of notes, and comments and new functions in a Python file.
        """
        if old.id != new.id and not (in_substance and has_same_code(old.evaluator, new.evaluator)):
            return True
        if edited_files(old.evaluator.own_code, new.evaluator.own_code, in_substance):
            return True
        if self.changed_variables & with_roots(old.evaluator.placeholders):
            return True
        return old.evaluator.reads_any_variable and bool(self._changed(in_substance) - {"input"})

    def _changed(self, in_substance: bool) -> set[str]:
        return {name for name in self.changed_variables if not (in_substance and is_note(name))}

    @cached_property
    def edited_checks(self) -> list[Check]:
        return [old for old, new in self.checks_and_scores if new and self.is_check_edited(old, new)]

    @property
    def may_differ(self) -> bool:
        """Whether the accepted form could give another result than the case as it is now."""
        if not self.new:
            return self.old.critical
        if any(new is None or old.evaluator.functions for old, new in self.checks_and_scores):
            return True
        return bool(self.edited_checks) or self.is_input_edited()

    @cached_property
    def accepted_form(self) -> Case | None:
        """The case as it was, under its present id. None where the candidate cannot run it."""
        old = self.old
        form = AcceptedCase(**{each.name: getattr(old, each.name) for each in fields(old)})
        form = replace(
            form,
            id=(self.new or old).id,
            variables=self._variables,
            checks=tuple(each for each in old.checks if self._can_run(each)),
            scores=tuple(each for each in old.scores if self._can_run(each.check)),
            script=self._script,
            # It may fail only because it was wrong. That must not block, nor show held-out text.
            critical=False,
            held_out=self.is_held_out,
        )
        with suppress(InputError):
            self.after.configuration.request(form.turns, form.variables)
            return form
        return None

    def _can_run(self, check: Check) -> bool:
        return self.after.uses_judge or not check.evaluator.criteria

    @property
    def _variables(self) -> dict[str, Any]:
        """The accepted values, with the candidate prompt's own: its new variables and its files."""
        newly_placed = self.after.configuration.placed_variables - self.before.configuration.placed_variables
        variables = dict(self.old.variables)
        for name, value in (self.new or self.after).variables.items():
            is_prompts_file = isinstance(value, FileText) and isinstance(variables.get(name), FileText)
            if is_prompts_file or (name in newly_placed and name not in variables):
                variables[name] = value
        return variables

    @cached_property
    def _script(self) -> Script:
        """The accepted one. A tool that only the candidate has brings its results with it."""
        script = self.old.script
        if script.simulation and self.after.simulator:
            # The job may have no key for the old one.
            script = replace(script, simulation=replace(script.simulation, model=self.after.simulator))
        if not script.rules or not self.new:
            return script
        new_tools = offered_tools(self.after.configuration) - offered_tools(self.before.configuration)
        kept = [rule for rule in script.rules if rule.tool not in new_tools]
        added = [rule for rule in self.new.script.rules if rule.tool in new_tools]
        return replace(script, rules=(*kept, *added))


def histories_of(before: Suite, after: Suite) -> list[CaseHistory]:
    successors = _match_cases(before.cases, after.cases)
    return [CaseHistory(old, successors.get(old.id), before, after) for old in before.cases]


def _is_same_value(was: Any, now: Any) -> bool:
    # An edit of the file behind a suite's variable changes the prompt, and not the test.
    if isinstance(was, FileText) and isinstance(now, FileText):
        return True
    return was is now or show(was) == show(now)


def _what_it_says(case: Case, script: Script) -> list[object]:
    """The turns, the attached files and the tools' results. A file's new name changes nothing."""
    turns = (*case.turns, *script.later_turns)
    files = [[media["sha256"] for media in turn.get("media", [])] for turn in turns]
    max_steps = script.max_steps if script.rules else None
    simulated = script.simulation and (script.simulation.goal, script.simulation.max_turns)
    return [without_media(turns), len(case.turns), files, script.rule_ids, max_steps, simulated]


def match_checks(olds: Sequence[Check], news: Sequence[Check]) -> list[tuple[Check, Check | None]]:
    """Pairs each old check with itself, or else with a new one of its kind, which is its edited form."""
    # Nobody wrote this one, and any other check does its work.
    olds = [old for old in olds if old is not GIVES_AN_ANSWER]
    by_id = {check.id: check for check in news}
    found = {old.name: by_id[old.id] for old in olds if old.id in by_id}
    old_ids = {old.id for old in olds}
    added = [new for new in news if new.id not in old_ids]
    for key in (attrgetter("kind", "name"), attrgetter("kind")):
        for old in olds:
            new = next((each for each in added if key(each) == key(old)), None)
            if new and old.name not in found:
                found[old.name] = new
                added.remove(new)
    return [(old, found.get(old.name)) for old in olds]


def match_scores(olds: Sequence[Score], news: Sequence[Score]) -> list[tuple[Score, Score | None]]:
    """Pairs each old score with the one of its name, or else with a new one that only has another name."""
    by_name = {new.name: new for new in news}
    old_names = {old.name for old in olds}
    renamed = {new.check.id: new for new in news if new.name not in old_names}
    return [(old, by_name.get(old.name) or renamed.get(old.check.id)) for old in olds]


def _match_cases(olds: Sequence[Case], news: Sequence[Case]) -> dict[str, Case]:
    """What each case has become, by its old id. A removed case is left out."""
    successors: dict[str, Case] = {}
    written = [old for old in olds if not old.origin.has_derived_id]
    derived = [old for old in olds if old.origin.has_derived_id]
    by_id, by_content = attrgetter("id"), attrgetter("content_id")
    # A derived id changes when the prompt starts to read another column, so there the content goes first.
    for cases, key in ((written, by_id), (olds, by_content), (derived, by_id), (olds, _input_of)):
        _match(successors, cases, key, news, key)

    # A row without an id whose text changed in place still follows the same row.
    old_places = _places(olds, {old_id: new.id for old_id, new in successors.items()})
    new_places = _places(news, {new.id: new.id for new in successors.values()})
    _match(successors, derived, lambda old: old_places[old.id], news, lambda new: new_places[new.id])
    return successors


def _match(
    successors: dict[str, Case], olds: Sequence[Case], old_key: _Key, news: Sequence[Case], new_key: _Key
) -> None:
    """Gives each old case that has no successor yet the first free new case with an equal key."""
    taken = {new.id for new in successors.values()}
    free = defaultdict(list)
    for new in reversed(news):
        if new.id not in taken:
            free[new_key(new)].append(new)
    for old in olds:
        if old.id not in successors and (alike := free.get(old_key(old))):
            successors[old.id] = alike.pop()


def _input_of(case: Case) -> str:
    return short_id(case.turns, sorted((name, show(value)) for name, value in case.variables.items()))


def _places(cases: Sequence[Case], matched: dict[str, str]) -> dict[str, str | None]:
    """For each case, the present id of the last matched case before it."""
    places: dict[str, str | None] = {}
    last = None
    for case in cases:
        places[case.id] = last
        last = matched.get(case.id, last)
    return places
