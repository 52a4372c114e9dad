"""promptfoo lets a test have variables that nothing reads. A suite refuses some of those."""

import json
from collections import Counter
from dataclasses import replace

from prompttest.onboard.new_suite import DraftCase, Notes
from prompttest.suite.cases.columns import with_roots
from prompttest.suite.cases.unread import reserved_name


def without_unread(
    cases: list[DraftCase], names: frozenset[str], reads_all: bool, notes: Notes
) -> list[DraftCase]:
    """Copies the cases without the unread variables that `check` would take for a mistake.

    `names` are the prompt's variables. An application `reads_all`, except for `expected`.
    """
    placed = set(with_roots(names))
    if reads_all:
        placed |= {name for case in cases for name in case.variables if name != "expected"}
    requests = [json.dumps([case.variables.get(name) for name in placed]) for case in cases]
    uses = Counter(requests)
    copies = []
    for case, request in zip(cases, requests, strict=True):
        variables = dict(case.variables)
        checks = json.dumps(case.checks, ensure_ascii=False)
        for name in case.variables:
            if name not in placed and _is_refused(name, checks, is_duplicate=uses[request] > 1):
                del variables[name]
                message = f'the variable "{name}" is dropped, as neither the prompt nor a check reads it'
                notes.add(case.origin, message, "add it under vars again together with what reads it")
        copies.append(replace(case, variables=variables))
    return copies


def _is_refused(name: str, checks: str, is_duplicate: bool) -> bool:
    """`checks` is the case's checks as JSON."""
    if any(sign in checks for sign in (f"{{{name}}}", '{"python": ', '{"javascript": ')):
        return False
    is_judged = '{"judge": ' in checks
    if reserved := reserved_name(name):
        return not (is_judged and "judge" in reserved.read_by)
    return is_duplicate and not is_judged
