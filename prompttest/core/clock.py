"""Time and sleeping, as a value that is passed in."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    # Seconds that never go back, for durations.
    monotonic: Callable[[], float]
    # Seconds since 1970, for dates.
    time: Callable[[], float]
    sleep: Callable[[float], None]


def system_clock() -> Clock:
    return Clock(time.monotonic, time.time, time.sleep)
