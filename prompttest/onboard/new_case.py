"""A case that is not in its suite yet: the one that `try --input` runs, or that `add` writes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prompttest.checks.check import Check
from prompttest.core.errors import InputError, input_error, merge_repeats
from prompttest.core.text import some
from prompttest.onboard.new_suite import slug, unused
from prompttest.onboard.suite_edit import with_case
from prompttest.prompts.prompt import MissingVariableError
from prompttest.repo.trees import Tree
from prompttest.suite.cases.columns import has_variable
from prompttest.suite.loader import Loaded
from prompttest.suite.types import Case, Suite
from prompttest.suite.validation import find_stand_ins


def extendable(loaded: Loaded) -> Suite:
    """Gives the suite, which may have no cases yet. Raises InputError with any other mistakes."""
    # The one problem is either that it has no cases, or why it has none. The second stays with a new case.
    if loaded.suite and not loaded.suite.cases and len(loaded.problems) == 1:
        return loaded.suite
    return validated_but_for_stand_ins(loaded)


def validated_but_for_stand_ins(loaded: Loaded) -> Suite:
    """Gives the suite, whose cases may be unfinished. Raises InputError with any other mistakes."""
    try:
        loaded.validated()
    except InputError as error:
        stand_ins = merge_repeats(find_stand_ins(loaded.suite)) if loaded.suite else []
        others = [problem for problem in error.problems if problem not in stand_ins]
        if others:
            raise InputError(others) from None
    assert loaded.suite
    return loaded.suite


def free_id(title: str, suite: Suite) -> str:
    return unused(slug(title) or "case", {case.id for case in suite.cases})


def find_case(edited: Loaded, case_id: str) -> tuple[Suite, Case]:
    """Finds the new case in the edited suite, even if a check lacks a value for it. Raises InputError."""
    for case in edited.suite.cases if edited.suite else ():
        if edited.suite and case.id == case_id:
            return edited.suite, case
    raise InputError(edited.problems)


def missing_variables(check: Check, case: Case) -> list[str]:
    return sorted(name for name in check.evaluator.placeholders if not has_variable(case.variables, name))


def require_prompt_variables(suite: Suite, case: Case, cause: str) -> None:
    """Raises InputError, with the option to add, if the prompt cannot be filled in for this case."""
    try:
        suite.configuration.request(case.turns, case.variables)
    except MissingVariableError as error:
        names = sorted({error.name, *_unset_variables(suite, case.variables)})
        options = " ".join(f"--var {name}=VALUE" for name in names)
        message = f"the prompt needs {some(names)}, {cause}"
        raise input_error(message, f"add {options}", suite.path, suite.lines.get("prompt")) from None


def _unset_variables(suite: Suite, variables: Mapping[str, Any]) -> set[str]:
    prompt = suite.configuration.prompt
    return {path[0] for path in prompt.value_paths} - {*variables, *prompt.defaults}


def typed_case(tree: Tree, loaded: Loaded, text: str, variables: Mapping[str, str]) -> tuple[Case, list[str]]:
    """Makes a case of typed text. Also gives the names of the `every_case` checks that cannot apply to it."""
    if not text.strip():
        raise input_error("--input is empty", "give the user's message")
    suite = extendable(loaded)
    written: dict[str, Any] = {"id": free_id("input", suite), "vars": dict(variables)}
    unset = _unset_variables(suite, {**suite.variables, **variables})
    if len(unset) == 1 and "input" not in unset and suite.cases and not any(c.turns for c in suite.cases):
        # In this suite the question is a variable.
        written["vars"][unset.pop()] = text
    else:
        written["input"] = text
    edited = with_case(tree, loaded, written).loaded
    _, case = find_case(edited, written["id"])
    if not suite.cases:
        _raise_others_mistakes(edited, case)
    require_prompt_variables(suite, case, "which the suite's vars do not give")
    usable, skipped = [], []
    for check in case.checks:
        if missing_variables(check, case) or check.evaluator.mistakes(case.variables):
            skipped.append(check.name)
        else:
            usable.append(check)
    case = replace(case, checks=tuple(usable))
    # A suite without cases has not been validated yet.
    replace(loaded, suite=replace(suite, cases=(case,)), problems=()).validated()
    return case, skipped


def _raise_others_mistakes(edited: Loaded, case: Case) -> None:
    others = [
        problem for problem in edited.problems if (problem.path, problem.line) != (case.path, case.line)
    ]
    if others:
        raise InputError(others)
