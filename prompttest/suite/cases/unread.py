"""Finds the data in a suite's cases that reaches neither the model nor a check."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from prompttest.checks.check import Check
from prompttest.core.errors import Problem
from prompttest.core.nodes import show
from prompttest.core.text import some
from prompttest.suite.cases.case import Case
from prompttest.suite.cases.columns import is_note
from prompttest.suite.cases.lookalikes import find_lookalike, is_expected_answer
from prompttest.suite.tables import column_key
from prompttest.suite.types import Suite

# A few repeated questions are normal in a large dataset. From this share on, a column was meant to be sent.
MIN_SHARE_OF_TWINS = 0.1
_QUESTION_COLUMN = re.compile(r"question|query|prompt|text|message|instruction|input")
_MEDIA_FILE = re.compile(r"\.(png|jpe?g|gif|webp|pdf)\b", re.IGNORECASE)


@dataclass
class Unread:
    # Data that was meant for the model or a check.
    mistakes: list[Problem] = field(default_factory=list)
    # The rest, such as a column of notes.
    notes: list[Problem] = field(default_factory=list)


def reads_any_variable(check: Check) -> bool:
    """Whether the check is handed all of a case's variables, so that it may read any of them."""
    return check.evaluator.reads_any_variable


def find_unread(suite: Suite) -> Unread:
    by_file: dict[str, list[Case]] = defaultdict(list)
    for case in suite.cases:
        by_file[case.path].append(case)
    unread = Unread()
    for cases in by_file.values():
        _FileReview(suite, cases, unread).run()
        unread.notes += _empty_inputs(cases)
    _review_suite_variables(suite, unread)
    return unread


def _empty_inputs(cases: list[Case]) -> list[Problem]:
    """Rows without an input among rows that have one, as a spreadsheet's merged cells leave them."""
    if not cases[0].origin.entry or not any(case.turns for case in cases):
        return []
    message = "the row has no input, so the prompt is sent as the user's message"
    return [Problem(message, "fill it in", case.path, case.line) for case in cases if not case.turns]


def _review_suite_variables(suite: Suite, unread: Unread) -> None:
    names = set(suite.variables) - suite.configuration.placed_variables
    if not names or not suite.cases:
        return
    for case in suite.cases:
        names -= case.checked_variables
    line = suite.lines.get("vars", 1)
    if "checks" in names and isinstance(suite.variables["checks"], list | dict):
        message = '"checks" under vars is a variable, and checks nothing'
        unread.mistakes.append(Problem(message, "move it out of vars, to every_case", suite.path, line))
    checks = (check for case in suite.cases for check in case.checks)
    gets_all = suite.configuration.application or suite.configuration.prompt.reads_all_variables
    if names and not gets_all and not any(map(reads_any_variable, checks)):
        unread.notes.append(_unused_note(sorted(names), suite.path, line))


def _unused_note(names: list[str], path: str, line: int) -> Problem:
    message = "neither the prompt nor a check reads " + some([f'"{name}"' for name in names])
    return Problem(message, "place it in the prompt, or leave it as a note", path, line)


