"""Processes of the user's own. What they print is kept within bounds, and they leave nothing behind."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from prompttest.core import limits
from prompttest.core.secrets import Secrets
from prompttest.core.text import complain
from prompttest.models.calls import CodeError

# Of what one call prints, only so much of the end is passed on.
MAX_OUTPUT_BYTES = 1_000_000
# A process that prints this much without answering is ended.
FLOOD_BYTES = 100_000_000
ERROR_TAIL_CHARACTERS = 400
# Large copies take longer to remove. That then goes on after we have ended.
CLEARING_SECONDS = 2
_SCRATCH_PREFIX = "prompttest-copies-"
# Its input ends when we do, even by a kill. It then ends the process groups that are left, and their folder.
_JANITOR = """
import contextlib, os, shutil, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    with contextlib.suppress(OSError):
        os.killpg(group, 9)
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


class Pipe:
    """Collects the end of what is written to it, without ever making the writer wait."""

    def __init__(self, kept_bytes: int, flood_bytes: int) -> None:
        self._reading_end, self.writing_end = os.pipe()
        self._kept_bytes, self._flood_bytes = kept_bytes, flood_bytes
        self._content, self._total_bytes = bytearray(), 0
        self._is_open = True
        self.on_flood: Callable[[], None] = lambda: None
        self.has_flooded = False

    def listen(self) -> None:
        """Call it once the process has the writing end."""
        os.close(self.writing_end)
        os.set_blocking(self._reading_end, False)
        asyncio.get_running_loop().add_reader(self._reading_end, self._read)

    def take(self) -> bytes:
        """Gives all that was written since the last time."""
        while self._is_open and self._read():
            pass
        content = bytes(self._content)
        self._content, self._total_bytes = bytearray(), 0
        return content

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            asyncio.get_running_loop().remove_reader(self._reading_end)
            os.close(self._reading_end)

    def _read(self) -> bool:
        try:
            chunk = os.read(self._reading_end, 65_536)
        except BlockingIOError:
            return False
        self._content += chunk
        del self._content[: -self._kept_bytes]
        self._total_bytes += len(chunk)
        if self._total_bytes > self._flood_bytes:
            self.has_flooded = True
            self.on_flood()
        if self.has_flooded or not chunk:
            self.close()
        return self._is_open


def output_pipe() -> Pipe:
    return Pipe(MAX_OUTPUT_BYTES, FLOOD_BYTES)


def answer_pipe() -> Pipe:
    return Pipe(limits.REPLY_BYTES, limits.REPLY_BYTES)


class Process:
    """A process, with all that it starts in its process group."""

    def __init__(
        self, owner: "Processes", pid: int, output: Pipe, child: asyncio.subprocess.Process | None = None
    ) -> None:
        self._owner, self.pid, self.output, self._child = owner, pid, output, child
        # What it prints is then dropped, as for a held-out case.
        self.is_quiet = False
        output.on_flood = self.kill
        owner.add(self)

    async def wait(self) -> int:
        """Gives the exit status. A fork is not our child, and has none."""
        assert self._child
        return await self._child.wait()

    def pass_on_output(self) -> str:
        """Shows what it has printed, with keys hidden. Gives the end of that, ready to follow a reason."""
        text = self.output.take().decode(errors="replace")
        if self.is_quiet or not text.strip():
            return ""
        text = self._owner.secrets.hide(text.removesuffix("\n"))
        complain(text)
        return ": " + " ".join(text[-ERROR_TAIL_CHARACTERS:].split())

    def kill(self) -> None:
        if self._owner.remove(self):
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def end(self) -> str:
        """Kills it, and gives the end of what it printed."""
        self.kill()
        tail = self.pass_on_output()
        self.output.close()
        return tail


class Processes:
    """Starts processes, and has a folder for their files. Both go at `close`, or when we are killed."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self._running: set[Process] = set()
        self._exits: set[asyncio.Task[int]] = set()
        self._has_raised: set[str] = set()
        self._janitor: subprocess.Popen[bytes] | None = None

    @cached_property
    def scratch(self) -> Path:
        _remove_abandoned_folders()
        made = Path(tempfile.mkdtemp()).resolve()
        lock = _lock(made)
        # Only now may another run see it, and ask whether it is abandoned.
        folder = made.rename(made.with_name(_SCRATCH_PREFIX + made.name))
        # The janitor holds the lock from here on. It starts at once, so that no signal can come before it.
        command = [sys.executable, "-I", "-S", "-c", _JANITOR, str(folder)]
        self._janitor = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=[lock],
            start_new_session=True,
        )
        os.close(lock)
        return folder

    async def start(
        self,
        command: Sequence[str] | str,
        folder: Path,
        env: Mapping[str, str],
        stdin: bytes = b"",
        stdout: Pipe | None = None,
        pass_fds: Sequence[int] = (),
    ) -> Process:
        """Text is a line for the shell. Without `stdout`, all goes to `output`. Raises CodeError."""
        if isinstance(command, str):
            command = ["/bin/sh", "-c", command]
        output = output_pipe()
        pipes = [output, stdout] if stdout else [output]
        with tempfile.TemporaryFile(dir=self.scratch) as given:
            given.write(stdin)
            given.seek(0)
            try:
                child = await asyncio.create_subprocess_exec(
                    *command,
                    cwd=folder,
                    env={**env, "PWD": str(folder)},
                    stdin=given,
                    stdout=pipes[-1].writing_end,
                    stderr=output.writing_end,
                    pass_fds=pass_fds,
                    start_new_session=True,
                )
            except OSError as error:
                for pipe in pipes:
                    os.close(pipe.writing_end)
                    pipe.close()
                raise CodeError(f"cannot start {error.filename}: {error.strerror}", permanent=True) from None
        process = Process(self, child.pid, output, child)
        for pipe in pipes:
            pipe.on_flood = process.kill
            pipe.listen()
        exit_task = asyncio.create_task(child.wait())
        self._exits.add(exit_task)
        exit_task.add_done_callback(self._exits.discard)
        return process

    def show_first_traceback(self, function: str, traceback: str) -> None:
        """A function that fails in every run would bury the report under them."""
        if function not in self._has_raised:
            self._has_raised.add(function)
            complain(self.secrets.hide(traceback[-MAX_OUTPUT_BYTES:].rstrip()))

    def add(self, process: Process) -> None:
        self._running.add(process)
        self._tell_janitor(process.pid)

    def remove(self, process: Process) -> bool:
        """Gives False if that was done before. Its id may be another process's by now."""
        if process not in self._running:
            return False
        self._running.remove(process)
        self._tell_janitor(process.pid)
        return True

    async def close(self) -> None:
        for process in list(self._running):
            process.end()
        await asyncio.gather(*self._exits, return_exceptions=True)
        if self._janitor:
            with suppress(subprocess.TimeoutExpired):
                self._janitor.communicate(timeout=CLEARING_SECONDS)

    def _tell_janitor(self, pid: int) -> None:
        """The first mention of a process adds it, and the second takes it away."""
        assert self._janitor and self._janitor.stdin
        with suppress(OSError, ValueError):
            self._janitor.stdin.write(b"%d\n" % pid)


def _lock(folder: Path) -> int:
    """Raises OSError if a living process holds the folder."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_abandoned_folders() -> None:
    """Removes what is left where the janitor was killed too."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            os.close(_lock(folder))
            shutil.rmtree(folder, ignore_errors=True)
