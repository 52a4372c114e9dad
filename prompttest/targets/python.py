"""The user's application as a Python function."""

from collections.abc import Mapping
from typing import Any

from prompttest.core.answer import Answer
from prompttest.core.nodes import show
from prompttest.models.calls import CodeError, Side
from prompttest.models.concurrency import Capacity
from prompttest.models.faults import Fault, FaultKind
from prompttest.models.providers import application
from prompttest.models.transport import Transport, cleaned
from prompttest.models.types import Model, Request
from prompttest.models.user_code import MAX_PROCESSES, CodeHungError, UserCode
from prompttest.targets.target import Target


class PythonTarget(Target):
    def connect(self, model: Model, side: Side) -> Transport:
        code = self.resources.code[side]
        code.require_permission(model.name)
        return _FunctionTransport(code, side)


class _FunctionTransport:
    address = "python"
    capacity = Capacity(max_concurrency=MAX_PROCESSES)

    def __init__(self, code: UserCode, side: Side) -> None:
        self.server = f"python {side}"
        self._code = code

    def uses_prompt_cache(self, request: Request) -> bool:
        return False

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        _, argument = application.write(request)
        try:
            value, seconds = self._code.call(request.model.name, argument)
        except CodeHungError as error:
            raise Fault(FaultKind.HUNG, str(error)) from None
        except CodeError as error:
            raise Fault(
                FaultKind.NO_SUCH_MODEL if error.permanent else FaultKind.CRASHED, str(error)
            ) from None
        try:
            return cleaned(_read_value(value), seconds), {}
        except (LookupError, TypeError, AttributeError):
            raise Fault(
                FaultKind.REJECTED, "it must return text, or a mapping with text and tool_calls"
            ) from None


def _read_value(value: Any) -> Answer:
    if value is None:
        return Answer("")
    if isinstance(value, dict) and value and set(value) <= {"text", "tool_calls"}:
        return application.read(value)
    return application.read(show(value))
