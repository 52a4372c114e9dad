"""Runs the user's Python functions in other processes, each version from its own copy of the files."""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from prompttest.errors import input_error
from prompttest.models.calls import CodeError
from prompttest.models.faults import Fault, Kind
from prompttest.models.pace import Capacity
from prompttest.models.providers import application
from prompttest.models.transport import cleaned
from prompttest.models.types import Answer, Request
from prompttest.nodes import show, well_formed

PROCESSES = 8
# Imports can be slow, however short the timeout for a call is.
LOADING_SECONDS = 60


class CodeHungError(CodeError):
    pass


class UserCode:
    def __init__(
        self, files: Callable[[], Path], checkout: Path, refusal: str | None, timeout_seconds: float
    ) -> None:
        """`files` gives this version's directory. `refusal` is the remedy where no code may run."""
        self._files, self._checkout, self._refusal = files, checkout, refusal
        self._timeout_seconds = timeout_seconds
        self._lock = threading.Lock()
        self._places = threading.Semaphore(PROCESSES)
        self._idle: list[Any] = []
        self._all: list[Any] = []
        self._closed = False

    def require_permission(self, function: str) -> None:
        if self._refusal:
            raise input_error(f"{function} is code, and code may not run here", self._refusal)

    def call(self, function: str, *arguments: Any) -> tuple[Any, float]:
        """Calls `path:name`. Gives its value and the seconds that it took, start-up aside."""
        self.require_permission(function)
        with self._places:
            process, pipe = self._take()
            try:
                pipe.send((function, json.dumps(arguments)))
                not_loaded = _receive(pipe, function, max(LOADING_SECONDS, self._timeout_seconds))
                outcome, value, seconds = not_loaded or _receive(pipe, function, self._timeout_seconds)
            except (EOFError, OSError, CodeHungError) as error:
                self._end(process)
                pipe.close()
                if isinstance(error, CodeHungError):
                    raise
                raise CodeError(f"{function} ended its process") from None
            self._idle.append((process, pipe))
        if outcome != "returned":
            raise CodeError(well_formed(f"{function} {outcome} {value}"), permanent=outcome != "raised")
        return value, seconds

    def _take(self) -> Any:
        import multiprocessing

        from prompttest.models import user_process

        with self._lock:
            # Python waits at its exit for a process that is started now, and that would be for ever.
            if self._closed:
                raise CodeError("the run was stopped")
            if self._idle:
                return self._idle.pop()
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=user_process.serve, args=(theirs, self._files(), self._checkout))
            process.start()
            theirs.close()
            self._all.append(process)
            return process, ours

    def _end(self, process: Any) -> None:
        with self._lock:
            if process in self._all:
                self._all.remove(process)
                process.kill()
                process.join(1)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in list(self._all):
            self._end(process)


def _receive(pipe: Any, function: str, seconds: float) -> Any:
    if not pipe.poll(seconds):
        raise CodeHungError(f"{function} did not return within {seconds:g} seconds")
    return pipe.recv()


class FunctionTransport:
    """A Python function in the place of a model."""

    address = "python"
    capacity = Capacity(most=PROCESSES)

    def __init__(self, code: UserCode, function: str) -> None:
        code.require_permission(function)
        self._code = code

    def caches(self, request: Request) -> bool:
        return False

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        try:
            value, seconds = self._code.call(request.model.name, application.write(request)[1])
        except CodeHungError as error:
            raise Fault(Kind.HUNG, str(error)) from None
        except CodeError as error:
            raise Fault(Kind.NO_SUCH_MODEL if error.permanent else Kind.CRASHED, str(error)) from None
        is_reply = isinstance(value, dict) and value and set(value) <= {"text", "tool_calls"}
        reply = value if is_reply else "" if value is None else show(value)
        try:
            return cleaned(application.read(reply), seconds), {}
        except (LookupError, TypeError, AttributeError):
            raise Fault(Kind.REJECTED, "it must return text, or a mapping with text and tool_calls") from None
