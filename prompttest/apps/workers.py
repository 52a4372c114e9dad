"""The processes that run the user's functions and commands, one call at a time.

A function runs in a script from hosts/, which gets lines of JSON over a socket and answers each with one:

- `load` names the function. The reply has `can_fork`, and the process's size in `bytes`.
- `call` has the arguments. The reply has `seconds`, and `value` or a stream's `pieces`.
- `fork` comes with a new socket and output. The fork replies there, with its `pid`.

A reply may instead be `raised`, with a `traceback`, or `unusable`. Each has `new_variables`, which
the code has added to its environment.
"""

import asyncio
import json
import os
import shutil
import socket
import sys
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from prompttest.apps import answers
from prompttest.apps.copies import Copy
from prompttest.apps.leaks import PYTHON_PROJECT_FILES
from prompttest.apps.processes import Process, Processes, answer_pipe, output_pipe
from prompttest.core import limits
from prompttest.core.answer import Answer
from prompttest.core.secrets import keys_in_environment
from prompttest.core.text import clip, well_formed
from prompttest.models.calls import CodeError, MissingAnswerError

if TYPE_CHECKING:
    from prompttest.apps.recorder import Channel, Recording

T = TypeVar("T")
# Imports can be slow, however short the timeout for a call is.
LOADING_SECONDS = 60
# The shell's statuses for a program that cannot be run, or is not there.
_CANNOT_START = (126, 127)
_HOSTS = Path(__file__).with_name("hosts")
# In the environment of a tool that pipx or uv installed, which has none of the user's packages.
_TOOL_MARKS = ("pipx_metadata.json", "uv-receipt.toml")


class CodeHungError(CodeError):
    def __init__(self, name: str, seconds: float, tail: str = "") -> None:
        super().__init__(f"{name} did not return within {seconds:g} seconds{tail}")


class Host:
    """A process that calls one function. Its methods raise CodeError."""

    def __init__(
        self,
        function: str,
        process: Process,
        connection: socket.socket,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        processes: Processes,
    ) -> None:
        self._function, self.process, self._processes = function, process, processes
        self._connection, (self._reader, self._writer) = connection, streams
        self.can_fork, self.size_bytes = False, 0

    @classmethod
    async def start(
        cls, function: str, copy: Copy, variables: Mapping[str, str], processes: Processes
    ) -> "Host":
        if function.rpartition(":")[0].endswith(".py"):
            command = [find_python(function, copy), "-u", str(_HOSTS / "python_host.py")]
        else:
            command = ["node", str(_HOSTS / "node_host.mjs")]
        ours, theirs = socket.socketpair()
        with theirs:
            streams = await asyncio.open_connection(sock=ours, limit=limits.REPLY_BYTES)
            command.append(str(theirs.fileno()))
            env = copy.env_with(variables)
            try:
                process = await processes.start(command, copy.root, env, pass_fds=[theirs.fileno()])
            except BaseException:
                streams[1].close()
                raise
        return cls(function, process, ours, streams, processes)

    @property
    def has_ended(self) -> bool:
        return self._reader.at_eof() or self._writer.is_closing()

    async def load(self, copy: Copy) -> None:
        folders = _folders_above(self._function, copy.root)
        options: dict[str, Any] = {"function": self._function}
        if self._function.rpartition(":")[0].endswith(".py"):
            project = _nearest_with(folders, (*PYTHON_PROJECT_FILES, "requirements.txt"))
            first = [project, project / "src", copy.root, copy.root / "src"]
            options["first_paths"] = list(dict.fromkeys(map(str, first)))
            # The application may use `prompttest.load`, which need not be installed where we run.
            is_ours = find_python(self._function, copy) == sys.executable
            options["last_paths"] = [str(_HOSTS.parents[2])] if is_ours else []
        else:
            options["folder"] = str(_nearest_with(folders, ("package.json",)))
        reply = await self._ask({"load": options})
        if "raised" in reply:
            raise CodeError(f"{self._function} cannot be loaded: {reply['raised']}")
        self.can_fork, self.size_bytes = reply["can_fork"], reply["bytes"]

    async def call(self, *arguments: Any) -> dict[str, Any]:
        reply = await self._ask({"call": arguments})
        if "raised" in reply:
            raise CodeError(f"{self._function} raised {reply['raised']}")
        return reply

    async def fork(self, old_port: int, new_port: int) -> "Host":
        """Gives a process that has the function loaded, and reaches the recorder at the new port."""
        output, (ours, theirs) = output_pipe(), socket.socketpair()
        message = json.dumps({"fork": {"old_port": old_port, "new_port": new_port}}).encode() + b"\n"
        with theirs, suppress(OSError):
            socket.send_fds(self._connection, [message], [theirs.fileno(), output.writing_end])
        output.listen()
        reader, writer = await asyncio.open_connection(sock=ours, limit=limits.REPLY_BYTES)
        line = await reader.readline()
        if not line:
            output.close()
            writer.close()
            raise CodeError(f"{self._function} cannot be forked{self.process.pass_on_output()}")
        process = Process(self._processes, json.loads(line)["pid"], output)
        return Host(self._function, process, ours, (reader, writer), self._processes)

    def end(self) -> str:
        """Gives the end of what it printed, ready to follow a reason."""
        self._writer.close()
        return self.process.end()

    async def _ask(self, message: dict[str, Any]) -> dict[str, Any]:
        self._writer.write(json.dumps(message).encode() + b"\n")
        try:
            line = await self._reader.readuntil()
        except asyncio.LimitOverrunError:
            raise CodeError(
                f"{self._function} returned over {limits.REPLY_BYTES:,} bytes{self.end()}"
            ) from None
        except (asyncio.IncompleteReadError, OSError):
            what = "flooded its output" if self.process.output.has_flooded else "ended its process"
            raise CodeError(f"{self._function} {what}{self.end()}") from None
        reply: dict[str, Any] = json.loads(line)
        # The code may have loaded keys of its own, as from a .env file.
        secrets = self._processes.secrets
        secrets.add(keys_in_environment(reply["new_variables"]))
        self.process.pass_on_output()
        if "raised" in reply:
            if not self.process.is_quiet:
                self._processes.show_first_traceback(self._function, reply["traceback"])
            reply["raised"] = clip(secrets.hide(well_formed(reply["raised"])), 300)
        return reply


