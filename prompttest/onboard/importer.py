"""`prompttest import`: writes the suites, and drafts one for a `.prompt.yml`, a `.prompty` or a Dotprompt."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prompttest.core import placeholders
from prompttest.core.errors import InputError, input_error
from prompttest.core.nodes import Fields, Node, Text, as_fields, as_list, as_text, as_typed, show
from prompttest.models.types import Model
from prompttest.onboard.drafts import (
    Draft,
    DraftCase,
    Notes,
    Untranslatable,
    Written,
    complete,
    grouped,
    pinned,
    text_check,
    usual_model,
    watch_whole_repository,
)
from prompttest.onboard.layout import Destination, WriteReport, describe, lay_out
from prompttest.prompts.formats import wire
from prompttest.prompts.formats.prompt_file import PromptFile, word
from prompttest.prompts.formats.prompty import read_sample
from prompttest.prompts.prompt import SuiteKey
from prompttest.repo.files import Files

# In the order in which GitHub looks for them. It ignores case in all but the first.
_STRING_KINDS = {
    "equals": "equals_exactly",
    "contains": "contains",
    "startsWith": "starts_with",
    "endsWith": "ends_with",
}
_PLACEHOLDER = re.compile(r"\{\{([\w-]+)\}\}")


def write_drafts(
    destination: Destination, path: str, name: str, drafts: list[Draft], notes: Notes
) -> WriteReport:
    """Completes the drafts that were made from the file at `path`, and writes them beside it."""
    files, folder = Files(destination.tree()), posixpath.dirname(path)
    if not drafts:
        nothing = input_error("no prompt could be carried over", "see the notes above", path)
        raise InputError([*notes.found, *nothing.problems])
    counts = tuple((draft.name, len(draft.cases)) for draft in drafts)
    origin = Text("", path, 1)
    for draft in drafts:
        complete(draft, files, origin, notes)
        watch_whole_repository(draft, folder, origin, notes)
    commands = tuple(_compare_command(draft) for draft in drafts if draft.compared)
    comment = [f"Imported from {posixpath.basename(path)!r}."]
    if notes.found:
        comment.append("Left out or changed (delete these lines once you have seen to them):")
        comment += describe(notes.found)
    new = lay_out(drafts, folder, name, comment)
    mistakes = destination.create(new)
    return WriteReport(tuple(new), counts, tuple(notes.found), mistakes, notes.left_out, commands)


def _compare_command(draft: Draft) -> str:
    words = ["prompttest", "compare", draft.name]
    for argument in draft.compared:
        words += ["--model", argument]
    return shlex.join(words)


def draft_prompt_file(files: Files, path: str, file: PromptFile, name: str, notes: Notes) -> Draft:
    cases = []
    if file.engine == "github":
        for row in as_list(file.header.get("testData")):
            with notes.or_leave_out(row, "the row"):
                cases.append(_github_case(as_fields(row, "a row"), file.header, notes))
    elif file.engine == "prompty":
        with notes.or_leave_out(file.header.get("sample"), "the sample"):
            if sample := read_sample(files, file):
                cases.append(DraftCase("sample", as_typed(as_fields(sample, "the sample")), origin=sample))
    if not cases:
        for evaluator in as_list(file.header.get("evaluators")):
            notes.leave_out(evaluator, "the evaluator", "it has no row", "write it as a check")
    for key in ("stream", "n"):
        if key in file.params and wire.is_reserved(key, file.params[key]):
            notes.add(file.header, f'the parameter "{key}" is not sent', "the gate sets it itself")
    notes.add_left_out(file.left_out)
    variables = _defaults_for("vars", file.defaults, file, notes)
    return Draft(name, path, cases, _model(file, notes), variables=variables)


def _defaults_for(key: SuiteKey, values: Mapping[str, Any], file: PromptFile, notes: Notes) -> dict[str, Any]:
    """Fills the gaps of a `.prompty` with the defaults of its `${env:NAME:default}`."""
    filled = {}
    for gap in file.gaps if file.engine == "prompty" else ():
        name = next(iter(gap.names), key)
        if gap.key == key and values.get(name, "") != "":
            filled[name] = values[name]
            message = f"the suite has the default of {gap.written}, as it never reads the environment"
            notes.add(gap.problem, message, "write the value that production has")
    return filled


def _model(file: PromptFile, notes: Notes) -> Model | None:
    """The suite repeats only what it must, so that a change in the file is tested."""
    place = file.header.get("model", file.header)
    params = _defaults_for("params", file.params, file, notes)
    if file.provider and file.model_name:
        own = Model(file.provider, file.model_name)
        is_default = _defaults_for("model", {"model": own}, file, notes)
        model = replace(pinned(own, place, notes), params=params)
        return None if model == own and not is_default else model
    model = usual_model(file.provider)
    model = replace(model, provider=file.provider or model.provider, name=file.model_name or model.name)
    notes.add(
        place, f"the file does not name both provider and model, so the suite has {model}", "correct it there"
    )
    return replace(pinned(model, place, notes), params=params)


def _github_case(row: Fields, header: Fields, notes: Notes) -> DraftCase:
    values = as_typed(row)
    case = DraftCase(show(next(iter(values.values()), "")), values, origin=row)
    for node in as_list(header.get("evaluators")):
        with notes.or_leave_out(node, "the evaluator"):
            evaluator = as_fields(node, "an evaluator")
            case.checks.append((word(evaluator.get("name")), _evaluator(evaluator, values, notes)))
    return case


def _evaluator(evaluator: Fields, values: Mapping[str, Any], notes: Notes) -> Written:
    if "string" not in evaluator:
        kind = word(evaluator.get("uses")) or "an llm evaluator"
        raise Untranslatable(f"{kind} scores with a prompt of its own", "write its aim as a judge criterion")
    tests = as_fields(evaluator["string"], "string", _STRING_KINDS)
    given = [key for key in _STRING_KINDS if tests.get(key)]
    for key in given[1:]:
        notes.leave_out(tests[key], key, f"GitHub only applied {given[0]}", "add it as a check")
    return grouped("all_of", [_string_check(key, tests[key], values) for key in given[:1]])


def _string_check(key: str, node: Node, values: Mapping[str, Any]) -> Written:
    template = str(as_text(node, key))
    text = _PLACEHOLDER.sub(lambda match: show(values.get(match[1], match[0])), template)
    is_same = placeholders.names_in(template) <= values.keys() and placeholders.fill(template, values) == text
    return text_check(_STRING_KINDS[key], text, key != "equals", template if is_same else None)
