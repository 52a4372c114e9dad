"""Keeps the time in a server's own queue out of latency checks.

From outside, a wait behind our other calls looks like a slow answer. So calls with a latency check start
one at a time, and more run together only while the answers come well within the limit.
"""

from collections import deque
from dataclasses import dataclass

# The share of a latency limit that an answer and its wait in the server's queue may fill.
HEADROOM = 0.8


@dataclass(frozen=True, slots=True)
class CallTiming:
    """One answered call. The counts include it."""

    sent: float
    finished: float
    in_flight_at_start: int = 1
    in_flight_at_end: int = 1


class LatencyGuard:
    def __init__(self) -> None:
        self.limit = 1
        self._stays_serial = False
        self._recent: deque[CallTiming] = deque(maxlen=256)

    def accepts(self, timing: CallTiming, allowed_seconds: float | None) -> bool:
        """False for a late answer that our other calls may have held up. It is asked for again, alone."""
        is_fair = allowed_seconds is None or not self._may_have_been_held_up(timing, allowed_seconds)
        self._recent.append(timing)
        if not is_fair:
            # Never run calls together again: each retry gives a truly slow answer another chance to pass.
            self._stays_serial = True
            self.limit = 1
        if allowed_seconds and not self._stays_serial:
            self._fit_limit(timing, allowed_seconds)
        return is_fair

    def _fit_limit(self, timing: CallTiming, allowed_seconds: float) -> None:
        seconds = max(timing.finished - timing.sent, 1e-6)
        factor = min(2, HEADROOM * allowed_seconds / seconds)
        fitting = max(1, int(timing.in_flight_at_start * factor))
        if factor >= 1:
            self.limit = max(self.limit, fitting)
        else:
            self.limit = min(self.limit, fitting)

    def _may_have_been_held_up(self, timing: CallTiming, allowed_seconds: float) -> bool:
        if timing.finished - timing.sent <= allowed_seconds:
            return False
        meanwhile = [other for other in self._recent if other.finished > timing.sent]
        # If a much later call finished first, this one was not waiting in a queue. We trust that only
        # until the server has once looked as if it queues.
        was_overtaken = any(other.sent > timing.sent + allowed_seconds / 2 for other in meanwhile)
        if was_overtaken and not self._stays_serial:
            return False
        if timing.in_flight_at_end > 1:
            return True
        return any(timing.finished - other.finished <= allowed_seconds for other in meanwhile)
