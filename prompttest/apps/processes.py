"""Processes of the user's own. What they print is kept within bounds, and none outlives the run."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from prompttest.core.console import complain
from prompttest.core.secrets import Secrets
from prompttest.models.calls import CodeError

# Of what one call prints, only so much of the end is passed on.
MAX_OUTPUT_BYTES = 1_000_000
# A process that prints this much without answering is ended.
FLOOD_BYTES = 100_000_000
ERROR_TAIL_CHARACTERS = 400
# Outlives us if we are killed, and then ends the process groups that it was told of.
_JANITOR = """
import contextlib, os, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    with contextlib.suppress(OSError):
        os.killpg(group, 9)
"""


class Process:
    def __init__(self, popen: "subprocess.Popen[bytes]", owner: "Processes") -> None:
        self._popen, self._owner = popen, owner
        self.stdin, self.stdout = cast(IO[bytes], popen.stdin), cast(IO[bytes], popen.stdout)
        self._output, self._lock = bytearray(), threading.Lock()
        self._bytes_printed = 0
        self._is_ended = False
        self._reader = threading.Thread(target=self._collect_output, daemon=True)
        self._reader.start()

    @property
    def has_flooded(self) -> bool:
        return self._bytes_printed > FLOOD_BYTES

    def send(self, line: bytes) -> None:
        """Writes a line. If the process has ended, its reader finds that out."""
        with suppress(OSError, ValueError):
            self.stdin.write(line + b"\n")
            self.stdin.flush()

    def close_input(self) -> None:
        with suppress(OSError):
            self.stdin.close()

    def add_output(self, chunk: bytes) -> None:
        with self._lock:
            self._output += chunk
            del self._output[:-MAX_OUTPUT_BYTES]
            self._bytes_printed += len(chunk)
        if self.has_flooded:
            self.kill()

    def pass_on_output(self) -> str:
        """Shows the whole lines printed so far. Only after a call do we know all the keys to hide in them."""
        with self._lock:
            end = len(self._output) if self._is_ended else self._output.rfind(b"\n") + 1
            text = self._output[:end].decode(errors="replace")
            del self._output[:end]
            if not self._is_ended:
                self._bytes_printed = 0
        if text:
            text = self._owner.secrets.hide(text.removesuffix("\n"))
            complain(text)
        return text

    def kill(self) -> None:
        """Kills it together with the processes that it has started."""
        with suppress(OSError):
            if sys.platform == "win32":
                self._popen.kill()
            elif not self._is_ended:
                os.killpg(self._popen.pid, signal.SIGKILL)

    def wait(self) -> int:
        return self._popen.wait()

    def end(self) -> str:
        """Kills it, and gives the end of what it printed, ready to follow a reason."""
        self.kill()
        self.wait()
        self._reader.join(1)
        self._is_ended = True
        self._owner.forget(self, self._popen.pid)
        self.close_input()
        tail = " ".join(self.pass_on_output()[-ERROR_TAIL_CHARACTERS:].split())
        return f": {tail}" if tail else ""

    def _collect_output(self) -> None:
        with cast(IO[bytes], self._popen.stderr) as stream:
            while chunk := os.read(stream.fileno(), 65_536):
                self.add_output(chunk)


class Processes:
    """Starts processes, and ends those that are left. Safe to use from several threads."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self._lock = threading.Lock()
        self._running: set[Process] = set()
        self._janitor: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def start(self, command: list[str] | str, folder: Path, env: Mapping[str, str]) -> Process:
        """Text is a line for the shell. Raises CodeError."""
        pipe, is_line = subprocess.PIPE, isinstance(command, str)
        with self._lock:
            if self._is_closed:
                raise CodeError("the run was stopped")
            try:
                popen = subprocess.Popen(
                    command,
                    shell=is_line,
                    cwd=folder,
                    env=env,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    start_new_session=True,
                )
            except OSError as error:
                raise CodeError(f"cannot start {error.filename}: {error.strerror}", permanent=True) from None
            self._tell_janitor(popen.pid)
            process = Process(popen, self)
            self._running.add(process)
            return process

    def forget(self, process: Process, pid: int) -> None:
        with self._lock:
            if process in self._running:
                self._running.remove(process)
                self._tell_janitor(pid)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            running = list(self._running)
        for process in running:
            process.end()
        if self._janitor:
            self._janitor.communicate()

    def _tell_janitor(self, pid: int) -> None:
        """The first mention of a process adds it, and the second takes it away."""
        if sys.platform == "win32":
            return
        if self._janitor is None:
            command = [sys.executable, "-I", "-S", "-c", _JANITOR]
            self._janitor = subprocess.Popen(
                command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
            )
        with suppress(OSError):
            cast(IO[bytes], self._janitor.stdin).write(b"%d\n" % pid)
