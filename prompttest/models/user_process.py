"""The process in which the user's functions run."""

import asyncio
import importlib
import importlib.util
import inspect
import json
import multiprocessing
import os
import signal
import sys
import sysconfig
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

from prompttest.nodes import clip

# One loop for all calls: a client that the user's module keeps is tied to the loop that first used it.
_LOOP = asyncio.Runner()


def serve(pipe: Any, root: Path, checkout: Path) -> None:
    """For each call it sends None once the function is loaded, and in any case the outcome."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.dont_write_bytecode = True
    os.chdir(root)
    # The action's inputs hold its token.
    for name in [name for name in os.environ if name.startswith("INPUT_")]:
        del os.environ[name]
    # Standard output may be carrying a report.
    os.dup2(2, 1)
    sys.path[:0] = [str(root), str(root / "src")]
    while True:
        try:
            reference, arguments = pipe.recv()
        except EOFError:
            return
        pipe.send(_call(pipe, root, checkout, reference, json.loads(arguments)))


def _end_with_parent() -> None:
    """A function that hangs would otherwise outlive a run that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(pipe: Any, root: Path, checkout: Path, reference: str, arguments: Any) -> tuple[str, Any, float]:
    outcome = "cannot be loaded:"
    try:
        function = _load(root, reference)
        pipe.send(None)
        outcome, started = "raised", time.monotonic()
        value = function(*arguments)
        if inspect.iscoroutine(value):
            value = _LOOP.run(value)
        seconds = time.monotonic() - started
        if root != checkout and (stray := _imported_from(checkout, root, len(sys.modules))):
            return "cannot be run as committed:", f"it imports {stray} from the working tree", 0.0
        return "returned", json.loads(json.dumps(value)), seconds
    except (Exception, SystemExit) as error:
        return outcome, clip(_without_secrets(f"{type(error).__name__}: {error}"), 300), 0.0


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
        ours = name.partition(".")[0] in ("prompttest", "__main__", "__mp_main__")
        installed = "site-packages" in file.parts or any(map(file.is_relative_to, elsewhere))
        if file.is_relative_to(checkout) and not installed and not ours:
            return name
    return None


def _without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 8 and any(word in name for word in ("KEY", "TOKEN", "SECRET", "PASSWORD")):
            text = text.replace(value, "[key]")
    return text
