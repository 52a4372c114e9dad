"""Finds the data in a suite's cases that reaches neither the model nor a check."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from prompttest.checks.kinds import KINDS
from prompttest.core.errors import Problem
from prompttest.core.nodes import show
from prompttest.core.text import some
from prompttest.suite.cases.case import Case
from prompttest.suite.cases.columns import is_note
from prompttest.suite.tables import column_key
from prompttest.suite.types import Configuration, Suite

# A few repeated questions are normal in a large dataset. From this share on, a column was meant to be sent.
MIN_SHARE_OF_DUPLICATES = 0.1


@dataclass
class Unread:
    # Data that was meant for the model or a check.
    mistakes: list[Problem] = field(default_factory=list)
    # The rest, such as a column of notes.
    notes: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class ReservedName:
    """The name of a variable that was surely meant as something else. NAME stands for it in the texts."""

    pattern: str
    message: str
    remedy: str
    # Those that are handed all variables, and could have a real use for one of this name.
    read_by: tuple[str, ...] = ("prompt", "application", "code", "judge")


# One word, such as `language`, is more often data than a check.
_CHECK_NAMES = "|".join(kind for kind in KINDS if "_" in kind)
_RESERVED_NAMES = (
    ReservedName(
        r"_expected.*",
        '"NAME" holds checks in promptfoo\'s form, which are not run',
        'run prompttest import on promptfoo\'s config, or rename it to "checks"',
        read_by=(),
    ),
    ReservedName(
        "critical|held_out",
        '"NAME" under vars is a variable, and has no effect',
        "move it out of vars, to the case itself",
        read_by=("application", "code"),
    ),
    ReservedName(
        rf"checks?_?\d*|assert(ions?|s)?|i?contains|equals|regex|judge|{_CHECK_NAMES}"
        r"|(must|should)_(not_)?(contain|include)s?",
        '"NAME" looks like a check, but is only a variable',
        'write it under the case\'s checks, or have a check read it as "{NAME}"',
        # The judge sees the variable too, but would not know to run it as a check.
        read_by=("code",),
    ),
    ReservedName(
        r"expected(_?(output|answer|label|result|response|value))?|ideal|ground_?truths?",
        'no check reads "NAME"',
        'add {equals: "{NAME}"} to every_case or to the case',
    ),
    ReservedName(
        "tool_results",
        '"NAME" answers no tool call',
        "write it on the case itself, as a mapping such as {look_up: [{returns: shipped}]}",
    ),
    ReservedName(
        "attach(ed|ments?)?", 'the files under "NAME" are not sent', 'name them under the key "attach"'
    ),
    ReservedName(
        "conversations?|messages",
        '"NAME" is never sent',
        "name the list of the user's turns, as in {file: ..., conversation: NAME}; "
        "dots lead into each turn, as in NAME.user.text",
        read_by=("prompt", "application", "code"),
    ),
)


@lru_cache(maxsize=1024)
def reserved_name(name: str) -> ReservedName | None:
    key = column_key(name)
    for reserved in _RESERVED_NAMES:
        if re.fullmatch(reserved.pattern, key):
            return reserved
    word = re.sub(r"^is_|\W+$", "", key)
    for meant in ("critical", "checks", "held_out"):
        # It is missed by a letter or two. `criticality` is another word.
        if abs(len(word) - len(meant)) <= 1 and SequenceMatcher(None, word, meant).ratio() >= 0.8:
            read_by = ("code",) if meant == "checks" else ()
            return ReservedName(key, 'unknown column "NAME"', f'rename it to "{meant}"', read_by)
    return None


def find_unread(suite: Suite) -> Unread:
    by_file: dict[str, list[Case]] = defaultdict(list)
    for case in suite.cases:
        by_file[case.path].append(case)
    unread = Unread()
    for cases in by_file.values():
        _review_file(suite.configuration, cases, unread)
    _review_suite_variables(suite, unread)
    return unread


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
    if names and not any(_readers_of_all(suite.configuration, case) for case in suite.cases):
        unread.notes.append(_unused_note(sorted(names), suite.path, line))


def _review_file(configuration: Configuration, cases: list[Case], unread: Unread) -> None:
    """Looks at the cases of one file together, so that a column gives one message."""
    placed = configuration.placed_variables
    # By variable, the cases in which nothing reads it, and those in which only the judge does.
    unused: dict[str, list[Case]] = defaultdict(list)
    only_judged: dict[str, list[Case]] = defaultdict(list)
    mistakes = []
    for case in cases:
        names = _unnamed_variables(case, placed)
        mistakes += _unreadable_files(configuration, case, names)
        for name in names:
            readers = _readers_of_all(configuration, case)
            if name == "expected":
                readers.discard("application")
            reserved = reserved_name(name)
            if reserved and readers.isdisjoint(reserved.read_by) and not _is_usual(name, case, configuration):
                message, remedy = (text.replace("NAME", name) for text in (reserved.message, reserved.remedy))
                mistakes.append(Problem(message, remedy + _or_ignore([name], case), case.path, case.line))
            elif not readers:
                unused[name].append(case)
            elif readers == {"judge"}:
                only_judged[name].append(case)

    if not mistakes:
        mistakes = _rows_that_send_nothing(cases, [*unused, *only_judged], placed)
    if not mistakes:
        mistakes = _duplicate_requests(cases, unused, placed)
    unread.mistakes += mistakes
    if unused and not mistakes:
        first_line = min(each[0].line for each in unused.values())
        unread.notes.append(_unused_note(unused, cases[0].path, first_line))
    if cases[0].origin.entry and any(case.turns for case in cases):
        # As a spreadsheet's merged cells leave them.
        message = "the row has no input, so the prompt is sent as the user's message"
        unread.notes += [
            Problem(message, "fill it in", each.path, each.line) for each in cases if not each.turns
        ]


def _readers_of_all(configuration: Configuration, case: Case) -> set[str]:
    """Lists those that are handed all of a case's variables, and so may read any of them."""
    readers = set()
    if configuration.application:
        readers.add("application")
    if configuration.prompt.reads_all_variables:
        readers.add("prompt")
    for check in case.checks_and_scores:
        if check.evaluator.reads_any_variable:
            readers.add("judge" if check.evaluator.criteria else "code")
    return readers


