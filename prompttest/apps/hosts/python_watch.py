"""What the Python host notices of the user's code: whose call it makes, what it opens, and what it keeps.

It runs in the user's interpreter, so it must work on Python 3.9, with the standard library alone.
"""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

RUN: ContextVar[str] = ContextVar("prompttest_run", default="")


def name_the_run_on_connections(recorder: str) -> None:
    """Starts each connection to the recorder with the run's id, whichever HTTP library opens it.

    The recorder closes a connection after one call, so none is shared between runs.
    """
    parts, plain_connect = urlsplit(recorder), socket.socket.connect

    def connect(self: socket.socket, address: Any) -> None:
        if address != (parts.hostname, parts.port) or not RUN.get():
            plain_connect(self, address)
            return
        timeout = self.gettimeout()
        self.settimeout(None)
        plain_connect(self, address)
        self.sendall(f"RUN {RUN.get()}\r\n".encode())
        self.settimeout(timeout)

    socket.socket.connect = connect  # type: ignore[method-assign, assignment]


def hand_the_run_to_threads() -> None:
    """Makes a new thread, and work for a pool, belong to the run that starts it."""
    plain_start, plain_submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start(self: threading.Thread) -> None:
        self.run = _in_this_run(self.run)  # type: ignore[method-assign]
        plain_start(self)

    def submit(self: ThreadPoolExecutor, function: Any, /, *arguments: Any, **options: Any) -> Any:
        return plain_submit(self, _in_this_run(function), *arguments, **options)

    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]


def _in_this_run(function: Callable[..., Any]) -> Callable[..., Any]:
    run = RUN.get()

    def call(*arguments: Any, **options: Any) -> Any:
        RUN.set(run)
        return function(*arguments, **options)

    return call


def record_assigned_addresses(recorder: str, variables: list[str]) -> None:
    """Keeps the recorder in between when the code sets an address itself, as a `.env` with override does."""
    plain_set = type(os.environ).__setitem__

    def set_variable(self: Any, name: Any, value: Any) -> None:
        if name in variables and value.startswith(("http://", "https://")):
            parts = urlsplit(value)
            if not value.startswith(recorder) and "@" not in value and "?" not in value:
                origin = f"{parts.scheme}://{parts.netloc}"
                value = f"{recorder}/{name}={origin.encode().hex()}{parts.path}"
        plain_set(self, name, value)

    type(os.environ).__setitem__ = set_variable  # type: ignore[method-assign]


class OpenedFiles:
    """The files that the code has read or imported, apart from the system's and installed ones."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._checkout = Path(os.environ.get("PROMPTTEST_CHECKOUT", root))
        self._seen: set[str] = set()
        self._new: list[str] = []
        installed = (
            sys.prefix,
            sys.base_prefix,
            Path(__file__).parents[2],
            "/usr",
            "/etc",
            "/proc",
            "/sys",
            "/dev",
        )
        self._installed = [Path(folder).resolve() for folder in installed]
        sys.addaudithook(self._on_event)

    def take_new(self) -> list[str]:
        """Lists those since the last time: from the root, or in full where they lie outside it."""
        new = []
        while self._new:
            path = Path(self._new.pop())
            if "site-packages" in path.parts or "__pycache__" in path.parts or not path.is_file():
                continue
            path = path.resolve()
            folders = [folder for folder in self._installed if path.is_relative_to(folder)]
            if _belongs_to(self._root, path, folders):
                new.append(path.relative_to(self._root).as_posix())
            elif not folders or _belongs_to(self._checkout, path, folders):
                new.append(str(path))
        return new

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            # A module that comes from its bytecode is never opened.
            self._add(getattr(arguments[0], "co_filename", None))
        elif event == "sqlite3.connect" or (event == "open" and not arguments[2] & os.O_WRONLY):
            self._add(arguments[0])

    def _add(self, file: Any) -> None:
        with suppress(TypeError, OSError):
            path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
            if path not in self._seen:
                self._seen.add(path)
                self._new.append(path)


def _belongs_to(repository: Path, path: Path, installed: list[Path]) -> bool:
    """A repository may lie in one of the `installed` folders that hold the path, as /usr/src/app does."""
    return path.is_relative_to(repository) and all(map(repository.is_relative_to, installed))


def module_state(root: Path) -> dict[str, Any]:
    """Describes the texts, lists and mappings that the repository's modules and their objects hold."""
    own = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if file.startswith(str(root)) and "site-packages" not in file:
            own[name] = module
    state = {}
    for module_name, module in own.items():
        for name, value in _attributes(module_name, module):
            state[name] = _contents(value)
            if type(value).__module__ in own:
                state.update({inner: _contents(each) for inner, each in _attributes(name, value)})
    return state


def has_changed(before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Whether a call left something behind. Setting up a client or an index on first use does not count."""
    for name, was in before.items():
        now = after.get(name)
        if was != now and (was is not None or isinstance(now, str)):
            return True
    return False


def _attributes(owner_name: str, owner: Any) -> Iterator[tuple[str, Any]]:
    for name, value in list(getattr(owner, "__dict__", {}).items()):
        if not name.startswith("__"):
            yield f"{owner_name}.{name}", value


def _contents(value: Any) -> Any:
    if type(value) is str:
        return value
    if type(value) is list:
        return [id(value), *map(id, value)]
    if type(value) is dict:
        return [id(value), *map(id, list(value.values()))]
    return None
