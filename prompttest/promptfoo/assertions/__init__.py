"""promptfoo's assertions become checks that pass and fail on the same answers, or notes."""

from collections.abc import Callable
from itertools import combinations

from prompttest.core.nodes import Fields, Node, Text, as_fields, as_number, as_text, is_blank, require, typed
from prompttest.onboard.checks import grouped
from prompttest.onboard.new_suite import NamedCheck, Untranslatable, Written
from prompttest.promptfoo.assertions import code, judged, structure, text
from prompttest.promptfoo.assertions.assertion import Assertion, Scope
from prompttest.promptfoo.transforms import TOOL_CALLS, tidied
from prompttest.prompts.formats.prompt_file import word

# Under a threshold, every set of assertions that reaches it is written out.
MAX_WEIGHED = 6
COST_BUDGET = "+20%"
_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "transform", "assert", "config")
_UNSUPPORTED = ("rubricPrompt", "contextTransform")
_SCORING = {"judge", "javascript", "python"}
_NEED_A_MODEL = "context-relevance conversation-relevance moderation classifier select-best pi guardrails"
_NEED_CODE = """levenshtein rouge-n bleu gleu meteor perplexity perplexity-score webhook ruby finish-reason
    is-xml is-sql is-html contains-xml contains-sql contains-html"""
_REMEDIES = {
    **dict.fromkeys([*_NEED_A_MODEL.split(), "search-rubric"], "write its aim as a judge criterion"),
    **dict.fromkeys(_NEED_CODE.split(), "write it as a python check"),
    "cost": "the report gives the cost of a run, and budget limits its rise",
}


def _latency(assertion: Assertion) -> Written:
    milliseconds = as_number(require(assertion.fields, "threshold", "it", "5000"), "threshold")
    return assertion.signed({"max_latency_seconds": typed(Text(f"{milliseconds / 1000:.12g}", plain=True))})


_READERS: dict[str, Callable[[Assertion], Written]] = {
    **text.READERS,
    **structure.READERS,
    **judged.READERS,
    **code.READERS,
    "latency": _latency,
}
TYPES = {*_READERS, *_REMEDIES}


class AssertionReader:
    """Reads the assertions of one test."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._source, self._notes = scope, scope.source, scope.source.notes
        self._is_in_set = False
        # The first grader that an assertion names.
        self.grader: Node | None = None
        self.limits_cost = False

    def read(self, nodes: list[Node], threshold: Node | None) -> list[NamedCheck]:
        checks: list[NamedCheck] = []
        weights: list[float] = []
        counted = len(nodes)
        for node in nodes:
            with self._notes.or_leave_out(node, "the assertion"):
                fields = as_fields(self._source.load(node), "an assertion")
                weight = as_number(fields["weight"], "weight") if "weight" in fields else 1
                if not weight:
                    counted -= 1
                    raise Untranslatable("with a weight of 0 it always passes", "add it if it should count")
                if fields.get("type") == "cost" and self._can_have_budget(threshold):
                    self._limit_cost(fields)
                    continue
                with self._notes.or_leave_out(node, word(fields.get("type")) or "the assertion"):
                    checks.append((word(fields.get("metric")), self._check(fields)))
                    weights.append(weight)
        if threshold is None or is_blank(threshold) or not checks:
            return checks
        if len(weights) < counted:
            return self._without_threshold(checks, threshold)
        return self._by_score(checks, weights, threshold)

    def _can_have_budget(self, threshold: Node | None) -> bool:
        """Whether a cost must hold whatever the other assertions give, and the gate will know it."""
        return is_blank(threshold) and not self._is_in_set and not self._scope.provider.is_application

    def _limit_cost(self, fields: Fields) -> None:
        self.limits_cost = True
        message = f"cost is now a budget of {COST_BUDGET} over the baseline; no call has a limit in dollars"
        self._notes.add(fields, message, "set the rise that you allow under budget")

    def _with_tool_calls(self, fields: Fields, kind: str, transforms: tuple[str, ...]) -> tuple[str, ...]:
        """Adds the step that puts the model's tool calls where promptfoo had them: in the answer."""
        provider = self._scope.provider
        if not provider.tool_names or kind in structure.TOOL_READERS or kind == "latency":
            return transforms
        if kind in judged.READERS and not transforms:
            return transforms
        has_schema = kind.endswith("-json") and "value" in fields
        is_about_data = has_schema or (kind == "equals" and not isinstance(fields.get("value"), Text))
        can_follow = not is_about_data and kind != "word-count"
        if provider.returns_openai_calls and (transforms or can_follow):
            return (TOOL_CALLS, *transforms)
        message = f"{kind} now sees only the answer's text; promptfoo put the tool calls there too"
        self._notes.add(fields, message, "test a call with calls_tool")
        return transforms

    def _check(self, fields: Fields) -> Written:
        self._source.note_unread(fields, "the assertion", (*_KEYS, "description"), _UNSUPPORTED)
        written = as_text(require(fields, "type", "the assertion", "contains"), "the type")
        kind = written.removeprefix("not-")
        if written == "assert-set":
            return self._set(fields)
        if kind not in _READERS:
            raise Untranslatable("no check means the same", _REMEDIES.get(kind, "see the list of checks"))
        transforms = self._scope.transforms
        if "transform" in fields:
            transforms += (as_text(fields["transform"], "transform"),)
        if kind == "latency":
            transforms = ()
        transforms = self._with_tool_calls(fields, kind, transforms)
        assertion = Assertion(self._scope, fields, kind, kind != written, tuple(map(tidied, transforms)))
        check = _READERS[kind](assertion)
        if not self._scope.adapters.has(check):
            self._source.require_valid(check, self._scope.variables)
        if kind in judged.READERS:
            self.grader = self.grader or fields.get("provider")
        return check

    def _set(self, fields: Fields) -> Written:
        if self._is_in_set:
            raise Untranslatable("it lies inside another set", "flatten them")
        self._is_in_set = True
        try:
            checks = self.read(self._source.entries(fields, "assert"), fields.get("threshold"))
        finally:
            self._is_in_set = False
        return grouped("all_of", [check for _, check in checks])

    def _by_score(self, checks: list[NamedCheck], weights: list[float], node: Node) -> list[NamedCheck]:
        """Lists the sets of checks that reach a threshold, under which only the weighted share counts."""
        threshold, total = as_number(node, "threshold"), sum(weights)
        if any(isinstance(check, dict) and check.keys() & _SCORING for _, check in checks):
            message = "under the threshold a check counts as 0 or 1, where promptfoo took its score"
            self._notes.add(node, message, "see whether that matters for your answers")
        if 1 >= threshold > (total - min(weights)) / total:
            return checks
        if len(weights) > MAX_WEIGHED or not 0 < threshold <= 1:
            return self._without_threshold(checks, node)
        enough: list[set[int]] = []
        for size in range(1, len(weights) + 1):
            for chosen in map(set, combinations(range(len(weights)), size)):
                reaches = sum(weights[index] for index in chosen) / total >= threshold
                if reaches and not any(smaller <= chosen for smaller in enough):
                    enough.append(chosen)
        sets = [grouped("all_of", [checks[index][1] for index in sorted(chosen)]) for chosen in enough]
        return [(None, grouped("any_of", sets))]

    def _without_threshold(self, checks: list[NamedCheck], node: Node) -> list[NamedCheck]:
        self._notes.leave_out(node, "the threshold", "every check must pass", "group them with any_of")
        return checks
