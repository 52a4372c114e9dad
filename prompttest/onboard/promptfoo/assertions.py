"""promptfoo's assertions become checks that pass and fail on the same answers, or notes."""

import csv
import json
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations
from typing import Any

from prompttest.core import placeholders
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_count,
    as_fields,
    as_list,
    as_number,
    as_text,
    is_blank,
    require,
    show,
    typed,
)
from prompttest.onboard.checks import grouped, judge_check, negated, text_check
from prompttest.onboard.new_suite import Untranslatable, Written
from prompttest.onboard.promptfoo.javascript import translate_javascript
from prompttest.onboard.promptfoo.js_regex import regex_check
from prompttest.onboard.promptfoo.source import Source, has_logic, render
from prompttest.suite import documents
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.formats.prompt_file import word

_JUDGED = (
    *(
        "factuality",
        "model-graded-factuality",
        "model-graded-closedqa",
        "g-eval",
        "answer-relevance",
        "similar",
    ),
    *("context-faithfulness", "context-recall", "context-relevance", "conversation-relevance", "moderation"),
    *("classifier", "select-best", "is-refusal", "pi", "guardrails", "search-rubric"),
)
_REMEDIES = {
    **dict.fromkeys(_JUDGED, "write its aim as a judge criterion"),
    "contains-json": "json_schema: {type: object} comes close: it takes JSON that is bare or in a code fence",
    "cost": "the report gives the cost of a whole run",
    "python": "a python check is called as f(answer, variables), and returns True or False",
    **dict.fromkeys(
        ("is-valid-openai-tools-call", "is-valid-openai-function-call", "tool-call-f1"), "use calls_tool"
    ),
    "is-valid-function-call": "use calls_tool",
    **dict.fromkeys(
        (
            *(
                "levenshtein",
                "rouge-n",
                "bleu",
                "gleu",
                "meteor",
                "perplexity",
                "perplexity-score",
                "webhook",
                "ruby",
            ),
            *(
                "is-xml",
                "is-sql",
                "is-html",
                "contains-xml",
                "contains-sql",
                "contains-html",
                "finish-reason",
            ),
        ),
        "write it as a python check",
    ),
}
_TEXT_TYPES = re.compile(r"(i)?contains(?:-(any|all))?")
TYPES = {
    *_REMEDIES,
    *(f"{case}contains{which}" for case in ("", "i") for which in ("", "-any", "-all")),
    *("equals", "starts-with", "regex", "is-json", "word-count", "latency", "llm-rubric", "javascript"),
}
_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "transform", "assert")
_OTHER_KEYS = ("config", "rubricPrompt", "contextTransform")
MAX_WEIGHED = 6


@lru_cache(maxsize=1024)
def _require_valid(spelling: str) -> None:
    """Raises InputError where a suite would refuse the check. It names no file, so none is read."""
    node = documents.parse_json(spelling, "", 0)
    CheckReader(Fields("", 0), None, "").read(node)  # type: ignore[arg-type]


