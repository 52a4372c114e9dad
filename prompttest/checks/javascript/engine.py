"""Runs JavaScript in a child process, which starts on first need and ends with this one."""

import atexit
import json
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from prompttest.checks.check import Variables
from prompttest.core.messages import Message
from prompttest.models.calls import CodeError

_WORKER = Path(__file__).with_name("worker.py")


class StoppedError(CodeError):
    """The code ran out of time or memory."""


class Engine:
    """One process serves all threads in turn, since a run takes far less time than an answer does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def syntax_error(self, body: str) -> str | None:
        result = self._ask({"body": body})
        if result["outcome"] == "stopped":
            raise StoppedError(f"the JavaScript {result['detail']}")
        detail: str | None = result.get("detail")
        return detail

    def run(
        self,
        body: str,
        output: str,
        variables: Variables,
        messages: Sequence[Message] = (),
        context: Any = None,
    ) -> dict[str, Any]:
        """Calls the function. harness.js describes the result. Raises StoppedError."""
        given = {"output": output, "variables": dict(variables), "messages": messages, "retrieved": context}
        return self._ask({"body": body, **given})

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError):
                process.communicate()

    def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        line = json.dumps(request).encode() + b"\n"
        with self._lock:
            if self._process is None:
                self._process = _start()
            stdin, stdout = self._process.stdin, self._process.stdout
            assert stdin and stdout
            reply = b""
            try:
                with suppress(OSError):
                    stdin.write(line)
                    stdin.flush()
                    reply = stdout.readline()
            finally:
                # Also after an interrupt, or the next request would be given this one's reply.
                if not reply:
                    self.close()
        if not reply:
            raise StoppedError("the JavaScript took too long, and its process was ended")
        result: dict[str, Any] = json.loads(reply)
        return result


def _start() -> subprocess.Popen[bytes]:
    # The child has no environment to find packages by, so it is told where the engine is installed.
    engine = find_spec("quickjs")
    assert engine and engine.origin, "the package quickjs-ng is not installed"
    command = [sys.executable, "-I", "-S", str(_WORKER), str(Path(engine.origin).parents[1])]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env={})
    assert process.stdout
    if process.stdout.readline().strip() != b"ready":
        process.communicate()
        raise RuntimeError(f"the JavaScript engine did not start; run this to see why: {' '.join(command)}")
    return process


ENGINE = Engine()
atexit.register(ENGINE.close)
