"""What holds for the calls to all servers together: the ceiling on concurrency, and the order to stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from prompttest.models.calls import Missing
from prompttest.models.circuit_breaker import CircuitBreaker

T = TypeVar("T")
# After a fatal fault, how long the answers that are already paid for may take to arrive.
GRACE_SECONDS = 2

log = logging.getLogger(__name__)


class AbandonedError(Exception):
    """We have stopped waiting for a call, because the run has stopped or its model is down."""


class SharedLimits:
    def __init__(self, concurrency: int) -> None:
        self.ceiling = asyncio.Semaphore(concurrency)
        # Once set, it is the reply to every call that has not been sent.
        self.stopped_with: Missing | None = None
        self._under_way: dict[asyncio.Timeout, CircuitBreaker] = {}

    async def unless_abandoned(
        self, breaker: CircuitBreaker, function: Callable[..., Awaitable[T]], *arguments: Any
    ) -> T:
        """Awaits a step of one model's call. Raises AbandonedError once that is pointless."""
        if self.stopped_with or breaker.opened_with:
            raise AbandonedError
        patience = asyncio.timeout(None)
        self._under_way[patience] = breaker
        try:
            async with patience:
                return await function(*arguments)
        except TimeoutError:
            if patience.expired():
                raise AbandonedError from None
            raise
        finally:
            del self._under_way[patience]

    def stop(self, reason: str) -> None:
        """Sends nothing more."""
        if self.stopped_with is None:
            log.debug("stopping: %s", reason)
            self.stopped_with = Missing(reason)
            asyncio.get_running_loop().call_later(GRACE_SECONDS, self.abandon)

    def abandon(self, breaker: CircuitBreaker | None = None) -> None:
        """Stops waiting for one model's calls, or for all."""
        for patience, owner in self._under_way.items():
            if breaker in (None, owner) and not patience.expired():
                patience.reschedule(0)
