"""Runs the user's Python functions in other processes, each version from its own copy of the files."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from prompttest.core.console import complain
from prompttest.core.deadlines import Watchdog
from prompttest.core.errors import input_error
from prompttest.core.secrets import Secrets, keys_in_environment
from prompttest.core.text import clip, well_formed
from prompttest.models.calls import CodeError
from prompttest.models.settings import Settings

MAX_PROCESSES = 8
# Imports can be slow, however short the timeout for a call is.
LOADING_SECONDS = 60
# Of what one call prints, only so much of the end is passed on.
MAX_OUTPUT_BYTES = 1_000_000


class CodeHungError(CodeError):
    pass


class _Process:
    """One process of `user_process.py`. It takes one call at a time, as lines of JSON."""

    def __init__(self, root: Path, checkout: Path, secrets: Secrets, watchdog: Watchdog) -> None:
        self._secrets, self._watchdog = secrets, watchdog
        script = Path(__file__).with_name("user_process.py")
        flags = ["-I" if sys.flags.isolated else "-P", "-B", "-u"]
        import_path = [str(Path(folder).absolute()) for folder in sys.path]
        self._process: Any = subprocess.Popen(
            [sys.executable, *flags, script, root, checkout, *import_path],
            cwd=root,
            # The action's inputs hold its token.
            env={name: value for name, value in os.environ.items() if not name.startswith("INPUT_")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # So that it can be killed together with the processes that it starts.
            start_new_session=True,
        )
        self._output, self._output_lock = bytearray(), threading.Lock()
        self._reader = threading.Thread(target=self._collect_output, daemon=True)
        self._reader.start()

    def call(self, function: str, arguments: Any, timeout_seconds: float) -> dict[str, Any]:
        """Gives the outcome. Raises CodeError if the process has ended or had to be killed."""
        with suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps([function, arguments]).encode() + b"\n")
            self._process.stdin.flush()
        reply = self._receive(function, max(LOADING_SECONDS, timeout_seconds))
        if reply["outcome"] == "loaded":
            reply = self._receive(function, timeout_seconds)
        self._pass_on_output()
        return reply

    def _receive(self, function: str, seconds: float) -> dict[str, Any]:
        with self._watchdog.limit(seconds, self._kill) as deadline:
            line = self._process.stdout.readline()
        if deadline.has_passed:
            raise CodeHungError(f"{function} did not return within {seconds:g} seconds")
        if not line.endswith(b"\n"):
            raise CodeError(f"{function} ended its process")
        reply: dict[str, Any] = json.loads(line)
        # The code may have loaded keys of its own, as from a .env file.
        self._secrets.add(keys_in_environment(reply["new_variables"]))
        return reply

    def _collect_output(self) -> None:
        with self._process.stderr as stream:
            while chunk := stream.read1():
                with self._output_lock:
                    self._output += chunk
                    del self._output[:-MAX_OUTPUT_BYTES]

    def _pass_on_output(self, is_last: bool = False) -> None:
        """Shows the whole lines printed so far. Only after a call do we know all the keys to hide in them."""
        with self._output_lock:
            end = len(self._output) if is_last else self._output.rfind(b"\n") + 1
            text = self._output[:end].decode(errors="replace")
            del self._output[:end]
        if text:
            complain(self._secrets.hide(text.removesuffix("\n")))

    def _kill(self) -> None:
        with suppress(OSError):
            if sys.platform != "win32":
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()

    def close(self) -> None:
        self._kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()
        self._reader.join(1)
        self._pass_on_output(is_last=True)


class UserCode:
    """One version's functions. Safe to use from several threads."""

    def __init__(
        self,
        files: Callable[[], Path],
        checkout: Path,
        settings: Settings,
        secrets: Secrets,
        watchdog: Watchdog,
    ) -> None:
        """`files` gives this version's directory."""
        self._files, self._checkout, self._watchdog = files, checkout, watchdog
        self._settings, self._secrets = settings, secrets
        self._lock = threading.Lock()
        self._places = threading.Semaphore(MAX_PROCESSES)
        self._idle: list[_Process] = []
        self._running: set[_Process] = set()
        self._is_closed = False

    def require_permission(self, function: str) -> None:
        if self._settings.code_refusal:
            raise input_error(f"{function} is code, and code may not run here", self._settings.code_refusal)

    def call(self, function: str, *arguments: Any) -> tuple[Any, float]:
        """Calls `path:name`. Gives its value and the seconds that it took, start-up aside."""
        self.require_permission(function)
        with self._places:
            process = self._take()
            try:
                reply = process.call(function, arguments, self._settings.timeout_seconds)
            except CodeError:
                self._end(process)
                raise
            self._idle.append(process)
        if reply["outcome"] == "returned":
            return reply["value"], reply["seconds"]
        cause = clip(self._secrets.hide(well_formed(reply["cause"])), 300)
        raise CodeError(f"{function} {reply['outcome']} {cause}", permanent=reply["outcome"] != "raised")

    def _take(self) -> _Process:
        with self._lock:
            if self._is_closed:
                raise CodeError("the run was stopped")
            if self._idle:
                return self._idle.pop()
            process = _Process(self._files(), self._checkout, self._secrets, self._watchdog)
            self._running.add(process)
            return process

    def _end(self, process: _Process) -> None:
        with self._lock:
            if process in self._running:
                self._running.remove(process)
                process.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for process in list(self._running):
            self._end(process)
