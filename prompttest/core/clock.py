"""Time and sleeping, as a value that is passed in."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass


async def _async_sleep(seconds: float) -> None:
    # Imported late: a run that calls no model should not wait for it.
    import asyncio

    await asyncio.sleep(seconds)


@dataclass(frozen=True)
class Clock:
    # Seconds that never go back, for durations.
    monotonic: Callable[[], float]
    # Seconds since 1970, for dates.
    time: Callable[[], float]
    sleep: Callable[[float], None]
    async_sleep: Callable[[float], Awaitable[None]] = _async_sleep


def system_clock() -> Clock:
    return Clock(time.monotonic, time.time, time.sleep)
