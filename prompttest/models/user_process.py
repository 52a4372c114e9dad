"""The script that runs the user's functions. It imports nothing but the standard library.

Its arguments are this version's root, the checkout, and the import path. Each call arrives on standard
input as a line of JSON. It answers with a line once the function is loaded, and another with the outcome.
"""

import importlib
import importlib.util
import json
import os
import queue
import signal
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path
from typing import Any


def serve(root: Path, checkout: Path) -> None:
    # The user's code gets an empty standard input, and all that it prints goes to standard error.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    known_variables = set(os.environ.items())

    def reply(**fields: Any) -> None:
        new_variables = set(os.environ.items()) - known_variables
        known_variables.update(new_variables)
        replies.write(json.dumps({**fields, "new_variables": dict(new_variables)}).encode() + b"\n")
        replies.flush()

    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_calls, args=(requests, calls), daemon=True).start()
    while True:
        reference, arguments = json.loads(calls.get())
        _call(root, checkout, reference, arguments, reply)


def _read_calls(requests: Any, calls: "queue.SimpleQueue[bytes]") -> None:
    for line in requests:
        calls.put(line)
    # prompttest has gone, perhaps killed. A function that hangs must not outlive it.
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _call(root: Path, checkout: Path, reference: str, arguments: Any, reply: Callable[..., None]) -> None:
    outcome_of_error = "cannot be loaded:"
    try:
        function = _load(root, reference)
        reply(outcome="loaded")
        outcome_of_error = "raised"
        started = time.monotonic()
        value = function(*arguments)
        if isinstance(value, Coroutine):
            value = _event_loop().run(value)
        seconds = time.monotonic() - started
        stray = root != checkout and _imported_from(checkout, root, len(sys.modules))
        if stray:
            reply(outcome="cannot be run as committed:", cause=f"it imports {stray} from the working tree")
        else:
            reply(outcome="returned", value=value, seconds=seconds)
    except (Exception, SystemExit) as error:
        reply(outcome=outcome_of_error, cause=f"{type(error).__name__}: {error}")


@cache
def _event_loop() -> Any:
    """One for all calls: a client that the user's module keeps is tied to the loop that first used it."""
    import asyncio

    return asyncio.Runner()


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


@cache
def _imported_from(checkout: Path, root: Path, module_count: int) -> str | None:
    """An editable install can hand the baseline the candidate's code, which would hide every regression."""
    elsewhere = (root, Path(sysconfig.get_path("stdlib")))
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__file__", None) or "")
        ours = name.partition(".")[0] in ("prompttest", "__main__")
        installed = "site-packages" in file.parts or any(map(file.is_relative_to, elsewhere))
        if file.is_relative_to(checkout) and not installed and not ours:
            return name
    return None


if __name__ == "__main__":
    _, root, checkout, *import_path = sys.argv
    sys.path[:] = [root, str(Path(root, "src")), *import_path]
    del sys.argv[1:]
    serve(Path(root), Path(checkout))
