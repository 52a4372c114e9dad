"""Runs one of the user's Python functions, in the user's interpreter. workers.py describes the messages.

It must work on Python 3.9, with the standard library alone.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import fcntl
import gc
import importlib
import importlib.util
import inspect
import json
import os
import resource
import signal
import socket
import sys
import time
import traceback
from collections.abc import AsyncIterable, Awaitable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


class FunctionServer:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._known_variables = set(os.environ.items())
        self._function: Any = None
        self._loop: Any = None

    def serve(self) -> None:
        while True:
            message, descriptors = self._receive()
            if "fork" in message:
                self._fork(descriptors, **message["fork"])
                continue
            try:
                reply = self._load(**message["load"]) if "load" in message else self._call(message["call"])
            except BaseException as error:
                reply = {"raised": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
            self._send(reply)

    def _receive(self) -> tuple[dict[str, Any], list[int]]:
        line, descriptors = bytearray(), []
        while not line.endswith(b"\n"):
            chunk, more, _, _ = socket.recv_fds(self._connection, 65_536, 2)
            if not chunk:
                os._exit(0)
            line += chunk
            descriptors += more
        return json.loads(line), descriptors

    def _send(self, reply: dict[str, Any]) -> None:
        new_variables = set(os.environ.copy().items()) - self._known_variables
        self._known_variables |= new_variables
        try:
            line = json.dumps({**reply, "new_variables": dict(new_variables)}, default=_as_json)
        except Exception as error:
            line = json.dumps({"unusable": str(error), "new_variables": dict(new_variables)})
        self._connection.sendall(line.encode() + b"\n")

    def _load(self, function: str, first_paths: list[str], last_paths: list[str]) -> dict[str, Any]:
        sys.path[:] = [*first_paths, *sys.path[1:], *last_paths]
        open_before = _shared_descriptors()
        self._function = _import(function)
        can_fork = sys.platform == "linux" and _shared_descriptors() <= open_before and _has_one_thread()
        # The collector would otherwise write to every page that the forks share.
        gc.freeze()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {"can_fork": can_fork, "bytes": peak if sys.platform == "darwin" else peak * 1024}

    def _call(self, given: list[Any]) -> dict[str, Any]:
        arguments, options = given[:2], {}
        if given[2:]:
            # A check gets more than two arguments only if it asks for them by name.
            asked_for = list(inspect.signature(self._function).parameters)[2:]
            options = {name: value for name, value in given[2].items() if name in asked_for}
        started = time.monotonic()
        value = self._function(*arguments, **options)
        if isinstance(value, Awaitable):
            value = self._wait_for(value)
        if isinstance(value, AsyncIterable):
            reply = {"pieces": self._wait_for(_collect(value))}
        elif isinstance(value, Iterator):
            reply = {"pieces": list(value)}
        else:
            reply = {"value": value}
        return {**reply, "seconds": time.monotonic() - started}

    def _wait_for(self, work: Awaitable[Any]) -> Any:
        """Uses one loop for all calls, since a client is tied to the loop that first used it."""
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(work)

    def _fork(self, descriptors: list[int], old_port: int, new_port: int) -> None:
        """The fork takes over the connection and the output that came with the message."""
        connection, output = descriptors
        # So that the system clears away the forks that have ended.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if os.fork():
            os.close(connection)
            os.close(output)
            return
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        self._connection.close()
        self._connection = _connect(connection)
        _move_to_port(old_port, new_port)
        if "numpy.random" in sys.modules:
            # Unlike `random`, it would draw the same numbers in every fork.
            sys.modules["numpy.random"].seed()
        self._send({"pid": os.getpid()})


def _import(reference: str) -> Any:
    path, _, name = reference.rpartition(":")
    root = Path.cwd()
    file = root / path
    # A file inside a package is imported under its real name, so that relative imports work.
    top = file.parent
    while (top / "__init__.py").exists() and top != root:
        top = top.parent
    sys.path.insert(0, str(top))
    module_name = ".".join(file.relative_to(top).with_suffix("").parts)
    if top != file.parent:
        return getattr(importlib.import_module(module_name), name)
    spec = importlib.util.spec_from_file_location(module_name, file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(module_name, module)
    spec.loader.exec_module(module)
    return getattr(module, name)


def _shared_descriptors() -> set[int]:
    """The open connections and files, in which forks would disturb one another. A log may be shared."""
    found = set()
    for entry in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if not fcntl.fcntl(int(entry.name), fcntl.F_GETFL) & os.O_APPEND:
                found.add(int(entry.name))
    return found


def _has_one_thread() -> bool:
    """No other thread lives on in a fork. Libraries that allow for this, as NumPy does, stop theirs."""
    child = os.fork()
    if not child:
        os._exit(0)
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
    return len(list(Path("/proc/self/task").glob("*"))) == 1


def _move_to_port(old: int, new: int) -> None:
    """Clients that were made at import have the parent's port at the recorder. A fork has its own."""
    for name, value in os.environ.items():
        if f"127.0.0.1:{old}" in value:
            os.environ[name] = value.replace(f"127.0.0.1:{old}", f"127.0.0.1:{new}")

    def moved(plain: Any) -> Any:
        return lambda self, address: plain(
            self, ("127.0.0.1", new) if address == ("127.0.0.1", old) else address
        )

    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, moved(getattr(socket.socket, name)))


async def _collect(stream: AsyncIterable[Any]) -> list[Any]:
    return [piece async for piece in stream]


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if type(value).__name__ in ("Decimal", "UUID"):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__}")


def _connect(descriptor: int) -> socket.socket:
    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    connection.settimeout(None)
    return connection


if __name__ == "__main__":
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # The application may read its own arguments.
    FunctionServer(_connect(int(sys.argv.pop()))).serve()
