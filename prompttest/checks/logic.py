"""Checks made of other checks."""

from collections.abc import Callable

from prompttest.checks.check import Check, Context, Kind, Subject, Test
from prompttest.nodes import Node, as_list, error_at

_CHECK = {"$ref": "#/$defs/check"}


def _combined(parts: list[Check], failure: Callable[[Subject], str | None]) -> Test:
    tests = [part.test for part in parts]
    return Test(
        failure,
        variables=frozenset().union(*(test.variables for test in tests)),
        criteria=tuple(dict.fromkeys(criterion for test in tests for criterion in test.criteria)),
        functions=tuple(dict.fromkeys(function for test in tests for function in test.functions)),
        latency_limit_seconds=min(filter(None, (test.latency_limit_seconds for test in tests)), default=None),
        # A part may be a name, whose meaning stands elsewhere.
        files=tuple(part.id for part in parts),
    )


def _group(needs: Callable[[list[bool]], bool], description: str) -> Kind:
    def read(node: Node, context: Context) -> Test:
        parts = [context.nested(item) for item in as_list(node)]
        if not parts:
            raise error_at(node, "the list of checks is empty", "list at least one check")

        def failure(subject: Subject) -> str | None:
            reasons = [part.test.failure(subject) for part in parts]
            return None if needs([reason is None for reason in reasons]) else "; ".join(filter(None, reasons))

        return _combined(parts, failure)

    return Kind(read, {"type": "array", "items": _CHECK, "minItems": 1, "description": description})


def _read_not(node: Node, context: Context) -> Test:
    part = context.nested(node)
    return _combined([part], lambda s: f"passes {part.name}" if part.test.failure(s) is None else None)


KINDS = {
    "any_of": _group(any, "At least one of these checks passes."),
    "all_of": _group(all, "All of these checks pass."),
    "not": Kind(_read_not, {**_CHECK, "description": "This check fails."}),
}
