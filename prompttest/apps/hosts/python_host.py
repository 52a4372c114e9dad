"""Runs the user's Python functions, in the user's interpreter. function_process.py describes the messages.

It must work on Python 3.9, with the standard library alone.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import os
import sys
import threading
import time
from collections.abc import Coroutine
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prompttest.apps.hosts import python_watch as watch
else:
    import python_watch as watch


class Host:
    def __init__(self, is_shared: bool) -> None:
        self._root, self._is_shared = Path.cwd(), is_shared
        # The user's code gets an empty standard input, and all that it prints goes to standard error.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        self._known_variables = set(os.environ.items())
        self._opened = watch.OpenedFiles(self._root)
        self._lock = threading.Lock()
        self._loop: Any = None
        self._is_first_call = True

    def serve(self) -> None:
        for line in self._requests:
            call = json.loads(line)
            if self._is_shared and call["arguments"] is not None:
                threading.Thread(target=self._answer, args=(call,), daemon=True).start()
            else:
                self._answer(call)
        os._exit(0)

    def _answer(self, call: dict[str, Any]) -> None:
        try:
            function = _load(self._root, call["function"])
            if call["arguments"] is None:
                self._reply(call, outcome="loaded")
                return
            watch.RUN.set(call["id"])
            self._reply(call, outcome="returned", **self._call(function, call))
        except BaseException as error:
            self._reply(call, outcome="raised", cause=f"{type(error).__name__}: {error}")

    def _call(self, function: Any, call: dict[str, Any]) -> dict[str, Any]:
        arguments, options = call["arguments"][:2], {}
        # A check gets its third argument only if it asks for it by name.
        if call["arguments"][2:] and "messages" in list(inspect.signature(function).parameters)[2:]:
            options["messages"] = call["arguments"][2]
        state = watch.module_state(self._root) if self._is_shared and self._is_first_call else {}
        self._is_first_call = False
        started = time.monotonic()
        value = function(*arguments, **options)
        if isinstance(value, Coroutine):
            value = self._wait_for(value)
        seconds = time.monotonic() - started
        # Raises here for a value that is not JSON, so that the error is the call's own.
        json.dumps(value)
        keeps_state = bool(state) and watch.has_changed(state, watch.module_state(self._root))
        return {"value": value, "seconds": seconds, "keeps_state": keeps_state}

    def _wait_for(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Uses one loop for all calls, since a client is tied to the loop that first used it."""
        import asyncio

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                if self._is_shared:
                    threading.Thread(target=self._run_loop, daemon=True).start()
        if self._is_shared:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
        return self._loop.run_until_complete(coroutine)

    def _run_loop(self) -> None:
        try:
            self._loop.run_forever()
        finally:
            # A task called sys.exit, and no other would ever finish.
            os._exit(1)

    def _reply(self, call: dict[str, Any], **fields: Any) -> None:
        with self._lock:
            new_variables = set(os.environ.copy().items()) - self._known_variables
            self._known_variables |= new_variables
            fields.update(id=call["id"], new_variables=dict(new_variables), opened=self._opened.take_new())
            self._replies.write(b"\x1e" + json.dumps(fields).encode() + b"\n")
            self._replies.flush()


@cache
def _load(root: Path, reference: str) -> Any:
    path, _, name = reference.rpartition(":")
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


def main() -> None:
    # Unbuffered, so that the calls after this line stay in the pipe.
    options = json.loads(os.fdopen(0, "rb", buffering=0, closefd=False).readline())
    sys.path[:1] = [str(Path.cwd()), str(Path.cwd() / "src")]
    sys.path += options["import_path"]
    if options["recorder"]:
        watch.name_the_run_on_connections(options["recorder"])
        watch.hand_the_run_to_threads()
        watch.record_assigned_addresses(options["recorder"], options["address_variables"])
    Host(options["is_shared"]).serve()


if __name__ == "__main__":
    main()
