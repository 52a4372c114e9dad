"""A model, and what is sent to it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest.core.media import MediaStore
from prompttest.core.messages import Message
from prompttest.core.serialize import digest
from prompttest.core.tools import Tool

# The providers that stand for the user's own code, and not for a model.
APPLICATIONS = ("command", "python", "javascript", "endpoint")


@dataclass(frozen=True)
class Model:
    provider: str
    name: str
    params: dict[str, Any] = field(default_factory=dict)
    # "chat", "responses", "messages" or "converse". None lets the provider choose by the model's name.
    api: str | None = None
    # Sent to this model only.
    headers: dict[str, str] = field(default_factory=dict)
    # Whether the name may be one that moves from one release to the next.
    allow_alias: bool = False

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"

    @cached_property
    def is_flex(self) -> bool:
        """Whether `params` ask for the provider's flex tier, which is cheaper, slower and often busy."""
        tier = self.params.get("service_tier") or self.params.get("serviceTier")
        return str(tier).lower() == "flex"

    @cached_property
    def id(self) -> str:
        """A hash of what can change an answer. Stored ids and cache keys depend on it."""
        values: list[object] = [self.provider, self.name, sorted(self.params.items()), self.api]
        if self.headers:
            values.append(sorted((name.lower(), value) for name, value in self.headers.items()))
        return digest(*values)


@dataclass(frozen=True)
class Request:
    model: Model
    messages: list[Message]
    tools: tuple[Tool, ...] = ()
    # Holds the content of the messages' media. Many requests share one.
    media_store: MediaStore = field(default_factory=MediaStore, compare=False, repr=False)

    @cached_property
    def key(self) -> str:
        """A hash of what is asked. Cache keys depend on it."""
        # Stored keys have these two empty places.
        values: list[object] = [self.model.id, None, self.messages, None]
        if self.tools:
            values.append([tool.identity() for tool in self.tools])
        return digest(*values)
