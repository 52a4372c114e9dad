"""What a check is, and what it may look at."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from prompttest.models.types import Answer, Message
from prompttest.nodes import Node, Text, clip


@dataclass(frozen=True, slots=True)
class Judgement:
    passed: bool
    reason: str


@dataclass(frozen=True, slots=True)
class Subject:
    """One answer, with what its case knows."""

    answer: Answer
    turns: tuple[Message, ...] = ()
    variables: Mapping[str, Any] = field(default_factory=dict)
    # By criterion, as the suite writes it.
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    call_code: Callable[..., tuple[Any, float]] | None = None


@dataclass(frozen=True)
class Test:
    """A check without its name. `failure` gives the reason, or None for a pass."""

    failure: Callable[[Subject], str | None]
    # Variables that a case must have. `expected` and `input` count as variables.
    variables: frozenset[str] = frozenset()
    criteria: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    latency_limit_seconds: float | None = None
    # Contents of the files that it reads, which are part of its meaning.
    files: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Check:
    name: str
    # A hash of what it means, whatever it is called.
    id: str
    test: Test
    # Such as `contains`. Checks of one kind are also compared together, across cases.
    kind: str


class Context(Protocol):
    """What a kind of check may ask for while it is being read."""

    @property
    def ignore_case(self) -> bool: ...

    def nested(self, node: Node) -> Check: ...

    def document(self, path: Text) -> Node:
        """A YAML or JSON file, by its path from the suite."""

    def function(self, reference: Text) -> tuple[str, str]:
        """`file.py:name` with its path from the repository's root, and the file's text."""


@dataclass(frozen=True)
class Kind:
    read: Callable[[Node, Context], Test]
    # JSON Schema of its value, with a description, for editors.
    schema: dict[str, Any]
    takes_ignore_case: bool = False


SCALAR = {"type": ["string", "number", "boolean"]}


def quoted(text: str) -> str:
    return f'"{clip(text, 80)}"'
