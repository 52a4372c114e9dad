"""What goes to a model, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

from prompttest.hashing import digest

APPLICATIONS = ("python", "endpoint")


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Model:
    provider: str
    name: str
    params: dict[str, Any] = field(default_factory=dict)
    # "chat" or "responses"; None lets the provider choose by the model's name.
    api: str | None = None
    # For the user's own application: a hash of the files that it depends on.
    code: str | None = None

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def is_application(self) -> bool:
        return self.provider in APPLICATIONS

    @cached_property
    def settings(self) -> str:
        """A hash of all but the code, whatever the order of the parameters."""
        return digest(self.provider, self.name, sorted(self.params.items()), self.api)


@dataclass(frozen=True)
class Request:
    model: Model
    messages: list[Message]
    # Only the user's own application is sent the case's variables.
    variables: Mapping[str, Any] | None = None

    @cached_property
    def key(self) -> str:
        return digest(self.model.settings, self.model.code, self.messages, self.variables)


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    # As the model wrote them, which need not be valid JSON.
    arguments: str


@dataclass(frozen=True, slots=True)
class Tokens:
    """`input` includes the two cache counts, and `output` includes thinking."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    # Why the answer is not whole: cut off, filtered or refused.
    defect: str | None = None
    served_model: str | None = None
    tokens: Tokens | None = None
    # Dollars, where the provider says so itself.
    cost: float | None = None
    seconds: float = 0.0

    @property
    def unusable(self) -> str | None:
        if self.defect is None and not self.tool_calls and not self.text.strip():
            return "the answer is empty"
        return self.defect
