"""A prompt's instructions, each marked by whether a case notices its absence."""

from collections.abc import Iterator

from prompttest.core.text import some
from prompttest.explain.coverage import Coverage, Instruction, SuiteCoverage
from prompttest.report.terminal import Styled
from prompttest.report.wording import usage_text

LEGEND = "Not noticed means untested or unneeded, or that another instruction does the same job."


def mark(instruction: Instruction) -> str:
    if instruction.covered is None:
        return "could not tell"
    return f"covered by {', '.join(instruction.cases)}" if instruction.covered else "not noticed"


def summary(suite: SuiteCoverage) -> str:
    covered = sum(bool(each.covered) for each in suite.instructions)
    return f"{covered} of {len(suite.instructions)} instructions are covered"


def left_out(suite: SuiteCoverage) -> str:
    return f"Left out, because they mostly fail anyway: {some(suite.failing_cases)}"


def render_coverage(coverage: Coverage) -> Iterator[Styled]:
    for suite in coverage.suites:
        yield f"{suite.name}: {summary(suite)}", "cyan"
        path = None
        for each in suite.instructions:
            if each.path != path:
                yield (path := each.path), None
            sign, colour = {True: ("+", "green"), False: ("-", "yellow"), None: ("?", "red")}[each.covered]
            yield (
                f"{each.line:>5} {sign} " + each.text.replace("\n", "\n        ") + f"  [{mark(each)}]",
                colour,
            )
        if suite.failing_cases:
            yield left_out(suite), None
        yield "", None
    yield LEGEND, None
    yield usage_text(coverage.usage), None
