"""Gives a draft what a suite cannot do without: a case, a check for each case, and every variable."""

import re

from prompttest.errors import InputError
from prompttest.models.types import Message
from prompttest.onboard.draft import STAND_IN, Draft, DraftCase, Notes
from prompttest.suite.files import Files
from prompttest.suite.formats import read_prompt
from prompttest.suite.prompt import Prompt
from prompttest.suite.trees import DiskTree, EntryKind

STARTER_ID = "replace-me"
STARTER_INPUT = "Replace this with a message from a real user."


class _OneFile(DiskTree):
    """A prompt that is not on the disk yet."""

    def __init__(self, path: str, text: str) -> None:
        self.paths, self._text = [path], text

    def kind(self, path: str) -> EntryKind | None:
        return "file" if path in self.paths else None

    def read(self, path: str) -> bytes:
        return self._text.encode()


def prompt_of(draft: Draft, files: Files) -> Prompt:
    if draft.copied_prompt is not None:
        files = Files(_OneFile(draft.prompt, draft.copied_prompt))
    return read_prompt(files, "", draft.prompt, draft.template)


def _messages(prompt: Prompt, values: dict[str, object]) -> list[Message] | str:
    """The messages, or the name of a variable that is missing. Other mistakes are left to validation."""
    try:
        return prompt.render((), values)
    except InputError as error:
        missing = re.search(r'needs the variable "(.+)"$', error.problems[0].message)
        return missing[1] if missing else []


def starter_case(prompt: Prompt) -> DraftCase:
    values: dict[str, object] = {
        name: f"your {name} here" for name in sorted(prompt.variables) if name not in prompt.defaults
    }
    messages = _messages(prompt, values)
    is_one_text = prompt.engine not in ("prompty", "dotprompt") and prompt.parts[0].role == "text"
    # A text with a place for the question is the user's message; any other is the system's.
    has_question = any(re.search(r"input|question|query|message|text", name.lower()) for name in values)
    ends_with_user = isinstance(messages, list) and [m["role"] for m in messages[-1:]] == ["user"]
    needs_input = not has_question if is_one_text else not ends_with_user
    return DraftCase(
        STARTER_ID, values, input=STARTER_INPUT if needs_input and "input" not in values else None
    )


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
            name = _messages(prompt, {**draft.variables, **case.variables})
            if not isinstance(name, str):
                break
            # What the other tool sent: GitHub leaves the placeholder, and the rest print nothing.
            case.variables[name] = value = f"{{{{{name}}}}}" if prompt.engine == "github" else ""
            notes.add(
                place, f'the case has no "{name}", so it is sent as "{value}", as before', "give it a value"
            )
