"""What programs read in an answer: its JSON, and its tool calls."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from prompttest.checks.json_answer import parse_strictly
from prompttest.core.answer import ToolCall
from prompttest.core.text import well_formed
from prompttest.explain.changes.answers import ComparedAnswer, strings_in
from prompttest.explain.changes.content import MAX_LABEL_CHARACTERS
from prompttest.explain.changes.traits import Shift, SuggestedCheck, Topic, Trait, quote

MAX_DEPTH = 5
MAX_FIELDS = 200
# What a check can name. It would read braces as a variable, and $ref as a schema's own keyword.
_PLAIN_NAME = re.compile(r"[^{}$\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,128}")
_TYPE_NAMES = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "an object",
    type(None): "null",
}
_SCHEMA_TYPES = {
    "text": "string",
    "true or false": "boolean",
    "a number": "number",
    "a list": "array",
    "an object": "object",
}

# Keys from the top down. None stands for the items of a list.
Path = tuple[str | None, ...]


@dataclass(frozen=True)
class IsJson(Trait):
    topic = Topic.JSON

    def value(self, answer: ComparedAnswer) -> int:
        return answer.json is not None

    def predicate(self, shift: Shift) -> str:
        return "come as JSON"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return ["json"]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        if any(answer.text.lstrip().startswith("```") for answer in shift.answers.baseline):
            return shift.guard({"json_schema": {"type": ["object", "array"]}}, None)
        return shift.guard("valid_json", {"not": "valid_json"})


@dataclass(frozen=True)
class AtPath(Trait):
    path: Path

    def values(self, answer: ComparedAnswer) -> list[Any]:
        found: list[Any] = [answer.json]
        for key in self.path:
            if key is None:
                found = [item for each in found if isinstance(each, list) for item in each]
            else:
                found = [each[key] for each in found if isinstance(each, dict) and key in each]
        return found

    @property
    def field(self) -> str:
        steps = ("[]" if key is None else f".{key}" for key in self.path)
        return quote("".join(steps).removeprefix("."))

    def position(self, answer: ComparedAnswer) -> int:
        texts = [value for value in self.values(answer) if isinstance(value, str) and value]
        return answer.prose.find(texts[0]) if texts else -1

    def content(self, answer: ComparedAnswer) -> ComparedAnswer:
        """Gives the text in this field, as if it were the whole answer."""
        text = well_formed("\n".join(strings_in(self.values(answer))))
        return ComparedAnswer(replace(answer.run, text=text), answer.case)

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return [key for key in self.path if key]

    def schema_check(self, innermost: dict[str, Any], shift: Shift) -> SuggestedCheck | None:
        """Builds the check from a JSON Schema that requires the path, and `innermost` at its end."""
        if not all(key is None or _PLAIN_NAME.fullmatch(key) for key in self.path):
            return None
        schema = innermost
        for key in reversed(self.path):
            if key is None:
                schema = {"type": "array", "contains": schema}
            elif schema:
                schema = {"type": "object", "required": [key], "properties": {key: schema}}
            else:
                schema = {"type": "object", "required": [key]}
        return shift.guard({"json_schema": schema}, {"not": {"json_schema": schema}})


@dataclass(frozen=True)
class Field(AtPath):
    topic = Topic.FIELD

    @property
    def name(self) -> str:
        return self.field

    def value(self, answer: ComparedAnswer) -> int:
        return bool(self.values(answer))

    def predicate(self, shift: Shift) -> str:
        return f"have the JSON field {self.field}"

    def check(self, shift: Shift) -> SuggestedCheck | None:
        return self.schema_check({}, shift)


@dataclass(frozen=True)
class FieldType(AtPath):
    type: str
    topic = Topic.FIELD_TYPE

    def value(self, answer: ComparedAnswer) -> int:
        return any(_type_name(value) == self.type for value in self.values(answer))

    def predicate(self, shift: Shift) -> str:
        predicate = f"give the JSON field {self.field} as {self.type}"
        others = self.values(shift.lacking)
        if not others:
            return predicate
        return f"{predicate} ({'it was' if shift.rose else 'it is now'} {_type_name(others[0])})"

    def check(self, shift: Shift) -> SuggestedCheck | None:
        return self.schema_check({"type": _SCHEMA_TYPES.get(self.type, "null")}, shift)


@dataclass(frozen=True)
class FieldValue(AtPath):
    """A flag or a label in a field."""

    written: str
    topic = Topic.LABEL

    def value(self, answer: ComparedAnswer) -> int:
        return any(_label(value) == self.written for value in self.values(answer))

    def predicate(self, shift: Shift) -> str:
        return f"set the JSON field {self.field} to {quote(self.written)}"


@dataclass(frozen=True)
class UsesTool(Trait):
    tool: str
    topic = Topic.TOOL

    def value(self, answer: ComparedAnswer) -> int:
        return any(call.name == self.tool for call in answer.run.tool_calls)

    def predicate(self, shift: Shift) -> str:
        return f"call the tool {quote(self.tool)}"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return [self.tool]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        if not _PLAIN_NAME.fullmatch(self.tool):
            return None
        return shift.guard({"calls_tool": self.tool}, {"not": {"calls_tool": self.tool}})


@dataclass(frozen=True)
class Argument(Trait):
    tool: str
    argument: str
    topic = Topic.ARGUMENT

    @property
    def name(self) -> str:
        return quote(self.argument)

    def value(self, answer: ComparedAnswer) -> int:
        calls = (call for call in answer.run.tool_calls if call.name == self.tool)
        return any(self.argument in _argument_names(call) for call in calls)

    def predicate(self, shift: Shift) -> str:
        return f"give the tool {quote(self.tool)} the argument {self.name}"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return [self.argument]


@dataclass(frozen=True)
class NoText(Trait):
    topic = Topic.NO_TEXT

    def value(self, answer: ComparedAnswer) -> int:
        return bool(answer.run.tool_calls) and not answer.text.strip()

    def predicate(self, shift: Shift) -> str:
        return "call tools without saying anything"


def structure_of(answer: ComparedAnswer) -> list[Trait]:
    traits: list[Trait] = []
    if answer.json is not None:
        traits += [IsJson(), *_fields(answer.json)]
    for call in answer.run.tool_calls:
        traits += [UsesTool(call.name), *(Argument(call.name, name) for name in _argument_names(call))]
    if NoText().value(answer):
        traits.append(NoText())
    return traits


def _fields(document: Any) -> list[Trait]:
    traits: list[Trait] = []
    # Level by level, so that the limit cuts off the deepest fields.
    queue: list[tuple[Path, Any]] = [((), document)]
    for path, value in queue:
        if path:
            traits.append(FieldType(path, _type_name(value)))
            if path[-1] is not None:
                traits.append(Field(path))
            if label := _label(value):
                traits.append(FieldValue(path, label))
        room = MAX_FIELDS - len(queue) if len(path) < MAX_DEPTH else 0
        if isinstance(value, dict):
            queue += [((*path, key), item) for key, item in value.items()][:room]
        elif isinstance(value, list):
            queue += [((*path, None), item) for item in value[: min(room, 5)]]
    return traits


def _type_name(value: Any) -> str:
    return _TYPE_NAMES[type(value)]


def _label(value: Any) -> str | None:
    if isinstance(value, str):
        return value if len(value) <= MAX_LABEL_CHARACTERS and value.count(" ") <= 1 else None
    return json.dumps(value) if isinstance(value, int) or value == [] else None


def _argument_names(call: ToolCall) -> list[str]:
    with suppress(ValueError):
        arguments = parse_strictly(call.arguments)
        if isinstance(arguments, dict):
            return list(arguments)[:MAX_FIELDS]
    return []
