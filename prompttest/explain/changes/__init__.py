"""What else changed: differences between the versions' answers that no check covers.

`answers` pairs the answers. `traits`, `content` and `structure` say what an answer can have, `significance`
tests which traits differ, `merging` keeps one for each change, and `search` runs these steps.
benchmarks/changes.md has the method and its figures.
"""

import logging

from prompttest.core.serialize import to_json
from prompttest.gate.result import CaseResult, Change, SuiteResult

log = logging.getLogger(__name__)


def find_changes(result: SuiteResult) -> list[Change]:
    """Finds what differs between the versions' first runs, most important first. Never raises."""
    if not any(map(_answers_differ, result.cases)):
        return []
    try:
        from prompttest.explain.changes.search import search

        changes = search(result)
        # One that cannot be saved would take the whole result with it.
        to_json(changes).encode()
        return changes
    except Exception as error:
        # The verdict is paid for, and does not depend on this. The error's text may quote an answer.
        log.warning(f"Could not work out what else changed in {result.name} ({type(error).__name__}).")
        log.debug("The cause:", exc_info=True)
        return []


def _answers_differ(case: CaseResult) -> bool:
    if case.held_out or case.baseline is None:
        return False
    # A record keeps no answers.
    before = [(run.text, run.tool_calls) for run in case.baseline.answers if run.text or run.tool_calls]
    after = [(run.text, run.tool_calls) for run in case.candidate.answers if run.text or run.tool_calls]
    return bool(before) and before != after
