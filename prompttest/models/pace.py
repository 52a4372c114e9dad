"""How many calls one model is sent at once. Pure: the lane tells it what happened, and when."""

from collections import deque
from itertools import pairwise
from math import inf

# Each early success frees this many more places, so 16 calls become 64 after one round.
EARLY_GROWTH = 3
FIRST_ROUND = 16


class Pace:
    def __init__(self, ceiling: int, timeout_seconds: float, hosted: bool) -> None:
        self._ceiling = ceiling
        self._limit = float(min(ceiling, FIRST_ROUND))
        self._timeout_seconds, self._hosted = timeout_seconds, hosted
        self._was_limited = False
        self._most_accepted = 0
        self._fastest_seconds = inf
        self._recent: deque[tuple[float, float]] = deque(maxlen=256)

    @property
    def limit(self) -> int:
        return max(1, int(min(self._limit, self._ceiling)))

    def succeeded(self, sent: float, finished: float, in_flight: int) -> None:
        seconds = finished - sent
        self._fastest_seconds = min(self._fastest_seconds, seconds)
        self._most_accepted = max(self._most_accepted, in_flight)
        self._recent.append((sent, finished))
        # A server that queues never says no: its answers only come later and later.
        backlog = not self._hosted and seconds > 1.5 * self._fastest_seconds
        if backlog and seconds > self._timeout_seconds / 4:
            step = -1.0
        elif backlog and seconds > self._timeout_seconds / 20:
            step = 0.0
        elif not self._was_limited:
            step = EARLY_GROWTH
        elif self._limit < self._most_accepted / 2:
            step = 1.0
        else:
            step = 1 / (4 * self._limit)
        self._limit = min(self._ceiling, max(1.0, self._limit + step))

    def was_refused(self) -> None:
        self._was_limited = True

    def give_up_place(self) -> None:
        self._was_limited = True
        self._limit = max(1.0, self._limit - 1)

    def stood_in_queue(self, sent: float, finished: float) -> bool:
        """Whether a call was slow because the server was busy with our earlier calls.

        A queue leaves a trace that a slow answer does not: no later call overtakes it, and earlier
        ones keep finishing all through its wait.
        """
        seconds = finished - sent
        if self._hosted or seconds <= 1.5 * self._fastest_seconds:
            return False
        meanwhile = [call for call in self._recent if call[1] > sent]
        if any(other_sent > sent + seconds / 10 for other_sent, _ in meanwhile):
            return False
        moments = [sent, *sorted(end for _, end in meanwhile), finished]
        return max(later - earlier for earlier, later in pairwise(moments)) <= 0.6 * seconds

    def keep_under(self, seconds: float, latency_limit_seconds: float, in_flight: int) -> None:
        """Lowers the ceiling to where the server's queue leaves room under a latency check."""
        self._ceiling = max(1, min(self._ceiling, int(in_flight * latency_limit_seconds / seconds / 2)))
