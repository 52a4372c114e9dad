"""Separates a logged conversation into what the prompt wrote, its variables, and the case's own turns."""

from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Any

from prompttest.core.errors import InputError
from prompttest.core.messages import SYSTEM_ROLES, Message
from prompttest.prompts.prompt import TEXT, FileText
from prompttest.prompts.templates.template import EACH, ValuePath
from prompttest.suite.types import Suite

# Stands around a variable's number in a filled-in template. It is a character for private use.
_BLANK = "\ue000"


@dataclass
class Match:
    turns: list[Message]
    variables: dict[str, Any] = field(default_factory=dict)
    # The turns that the prompt's own messages stand for, other than its examples. They may have files.
    templated: list[Message] = field(default_factory=list)
    example_turns: int = 0
    # Whether a message of the prompt that has variables was not found in the log.
    is_partial: bool = False


def match_prompt(suite: Suite, messages: list[Message]) -> Match:
    """Fills the prompt in with blanks, and reads from the log what stands in their places."""
    system = list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, messages))
    match = Match(messages[len(system) :])
    paths = _plain_paths(suite)
    try:
        templates = _with_blanks(suite, paths)
    except InputError:
        match.is_partial = True
        return match

    system_texts = [message["content"] for message in system]
    system_texts.append("\n\n".join(system_texts))
    examples = _examples(templates)
    _drop_examples(examples, match)
    is_one_text = [part.role for part in suite.configuration.prompt.parts] == [TEXT]
    for template in templates:
        if template in examples:
            continue
        values = None
        if template["role"] in SYSTEM_ROLES:
            found = (_read_blanks(template["content"], text) for text in system_texts)
            values = next((each for each in found if each is not None), None)
        # A prompt that is one text is sent as the user's message where a case has no input.
        may_be_turn = template["role"] not in SYSTEM_ROLES or (is_one_text and len(match.turns) == 1)
        if values is None and may_be_turn and match.turns:
            values = _read_blanks(template["content"], match.turns[0]["content"])
            if values is not None:
                match.templated.append(match.turns.pop(0))
        if values is None:
            match.is_partial |= _BLANK in template["content"]
            continue
        for number, value in values.items():
            _set(match.variables, paths[number], value)
    return match


def _plain_paths(suite: Suite) -> list[ValuePath]:
    """The values that the prompt places as text. What a loop wrote cannot be read back."""
    prompt = suite.configuration.prompt
    known = set(suite.variables).union(*(case.variables for case in suite.cases))
    paths = set(prompt.value_paths)
    # A name such as {shop.city} is a placeholder only where the suite has a value for it.
    for name in prompt.variables:
        if name in known:
            paths.add((name,))
        elif name.partition(".")[0] in known:
            paths.add(tuple(name.split(".")))
    looped = {path[0] for path in paths if EACH in path}
    files = {name for name, value in suite.variables.items() if isinstance(value, FileText)}
    parents = {path[:length] for path in paths for length in range(1, len(path))}
    return sorted(path for path in paths - parents if path[0] not in looped | files)


def _with_blanks(suite: Suite, paths: list[ValuePath]) -> list[Message]:
    blanks: dict[str, Any] = {}
    for number, path in enumerate(paths):
        _set(blanks, path, f"{_BLANK}{number}{_BLANK}")
    turn: Message = {"role": "user", "content": _BLANK}
    messages = suite.configuration.prompt.render((turn,), {**suite.variables, **blanks})
    return [message for message in messages if message != turn]


def _set(variables: dict[str, Any], path: ValuePath, value: str) -> None:
    for key in path[:-1]:
        variables = variables.setdefault(key, {})
    variables[path[-1]] = value


def _examples(templates: list[Message]) -> list[Message]:
    """The prompt's fixed questions, each followed by its answer."""
    examples = []
    for question, answer in pairwise(templates):
        is_exchange = (question["role"], answer["role"]) == ("user", "assistant")
        if is_exchange and _BLANK not in question["content"] + answer["content"]:
            examples += [question, answer]
    return examples


def _drop_examples(examples: list[Message], match: Match) -> None:
    """Goes by the questions, since an example may have been moved or its answer edited since the log."""
    questions = [question["content"].strip() for question in examples[::2]]
    while len(match.turns) > 2:
        question, answer = match.turns[:2]
        text = question["content"].strip()
        if text not in questions or answer["role"] != "assistant" or "tool_calls" in answer:
            return
        questions.remove(text)
        del match.turns[:2]
        match.example_turns += 2


def _read_blanks(template: str, text: str) -> dict[int, str] | None:
    """Gives the text in each blank, by its number. None unless the text fits in exactly one way."""
    pieces = template.strip().split(_BLANK)
    fixed, numbers = pieces[::2], pieces[1::2]
    text = text.replace("\r\n", "\n")
    # A value at either end may be empty, and then the space beside it is all that is left to match.
    if fixed[0]:
        text = text.lstrip()
    if fixed[-1]:
        text = text.rstrip()
    elif template.endswith("\n"):
        text = text.removesuffix("\n")
    # A filter may have changed a blank, as by cutting it short.
    if len(fixed) == len(numbers) or not all(number.isdecimal() for number in numbers):
        return None
    from_left = _split(text, fixed)
    from_right = _split(text[::-1], [piece[::-1] for piece in reversed(fixed)])
    if from_left is None or from_right is None:
        return None
    if from_left != [value[::-1] for value in reversed(from_right)]:
        return None
    values: dict[int, str] = {}
    for number, value in zip(numbers, from_left, strict=True):
        if values.setdefault(int(number), value) != value:
            return None
    return values


def _split(text: str, fixed: list[str]) -> list[str] | None:
    """Gives what stands between the fixed pieces, taking each piece at its first place."""
    if len(fixed) == 1:
        return [] if text == fixed[0] else None
    first, *middle, last = fixed
    if not text.startswith(first) or not text[len(first) :].endswith(last):
        return None
    position, end = len(first), len(text) - len(last)
    values = []
    for piece in middle:
        found = text.find(piece, position, end)
        if found < 0:
            return None
        values.append(text[position:found])
        position = found + len(piece)
    return [*values, text[position:end]]
