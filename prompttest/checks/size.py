"""Checks on how long an answer is, and how long it took."""

from collections.abc import Callable

from prompttest.checks.check import Context, Kind, Subject, Test
from prompttest.checks.text import comparable
from prompttest.nodes import Node, as_count, as_number


def _bound(side: str, unit: str, measure: Callable[[str], int]) -> Kind:
    def read(node: Node, context: Context) -> Test:
        bound = as_count(node, f"the number of {unit}")

        def failure(subject: Subject) -> str | None:
            size = measure(subject.answer.text)
            within = size <= bound if side == "most" else size >= bound
            return None if within else f"has {size} {unit}; at {side} {bound} are wanted"

        return Test(failure)

    return Kind(read, {"type": "integer", "minimum": 0, "description": f"At {side} this many {unit}."})


def _read_latency(node: Node, context: Context) -> Test:
    limit = as_number(node, "max_latency_seconds")

    def failure(subject: Subject) -> str | None:
        seconds = subject.answer.seconds
        return None if seconds <= limit else f"took {seconds:g} s; at most {limit:g} s are allowed"

    return Test(failure, latency_limit_seconds=limit)


def _words(text: str) -> int:
    return len(text.split())


def _characters(text: str) -> int:
    return len(comparable(text, ignore_case=False))


KINDS = {
    "max_words": _bound("most", "words", _words),
    "min_words": _bound("least", "words", _words),
    "max_length": _bound("most", "characters", _characters),
    "min_length": _bound("least", "characters", _characters),
    "max_latency_seconds": Kind(
        _read_latency, {"type": "number", "minimum": 0, "description": "The call took at most this long."}
    ),
}
