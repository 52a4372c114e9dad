"""Reads what a test runner reports: JUnit XML, or a line of JSON for each test. Pure.

A line has `id` and `passed`, and may have `skipped`, `score`, `reason`, `input` and `output`. Our own plugins
write such lines too, and add `file`, `scores` by name, `is_xfail`,
and `is_file` for a file that cannot be loaded.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree import ElementTree

from prompttest.core.nodes import show
from prompttest.core.text import clip, well_formed

MAX_REASON_CHARACTERS = 1_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# The last four are Maven's, for a test that was retried.
_JUNIT_FAILURES = ("failure", "error", "flakyFailure", "flakyError", "rerunFailure", "rerunError")


@dataclass(frozen=True)
class Reported:
    """What one pass through the command says of one test."""

    id: str
    # None where it was skipped.
    passed: bool | None
    reason: str = ""
    input: str = ""
    output: str = ""
    # Each from 0 to 1, by name.
    scores: dict[str, float] = field(default_factory=dict)
    # The full path of the test's file, where the runner says.
    file: str = ""
    # It stands for a file that cannot be loaded, and not for a test.
    is_file: bool = False
    # It is marked as expected to fail.
    is_xfail: bool = False


def read_results(content: bytes) -> dict[str, Reported]:
    """A test that is reported several times passes only if it always does. Raises ValueError."""
    text = content.decode("utf-8-sig", errors="replace")
    tests: dict[str, Reported] = {}
    for test in _from_junit(text) if text.lstrip().startswith("<") else _from_lines(text):
        earlier = tests.get(test.id)
        if earlier is None or earlier.passed is None:
            tests[test.id] = test
        elif earlier.passed and test.passed is False:
            tests[test.id] = replace(earlier, passed=False, reason=test.reason)
    return tests


def _from_lines(text: str) -> Iterator[Reported]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _read_line(json.loads(line))
            except (ValueError, RecursionError) as error:
                raise ValueError(f"line {number}: {error}") from None


def _read_line(fields: Any) -> Reported:
    if not isinstance(fields, dict) or not isinstance(fields.get("id"), str | int):
        raise ValueError('it needs an "id", as in {"id": "late-order", "passed": true}')
    passed = None if fields.get("skipped") else fields.get("passed", "")
    if not fields.get("skipped") and not isinstance(passed, bool):
        raise ValueError('"passed" must be true or false')
    scores = {"score": fields.get("score"), **fields.get("scores", {})}
    return Reported(
        _one_line(fields["id"]),
        passed,
        _reason(fields.get("reason")),
        _text(fields.get("input")),
        _text(fields.get("output")),
        {name: _score(value) for name, value in scores.items() if value is not None},
        _text(fields.get("file")),
        bool(fields.get("is_file")),
        bool(fields.get("is_xfail")),
    )


def _score(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"a score must be a number from 0 to 1, and {clip(show(value), 40)} is not")
    return float(value)


def _from_junit(text: str) -> list[Reported]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    return _without_parents([_read_test_case(element) for element in root.iter("testcase")])


def _read_test_case(element: ElementTree.Element) -> Reported:
    test_id = _one_line("::".join(filter(None, (element.get("classname"), element.get("name")))))
    score = element.find("properties/property[@name='score']")
    scores = {} if score is None else {"score": _score(float(score.get("value", "")))}
    for failure in element:
        if failure.tag in _JUNIT_FAILURES:
            reason = max(failure.get("message", ""), failure.text or "", key=len)
            return Reported(test_id, False, _reason(reason), scores=scores)
    return Reported(test_id, None if element.find("skipped") is not None else True, scores=scores)


def _without_parents(tests: list[Reported]) -> list[Reported]:
    """Go reports a test beside its subtests, which would count each failure twice."""
    ids = {test.id for test in tests}
    parents = {test.id.rpartition("/")[0] for test in tests} & ids
    explained = {test.id.rpartition("/")[0] for test in tests if test.passed is False}
    # A parent that fails on its own account takes its subtests with it.
    failed = {test.id: test for test in tests if test.id in parents - explained and test.passed is False}
    kept = []
    for test in tests:
        causes = [parent for parent_id, parent in failed.items() if test.id.startswith(f"{parent_id}/")]
        if test.id not in parents:
            kept.append(replace(causes[0], id=test.id) if causes else test)
    return kept


def _text(value: Any) -> str:
    return "" if value is None else well_formed(show(value))


def _one_line(value: Any) -> str:
    return re.sub(r"[\r\n]+", " ", _text(value))


def _reason(value: Any) -> str:
    return clip(_COLOUR.sub("", _text(value)).strip(), MAX_REASON_CHARACTERS)
