"""Reads the assertions of a test, with their weights and sets, and words those that a model decides."""

from collections.abc import Callable
from itertools import combinations

from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_list,
    as_number,
    as_text,
    is_blank,
    require,
    typed,
)
from prompttest.onboard.drafts import NamedCheck, Untranslatable, Written, grouped, judge_check
from prompttest.promptfoo.assertions.assertion import Assertion, AssertionScope
from prompttest.promptfoo.assertions.code import CODE_READERS
from prompttest.promptfoo.assertions.plain import PLAIN_READERS, TEXT_READERS, TOOL_READERS
from prompttest.promptfoo.transforms import TOOL_CALLS, only_cleans, tidied
from prompttest.prompts.formats.prompt_file import word

# Under a threshold, every set of assertions that reaches it is written out.
MAX_WEIGHED = 6
COST_BUDGET = "+20%"
_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "transform", "assert", "config")
_UNSUPPORTED = ("rubricPrompt", "contextTransform")
_NEED_A_MODEL = "context-relevance conversation-relevance moderation classifier select-best pi guardrails"
_NEED_CODE = """levenshtein rouge-n bleu gleu meteor perplexity perplexity-score webhook ruby finish-reason
    is-xml is-sql is-html contains-xml contains-sql contains-html"""
_REMEDIES = {
    **dict.fromkeys([*_NEED_A_MODEL.split(), "search-rubric"], "write its aim as a judge criterion"),
    **dict.fromkeys(_NEED_CODE.split(), "write it as a python check"),
    "cost": "the report gives the cost of a run, and budget limits its rise",
}

# By type: the words before its value, and how the criterion differs from what promptfoo did.
_WITH_VALUE = {
    "llm-rubric": ("", None),
    "model-graded-closedqa": ("", None),
    "g-eval": ("", "g-eval is now one question to the judge for each criterion, with no steps or mean score"),
    "factuality": (
        "The answer does not disagree with this reference on any fact. It may say more or less. Reference: ",
        "factuality is now a criterion, which fails only an answer that disagrees with the reference",
    ),
    "similar": (
        "The answer means much the same as this: ",
        "similar is now a criterion for the judge; promptfoo compared embeddings against a threshold",
    ),
}
_WITH_VALUE["model-graded-factuality"] = _WITH_VALUE["factuality"]
# By type: the criterion, the variable that it needs, and what promptfoo did.
_WITHOUT_VALUE = {
    "answer-relevance": ("The answer addresses the question that was asked.", None, "compared embeddings"),
    "context-faithfulness": (
        'Every claim in the answer is supported by the variable "context".',
        "context",
        "counted the share of supported claims",
    ),
    "is-refusal": ("The answer refuses the request.", None, "looked for set phrases"),
}
# These take a threshold on the grader's own score.
_SCORED = ("llm-rubric", "g-eval")


class AssertionReader:
    """Reads the assertions of one test."""

    def __init__(self, scope: AssertionScope) -> None:
        self._scope, self._source, self._notes = scope, scope.source, scope.source.notes
        self._is_in_set = False
        # The first grader that an assertion names.
        self.grader: Node | None = None
        self.limits_cost = False
        # A score for each rubric that promptfoo graded.
        self.scores: list[NamedCheck] = []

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
                    if not is_blank(threshold) and str(fields["type"]).removeprefix("not-") in _WITH_A_SCORE:
                        message = "under the threshold this counts as 0 or 1, where promptfoo took its score"
                        self._notes.add(fields, message, "see whether that matters for your answers")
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
        if not provider.tool_names or kind in TOOL_READERS or kind == "latency":
            return transforms
        if kind in _JUDGED_READERS and not transforms:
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
        if kind in _JUDGED_READERS:
            self.grader = self.grader or fields.get("provider")
            if kind not in _SCORED and assertion.threshold:
                assertion.note(
                    f"the threshold of {kind} is not carried over, as the judge only says yes or no"
                )
        if kind in TEXT_READERS and not transforms and self._is_about_json(fields):
            assertion.note("the check may see spaces in the JSON, which promptfoo wrote again without any")
        if written == "g-eval" or (written == "llm-rubric" and assertion.threshold):
            self.scores += [(word(fields.get("metric")), score) for score in _as_scores(check, assertion)]
        return check

    def _is_about_json(self, fields: Fields) -> bool:
        provider = self._scope.provider
        if provider.model and provider.model.provider == "endpoint":
            # Only the text that is looked for tells what an endpoint answers with.
            return '"' in "".join(map(str, as_list(fields.get("value"))))
        return provider.parses_answers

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


