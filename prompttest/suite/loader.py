"""Reads one suite file and all that it names."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from prompttest.core import documents, limits
from prompttest.core.errors import InputError, Problem, Problems
from prompttest.core.nodes import (
    Fields,
    Node,
    as_choice,
    as_count,
    as_fields,
    as_number,
    as_text,
    error_at,
    is_blank,
    unknown_keys,
)
from prompttest.models.types import Model
from prompttest.repo.files import Files, Reads
from prompttest.repo.trees import Tree
from prompttest.stats.rule import Rule
from prompttest.suite import application_reader, model_reader, prompt_reader
from prompttest.suite.application import Application
from prompttest.suite.function_reader import CodeReader
from prompttest.suite.model_reader import MODEL_KEYS
from prompttest.suite.types import Case, Configuration, KnownFailures, Suite

__all__ = ["KEYS", "MODEL_KEYS", "RULE_KEYS", "TEST_KEYS", "Loaded", "load_suite"]
TEST_KEYS = ("max_steps", "tool_results", "checks", "every_case", "scores", "cases")
KEYS = (
    *prompt_reader.KEYS,
    "tools",
    "version",
    "reason",
    *model_reader.KEYS,
    "pass_rule",
    "budget",
    *TEST_KEYS,
    *application_reader.KEYS,
)
BUDGET_KEYS = ("cost", "latency")
RULE_KEYS = ("runs", "required", "follow_up", "alpha", "decide_by")


@dataclass(frozen=True)
class Loaded:
    """A suite file, as far as it could be read."""

    name: str
    path: str
    reads: Reads
    # Not yet validated, and incomplete if there are problems. None without a prompt and a model.
    suite: Suite | None
    problems: tuple[Problem, ...]

    def validated(self) -> Suite:
        """Gives the suite if it is fit to run as the candidate. Raises InputError with all its mistakes."""
        from prompttest.suite.prompt_mistakes import find_gaps, find_prompt_mistakes
        from prompttest.suite.validation import find_mistakes

        problems = Problems()
        problems.found += self.problems
        if self.suite:
            # With the wrong engine, each case would only add errors that follow from that.
            suite = self.suite
            problems.found += find_prompt_mistakes(suite) or find_gaps(suite) + find_mistakes(suite)
        problems.raise_any()
        assert self.suite
        return self.suite


def load_suite(
    tree: Tree,
    path: str,
    name: str,
    with_cases: bool = True,
    trusted: bool = False,
    prompt: Node | None = None,
) -> Loaded:
    """Reads the suite at `path`, and keeps its mistakes instead of raising them.

    The templates of a `trusted` suite run in this process, without limits on time and memory.
    `prompt` takes the place of the suite's own.
    """
    files, problems, suite = Files(tree), Problems(), None
    with problems.collect():
        fields = _read_fields(files, path, problems)
        if prompt is not None:
            fields["prompt"] = prompt
        suite = _read_suite(name, fields, files, problems, with_cases, trusted)
    located = (problem if problem.path else replace(problem, path=path, line=1) for problem in problems.found)
    return Loaded(name, path, files.reads, suite, InputError(located).problems)


def _read_fields(files: Files, path: str, problems: Problems) -> Fields:
    """Gives the suite's keys, without those that have nothing after them."""
    written = as_fields(documents.parse_yaml(files.text(path), path, problems=problems), "a suite")
    problems.found += unknown_keys(written, "the suite", KEYS)
    fields = Fields(written.path, written.line)
    fields.update((key, node) for key, node in written.items() if not is_blank(node))
    return fields


