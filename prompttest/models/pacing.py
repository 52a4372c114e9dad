"""How many calls a server is sent at once, and which go first. Its queue reports what happened."""

import asyncio
import heapq
from collections.abc import Callable, Mapping
from math import inf

from prompttest.core.retries import MAX_WAIT_SECONDS, seconds_until
from prompttest.models.transport import Capacity

# Until the first refusal each answer opens this many more slots, so 16 calls become 64 after one round.
EARLY_GROWTH = 3
# A server that queues must get through the first round within the timeout, at this long for an answer.
SLOW_ANSWER_SECONDS = 15


class PrioritySemaphore:
    """A semaphore whose limit can change, and that lets the lowest ticket go first."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._holders: set[object] = set()
        self._waiting: list[tuple[int, object, asyncio.Future[None]]] = []

    async def acquire(self, holder: object, ticket: int) -> None:
        """Waits for a slot. No two that wait may have the same ticket.

        A holder that has a slot queues for it again, and no higher ticket slips in between.
        """
        self._holders.discard(holder)
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (ticket, holder, turn))
        self._admit()
        await turn

    def release(self, holder: object) -> None:
        """Also safe for a holder that was cancelled while it waited."""
        self._holders.discard(holder)
        self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._holders) < self._limit():
            _, holder, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                self._holders.add(holder)
                turn.set_result(None)


class ConcurrencyLimiter:
    """Raises the limit with each answer, and lowers it with each refusal."""

    def __init__(self, capacity: Capacity, ceiling: int, timeout_seconds: float) -> None:
        self._may_queue, self._timeout_seconds = capacity.may_queue, timeout_seconds
        self._ceiling = min(ceiling, capacity.max_concurrency)
        self._limit = float(min(self._ceiling, capacity.first_round))
        if capacity.may_queue:
            self._limit = min(self._limit, max(2, timeout_seconds // SLOW_ANSWER_SECONDS))
        self._was_refused = False
        self._max_accepted = 0
        self._fastest_seconds = inf

    @property
    def limit(self) -> int:
        return int(self._limit)

    def record_answer(self, seconds: float, accepted_at_once: int) -> None:
        self._fastest_seconds = min(self._fastest_seconds, seconds)
        self._max_accepted = max(self._max_accepted, accepted_at_once)
        self._limit = min(self._ceiling, max(1.0, self._limit + self._step_after(seconds)))

    def record_refusal(self) -> None:
        """Slows the growth. The refused call keeps its slot until `lower_limit`."""
        self._was_refused = True

    def lower_limit(self) -> None:
        self._limit = max(1.0, self._limit - 1)

    def lower_ceiling(self, ceiling: int) -> None:
        """Keeps the limit at or below this for the rest of the run."""
        self._ceiling = max(1, min(self._ceiling, ceiling))
        self._limit = min(self._limit, self._ceiling)

    def _step_after(self, seconds: float) -> float:
        # A server that queues never refuses: its answers only come later and later.
        if not self._may_queue or seconds <= self._timeout_seconds / 20:
            return self._growth()
        if seconds <= 1.5 * self._fastest_seconds:
            return min(self._growth(), 1)
        if seconds > self._timeout_seconds / 4:
            return -1
        return 0

    def _growth(self) -> float:
        if not self._was_refused:
            return EARLY_GROWTH
        # A limit by the minute takes every slot away and then lifts, so come back quickly.
        if self._limit < self._max_accepted / 2:
            return 1
        # One more slot in every four rounds.
        return 1 / (4 * self._limit)


def pause_from(headers: Mapping[str, str], in_flight: int, tokens_per_call: int, now: float) -> float:
    """Seconds until the allowance is back, if the calls under way will use up what is left of it."""
    pause = 0.0
    for name, left in headers.items():
        name = name.lower()
        if "ratelimit" not in name or "remaining" not in name or not left.isdecimal():
            continue
        needed = in_flight * tokens_per_call if "tokens" in name else in_flight
        if int(left) > needed:
            continue
        seconds = seconds_until(headers.get(name.replace("remaining", "reset")), now) or 0
        # A longer wait is left to the provider's next refusal, which stops the run and says why.
        if seconds <= MAX_WAIT_SECONDS:
            pause = max(pause, seconds)
    return pause
