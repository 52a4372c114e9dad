"""What a model or an application answers."""

from dataclasses import dataclass, field
from typing import Any

from prompttest.core.messages import Message, MessageCall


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
    # What an application says that it answered from, such as retrieved passages. Any JSON value.
    context: Any = None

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
