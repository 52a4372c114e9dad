"""Time, and how long to wait before trying again."""

import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

# A server that asks for a longer wait is not tried again in this run.
MAX_WAIT_SECONDS = 120
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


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


@dataclass(frozen=True)
class Backoff:
    first_seconds: float
    max_seconds: float

    def wait_seconds(self, failures: int, retry_after_seconds: float | None = None) -> float:
        """Doubles with each failure, with jitter. Never less than the server has asked for."""
        longest = min(self.first_seconds * 2.0 ** min(failures - 1, 32), self.max_seconds)
        return max(random.uniform(longest / 2, longest), retry_after_seconds or 0)


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """The seconds that a reply's headers ask us to wait. `now` is in seconds since 1970."""
    milliseconds = seconds_until(headers.get("retry-after-ms"), now)
    if milliseconds is not None:
        return milliseconds / 1000
    return seconds_until(headers.get("retry-after"), now)


def seconds_until(value: str | None, now: float) -> float | None:
    """Reads the ways that servers name a wait: `1.5`, `2m0s`, an HTTP date, a timestamp."""
    value = (value or "").strip()
    if not value:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    if re.fullmatch(r"(\d+(\.\d+)?(ms|s|m|h))+", value):
        return sum(float(n) * _SECONDS_IN[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m|h)", value))
    # Imported late: it is slow to import, and few servers send a date.
    from email.utils import parsedate_to_datetime

    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            date = parse(value)
            # HTTP's dates are in UTC, also in the form that names no zone.
            date = date.replace(tzinfo=date.tzinfo or UTC)
            return max(0.0, date.timestamp() - now)
    return None