def _read_suite(
    name: str, fields: Fields, files: Files, problems: Problems, with_cases: bool, trusted: bool
) -> Suite | None:
    """Reads each part even if another is broken, so that all mistakes are reported together."""
    prompt = judge = simulator = version = reason = None
    named: Model | Application | None = None
    model: Model | Application | None = None
    known_failures = KnownFailures()
    rule = Rule()
    variables: dict[str, Any] = {}
    dependencies: dict[str, str] = {}
    budget: dict[str, float] = {}
    with problems.collect():
        prompt = prompt_reader.read_suite_prompt(fields, files, trusted)
    with problems.collect():
        variables, variable_files = prompt_reader.read_suite_variables(fields, files, prompt)
        if prompt and variable_files:
            prompt = prompt.with_variable_files(variable_files)
    with problems.collect():
        if prompt:
            prompt = prompt_reader.with_tools(prompt, fields, files)
    with problems.collect():
        if "tests" in fields:
            model = application_reader.read_tests(fields, files)
        else:
            named = model_reader.read_model(fields, prompt, files)
    # Any other application runs on every change, so the list says nothing of it.
    if not isinstance(named, Application) or named.is_endpoint:
        with problems.collect():
            dependencies = application_reader.read_dependencies(fields, files)
    with problems.collect():
        if isinstance(named, Application):
            model = application_reader.read_application(named, fields, files, dependencies)
        elif named:
            application_reader.refuse_setup(fields)
            model = named
    with problems.collect():
        known_failures = application_reader.read_known_failures(fields.get("known_failures"))
    with problems.collect():
        judge = model_reader.read_helper(fields, "judge", files)
    with problems.collect():
        simulator = model_reader.read_helper(fields, "simulator", files)
    with problems.collect():
        rule = read_rule(fields.get("pass_rule"))
    with problems.collect():
        budget = read_budget(fields.get("budget"))
    with problems.collect():
        version, reason = _optional_text(fields, "version"), _optional_text(fields, "reason")
    cases: tuple[Case, ...] = ()
    if with_cases and "tests" not in fields:
        from prompttest.suite.case_reader import read_cases

        application = model if isinstance(model, Application) else None
        code = CodeReader(files, fields.path, prompt, application, tuple(dependencies))
        cases = read_cases(fields, files, problems, variables, prompt, simulator or judge, code)
    if not prompt or not model:
        return None
    return Suite(
        name=name,
        path=fields.path,
        configuration=Configuration(prompt, model),
        cases=cases,
        rule=rule,
        judge=judge,
        version=version,
        reason=reason,
        variables=variables,
        depends_on=tuple(dependencies),
        known_failures=known_failures,
        budget=budget,
        own_params=model_reader.own_params(fields),
        lines={str(key): getattr(key, "line", 1) for key in fields},
    )


def _optional_text(fields: Fields, key: str) -> str | None:
    return as_text(fields[key], key).strip() if key in fields else None


def read_budget(node: Node | None) -> dict[str, float]:
    """Gives the rise that each measure may have, as a share: 0.2 for +20%."""
    if node is None:
        return {}
    budget = {}
    for measure, value in as_fields(node, "budget", BUDGET_KEYS).items():
        match = re.fullmatch(r"\+? ?(\d{1,6}(?:[.,]\d{1,2})?)\s?%", as_text(value, measure).strip())
        if not match:
            raise error_at(value, f'"{value}" is no rise in percent', f"write it as in {measure}: +20%")
        budget[str(measure)] = float(match[1].replace(",", ".")) / 100
    return budget


def read_rule(node: Node | None) -> Rule:
    if node is None:
        return Rule()
    fields = as_fields(node, "pass_rule", RULE_KEYS)
    runs = as_count(fields["runs"], "runs", 1, limits.RUNS) if "runs" in fields else Rule.runs
    settings: dict[str, Any] = {"runs": runs, "required": math.ceil(runs * 4 / 5)}
    if "required" in fields:
        settings["required"] = as_count(fields["required"], "required", 1, runs)
    if "follow_up" in fields:
        settings["follow_up"] = as_count(fields["follow_up"], "follow_up", 0, limits.FOLLOW_UP_RUNS)
    if "alpha" in fields:
        settings["alpha"] = as_number(fields["alpha"], "alpha", 1e-6, 0.5)
    if "decide_by" in fields:
        settings["decide_by"] = as_choice(fields["decide_by"], "decide_by", ("both", "cases", "checks"))
    return Rule(**settings)
