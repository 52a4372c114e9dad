"""Shows where an application's two versions first part, for a fall that no edited text explains."""

import difflib
import textwrap
from collections.abc import Sequence

from prompttest.explain.pieces import sentences
from prompttest.explain.rewrites import Variant
from prompttest.gate.comparison import Comparison
from prompttest.gate.result import CaseResult, Divergence
from prompttest.gate.runner import Batch, Runner
from prompttest.gate.sent import CONTEXT_LINES, differences

MAX_TRIED_CASES = 3
# For each version, so that a long passage of one leaves room for the other's.
MAX_LINES = 12
LINE_CHARACTERS = 160


async def find_divergence(
    fallen: Sequence[CaseResult], comparison: Comparison, edits: Sequence[Variant], runner: Runner
) -> Divergence | None:
    """With its edits undone, the candidate's first run gets the baseline's answers until they part."""
    cases, suite = comparison.cases_by_id(), comparison.suite
    shown = [each for each in fallen if each.id in cases and not each.held_out]
    for result in sorted(shown, key=_first_run_fell, reverse=True)[:MAX_TRIED_CASES]:
        assert result.baseline
        # A second run tells which words differ every time.
        case, runs = cases[result.id], result.candidate.answers[:2]
        request = suite.configuration.request(case.turns, case.variables)
        for edit in edits:
            request = edit.applied(request, case)
        if edits:
            (runs,) = await runner.run([Batch(case, request, len(runs))])
        if any(run.passed is None for run in runs):
            continue
        for kind, before, after in differences(result.baseline.answers, runs, suite):
            if diff := _diff(before, after):
                return Divergence(case.id, kind, diff)
    return None


def _first_run_fell(case: CaseResult) -> bool:
    assert case.baseline
    return bool(case.baseline.answers[0].passed and not case.candidate.answers[0].passed)


def _lines(text: str) -> list[str]:
    """A passage or a result is often one long line, which may differ only near its end."""
    single_spaced = (" ".join(sentence.split()) for sentence, _ in sentences(text))
    return [line for sentence in single_spaced for line in textwrap.wrap(sentence, LINE_CHARACTERS)]


def _diff(before: str, after: str) -> str:
    lines, room = [], dict.fromkeys("+- ", MAX_LINES)
    for line in list(difflib.unified_diff(_lines(before), _lines(after), lineterm="", n=CONTEXT_LINES))[3:]:
        sign = line[0]
        if sign not in room:
            continue
        if room[sign] > 0:
            lines.append(f"{sign} {line[1:]}")
        elif room[sign] == 0:
            lines.append(f"{sign} …")
        room[sign] -= 1
    return "\n".join(lines)