class _FileReview:
    """Looks at the cases of one file together, so that a column gives one message."""

    def __init__(self, suite: Suite, cases: list[Case], unread: Unread) -> None:
        self._cases, self._unread = cases, unread
        self._placed = suite.configuration.placed_variables
        self._is_application = suite.configuration.application is not None
        self._prompt_reads_all = suite.configuration.prompt.reads_all_variables
        self._is_github_prompt = suite.configuration.prompt.engine == "github"
        # By variable, the cases in which neither the prompt nor a check names it.
        self._unnamed: dict[str, list[Case]] = defaultdict(list)
        # The variables that some case's check names.
        self._checked: set[str] = set()

    def run(self) -> None:
        for case in self._cases:
            self._collect(case)
        harmless = []
        for name, cases in self._unnamed.items():
            unseen = [case for case in cases if not self._is_handed_over(name, case)]
            mistakes = self._misplaced_key(name, cases)
            if unseen and not mistakes:
                mistakes = (
                    _lost_agent_key(name, unseen)
                    or self._lost_expected(name, unseen)
                    or self._lost_input(name, unseen)
                )
            self._unread.mistakes += mistakes
            if unseen and not mistakes:
                harmless.append((name, unseen[0]))
        if harmless:
            first = min((case for _, case in harmless), key=lambda case: case.line)
            self._unread.notes.append(_unused_note([name for name, _ in harmless], first.path, first.line))

    def _collect(self, case: Case) -> None:
        names = [name for name in case.origin.variables if name not in self._placed]
        if "expected" in case.variables and "expected" not in (*self._placed, *names):
            names.append("expected")
        unnamed = []
        if names:
            checked = case.checked_variables
            self._checked |= checked
            keys = {column_key(name) for name in checked} if case.origin.entry else checked
            unnamed = [name for name in names if name not in checked and column_key(name) not in keys]
        for name in unnamed:
            if not _is_empty(case.variables[name]):
                self._unnamed[name].append(case)
        for name, problem in case.origin.unread_files.items():
            # A column of addresses that only a judge or nobody sees is no mistake.
            if name not in unnamed or (self._is_handed_over(name, case) and not is_note(name)):
                message = f'the variable "{name}" starts with file://, but {problem.message}'
                problem = replace(problem, message=message, kind=f"file of {name}")
                self._unread.mistakes.append(problem.at(case.path, case.line))

    def _is_handed_over(self, name: str, case: Case) -> bool:
        if self._prompt_reads_all or (self._is_application and name != "expected"):
            return True
        return any(map(reads_any_variable, case.checks))

    def _misplaced_key(self, name: str, cases: list[Case]) -> list[Problem]:
        """Checks, or a case's protection, written where they are only a variable."""
        lookalike = find_lookalike(name)
        if not lookalike or (lookalike.suits_application and self._is_application):
            return []
        # The judge sees the variable too, but would not know to run it as a check.
        if lookalike.suits_code:
            cases = [case for case in cases if not any(map(_is_code, case.checks))]
        return _in_each(cases, name, lookalike.message, lookalike.remedy)

    def _lost_expected(self, name: str, cases: list[Case]) -> list[Problem]:
        if not is_expected_answer(name):
            return []
        if name == "expected":
            check = "equals_expected"
            cases = [case for case in cases if not self._came_with_expected(case)]
        else:
            check = f'{{equals: "{{{name}}}"}}'
            # Beside `expected` itself, it is a note.
            cases = [case for case in cases if "expected" not in case.variables]
        return _in_each(cases, name, f'no check reads "{name}"', f"add {check} to every_case or to the case")

    def _came_with_expected(self, case: Case) -> bool:
        """Whether `expected` is part of the data's format: a log's last reply, or GitHub's test data."""
        return case.origin.is_chat_log or (self._is_github_prompt and "expected" in case.origin.variables)

    def _lost_input(self, name: str, cases: list[Case]) -> list[Problem]:
        """Cases that send the same request, and are told apart by this variable."""
        if not self._may_be_input(name):
            return []
        twins = self._twins(name, cases)
        if sum(map(len, twins)) < MIN_SHARE_OF_TWINS * len(cases):
            return []
        first, second = twins[0][:2]
        # A `comment` is the data itself where nothing else is sent, and nothing else tells the cases apart.
        if is_note(name) and (self._sends_its_own(first) or _check_ids(first) != _check_ids(second)):
            return []
        if name != self._likeliest_input(twins[0]):
            return []
        remedy = f"put {{{name}}} in the prompt"
        if first.origin.entry and not first.turns:
            remedy = f"write {first.origin.entry.edited('input', name)} under cases, or {remedy}"
        message = f'"{name}" is never sent, so cases send the same request'
        return _in_each([first, second], name, message, remedy)

    def _may_be_input(self, name: str) -> bool:
        # A chat log's system turn is the prompt of that day, whose place the suite's prompt takes.
        is_logged = name == "system" and self._cases[0].origin.is_chat_log
        return not is_logged and name not in self._checked and not name.startswith("expected")

    def _sends_its_own(self, case: Case) -> bool:
        return bool(case.turns) or not self._placed.isdisjoint(case.origin.variables)

    def _twins(self, name: str, cases: list[Case]) -> list[list[Case]]:
        """Groups of cases that send the same request, in which the variable has several values."""
        with_value = {id(case) for case in cases}
        return [
            group
            for group in self._same_requests
            if any(id(case) in with_value for case in group) and _varies(name, group)
        ]

    @cached_property
    def _same_requests(self) -> list[list[Case]]:
        groups: dict[object, list[Case]] = defaultdict(list)
        for case in self._cases:
            values = tuple(show(case.variables[name]) for name in self._placed if name in case.variables)
            groups[repr(case.turns), values, case.script.id].append(case)
        return [group for group in groups.values() if len(group) > 1]

    def _likeliest_input(self, twins: list[Case]) -> str | None:
        """One message for a group is enough: it names the column that is most like a question."""

        def likeness(name: str) -> tuple[bool, bool, int]:
            length = sum(len(show(case.variables.get(name, ""))) for case in twins[:20])
            return not is_note(name), bool(_QUESTION_COLUMN.search(column_key(name))), length

        names = [name for name in self._unnamed if self._may_be_input(name) and _varies(name, twins)]
        return max(names, key=likeness, default=None)


def _lost_agent_key(name: str, cases: list[Case]) -> list[Problem]:
    """Tool results or files to attach, written so that they are only a variable."""
    if column_key(name) == "tool_results":
        remedy = "write it on the case itself, as a mapping such as {look_up: [{returns: shipped}]}"
        return _in_each(cases, name, f'"{name}" answers no tool call', remedy)
    if column_key(name).startswith("attach"):
        cases = [case for case in cases if _MEDIA_FILE.search(show(case.variables[name]))]
        return _in_each(
            cases, name, f'the files under "{name}" are not sent', 'name them under the key "attach"'
        )
    return []


def _in_each(cases: list[Case], name: str, message: str, remedy: str) -> list[Problem]:
    if not cases:
        return []
    remedy += _or_ignore(name, cases[0])
    return [Problem(message, remedy, case.path, case.line) for case in cases]


def _is_code(check: Check) -> bool:
    return reads_any_variable(check) and not check.evaluator.criteria


def _check_ids(case: Case) -> set[str]:
    return {check.id for check in case.checks}


def _varies(name: str, cases: list[Case]) -> bool:
    first = cases[0].variables.get(name, "")
    return any(case.variables.get(name, "") != first for case in cases)


def _is_empty(value: Any) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def _or_ignore(name: str, case: Case) -> str:
    """The end of a remedy: how to say that the value is only a note."""
    if case.origin.entry:
        return f"; if it is only a note, write {case.origin.entry.edited('ignore', name)}"
    return "; if it is only a note, make it a # comment"
