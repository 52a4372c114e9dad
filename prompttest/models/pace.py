"""How many calls a server is sent at once. Pure: the lane tells it what happened, and when."""

from collections import deque
from dataclasses import dataclass
from math import inf

from prompttest import limits

# Each early success frees this many more places, so 16 calls become 64 after one round.
EARLY_GROWTH = 3
# A server that queues must get through the first round within the timeout, at this long for an answer.
SLOW_ANSWER_SECONDS = 15
# The share of a latency limit that an answer and its wait in the server's queue may fill.
HEADROOM = 0.8


@dataclass(frozen=True)
class Capacity:
    """What is known of a server before its first answer."""

    # A vendor refuses what it cannot take. Any other server may queue it instead.
    may_queue: bool = False
    first_round: int = 16
    most: int = limits.CONCURRENCY


class Pace:
    def __init__(self, capacity: Capacity, ceiling: int, timeout_seconds: float) -> None:
        self._may_queue, self._timeout_seconds = capacity.may_queue, timeout_seconds
        self._ceiling = min(ceiling, capacity.most)
        fitting = max(2, timeout_seconds // SLOW_ANSWER_SECONDS) if capacity.may_queue else inf
        self._limit = float(min(self._ceiling, capacity.first_round, fitting))
        self._was_limited = False
        self._most_accepted = 0
        self._fastest_seconds = inf

    @property
    def limit(self) -> int:
        return int(self._limit)

    def succeeded(self, seconds: float, accepted_at_once: int) -> None:
        self._fastest_seconds = min(self._fastest_seconds, seconds)
        self._most_accepted = max(self._most_accepted, accepted_at_once)
        step: float
        if not self._was_limited:
            step = EARLY_GROWTH
        elif self._limit < self._most_accepted / 2:
            # A limit by the minute takes every place away, and then lifts.
            step = 1
        else:
            step = 1 / (4 * self._limit)
        # A server that queues never says no: its answers only come later and later.
        if self._may_queue and seconds > self._timeout_seconds / 20:
            if seconds <= 1.5 * self._fastest_seconds:
                step = min(step, 1)
            else:
                step = -1 if seconds > self._timeout_seconds / 4 else 0
        self._limit = min(self._ceiling, max(1.0, self._limit + step))

    def was_refused(self) -> None:
        self._was_limited = True

    def give_up_place(self) -> None:
        self._was_limited = True
        self._limit = max(1.0, self._limit - 1)


@dataclass(frozen=True, slots=True)
class Trip:
    """One answered call. The counts include it."""

    sent: float
    finished: float
    in_flight_at_start: int = 1
    in_flight_at_end: int = 1


class LatencyGuard:
    """Keeps the time in a server's own queue out of latency checks.

    From outside, a wait behind our other calls looks like a slow answer. So timed calls start one
    at a time, and get company only while answers come early enough to leave room for it.
    """

    def __init__(self) -> None:
        self.limit = 1
        self._alone_for_good = False
        self._recent: deque[Trip] = deque(maxlen=256)

    def accepts(self, trip: Trip, allowed_seconds: float | None) -> bool:
        """False for a late answer that our other calls may have held up. It is asked for again, alone."""
        seconds = trip.finished - trip.sent
        doubtful = bool(
            allowed_seconds and seconds > allowed_seconds and self._was_held_up(trip, allowed_seconds)
        )
        self._recent.append(trip)
        # For good, because every second chance is one for a truly slow answer too.
        self._alone_for_good |= doubtful
        if self._alone_for_good:
            self.limit = 1
        elif allowed_seconds:
            factor = min(2, HEADROOM * allowed_seconds / max(seconds, 1e-6))
            fitting = max(1, int(trip.in_flight_at_start * factor))
            self.limit = max(self.limit, fitting) if factor >= 1 else min(self.limit, fitting)
        return not doubtful

    def _was_held_up(self, trip: Trip, allowed_seconds: float) -> bool:
        meanwhile = [other for other in self._recent if other.finished > trip.sent]
        # No queue lets a much later call go first. Once a queue is suspected, that proves too little.
        overtaken = any(other.sent > trip.sent + allowed_seconds / 2 for other in meanwhile)
        if overtaken and not self._alone_for_good:
            return False
        if trip.in_flight_at_end > 1:
            return True
        return any(trip.finished - other.finished <= allowed_seconds for other in meanwhile)
