"""Assertions that a model decides. Each becomes a criterion for the judge."""

from prompttest.core.nodes import Items, as_list
from prompttest.onboard.checks import grouped, judge_check
from prompttest.onboard.new_suite import Untranslatable, Written
from prompttest.promptfoo.assertions.assertion import Assertion
from prompttest.promptfoo.transforms import only_cleans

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


def _with_value(assertion: Assertion) -> Written:
    opening, difference = _WITH_VALUE[assertion.kind]
    ending = ""
    if assertion.kind in _SCORED and assertion.threshold:
        ending = (
            f"\nOn a scale from 0 to 1, the answer must deserve at least {assertion.threshold:g} for this."
        )
        difference = difference or "the threshold is now part of the criterion, as a judge gives no score"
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


def _without_value(assertion: Assertion) -> Written:
    criterion, variable, former_method = _WITHOUT_VALUE[assertion.kind]
    if variable and variable not in assertion.scope.variables:
        raise Untranslatable(f'the test has no variable "{variable}"', "write its aim as a judge criterion")
    check = assertion.within_transformed(judge_check(criterion))
    assertion.note(f"{assertion.kind} is now a criterion for the judge; promptfoo {former_method}")
    return assertion.signed(check)


READERS = {**dict.fromkeys(_WITH_VALUE, _with_value), **dict.fromkeys(_WITHOUT_VALUE, _without_value)}
