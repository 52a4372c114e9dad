"""Runs templates in one child process, as a fork's template may loop for ever or fill the memory."""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import InputError, Problem, ServiceError, input_error
from prompttest.core.messages import Message
from prompttest.prompts.templates import worker
from prompttest.prompts.templates.template import Include, MissingVariable, Template

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {worker.__name__} as worker; worker.serve()"
# What Python needs to start. The child gets no other variable, and so no key.
_ENVIRONMENT = ("SYSTEMROOT", "LD_LIBRARY_PATH")
_EXIT_ON_TIMEOUT = 1 if sys.platform == "win32" else -signal.SIGPROF


class _Child:
    """Starts on first use, and again after a template has ended it. Threads take turns."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def ask(self, request: dict[str, Any]) -> Any:
        """Returns the worker's result. Raises InputError or MissingVariable."""
        with self._lock:
            reply = json.loads(self._exchange(worker.encode(request)))
        if "missing" in reply:
            raise MissingVariable(reply["missing"])
        if "problems" in reply:
            raise InputError(Problem(**problem) for problem in reply["problems"])
        return reply["result"]

    def _exchange(self, request: bytes) -> bytes:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = _start()
        process = self._process
        assert process.stdin
        assert process.stdout
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(request)
                process.stdin.flush()
            reply: bytes = process.stdout.readline()
        except BaseException:
            # After Ctrl-C, the next request would otherwise get this one's reply.
            self.stop()
            raise
        if not reply.endswith(b"\n"):
            raise _explain_exit(process.wait())
        return reply

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving the block closes the pipes and waits for the process.
            with suppress(BrokenPipeError), process:
                process.kill()


def _start() -> subprocess.Popen[bytes]:
    # -I keeps the working directory, which may be a fork's checkout, off the import path.
    import_path = [str(Path(__file__).parents[3]), *filter(os.path.isabs, sys.path)]
    return subprocess.Popen(
        [sys.executable, "-I", "-c", _PROGRAM, *import_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={name: os.environ[name] for name in _ENVIRONMENT if name in os.environ},
    )


def _explain_exit(status: int) -> Exception:
    if status != _EXIT_ON_TIMEOUT:
        return ServiceError(f"the process that fills in templates ended with status {status}")
    return input_error(
        f"the template takes over {limits.TEMPLATE_SECONDS} s to fill in, "
        f"or {limits.TEMPLATE_PARSE_SECONDS} s to read",
        "shorten its loops, and use a loop for tags that repeat",
    )


_CHILD = _Child()


@atexit.register
def stop() -> None:
    """Ends the child process, if there is one."""
    _CHILD.stop()


def compile_text(engine: str, text: str, includes: Mapping[str, str]) -> Template:
    # Every request carries the source, so that a new child can take over at any time.
    source = {"engine": engine, "text": text, "includes": dict(includes)}
    paths, optional, reads_all = _CHILD.ask({"action": "compile", **source})

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        request = {"action": "render", **source, "values": dict(values), "role": role}
        messages: list[Message] = _CHILD.ask(request)
        return messages

    return Template(render, frozenset(map(tuple, paths)), frozenset(optional), reads_all)


def find_includes(engine: str, text: str) -> list[Include]:
    found = _CHILD.ask({"action": "find_includes", "engine": engine, "text": text})
    return [Include(**include) for include in found]
