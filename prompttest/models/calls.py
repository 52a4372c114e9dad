"""One call to a model, and the ways in which it can give no answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from prompttest.core.answer import Answer
from prompttest.models.transport import Transport
from prompttest.models.types import Request

Side = Literal["baseline", "candidate"]
Purpose = Literal["answer", "judge", "simulator"]


@dataclass(frozen=True, slots=True)
class Call:
    request: Request
    # Tells repeats of one request apart, in the cache too.
    repeat_id: str
    side: Side = "candidate"
    purpose: Purpose = "answer"
    # A reply that this rejects is asked for again, and never cached.
    is_readable: Callable[[Answer], bool] = lambda answer: True
    # A latency check looks at its answer.
    is_timed: bool = False
    read_cache: bool = True
    write_cache: bool = True
    # For a recorded call, or one to an endpoint. Any other goes to its model's provider.
    transport: Transport | None = None

    def __str__(self) -> str:
        """How the log names it."""
        who = self.side if self.purpose == "answer" else self.purpose
        return f"{self.request.model} ({who}, request {self.request.key[:8]}, run {self.repeat_id[:40]})"


@dataclass(frozen=True, slots=True)
class Missing:
    """No answer, so no run. `permanent` means that asking again can never help, as with a retired model."""

    reason: str
    permanent: bool = False


class MissingAnswerError(Exception):
    """Ends a run, because one of its calls gave no answer."""

    def __init__(self, missing: Missing) -> None:
        super().__init__(missing.reason)
        self.permanent = missing.permanent


class CodeError(Exception):
    """A user's function raised, hung or ended its process. `permanent` means that it cannot be loaded."""

    def __init__(self, reason: str, permanent: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent


def is_empty(answer: Answer) -> bool:
    """Whether there is nothing in the answer, and the provider gave no reason for that."""
    return answer.defect is None and answer.unusable is not None
