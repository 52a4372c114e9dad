"""How many calls a server is sent at once. Pure: the server's queue tells it what happened."""

from dataclasses import dataclass
from math import inf

from prompttest.core import limits

# Until the first refusal each answer frees this many more places, so 16 calls become 64 after one round.
EARLY_GROWTH = 3
# A server that queues must get through the first round within the timeout, at this long for an answer.
SLOW_ANSWER_SECONDS = 15


@dataclass(frozen=True)
class Capacity:
    """What is known of a server before its first answer."""

    # A vendor refuses what it cannot take. Any other server may queue it instead.
    may_queue: bool = False
    first_round: int = 16
    max_concurrency: int = limits.CONCURRENCY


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
        """Slows the growth. The refused call keeps its place until `give_up_place`."""
        self._was_refused = True

    def give_up_place(self) -> None:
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
        # A limit by the minute takes every place away and then lifts, so come back quickly.
        if self._limit < self._max_accepted / 2:
            return 1
        # One more place in every four rounds.
        return 1 / (4 * self._limit)
