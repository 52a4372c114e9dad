"""A prompt, and how a case's values turn it into messages."""

import json
import re
import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from prompttest.core import limits
from prompttest.core.errors import InputError, Problem, suggest
from prompttest.core.messages import Message, media_in
from prompttest.core.serialize import short_id
from prompttest.core.tools import Tool
from prompttest.models.types import Model
from prompttest.prompts.templates import MissingVariable, Template, compile_template, too_long
from prompttest.prompts.templates.template import HISTORY, ValuePath

# The role of a prompt that is one text: the system message, or the user's where a case has no input.
TEXT = "text"
SuiteKey = Literal["model", "api", "params", "tools", "vars"]
_MAX_CACHED_CHARACTERS = 8 * limits.TEMPLATE_CHARACTERS


class MissingVariableError(InputError):
    """The prompt reads a variable that it was not given."""

    def __init__(self, name: str, problem: Problem) -> None:
        super().__init__([problem])
        self.name = name


class FileText(str):
    """The value of a suite's `file://` variable that is part of the prompt.

    Each version of the prompt fills in its own copy of the file instead.
    """

    # As the suite writes it: `file://policy.md`.
    reference: str


def as_written(value: Any) -> Any:
    """Gives a variable's value as far as it belongs to the tests: of a prompt's file, only the name does."""
    return value.reference if isinstance(value, FileText) else value


@dataclass(frozen=True)
class Part:
    """One piece of a prompt's text."""

    # A message's role, TEXT, the name by which an included file is asked for, or `vars.<variable>`.
    role: str
    text: str
    path: str
    # Where the text starts in its file, or an earlier line.
    line: int = 1
    # The variable whose value it is, if any.
    variable: str | None = None
    # Where the suite lists several parts, the engine of this one's own file.
    engine: str | None = None


@dataclass(frozen=True)
class Gap:
    """A part of a prompt's file that changes the request, and whose value only the application knows.

    The suite has to fill it in.
    """

    # Where in the suite. None if only an edit of the file helps.
    key: SuiteKey | None
    # The names under that key, of which any one will do.
    names: tuple[str, ...]
    # What the file says, so that an edit shows.
    written: str
    problem: Problem


class _RenderCache:
    """Lets cases with the same values share one copy of a long text. It starts afresh when it is full."""

    def __init__(self) -> None:
        self._messages: dict[Hashable, list[Message]] = {}
        self._characters = 0
        self._lock = threading.Lock()

    def render(self, template: Template, values: Mapping[str, Any], role: str) -> list[Message]:
        # Text is its own key, which is hashed once however many cases share it.
        texts = [value if isinstance(value, str) else repr(value) for value in values.values()]
        key = (template, role, *values, *map(type, values.values()), *texts)
        messages = self._messages.get(key)
        if messages is None:
            messages = template.render(values, role)
            characters = _length(messages) + sum(map(len, texts))
            with self._lock:
                if self._characters + characters > _MAX_CACHED_CHARACTERS:
                    self._messages, self._characters = {}, 0
                self._messages[key] = messages
                self._characters += characters
        return [message.copy() for message in messages]


def _length(messages: list[Message]) -> int:
    return sum(len(message["content"]) for message in messages)


def _unformatted(expression: str) -> str:
    """Leaves out what a formatter may change, so that an expression keeps its variable."""
    return re.sub(r"[\s\"',]", "", expression)


def _variables_of(template: Template) -> frozenset[str]:
    return template.optional.union(path[0] for path in template.paths)


