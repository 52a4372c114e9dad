"""The JSON result, in every version. docs/reports.md describes it."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from prompttest.core.errors import input_error
from prompttest.core.serialize import fields_of, from_json
from prompttest.gate.findings import Finding
from prompttest.gate.result import CaseSide, Result, SuiteResult
from prompttest.gate.runs import Run

SCHEMA = 2
_RUN_FIELDS = (
    *("passed", "text", "failures", "judgements", "tool_calls", "messages", "label", "expected_label"),
    *("defect", "empty", "error", "permanent", "check_crashed", "context", "scores", "score_reasons"),
    *("served_model", "seconds", "input_tokens", "output_tokens", "cost_usd", "cached"),
)
# Shorter messages stay as they are, for whoever reads the JSON.
MIN_SHARED_CHARACTERS = 4_000
_AFTER_SENTENCE = re.compile(r"(?<=[\n。])|(?<=[.!?] )")
Slice = list[int]


def write_result(result: Result, describe: Callable[[Finding], str]) -> Iterator[str]:
    """Gives the JSON in pieces, as a large one would double the memory. `describe` words each finding."""
    shared = SharedText()

    def stored_form(value: Any) -> dict[str, Any]:
        fields = fields_of(value)
        if isinstance(value, Run):
            # Every run of a case gets the same tool results, which may be long.
            fields["messages"] = [shared.pack(message) for message in fields["messages"]]
            return {name: fields[name] for name in _RUN_FIELDS}
        if isinstance(value, Finding):
            return {"kind": value.kind, "message": describe(value), **fields}
        if isinstance(value, CaseSide):
            return {**fields, "messages": [shared.pack(message) for message in value.messages]}
        return fields

    # The shared text comes last, because writing the cases is what fills it.
    document = {"schema": SCHEMA, **fields_of(result), "shared_text": shared.sentences}
    encoder = json.JSONEncoder(default=stored_form, ensure_ascii=False, separators=(",", ":"))
    yield from _pieces(document, encoder.encode)
    yield "\n"


def _pieces(value: Any, encode: Callable[[Any], str]) -> Iterator[str]:
    """Goes down to each case, and encodes that at once. The encoder's own `iterencode` is much slower."""
    if isinstance(value, SuiteResult):
        value = fields_of(value)
    if isinstance(value, dict):
        yield "{"
        for number, (key, item) in enumerate(value.items()):
            yield f"{',' if number else ''}{encode(str(key))}:"
            yield from _pieces(item, encode)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for number, item in enumerate(value):
            yield "," if number else ""
            yield from _pieces(item, encode)
        yield "]"
    else:
        yield encode(value)


def read_result(path: Path) -> Result:
    """Raises InputError."""
    try:
        document = json.loads(path.read_bytes())
        schema = document["schema"]
        if schema not in (1, SCHEMA):
            message = f"the result has schema {schema}, and this release reads up to {SCHEMA}"
            raise input_error(message, "upgrade prompttest", str(path))
        if schema == 1:
            _migrate_from_1(document)
        for side in _sides(document):
            for holder in (side, *side["answers"]):
                messages = holder.get("messages", [])
                holder["messages"] = [unpack(message, document["shared_text"]) for message in messages]
        return from_json(Result, json.dumps(document))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise input_error(
            "this is not a saved result", "make one with prompttest run --json", str(path)
        ) from None


def _sides(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for suite in document["suites"]:
        for case in (*suite["cases"], *suite["former_critical"]):
            for holder in filter(None, (case, case.get("follow_up"))):
                yield from filter(None, (holder["baseline"], holder["candidate"]))


def _migrate_from_1(document: dict[str, Any]) -> None:
    """Schema 1 held findings as sentences alone, and left it to each report to say which cases were red."""
    document["shared_text"] = []
    for holder in (document, *document["suites"]):
        for finding in holder["findings"]:
            finding["detail"] = finding["message"]
    for suite in document["suites"]:
        for check in suite["checks"]:
            check["baseline_answers"] = check["answers"]
        for case in (*suite["cases"], *suite["former_critical"]):
            case["verdict"] = _case_verdict_in_1(case, suite)


def _case_verdict_in_1(case: dict[str, Any], suite: dict[str, Any]) -> str:
    kinds = {finding["kind"] for finding in suite["findings"]}
    passed, runs = case["candidate"]["passed"], case["candidate"]["runs"]
    if case["critical"] and passed < runs:
        return "blocked"
    if case["outcome"] == "regressed" and "regressed" in kinds:
        return "needs_acceptance"
    if case["outcome"] == "new" and "new_failure" in kinds and passed < suite["rule"]["required"]:
        return "needs_acceptance"
    return "undecided" if case["outcome"] == "undecided" else "pass"


class SharedText:
    """Stores a long prompt once, although every case sends it, each with its own values filled in.

    A long message's `content` is stored as `parts`. Each part is `[start, end]`: that slice of the
    result's `shared_text`, a list of sentences and lines.
    """

    def __init__(self) -> None:
        self.sentences: list[str] = []
        self._first_place: dict[str, int] = {}
        self._known: dict[str, list[Slice]] = {}

    def pack(self, message: dict[str, Any]) -> dict[str, Any]:
        content = message["content"]
        if len(content) < MIN_SHARED_CHARACTERS:
            return message
        if content not in self._known:
            self._known[content] = self._parts(_AFTER_SENTENCE.split(content))
        rest = {key: value for key, value in message.items() if key != "content"}
        return {**rest, "parts": self._known[content]}

    def _parts(self, sentences: list[str]) -> list[Slice]:
        parts: list[Slice] = []
        for is_known, run in groupby(
            [(each in self._first_place, each) for each in sentences], key=itemgetter(0)
        ):
            texts = [sentence for _, sentence in run]
            if is_known:
                parts += self._find(texts)
            else:
                parts.append(self._add(texts))
        return parts

    def _find(self, sentences: list[str]) -> list[Slice]:
        parts: list[Slice] = []
        for sentence in sentences:
            if parts and self.sentences[parts[-1][1] : parts[-1][1] + 1] == [sentence]:
                parts[-1][1] += 1
            else:
                start = self._first_place[sentence]
                parts.append([start, start + 1])
        return parts

    def _add(self, sentences: list[str]) -> Slice:
        start = len(self.sentences)
        self.sentences += sentences
        for place, sentence in enumerate(sentences, start):
            self._first_place.setdefault(sentence, place)
        return [start, len(self.sentences)]


def unpack(message: dict[str, Any], sentences: list[str]) -> dict[str, Any]:
    if "parts" not in message:
        return message
    pieces = ("".join(sentences[start:end]) for start, end in message["parts"])
    return {**{key: value for key, value in message.items() if key != "parts"}, "content": "".join(pieces)}