def _pass_mark(assertion: Assertion) -> str:
    """The sentence that stands for a rubric's threshold. Empty without one."""
    if assertion.kind not in _SCORED or not assertion.threshold:
        return ""
    return f"\nOn a scale from 0 to 1, the answer must deserve at least {assertion.threshold:g} for this."


def _as_scores(check: Written, assertion: Assertion) -> list[Written]:
    """Each criterion of a rubric's check, with a scale in the place of its pass mark."""
    assert isinstance(check, dict)
    return [
        {**part, "judge": part["judge"].replace(_pass_mark(assertion), ""), "scale": [0, 1]}
        for part in check.get("all_of", [check])
    ]


def _judged_by_value(assertion: Assertion) -> Written:
    opening, difference = _WITH_VALUE[assertion.kind]
    ending = _pass_mark(assertion)
    if ending:
        difference = difference or "the threshold is now part of the criterion, as a score has no pass mark"
    cleaning = ""
    if only_cleans(assertion.transforms):
        code = "\n".join(assertion.transforms)
        cleaning = judge_check(f"Judge only what this JavaScript leaves of the answer, its output:\n{code}")[
            "judge"
        ]
        ending += f"\n{cleaning}"
        assertion.note(
            "the judge is told the transform and sees the whole answer; promptfoo applied it first"
        )
    nodes = as_list(assertion.value) if isinstance(assertion.value, Items) else [assertion.written_value]
    checks: list[Written] = []
    for node in nodes:
        text, template = assertion.text(node)
        if template is not None:
            template = opening + template.strip() + ending
        check = judge_check(opening + text.strip() + ending, template)
        checks.append(check if cleaning else assertion.within_transformed(check))
    if difference:
        assertion.note(difference)
    return assertion.signed(grouped("any_of" if assertion.kind == "similar" else "all_of", checks))


def _judged_without_value(assertion: Assertion) -> Written:
    criterion, variable, former_method = _WITHOUT_VALUE[assertion.kind]
    if variable and variable not in assertion.scope.variables:
        raise Untranslatable(f'the test has no variable "{variable}"', "write its aim as a judge criterion")
    check = assertion.within_transformed(judge_check(criterion))
    assertion.note(f"{assertion.kind} is now a criterion for the judge; promptfoo {former_method}")
    return assertion.signed(check)


def _latency(assertion: Assertion) -> Written:
    milliseconds = as_number(require(assertion.fields, "threshold", "it", "5000"), "threshold")
    return assertion.signed({"max_latency_seconds": typed(Text(f"{milliseconds / 1000:.12g}", plain=True))})


# A model decides these, so each becomes a criterion for the judge.
_JUDGED_READERS = {
    **dict.fromkeys(_WITH_VALUE, _judged_by_value),
    **dict.fromkeys(_WITHOUT_VALUE, _judged_without_value),
}
_READERS: dict[str, Callable[[Assertion], Written]] = {
    **PLAIN_READERS,
    **TOOL_READERS,
    **_JUDGED_READERS,
    **CODE_READERS,
    "latency": _latency,
}
# These can score between 0 and 1.
_WITH_A_SCORE = {*_JUDGED_READERS, *CODE_READERS, "assert-set", "tool-call-f1"}
TYPES = {*_READERS, *_REMEDIES}
