"""Ends blocking work that takes too long, with one thread for all of it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf


@dataclass(eq=False, slots=True)
class Deadline:
    at: float
    interrupt: Callable[[], None]
    has_passed: bool = False


class Watchdog:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._deadlines: set[Deadline] = set()
        self._next_look = inf
        self._is_watching = False

    @contextmanager
    def limit(self, seconds: float, interrupt: Callable[[], None]) -> Iterator[Deadline]:
        """Calls `interrupt` from another thread if the block is still running after so many seconds."""
        deadline = Deadline(time.monotonic() + seconds, interrupt)
        with self._changed:
            if not self._is_watching:
                threading.Thread(target=self._watch, daemon=True).start()
                self._is_watching = True
            self._deadlines.add(deadline)
            if deadline.at < self._next_look:
                self._changed.notify()
        try:
            yield deadline
        finally:
            with self._changed:
                self._deadlines.discard(deadline)

    def close(self) -> None:
        """Interrupts all that is still running."""
        with self._changed:
            for deadline in self._deadlines:
                deadline.at = 0
            self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while True:
                now = time.monotonic()
                for deadline in [each for each in self._deadlines if each.at <= now]:
                    self._deadlines.remove(deadline)
                    deadline.has_passed = True
                    deadline.interrupt()
                if not self._deadlines:
                    self._is_watching, self._next_look = False, inf
                    return
                self._next_look = min(each.at for each in self._deadlines)
                self._changed.wait(self._next_look - now)
