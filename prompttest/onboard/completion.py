"""Gives a draft what a suite cannot do without: a case, a check for each case, and every variable."""

import re
from collections.abc import Collection
from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.onboard.new_suite import STAND_IN, Draft, DraftCase, Notes
from prompttest.prompts.formats import read_prompt
from prompttest.prompts.prompt import TEXT, MissingVariableError, Prompt
from prompttest.prompts.templates.template import EACH, ValuePath
from prompttest.repo.edited_tree import EditedTree
from prompttest.repo.files import Files

STARTER_ID = "replace-me"
STARTER_INPUT = "Replace this with a message from a real user."
_QUESTION = re.compile(r"input|question|query|message|text", re.IGNORECASE)


def prompt_of(draft: Draft, files: Files) -> Prompt:
    if not draft.prompt:
        return Prompt("", "", ())
    if draft.prompt in draft.new_files:
        files = Files(EditedTree(files.tree, draft.prompt, draft.new_files[draft.prompt].encode()))
    return read_prompt(files, "", draft.prompt, draft.template)


def _sample_value(name: str, paths: Collection[ValuePath]) -> object:
    """Makes up a value that has these paths below it."""
    keys = sorted({path[0] for path in paths if path})

    def below(*steps: str) -> list[ValuePath]:
        return [path[1:] for path in paths if path and path[0] in steps]

    indexes = [key for key in keys if key == EACH or key.isdecimal()]
    if indexes:
        return [_sample_value(name, below(*indexes))]
    if keys:
        sample = {key: _sample_value(key, below(key)) for key in keys}
        # An earlier turn needs a real role.
        return sample | {"role": "user"} if sample.keys() >= {"role", "content"} else sample
    return f"your {name} here"


def _ends_with_user(prompt: Prompt, values: dict[str, object]) -> bool:
    with suppress(InputError):
        return [message["role"] for message in prompt.render((), values)][-1:] == ["user"]
    return False


def starter_case(prompt: Prompt) -> DraftCase:
    if not prompt.parts:
        return DraftCase(STARTER_ID, input=STARTER_INPUT)
    names = sorted({path[0] for path in prompt.value_paths} - prompt.defaults.keys())
    values = {
        name: _sample_value(name, [path[1:] for path in prompt.value_paths if path[0] == name])
        for name in names
    }
    if values.get("input") == _sample_value("input", []):
        del values["input"]
        return DraftCase(STARTER_ID, values, input=STARTER_INPUT)
    if prompt.engine not in ("prompty", "dotprompt") and prompt.parts[0].role == TEXT:
        # A text with a place for the question is the user's message; any other is the system's.
        title = prompt.reference.rpartition("/")[2].lower()
        has_question = "system" not in title and any(map(_QUESTION.search, names))
        has_question = has_question or bool(names and re.search("user|human", title))
    else:
        has_question = _ends_with_user(prompt, values)
    return DraftCase(STARTER_ID, values, input=None if has_question or "input" in values else STARTER_INPUT)


def _missing_variable(prompt: Prompt, values: dict[str, object]) -> str | None:
    """Names the first variable that the values lack. Other mistakes are left to validation."""
    try:
        prompt.render((), values)
    except MissingVariableError as error:
        return error.name
    except InputError:
        pass
    return None


def complete(draft: Draft, files: Files, origin: object, notes: Notes) -> None:
    prompt = prompt_of(draft, files)
    if not draft.cases:
        draft.cases.append(starter_case(prompt))
        notes.add(origin, f"there are no cases, so the suite has a starter, {STARTER_ID}", "write real ones")
        return
    for case in draft.cases:
        place = case.origin or origin
        if not case.checks:
            notes.add(
                place, f"the case has no check, so it only gets {STAND_IN}", "say what a good answer does"
            )
        for _ in prompt.variables:
            name = _missing_variable(prompt, {**draft.variables, **case.variables})
            if name is None:
                break
            # What the other tool sent: GitHub leaves the placeholder, and the rest print nothing.
            case.variables[name] = value = f"{{{{{name}}}}}" if prompt.engine == "github" else ""
            notes.add(
                place, f'the case has no "{name}", so it is sent as "{value}", as before', "give it a value"
            )
