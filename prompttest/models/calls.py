"""One call to a model, and the ways in which it can give no answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from prompttest.models.types import Answer, Request


@dataclass(frozen=True, slots=True)
class Missing:
    """No answer, so no run. `permanent` means that asking again can never help, as with a retired model."""

    reason: str
    permanent: bool = False


Reply = Answer | Missing


def is_empty(answer: Answer) -> bool:
    """Whether there is nothing in the answer, and the provider gave no reason for that."""
    return answer.defect is None and answer.unusable is not None


@dataclass(frozen=True, slots=True)
class Call:
    request: Request
    # Tells repeats of one request apart, in the cache too.
    run: str
    side: Literal["baseline", "candidate"] = "candidate"
    # Set for a judge: a reply that it rejects is asked for again, and never cached.
    readable: Callable[[Answer], bool] | None = None
    latency_limit_seconds: float | None = None


class CodeError(Exception):
    """A user's function raised, hung or ended its process. `permanent` means that it cannot be loaded."""

    def __init__(self, reason: str, permanent: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent
