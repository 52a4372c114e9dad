"""Runs JavaScript in a child process, which starts on first need and ends with this one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prompttest.checks.check import Variables
from prompttest.core.child import Child, ChildEndedError
from prompttest.core.messages import Message
from prompttest.models.calls import CodeError


class StoppedError(CodeError):
    """The code ran out of time or memory."""


class Engine:
    """One process serves all threads in turn, since a run takes far less time than an answer does."""

    def __init__(self) -> None:
        self.child = Child(Path(__file__).with_name("worker.py"))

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

    def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            result: dict[str, Any] = self.child.ask(request)
        except ChildEndedError:
            raise StoppedError("the JavaScript took too long, and its process was ended") from None
        return result


ENGINE = Engine()