@dataclass(frozen=True)
class Prompt:
    # The path from the root, with `:key` if it has one.
    reference: str
    path: str
    parts: tuple[Part, ...]
    # One of templates.CHOICES, or a format's own engine.
    engine: str = "default"
    includes: tuple[Part, ...] = ()
    # Values that the prompt's own file gives to variables.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The model in the prompt's own file. Its provider or name is empty where the file does not tell it.
    model: Model | None = None
    gaps: tuple[Gap, ...] = ()
    # The whole text of each file, for finding the line of a sentence.
    sources: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The files behind the suite's `file://` variables.
    variable_files: tuple[Part, ...] = ()
    # What stands above the text in a markdown file. It is not sent.
    front_matter: str = ""
    # Whether the suite names the engine under `template`.
    engine_is_named: bool = False
    # Whether its templates run in this process, without limits. They do in the user's own application.
    trusted: bool = False
    # Sent as they are declared: no variable is filled into them.
    tools: tuple[Tool, ...] = ()
    # By a tool's name: the file and the line where it is declared.
    tool_places: Mapping[str, tuple[str, int]] = field(default_factory=dict, compare=False)
    # Where the suite lists several parts under `prompt`: each as it was read.
    joined_from: tuple["Prompt", ...] = field(default=(), compare=False)
    # The source text of each expression that only the application can compute, by its placeholder's name.
    expressions: Mapping[str, str] = field(default_factory=dict)
    # The path and the name of each constant in source code that it is built from.
    constants: frozenset[tuple[str, str]] = frozenset()
    # The suite's `ignore`: the paths and names of other texts in its files, which need no test.
    ignore: tuple[tuple[str, str], ...] = ()

    @property
    def as_listed(self) -> tuple["Prompt", ...]:
        """A prompt for each entry under the suite's `prompt`."""
        return self.joined_from or (self,)

    @property
    def references(self) -> tuple[str, ...]:
        return tuple(prompt.reference for prompt in self.as_listed if prompt.reference)

    @cached_property
    def content_id(self) -> str:
        """Names the prompt by its content, wherever its files lie. Users' tags hold it: never change it."""
        # Version 0.1 read a .njk file as Jinja, and front matter as part of the text.
        engine = "jinja" if self.engine == "nunjucks" and not self.engine_is_named else self.engine
        parts = [(part.role, self.front_matter + part.text) for part in self.parts]
        others = [(part.role, part.text) for part in (*self.includes, *self.variable_files)]
        tools = [tool.identity() for tool in self.tools]
        engines = [part.engine for part in self.parts if part.engine]
        return short_id(engine, [parts, others], sorted(self.defaults.items()), *tools, *engines)

    def engine_of(self, part: Part) -> str:
        return part.engine or self.engine

    @property
    def paths(self) -> set[str]:
        """The files that it is made from."""
        parts = (*self.parts, *self.includes, *self.variable_files)
        return {*(part.path for part in parts), *(path for path, _ in self.tool_places.values())}

    @cached_property
    def templates(self) -> list[Template]:
        """One for each of `parts`. Raises InputError."""
        includes = {part.role: part.text for part in self.includes}
        return [
            compile_template(self.engine_of(part), part.text, includes, part.path, part.line, self.trusted)
            for part in self.parts
        ]

    def compile(self) -> list[Template]:
        """Compiles the templates now, so that a broken one raises its InputError here."""
        return self.templates

    @cached_property
    def variables(self) -> frozenset[str]:
        """Every top-level name that the prompt may read. For `{user.name}` that is `user.name` too."""
        names = frozenset().union(*map(_variables_of, self.templates))
        return frozenset(self.expressions.get(name, name) for name in names)

    @cached_property
    def value_paths(self) -> frozenset[ValuePath]:
        """The variables that the prompt places, with the keys and list items that it reads in them."""
        paths = frozenset().union(*(template.paths for template in self.templates))
        return frozenset((self.expressions.get(name, name), *keys) for name, *keys in paths)

    @cached_property
    def places_input(self) -> bool:
        return any(path[0] == "input" for path in self.value_paths)

    @property
    def reads_all_variables(self) -> bool:
        """Whether it also reads variables that it does not name, as Handlebars' `{{json this}}` does."""
        return any(template.reads_all for template in self.templates)

    @property
    def text(self) -> str:
        """The whole prompt, as it is shown in a diff."""
        blocks = []
        for part in (*self.parts, *self.includes, *self.variable_files):
            heading = "" if part.role == TEXT else f"[{part.role}]\n"
            blocks.append(f"{heading}{part.text}".removesuffix("\n"))
        blocks += [f"[tool {tool.name}]\n{tool.text}".removesuffix("\n") for tool in self.tools]
        text = "\n".join(blocks)
        for name, source in self.expressions.items():
            text = text.replace(name, source)
        return text

    def with_variable_files(self, files: tuple[Part, ...]) -> "Prompt":
        sources = {**{part.path: part.text for part in files}, **self.sources}
        return replace(self, variable_files=files, sources=sources)

    def with_own_files(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the variables with this version's copy of each file. A case's own value stays."""
        values = dict(variables)
        for part in self.variable_files:
            if part.variable and isinstance(values.get(part.variable, FileText()), FileText):
                values[part.variable] = part.text
        return values

    def render(self, turns: tuple[Message, ...], variables: Mapping[str, Any]) -> list[Message]:
        """Gives the prompt's messages with the turns, unless the prompt places `input` itself.

        Raises InputError, which is a MissingVariableError where that is the cause.
        """
        values = {**self.defaults, **self.with_own_files(variables)}
        values |= self.expression_values(values)
        files = []
        has_only_files = len(turns) == 1 and "media" in turns[0] and not turns[0]["content"]
        if has_only_files or (self.places_input and "input" in variables):
            files, turns = media_in(turns), ()
        has_question = turns or any(part.role == "user" for part in self.parts)
        role_of_text = "system" if has_question else "user"
        messages: list[Message] = []
        follows_text = False
        for part, template in zip(self.parts, self.templates, strict=True):
            try:
                filled = self._fill(template, values, role_of_text if part.role == TEXT else part.role)
            except MissingVariable as missing:
                remedy = suggest(missing.name, values, "add it under vars, for the suite or for the case")
                path = part.path if self.joined_from else self.path
                problem = Problem(f'{path} needs the variable "{missing.name}"', remedy)
                raise MissingVariableError(missing.name, problem) from None
            is_text = part.role == TEXT and self.engine_of(part) not in ("prompty", "dotprompt")
            if is_text and follows_text:
                first, second = messages.pop()["content"].rstrip("\n"), filled[0]["content"].lstrip("\n")
                filled[0]["content"] = f"{first}\n\n{second}"
            messages += filled
            follows_text = is_text
            if _length(messages) > limits.TEMPLATE_CHARACTERS:
                raise too_long()
        messages = self._with_turns(messages, turns)
        if files:
            # The prompt has taken the place of the user's message, so the files go with the prompt.
            if not messages or messages[-1]["role"] != "user":
                messages.append({"role": "user", "content": ""})
            messages[-1]["media"] = files
        return messages

    def _with_turns(self, messages: list[Message], turns: tuple[Message, ...]) -> list[Message]:
        """The turns come last. Dotprompt puts them at `{{history}}`, or else before a last user message."""
        if any(message["role"] == HISTORY for message in messages):
            return [
                each for message in messages for each in (turns if message["role"] == HISTORY else [message])
            ]
        if messages and messages[-1]["role"] == "user" and self.engine_of(self.parts[-1]) == "dotprompt":
            return [*messages[:-1], *turns, messages[-1]]
        return [*messages, *turns]

    def expression_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Gives each expression's placeholder its variable's value. Raises MissingVariableError."""
        if not self.expressions:
            return {}
        by_code = {_unformatted(name): value for name, value in values.items()}
        missing = [name for name in self.expressions.values() if _unformatted(name) not in by_code]
        if missing:
            entries = ", ".join(f"{json.dumps(name, ensure_ascii=False)}: VALUE" for name in missing)
            remedy = f"only your code can compute it, so give it a value, as in vars: {{{entries}}}"
            problem = Problem(f'{self.path} needs the variable "{missing[0]}"', remedy)
            raise MissingVariableError(missing[0], problem)
        return {
            name: values.get(source, by_code[_unformatted(source)])
            for name, source in self.expressions.items()
        }

    def _fill(self, template: Template, values: dict[str, Any], role: str) -> list[Message]:
        if self.trusted:
            # An application may pass objects that change between calls, so nothing is cached.
            return template.render(values, role)
        if not template.reads_all:
            names = _variables_of(template)
            values = {name: value for name, value in values.items() if name in names}
        return self._cache.render(template, values, role)

    @cached_property
    def _cache(self) -> _RenderCache:
        return _RenderCache()
