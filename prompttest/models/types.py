"""What goes to a model, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest.core.media import MediaStore
from prompttest.core.messages import Message, MessageCall
from prompttest.core.tools import Tool
from prompttest.hashing import digest

__all__ = ["APPLICATIONS", "Answer", "Message", "Model", "Request", "Tokens", "ToolCall"]

APPLICATIONS = ("python", "endpoint")


@dataclass(frozen=True)
class Model:
    provider: str
    name: str
    params: dict[str, Any] = field(default_factory=dict)
    # "chat", "responses", "messages" or "converse". None lets the provider choose by the model's name.
    api: str | None = None
    # For the user's own application: a hash of the files that it depends on.
    code: str | None = None
    # Sent to this model only.
    headers: dict[str, str] = field(default_factory=dict)
    # Whether the name may be one that moves from one release to the next.
    allow_alias: bool = False

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def is_application(self) -> bool:
        return self.provider in APPLICATIONS

    @cached_property
    def id(self) -> str:
        """A hash of what can change an answer, except the code. Stored ids and cache keys depend on it."""
        values: list[object] = [self.provider, self.name, sorted(self.params.items()), self.api]
        if self.headers:
            values.append(sorted((name.lower(), value) for name, value in self.headers.items()))
        return digest(*values)

    @property
    def settings(self) -> str:
        """Another name for `id`."""
        return self.id


@dataclass(frozen=True)
class Request:
    model: Model
    messages: list[Message]
    # Only the user's own application is sent the case's variables.
    variables: Mapping[str, Any] | None = None
    tools: tuple[Tool, ...] = ()
    # Holds the content of the messages' media. Many requests share one.
    media_store: MediaStore = field(default_factory=MediaStore, compare=False, repr=False)

    @cached_property
    def key(self) -> str:
        """A hash of what is asked. Cache keys depend on it."""
        values: list[object] = [self.model.id, self.model.code, self.messages, self.variables]
        if self.tools:
            values.append([tool.identity() for tool in self.tools])
        return digest(*values)


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    # As the model wrote them, which need not be valid JSON.
    arguments: str
    # Providers draw it at random, so it does not make two calls different.
    id: str | None = field(default=None, compare=False)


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
    # The model's turn exactly as it arrived, with its reasoning and signatures. Only dialects look inside.
    raw_turn: str | None = field(default=None, compare=False, repr=False)

    @property
    def unusable(self) -> str | None:
        """Why the answer fails every check, if it does."""
        if self.defect is None and not self.tool_calls and not self.text.strip():
            return "the answer is empty"
        return self.defect

    def as_message(self, index: int = 0) -> Message:
        """Makes the assistant's message that goes back to the model in the next request.

        `index` is its place in the conversation. Calls that came without an id get one made from it.
        """
        message: Message = {"role": "assistant", "content": self.text}
        calls: list[MessageCall] = [
            {"id": call.id or f"call_{index}_{number}", "name": call.name, "arguments": call.arguments}
            for number, call in enumerate(self.tool_calls)
        ]
        if calls:
            message["tool_calls"] = calls
        if self.raw_turn:
            message["raw_turn"] = self.raw_turn
        return message
