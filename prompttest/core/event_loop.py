"""One asyncio loop on a thread of its own, and a worker pool for whatever would block it.

Runs and calls are coroutines on this loop. So they start in a fixed order, and share state without locks.
"""

import asyncio
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
CLOSING_SECONDS = 1


class WorkerPool:
    """Runs blocking functions for the loop. Its threads are daemons, so that Ctrl-C waits for none."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads = 0
        self._unfinished_jobs = 0

    def run(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Starts the function at once, on a new thread if none is free. Call it on the loop."""
        self._unfinished_jobs += 1
        if self._unfinished_jobs > self._threads:
            self._add_thread()
        future = self._loop.create_future()
        self._jobs.put((future, function, arguments))
        return future

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._work, daemon=True).start()
            self._threads += 1
        except RuntimeError:
            # The system allows no more threads. Those that we have will do.
            if not self._threads:
                raise

    def _work(self) -> None:
        for future, function, arguments in iter(self._jobs.get, None):
            try:
                outcome = (future.set_result, function(*arguments))
            except BaseException as error:
                outcome = (future.set_exception, error)
            # The loop may have closed meanwhile.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._finish, future, *outcome)

    def _finish(self, future: asyncio.Future[Any], settle: Callable[[Any], None], value: Any) -> None:
        self._unfinished_jobs -= 1
        if not future.done():
            settle(value)
