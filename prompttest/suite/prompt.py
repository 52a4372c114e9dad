"""A prompt, and how a case's values turn it into messages."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest import limits
from prompttest.errors import input_error, suggest
from prompttest.hashing import short_id
from prompttest.models.types import Message, Model
from prompttest.suite.templates import MissingVariable, Template, compile_template, too_long

# The role of a prompt that is one text: the system message, or the user's where a case has no input.
TEXT = "text"


@dataclass(frozen=True)
class Part:
    """One piece of template text."""

    # A message's role, TEXT, or the name by which an included file is asked for.
    role: str
    text: str
    path: str
    # Where the text starts in its file, or an earlier line.
    line: int = 1


@dataclass(frozen=True)
class Prompt:
    # The path from the root, with `:key` if it has one.
    reference: str
    path: str
    parts: tuple[Part, ...]
    # A key of templates.ENGINES.
    engine: str = "default"
    includes: tuple[Part, ...] = ()
    # Values that the prompt's own file gives to variables.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The model that the prompt's own file names.
    model: Model | None = None
    # The whole text of each file, for finding the line of a sentence.
    sources: Mapping[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def content_id(self) -> str:
        """The same wherever the files lie."""
        texts = [[(part.role, part.text) for part in parts] for parts in (self.parts, self.includes)]
        return short_id(self.engine, texts, sorted(self.defaults.items()))

    @cached_property
    def templates(self) -> list[Template]:
        includes = {part.role: part.text for part in self.includes}
        return [
            compile_template(self.engine, part.text, includes, part.path, part.line) for part in self.parts
        ]

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset().union(*(template.variables for template in self.templates))

    @property
    def text(self) -> str:
        """The whole prompt, as it is shown in a diff."""
        blocks = [
            p.text if p.role == TEXT else f"[{p.role}]\n{p.text}" for p in (*self.parts, *self.includes)
        ]
        return "\n".join(block.removesuffix("\n") for block in blocks)

    def render(self, turns: tuple[Message, ...], variables: Mapping[str, Any]) -> list[Message]:
        """Raises InputError. A prompt that places `input` itself is not followed by it again."""
        values = ChainMap(dict(variables), dict(self.defaults))
        if "input" in self.variables and "input" in variables:
            turns = ()
        messages: list[Message] = []
        for part, template in zip(self.parts, self.templates, strict=True):
            try:
                messages += template.render(
                    values, ("system" if turns else "user") if part.role == TEXT else part.role
                )
            except MissingVariable as missing:
                remedy = suggest(missing.name, values, "add it under vars, for the suite or for the case")
                raise input_error(f'{self.path} needs the variable "{missing.name}"', remedy) from None
        if sum(len(message["content"]) for message in messages) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        return [*messages, *turns]
