"""The `calls_tool` check."""

from prompttest import placeholders
from prompttest.checks.check import Context, Kind, Subject, Test
from prompttest.checks.json_answer import describe, parse_strictly, same
from prompttest.nodes import Fields, Node, as_fields, as_text, require, typed


def _read(node: Node, context: Context) -> Test:
    arguments: dict[str, object] = {}
    if isinstance(node, Fields):
        fields = as_fields(node, "calls_tool", ("name", "arguments"))
        arguments = typed(as_fields(fields["arguments"], "arguments")) if "arguments" in fields else {}
        node = require(fields, "name", "calls_tool", "look_up_order")
    template = as_text(node, "the tool's name")

    def has_arguments(written: str) -> bool:
        try:
            given = parse_strictly(written or "{}")
        except ValueError:
            return False
        return isinstance(given, dict) and all(
            k in given and same(given[k], v, False) for k, v in arguments.items()
        )

    def failure(subject: Subject) -> str | None:
        name = placeholders.fill(template, subject.variables)
        calls = [call for call in subject.answer.tool_calls if call.name == name]
        if not calls:
            return f"does not call {name}"
        if any(has_arguments(call.arguments) for call in calls):
            return None
        return f"calls {name}, but not with {describe(arguments) if arguments else 'valid JSON'}"

    return Test(failure, placeholders.names_in(template))


KINDS = {
    "calls_tool": Kind(
        _read,
        {
            "type": ["string", "object"],
            "description": "The model calls this tool, with at least these arguments.",
            "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
            "required": ["name"],
            "additionalProperties": False,
        },
    )
}
