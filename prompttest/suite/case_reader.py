"""Reads a suite's tests: its checks, its cases, and what the tools answer in them."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from prompttest.checks.check import Check
from prompttest.core import limits
from prompttest.core.errors import InputError, Problem, Problems
from prompttest.core.nodes import Fields, Node, Text, as_count, as_fields, as_list, error_at, errors_at
from prompttest.models.types import Model
from prompttest.prompts.prompt import Prompt
from prompttest.repo.files import Files, relative_to
from prompttest.suite.cases import cells
from prompttest.suite.cases.builder import KEYS, CaseBuilder, CaseDefaults
from prompttest.suite.cases.case import DEFAULT_MAX_STEPS, FileEntry, read_entry
from prompttest.suite.cases.columns import ColumnNames, with_roots
from prompttest.suite.cases.datasets import read_dataset
from prompttest.suite.cases.file_variables import FileVariables
from prompttest.suite.cases.records import RecordReader, WrittenCase
from prompttest.suite.cases.tool_results import WrittenRule, read_rules
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.discovery import SUFFIXES
from prompttest.suite.function_reader import CodeReader
from prompttest.suite.score_reader import read_scores
from prompttest.suite.types import Case

__all__ = ["DRAFT_SUFFIX", "KEYS", "CaseReader"]
DRAFT_SUFFIX = ".drafts.yaml"
MAX_STEPS = 200


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Reading makes many objects and no cycles, so the collector would only look at them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class CaseReader:
    def __init__(
        self,
        files: Files,
        checks: CheckReader,
        problems: Problems,
        defaults: CaseDefaults,
        used_variables: frozenset[str],
    ) -> None:
        """`used_variables` gives columns their spelling."""
        self._files, self._suite_path, self._problems = files, checks.suite_path, problems
        self._builder = CaseBuilder(files, checks, problems, defaults)
        self._defaults = defaults.variables
        shared = [*(defaults.every_case or ()), *(score.check for score in defaults.scores or ())]
        checked = [name for check in shared for name in check.evaluator.variables]
        self._used = with_roots(used_variables.union(checked))
        self._names = ColumnNames([*defaults.variables, *sorted(with_roots(used_variables))], self._used)
        self._notes: list[Problem] = []
        self._is_check_name = cache(partial(_is_check_name, checks))

    @_without_garbage_collection()
    def read(self, node: Node | None) -> tuple[Case, ...]:
        """Adds what it finds wrong to the problems. A case without an id gets one when the Suite is made."""
        cases: list[Case] = []
        by_id: dict[str, Case] = {}
        for number, written in enumerate(self._written_cases(node)):
            if number >= limits.CASES:
                message = f"the suite has over {limits.CASES:,} cases"
                raise error_at(node, message, "split it into several suites")
            with self._problems.collect():
                case = self._builder.build(written)
                if case.id in by_id:
                    self._problems.found.append(_duplicate_id(case, by_id[case.id]))
                    continue
                if case.id:
                    by_id[case.id] = case
                cases.append(case)
        if cases:
            cases[0].origin.mistakes = tuple(self._problems.tolerated)
            cases[0].origin.notes = tuple(self._notes)
        else:
            self._problems.found += self._problems.tolerated
        return tuple(cases)

    def _written_cases(self, node: Node | None) -> Iterator[WrittenCase]:
        seen: set[object] = set()
        for item in as_list(node):
            with self._problems.collect():
                entry = read_entry(item)
                if entry is None:
                    yield WrittenCase(as_fields(item, "a case"))
                    continue
                for path in self._paths(entry):
                    # A glob and a path may both name a file, whose cases still count once.
                    part = (path, entry.sheet, entry.rows, repr(entry.mapping))
                    if part not in seen:
                        seen.add(part)
                        yield from self._read_file(path, entry)

    def _paths(self, entry: FileEntry) -> list[str]:
        with errors_at(entry.file):
            pattern = relative_to(self._suite_path, entry.file)
            paths = self._files.glob(pattern)
        paths = [path for path in paths if path == pattern or not path.endswith((DRAFT_SUFFIX, *SUFFIXES))]
        if not paths:
            self._note_no_cases(pattern, entry)
        return paths

    def _read_file(self, path: str, entry: FileEntry) -> Iterator[WrittenCase]:
        with self._problems.collect(), errors_at(entry.file):
            dataset = read_dataset(self._files, path, entry, self._names, self._problems)
            reader = RecordReader(
                dataset, entry, self._names, self._defaults, self._used, self._problems, self._read_checks
            )
            has_cases, known_problems = False, len(self._problems.found)
            for record in dataset.records:
                with self._problems.collect():
                    written = reader.read(record)
                    if written:
                        has_cases = True
                        yield written
            self._notes += dataset.notes
            if not has_cases and len(self._problems.found) == known_problems:
                self._note_no_cases(path, entry)

    def _note_no_cases(self, path: str, entry: FileEntry) -> None:
        remedy = "add rows with a user's message, or take the file out of cases"
        self._problems.tolerate(error_at(entry.file, f"{path} gives no cases", remedy))

    def _read_checks(self, cell: Text) -> Node:
        return cells.read_checks(cell, self._problems, self._is_check_name)


def _is_check_name(checks: CheckReader, word: str) -> bool:
    try:
        checks.read(Text(word))
    except InputError:
        return False
    return True


def _duplicate_id(case: Case, first: Case) -> Problem:
    remedy = f"it is first used at {first.path}:{first.line}; give each case its own id"
    entry = case.origin.entry
    if entry and "id" not in entry.mapping:
        remedy += f", or have ids derived with {entry.edited('ignore', 'id')}"
    return Problem(f'duplicate id "{case.id}"', remedy, case.path, case.line, kind="duplicate id")


def read_cases(
    fields: Fields,
    files: Files,
    problems: Problems,
    variables: Mapping[str, Any],
    prompt: Prompt | None,
    simulator: Model | None,
    code: CodeReader | None = None,
) -> tuple[Case, ...]:
    """Gives the cases that can be read, and adds all mistakes to `problems`."""
    named = _named_checks(fields, problems)
    checks = CheckReader(named, files, fields.path, code)
    used = set(prompt.variables if prompt else ())
    for name in named:
        with problems.collect():
            used |= checks.read(Text(name, fields.path, named[name].line)).evaluator.variables
    rules: tuple[WrittenRule, ...] = ()
    with problems.collect():
        rules = read_rules(fields.get("tool_results"), FileVariables(files, fields.path))
    used.update(*(rule.placeholders for rule in rules))
    max_steps = DEFAULT_MAX_STEPS
    with problems.collect():
        if "max_steps" in fields:
            max_steps = as_count(fields["max_steps"], "max_steps", 1, MAX_STEPS)
    every_case = _every_case(fields, checks, problems)
    scores = read_scores(fields.get("scores"), checks, problems)
    defaults = CaseDefaults(every_case, variables, rules, max_steps, simulator, scores)

    known_problems = len(problems.found)
    reader = CaseReader(files, checks, problems, defaults, frozenset(used))
    cases = reader.read(fields.get("cases"))
    if not cases and len(problems.found) == known_problems:
        problems.add(error_at(fields.get("cases", fields), "the suite has no cases", "add some under cases"))
    return cases


def _named_checks(fields: Fields, problems: Problems) -> Fields:
    node = fields.get("checks")
    if isinstance(node, Fields):
        return node
    if node is not None:
        remedy = "write name: {contains: ...}; a list of checks for all cases goes under every_case"
        problems.add(error_at(node, "the suite's checks must be named", remedy))
    return Fields(fields.path, 1)


def _every_case(fields: Fields, checks: CheckReader, problems: Problems) -> list[Check] | None:
    """Gives None if any of them is broken."""
    known_problems = len(problems.found)
    found = []
    for node in as_list(fields.get("every_case")):
        with problems.collect():
            found.append(checks.read(node))
    return found if len(problems.found) == known_problems else None
