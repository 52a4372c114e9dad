"""Reads a suite's tests: its checks, its cases, and what the tools answer in them."""

from collections.abc import Mapping
from typing import Any

from prompttest.checks.check import Check
from prompttest.core.errors import Problems
from prompttest.core.nodes import Fields, Text, as_count, as_list, error_at
from prompttest.prompts.prompt import Prompt
from prompttest.repo.files import Files
from prompttest.suite.case_reader import CaseReader
from prompttest.suite.cases.builder import CaseDefaults
from prompttest.suite.cases.file_variables import FileVariables
from prompttest.suite.cases.script import DEFAULT_MAX_STEPS
from prompttest.suite.cases.tool_results import WrittenRule, read_rules
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.types import Case

MAX_STEPS = 200


def read_cases(
    fields: Fields,
    files: Files,
    problems: Problems,
    variables: Mapping[str, Any],
    prompt: Prompt | None,
) -> tuple[Case, ...]:
    """Gives the cases that can be read, and adds all mistakes to `problems`."""
    named = _named_checks(fields, problems)
    checks = CheckReader(named, files, fields.path)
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
    defaults = CaseDefaults(_every_case(fields, checks, problems), variables, rules, max_steps)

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