@dataclass
class FunctionWorker:
    name: str
    host: Host
    channel: "Channel"

    @property
    def has_ended(self) -> bool:
        return self.host.has_ended

    async def answer(self, request: Any, recording: "Recording", seconds: float, is_quiet: bool) -> Answer:
        """Raises CodeError, UnusableAnswerError and MissingAnswerError."""
        # What it printed since its last run belongs to that one.
        self.host.process.pass_on_output()
        # It may keep a held-out text in memory, and print that in a later run.
        self.host.process.is_quiet |= is_quiet
        try:
            reply = await within(seconds, self.host.call(request), recording)
        except TimeoutError:
            raise CodeHungError(self.name, seconds, self.host.end()) from None
        if "unusable" in reply:
            raise answers.UnusableAnswerError(clip(reply["unusable"], 100))
        if "pieces" in reply:
            return answers.read_stream(reply["pieces"])
        return answers.read_value(reply.get("value"))

    def end(self) -> None:
        self.host.end()
        self.channel.close()


@dataclass
class CommandWorker:
    """Starts the command for each turn."""

    name: str
    copy: Copy
    folder: str
    variables: Mapping[str, str]
    channel: "Channel"
    processes: Processes
    has_ended = False

    async def answer(self, request: Any, recording: "Recording", seconds: float, is_quiet: bool) -> Answer:
        """Raises CodeError, UnusableAnswerError and MissingAnswerError."""
        stdout, given = answer_pipe(), json.dumps(request).encode() + b"\n"
        line, env = self.copy.redirect(self.name), self.copy.env_with(self.variables)
        process = await self.processes.start(line, self.copy.root / self.folder, env, given, stdout)
        process.is_quiet = is_quiet
        try:
            status = await within(seconds, process.wait(), recording)
        except TimeoutError:
            raise CodeHungError(self.name, seconds, process.end()) from None
        finally:
            tail, printed = process.end(), stdout.take()
            stdout.close()
        if stdout.has_flooded or process.output.has_flooded:
            raise CodeError(f"{self.name} flooded its output{tail}")
        if status:
            raise CodeError(f"{self.name} exited with {status}{tail}", permanent=status in _CANNOT_START)
        return answers.read_printed(printed)

    def end(self) -> None:
        self.channel.close()


Worker = FunctionWorker | CommandWorker


async def within(seconds: float, work: Awaitable[T], recording: "Recording") -> T:
    """Waits for the work. Time in recorded calls does not count.

    Raises TimeoutError, or MissingAnswerError as soon as one of the calls cannot be had.
    """
    task, deadline = asyncio.ensure_future(work), recording.own_seconds + seconds
    try:
        while not task.done():
            if recording.missing.done():
                raise MissingAnswerError(recording.missing.result())
            seconds_left = deadline - recording.own_seconds
            if seconds_left <= 0:
                raise TimeoutError
            either: list[asyncio.Future[Any]] = [task, recording.missing]
            await asyncio.wait(either, timeout=max(seconds_left, 0.01), return_when=asyncio.FIRST_COMPLETED)
        return task.result()
    finally:
        task.cancel()


def find_python(function: str, copy: Copy) -> str:
    """Finds the user's interpreter."""
    environments = [folder / ".venv" for folder in _folders_above(function, copy.root)]
    if copy.env.get("VIRTUAL_ENV"):
        # One that `setup` made comes before the active one.
        own = [each for each in environments if copy.has_setup and each.exists()]
        environments = [*own, Path(copy.env["VIRTUAL_ENV"]), *environments]
    for environment in environments:
        if (environment / "bin/python").exists():
            return str(environment.resolve() / "bin/python")
    # The action runs isolated, in an environment of its own.
    if sys.flags.isolated or any(Path(sys.prefix, mark).exists() for mark in _TOOL_MARKS):
        path = copy.env.get("PATH", os.defpath)
        return shutil.which("python", path=path) or shutil.which("python3", path=path) or sys.executable
    return sys.executable


def _folders_above(function: str, root: Path) -> list[Path]:
    """Lists the folders from the function's own up to the root."""
    return [root / folder for folder in Path(function.rpartition(":")[0]).parents]


def _nearest_with(folders: list[Path], names: tuple[str, ...]) -> Path:
    """Gives the first folder with a file of one of the names, or else the last."""
    return next(
        (folder for folder in folders if any((folder / name).exists() for name in names)), folders[-1]
    )
