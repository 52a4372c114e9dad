"""What the report says of an application's cases that fail on both versions. Pure."""

import json
import math
import re

from prompttest.core.text import plural, some
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.findings import Finding
from prompttest.stats.decision import SuiteDecision
from prompttest.stats.known_failures import should_be_listed
from prompttest.suite.types import Suite

# For more cases than this, the line to paste has a share.
MAX_LISTED_CASES = 100
# An id that YAML reads as text without quotes.
_PLAIN_ID = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z][\w-]*", re.IGNORECASE)


def findings(cases: list[CaseRuns], decision: SuiteDecision, suite: Suite) -> list[Finding]:
    if not decision.known_failures or not decision.known_failures.uncovered:
        return []
    ids = [cases[index].case.id for index in decision.known_failures.uncovered]
    what = f"Both versions fail {plural(len(ids), 'case')} ({some(ids)})"
    if suite.known_failures.share:
        what += f", which is more than the {suite.known_failures.share * 100:g}% that known_failures allows"
    detail = (
        f"{what}, so a regression there could not show. The usual causes are a missing setup, "
        "a baseline that loads the candidate's code, and a new library that both versions use. "
        f"If the accepted version really fails, write this in {suite.path}:\n"
        f"known_failures: {_value_to_paste(cases, decision, suite)}"
    )
    return [Finding("failing_on_both", detail)]


def notes(cases: list[CaseRuns], decision: SuiteDecision) -> list[str]:
    if not decision.known_failures or not decision.known_failures.recovered:
        return []
    ids = [cases[index].case.id for index in decision.known_failures.recovered]
    return [f"Fresh runs all pass for {some(ids)}, which can be taken off known_failures."]


def _value_to_paste(cases: list[CaseRuns], decision: SuiteDecision, suite: Suite) -> str:
    failing = {
        cases[index].case.id for index, case in decision.cases.items() if should_be_listed(case, suite.rule)
    }
    ids = [case.id for case in suite.cases if case.id in failing or case.id in suite.known_failures.ids]
    if suite.known_failures.share or len(ids) > MAX_LISTED_CASES:
        # The count varies from run to run, by up to about its square root.
        share = (len(ids) + math.sqrt(len(ids))) / len(decision.cases)
        return f"{min(99, math.ceil(100 * share))}%"
    written = [id if _PLAIN_ID.fullmatch(id) else json.dumps(id, ensure_ascii=False) for id in ids]
    return f"[{', '.join(written)}]"
