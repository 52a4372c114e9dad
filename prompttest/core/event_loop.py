"""One asyncio loop on a thread of its own, and a worker pool for whatever would block it.

Runs and calls are coroutines on this loop. So they start in a fixed order, and share state without locks.
"""

import asyncio
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

from prompttest.core.errors import ServiceError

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


class EventLoop:
    """An exception in any coroutine ends the run: it reaches every thread that waits for a result."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self.workers = WorkerPool(self._loop)
        # The loop itself holds its tasks only weakly.
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()
        self._awaited: set[Future[Any]] = set()
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def new_future(self) -> Future[Any]:
        """A future for a coroutine to set and for another thread to wait on. Call it from any thread."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._error:
                future.set_exception(self._error)
            else:
                self._awaited.add(future)
        return future

    def resolve(self, future: Future[T], value: T) -> None:
        with self._lock:
            self._awaited.discard(future)
        # It may have been given an error already.
        with suppress(InvalidStateError):
            future.set_result(value)

    def call_soon(self, function: Callable[..., None], *arguments: Any) -> None:
        """Has the loop call the function. Call it from any thread."""
        # If the loop has closed, the futures say so.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function, *arguments)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Starts a coroutine from the loop's own thread."""
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def close(self) -> None:
        self._fail(ServiceError("the run was stopped"))
        self.call_soon(self._loop.stop)
        self._thread.join(CLOSING_SECONDS)

    def _serve(self) -> None:
        try:
            # On leaving, the runner cancels what is unfinished and closes the loop.
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.get_loop().set_exception_handler(self._on_error)
                runner.get_loop().run_forever()
        except BaseException as error:
            self._fail(error)
        self.workers.close()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.result()

    def _on_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if "exception" in context:
            self._fail(context["exception"])

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            self._error = self._error or error
            awaited, self._awaited = self._awaited, set()
        for future in awaited:
            with suppress(InvalidStateError):
                future.set_exception(self._error)