def _unnamed_variables(case: Case, placed: frozenset[str]) -> list[str]:
    """Lists the case's own variables that have a value, and that neither the prompt nor a check names."""
    own = dict.fromkeys([*case.origin.variables, "expected"])
    names = [name for name in own if name not in placed and not _is_empty(case.variables.get(name))]
    if not names:
        return []
    checked = set(case.checked_variables)
    if case.origin.entry:
        checked |= {column_key(name) for name in checked}
    return [name for name in names if name not in checked and column_key(name) not in checked]


def _is_empty(value: Any) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def _is_usual(name: str, case: Case, configuration: Configuration) -> bool:
    """Whether a variable with a reserved name may rightly go unread in this case."""
    if name == "expected":
        # It is part of the data's format: a log's last reply, or GitHub's test data.
        is_github_row = configuration.prompt.engine == "github" and name in case.origin.variables
        return case.origin.is_chat_log or is_github_row
    # Beside `expected` itself, another answer is a note.
    return "expected" in case.variables and column_key(name).startswith(("expected", "ideal", "ground"))


def _unreadable_files(configuration: Configuration, case: Case, unnamed: list[str]) -> list[Problem]:
    found = []
    for name, problem in case.origin.unread_files.items():
        # A column of addresses that nobody reads is no mistake.
        if name not in unnamed or (_readers_of_all(configuration, case) and not is_note(name)):
            message = f'the variable "{name}" starts with file://, but {problem.message}'
            found.append(replace(problem, message=message, kind=f"file of {name}").at(case.path, case.line))
    return found


def _rows_that_send_nothing(cases: list[Case], unsent: list[str], placed: frozenset[str]) -> list[Problem]:
    """Finds a dataset that has data, of which the model gets none."""
    sends_something = any(case.turns or not placed.isdisjoint(case.origin.variables) for case in cases)
    if sends_something or not cases[0].origin.entry:
        return []
    names = _possible_inputs(unsent, cases)
    # A `comment` is the data itself where nothing else is sent, and nothing else tells the rows apart.
    if not names and len(cases) > 1 and len({frozenset(each.id for each in c.checks) for c in cases}) == 1:
        names = [name for name in unsent if is_note(name)]
    return _never_sent(names, "so the rows send only the prompt", cases[:2]) if names else []


def _duplicate_requests(
    cases: list[Case], unused: dict[str, list[Case]], placed: frozenset[str]
) -> list[Problem]:
    """Finds cases that send the same request, and differ in variables that nothing reads."""
    names = _possible_inputs(unused, cases)
    if not names:
        return []
    by_request: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        values = tuple(show(case.variables[name]) for name in placed if name in case.variables)
        by_request[repr(case.turns), values, case.script.id].append(case)
    differing: dict[str, list[Case]] = {}
    for name in names:
        groups = [group for group in by_request.values() if _varies(name, group)]
        if sum(map(len, groups)) >= MIN_SHARE_OF_DUPLICATES * len(unused[name]):
            differing[name] = groups[0]
    if not differing:
        return []
    first_group = next(iter(differing.values()))
    return _never_sent(list(differing), "so cases send the same request", first_group[:2])


def _possible_inputs(names: Iterable[str], cases: list[Case]) -> list[str]:
    """Leaves out notes, answers, and what another case's check names."""
    names = [name for name in names if not is_note(name) and not name.startswith("expected")]
    if not names:
        return []
    spared = set().union(*(case.checked_variables for case in cases))
    if cases[0].origin.is_chat_log:
        # A chat log's system turn is the prompt of that day, whose place the suite's prompt takes.
        spared.add("system")
    return [name for name in names if name not in spared]


def _varies(name: str, cases: list[Case]) -> bool:
    first = cases[0].variables.get(name, "")
    return any(case.variables.get(name, "") != first for case in cases)


def _never_sent(names: list[str], consequence: str, cases: list[Case]) -> list[Problem]:
    first, column = cases[0], names[0] if len(names) == 1 else "COLUMN"
    message = f"{_quoted(names)} {'is' if len(names) == 1 else 'are'} never sent, {consequence}"
    remedy = f"put {{{column}}} in the prompt"
    if first.origin.entry and not first.turns:
        key = "conversation" if isinstance(first.variables.get(column), list) else "input"
        remedy = f"write {first.origin.entry.edited(key, column)} under cases, or {remedy}"
    return [Problem(message, remedy + _or_ignore(names, first), case.path, case.line) for case in cases]


def _or_ignore(names: list[str], case: Case) -> str:
    """The end of a remedy: how to say that the value is only a note."""
    if case.origin.entry:
        return f"; if it is only a note, write {case.origin.entry.edited('ignore', *names)}"
    return "; if it is only a note, make it a # comment"


def _unused_note(names: Iterable[str], path: str, line: int) -> Problem:
    message = f"neither the prompt nor a check reads {_quoted(names)}"
    return Problem(message, "place it in the prompt, or leave it as a note", path, line)


def _quoted(names: Iterable[str]) -> str:
    return some([f'"{name}"' for name in names])