class Assertions:
    """Reads them for one case."""

    def __init__(
        self, source: Source, variables: Mapping[str, Any], is_transformed: bool, is_parsed: bool
    ) -> None:
        self._source, self._notes, self._variables = source, source.notes, variables
        self._is_transformed, self._is_parsed = is_transformed, is_parsed
        self._depth = 0
        self.grader: Node | None = None

    def read(self, nodes: list[Node], threshold: Node | None) -> list[tuple[str | None, Written]]:
        carried: list[tuple[str | None, Written]] = []
        weights: list[float] = []
        counted = len(nodes)
        for node in nodes:
            with self._notes.or_leave_out(node, "the assertion"):
                fields = as_fields(self._source.load(node), "an assertion")
                weight = as_number(fields["weight"], "weight") if "weight" in fields else 1
                if not weight:
                    counted -= 1
                    raise Untranslatable("with a weight of 0 it always passes", "add it if it should count")
                with self._notes.or_leave_out(node, word(fields.get("type")) or "the assertion"):
                    check = self._check(fields)
                    _require_valid(json.dumps(check))
                    carried.append((word(fields.get("metric")), check))
                    weights.append(weight)
        if is_blank(threshold) or threshold is None or not carried:
            return carried
        return self._by_score(carried, weights if len(weights) == counted else None, threshold)

    def _by_score(
        self, carried: list[tuple[str | None, Written]], weights: list[float] | None, node: Node
    ) -> list[tuple[str | None, Written]]:
        """Under a threshold only the weighted share of passes counts, so list the sets that reach it."""
        threshold = as_number(node, "threshold")
        if weights and 1 >= threshold > (sum(weights) - min(weights)) / sum(weights):
            return carried
        if not weights or len(weights) > MAX_WEIGHED or not 0 < threshold <= 1:
            self._notes.add(
                node, "the threshold is left out, so every check must pass", "group them with any_of"
            )
            return carried
        enough: list[set[int]] = []
        for size in range(1, len(weights) + 1):
            for chosen in map(set, combinations(range(len(weights)), size)):
                reaches = sum(weights[index] for index in chosen) / sum(weights) >= threshold
                if reaches and not any(smaller <= chosen for smaller in enough):
                    enough.append(chosen)
        sets = [grouped("all_of", [carried[index][1] for index in sorted(chosen)]) for chosen in enough]
        return [(None, grouped("any_of", sets))]

    def _check(self, fields: Fields) -> Written:
        self._source.note_unread(fields, "the assertion", _KEYS, _OTHER_KEYS)
        written = as_text(require(fields, "type", "the assertion", "contains"), "the type")
        kind, is_negated = written.removeprefix("not-"), written.startswith("not-")
        if kind not in (*TYPES, "assert-set") or kind in _REMEDIES:
            raise Untranslatable("no check means the same", _REMEDIES.get(kind, "see the list of checks"))
        if kind != "latency" and (self._is_transformed or "transform" in fields):
            raise Untranslatable(
                "it tests what a transform makes of the answer", "use json_value or a python check"
            )
        if kind == "javascript":
            return self._javascript(fields, is_negated)
        check = self._positive(kind, fields)
        return negated(check) if is_negated else check

    def _value(self, fields: Fields) -> Node:
        return self._source.load(require(fields, "value", "it", "some text"))

    def _text(self, node: Node) -> tuple[str, str | None]:
        """The text for this case, and the template if our placeholders give the same."""
        template = as_text(self._source.load(node), "its value")
        if isinstance(number := typed(template), float):
            # JavaScript prints the number, not its spelling.
            return show(int(number) if number.is_integer() else number), None
        text, names = render(template, self._variables), placeholders.names_in(template)
        is_same = not has_logic(template) and all(isinstance(self._variables.get(n), str) for n in names)
        return text, str(template) if is_same and placeholders.fill(
            template, self._variables
        ) == text else None

    def _text_check(self, kind: str, node: Node, ignore_case: bool = False) -> Written:
        text, template = self._text(node)
        return text_check(kind, text, ignore_case, template)

    def _positive(self, kind: str, fields: Fields) -> Written:
        if kind == "assert-set":
            return self._set(fields)
        if kind == "latency":
            milliseconds = as_number(require(fields, "threshold", "it", "5000"), "threshold")
            return {"max_latency_seconds": typed(Text(f"{milliseconds / 1000:.12g}", plain=True))}
        if kind == "is-json":
            return "valid_json" if is_blank(fields.get("value")) else self._schema(self._value(fields))
        value = self._value(fields)
        if match := _TEXT_TYPES.fullmatch(kind):
            items = as_list(value) if match[2] else [value]
            if match[2] and isinstance(value, Text):
                cells = next(csv.reader([self._text(value)[0].replace("\n", " ")], skipinitialspace=True), [])
                return grouped(
                    f"{match[2]}_of", [text_check("contains", c.strip(), bool(match[1])) for c in cells]
                )
            return grouped(
                f"{match[2] or 'all'}_of", [self._text_check("contains", i, bool(match[1])) for i in items]
            )
        if kind == "equals" and not isinstance(value, Text):
            return {"all_of": ["valid_json", {"json_value": {"path": "@", "equals": self._rendered(value)}}]}
        if kind in ("equals", "starts-with"):
            return self._text_check("equals_exactly" if kind == "equals" else "starts_with", value)
        if kind == "regex":
            return regex_check(self._text(value)[0], "")
        if kind == "word-count":
            bounds = as_fields(value, "its value", ("min", "max")) if isinstance(value, Fields) else None
            pairs = bounds.items() if bounds is not None else (("min", value), ("max", value))
            return grouped("all_of", [{f"{side}_words": as_count(node, side)} for side, node in pairs])
        if "threshold" in fields:
            self._notes.add(
                fields["threshold"],
                "the threshold is left out: a judge gives no score",
                "put the bar in words",
            )
        self.grader = self.grader or fields.get("provider")
        return judge_check(*self._text(value))

    def _rendered(self, node: Items | Fields) -> Any:
        """promptfoo fills in the texts of a list, but not those of a mapping."""
        value = typed(node)
        if isinstance(value, list):
            return [render(item, self._variables) if isinstance(item, str) else item for item in value]
        return value

    def _set(self, fields: Fields) -> Written:
        if self._depth:
            raise Untranslatable("it lies inside another set", "flatten them")
        self._depth += 1
        try:
            checks = self.read(self._source.entries(fields, "assert"), fields.get("threshold"))
        finally:
            self._depth -= 1
        return grouped("all_of", [check for _, check in checks])

    def _schema(self, node: Node) -> Written:
        if isinstance(node, Text):
            node = documents.parse_yaml(self._text(node)[0], node.path, node.line)
        schema = typed(as_fields(node, "its schema"))
        spelling = json.dumps(schema)
        if re.search(r'"items": \[|"dependencies": \{', spelling):
            # The draft that promptfoo assumes. In ours these mean something else.
            schema = {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
        # json_schema alone would also look inside a code fence.
        return {"all_of": ["valid_json", {"json_schema": schema}]}

    def _javascript(self, fields: Fields, is_negated: bool) -> Written:
        code = self._text(require(fields, "value", "it", "output.length > 0"))[0]
        check, caveats = translate_javascript(code, self._variables, self._is_parsed, is_negated)
        for caveat in caveats:
            self._notes.add(fields, caveat, "see whether that matters for your answers")
        return check
