"""A child process for text that is a program: a template, or the code of a JavaScript check.

Such text may come from a fork, so the child gets no keys, and the operating system enforces its limits.
It reads one JSON request a line, and writes one reply a line.
"""

import atexit
import faulthandler
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prompttest.core.errors import ServiceError

# What Python needs to start. The child gets no other variable.
_ENVIRONMENT = ("SYSTEMROOT", "LD_LIBRARY_PATH")
_RUN_SCRIPT = (
    "import runpy, sys; sys.path[:] = sys.argv[2:]; runpy.run_path(sys.argv[1], run_name='__main__')"
)
_READY = b"ready\n"
_EXIT_ON_TIMEOUT = 1 if sys.platform == "win32" else -signal.SIGPROF


class ChildEndedError(Exception):
    """The process ended before it replied."""

    def __init__(self, status: int) -> None:
        self.status = status
        self.timed_out = status == _EXIT_ON_TIMEOUT


class Child:
    """Runs a script that calls `serve`. Starts on first use, and again after it ended. Threads take turns."""

    def __init__(self, script: Path) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._script = script
        self._lock = threading.Lock()
        atexit.register(self.stop)

    def ask(self, request: Any) -> Any:
        """Raises ChildEndedError."""
        line = _encode(request)
        with self._lock:
            try:
                return json.loads(self._exchange(line))
            except BaseException:
                # After Ctrl-C, the next request would otherwise get this one's reply.
                self.stop()
                raise

    def stop(self) -> None:
        process, self.process = self.process, None
        if process:
            # Leaving the block closes the pipes and waits for the process.
            with suppress(OSError), process:
                process.kill()

    def _exchange(self, request: bytes) -> bytes:
        process = self.process
        if process is None or process.poll() is not None:
            process = self._start()
        assert process.stdin and process.stdout
        with suppress(OSError):
            process.stdin.write(request)
            process.stdin.flush()
        reply: bytes = process.stdout.readline()
        if not reply.endswith(b"\n"):
            raise ChildEndedError(process.wait())
        return reply

    def _start(self) -> subprocess.Popen[bytes]:
        self.stop()
        # -I keeps the working directory, which may be a fork's checkout, off the import path.
        import_path = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
        command = [sys.executable, "-I", "-S", "-c", _RUN_SCRIPT, str(self._script), *import_path]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in _ENVIRONMENT if name in os.environ},
        )
        assert self.process.stdout
        if self.process.stdout.readline() != _READY:
            raise ServiceError(f"a child process did not start; run this to see why: {shlex.join(command)}")
        return self.process


def serve(reply_to: Callable[[Any], Any]) -> None:
    """In the child: answers requests until the parent closes the pipe, as it does by ending in any way."""
    _write(_READY)
    for line in sys.stdin.buffer:
        _write(_encode(reply_to(json.loads(line))))


@contextmanager
def ended_after(seconds: float) -> Iterator[None]:
    """In the child: ends the process if the block takes longer, even inside a library's C code."""
    if sys.platform == "win32":
        # Windows has no timer for processor time, so leave room for a busy machine.
        faulthandler.dump_traceback_later(4 * seconds, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
    else:
        # The timer counts processor time only. Its signal, SIGPROF, ends the process.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def _encode(message: Any) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="surrogatepass") + b"\n"


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
