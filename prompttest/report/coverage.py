"""A prompt's instructions, each marked by whether a case notices its absence."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from prompttest.core.text import some
from prompttest.explain.ablation import REFERENCE_RUNS
from prompttest.explain.coverage import Coverage, Instruction, SuiteCoverage
from prompttest.report.spending import usage_text
from prompttest.report.terminal import Styled

if TYPE_CHECKING:
    from prompttest.explain.first_checks import Outcome

LEGEND = "Not noticed means untested or unneeded, or that another instruction does the same job."
_SIGNS = {True: ("+", "green"), False: ("-", "yellow"), None: ("?", "red")}


def mark(instruction: Instruction) -> str:
    if instruction.covered is None:
        return "could not tell"
    noticing = [*instruction.cases, *(f"the score {name}" for name in instruction.scores)]
    return f"covered by {', '.join(noticing)}" if instruction.covered else "not noticed"


def summary(suite: SuiteCoverage) -> str:
    covered = sum(bool(each.covered) for each in suite.instructions)
    return f"{covered} of {len(suite.instructions)} instructions are covered"


def origin(coverage: Coverage) -> str:
    """Says when and on what it was measured. Empty for a file that does not record it."""
    if not coverage.date:
        return ""
    at_commit = f" at commit {coverage.commit[:12]}" if coverage.commit else ""
    return f"Measured on {coverage.date}, on the working tree{at_commit}."


def model_line(suite: SuiteCoverage) -> str:
    return f"Model: {suite.model}" if suite.model else ""


def left_out(suite: SuiteCoverage, max_names: int = 8) -> str:
    """Says what was seen of the cases that were left out. A few runs do not show how a case mostly does."""
    runs = suite.failing_runs
    names = []
    for case in suite.failing_cases:
        tally = runs.get(case)
        names.append(f"{case} (failed {tally.failed} of {tally.runs})" if tally else case)
    which = "runs" if runs else f"first {REFERENCE_RUNS} runs"
    return f"Left out, having failed most of their {which} with the whole prompt: {some(names, max_names)}"


def render_coverage(coverage: Coverage) -> Iterator[Styled]:
    for suite in coverage.suites:
        yield f"{suite.name}: {summary(suite)}", "cyan"
        if model_line(suite):
            yield model_line(suite), None
        for path, instructions in groupby(suite.instructions, lambda each: each.path):
            yield path, None
            for each in instructions:
                sign, colour = _SIGNS[each.covered]
                text = each.text.replace("\n", "\n        ")
                yield f"{each.line:>5} {sign} {text}  [{mark(each)}]", colour
        if suite.failing_cases:
            yield left_out(suite), None
        yield "", None
    yield LEGEND, None
    if origin(coverage):
        yield origin(coverage), None
    yield usage_text(coverage.usage), None


def render_first_checks(outcomes: list["Outcome"]) -> Iterator[Styled]:
    for path, own in groupby(outcomes, lambda each: each.piece.path):
        yield path, None
        for each in own:
            sign, colour = _SIGNS[each.is_covered or each.check is not None]
            text = each.piece.text.replace("\n", "\n        ")
            yield f"{each.piece.line:>5} {sign} {text}", colour
            yield f"          {_what_was_found(each)}", None
    yield "", None


def _what_was_found(outcome: "Outcome") -> str:
    if outcome.is_covered:
        return "The suite notices this one already."
    if outcome.may_matter:
        return "It seems to change the answers, but no check was confirmed. Write one yourself."
    if not outcome.with_it or not outcome.without_it:
        return "It made no difference that could be found."
    key = "scores" if outcome.why_score else "every_case"
    with_it, without_it = (f"{each.passed} of {each.runs}" for each in (outcome.with_it, outcome.without_it))
    check = json.dumps(outcome.check, ensure_ascii=False)
    lines = [f"{key}: {check}", f"{with_it} fresh answers pass with it, and {without_it} without."]
    if outcome.why_score:
        lines.append(f"It is a score because {outcome.why_score}.")
    return "\n          ".join(lines)
