"""The `python` check: a function of the user's own."""

from prompttest.checks.check import Context, Kind, Subject, Test
from prompttest.models.calls import CodeError
from prompttest.nodes import Node, as_text, clip, well_formed


def _read(node: Node, context: Context) -> Test:
    function, source = context.function(as_text(node, "the function"))

    def failure(subject: Subject) -> str | None:
        assert subject.call_code
        value, _ = subject.call_code(function, subject.answer.text, dict(subject.variables))
        if isinstance(value, bool):
            return None if value else f"{function} returned False"
        if isinstance(value, list) and [type(part) for part in value] == [bool, str]:
            return None if value[0] else clip(well_formed(value[1]), 300) or f"{function} returned False"
        # A forgotten `return` must not pass, and must not look like a regression either.
        raise CodeError(f"{function} must return True, False, or a pair of one of them and a reason")

    return Test(failure, functions=(function,), files=(source,))


KINDS = {
    "python": Kind(
        _read,
        {"type": "string", "description": "`file.py:name`, called with the answer and the case's variables."},
    )
}
