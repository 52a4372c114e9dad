"""What the run page's templates are given, so that they need decide nothing."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from typing import get_args
from urllib.parse import urlencode

from prompttest.gate.findings import Finding, Verdict
from prompttest.gate.result import CaseResult, Cause, PoolResult, Result, SuiteResult
from prompttest.report import wording
from prompttest.report.findings import ABOUT_ONE_CASE, describe

# With more cases than this, the groups say more than any one answer, and come before it.
MAX_SMALL_SUITE_CASES = 50
_DIFF_KINDS = {"-": "removed", "+": "added", "@": "hunk"}
# Stands in for a list of cases while a sentence is worded, so that the page can put links there.
_CASES = "\0"


@dataclass(frozen=True)
class Sentence:
    """A sentence that may have a list of case ids in its middle."""

    start: str
    cases: list[str]
    end: str


@dataclass(frozen=True)
class Row:
    """A line of the list of cases."""

    case: CaseResult
    address: str


def suites_worst_first(result: Result) -> list[SuiteResult]:
    return sorted(result.suites, key=lambda suite: (get_args(Verdict).index(suite.verdict), not suite.causes))


def leads_with_groups(suite: SuiteResult) -> bool:
    if not suite.groups and not suite.candidate.labels:
        return False
    return len(suite.cases) > MAX_SMALL_SUITE_CASES or not any(case.is_red for case in suite.cases)


def address(suite: SuiteResult, case_id: str, is_former: bool = False) -> str:
    """Returns what follows the # in a link to a case. A former critical case may share its id."""
    return urlencode({"suite": suite.name, "former" if is_former else "case": case_id})


def group_address(suite: SuiteResult, group: str) -> str:
    return urlencode({"in": suite.name, "group": group})


def rows(suite: SuiteResult, is_former: bool = False) -> list[Row]:
    cases = suite.former_critical if is_former else suite.cases
    return [Row(case, address(suite, case.id, is_former)) for case in wording.worst_first(cases)]


def example(suite: SuiteResult) -> Row | None:
    """Picks the one case whose answers stand under the cause."""
    for case in wording.cases_to_show(suite):
        if wording.failing_example(case):
            is_former = any(case is former for former in suite.former_critical)
            return Row(case, address(suite, case.id, is_former))
    return None


def cause_sentence(cause: Cause) -> Sentence:
    return _sentence(wording.cause_text(cause, _CASES), cause.cases)


def no_cause_sentence(suite: SuiteResult) -> Sentence:
    stand_in = [_CASES] if suite.unexplained else []
    return _sentence(wording.no_cause_text(replace(suite, unexplained=stand_in)), suite.unexplained)


def _sentence(text: str, cases: list[str]) -> Sentence:
    start, has_cases, end = text.partition(_CASES)
    return Sentence(start, cases if has_cases else [], end)


def reasons(findings: list[Finding], suite: SuiteResult | None = None) -> list[tuple[str, str]]:
    """Returns the findings that the list of cases does not show, each with its case's address, if any."""
    addresses = {}
    if suite:
        addresses = {case.id: address(suite, case.id) for case in suite.cases}
        addresses |= {case.id: address(suite, case.id, is_former=True) for case in suite.former_critical}
    return [
        (describe(finding), addresses.get(finding.case or "", ""))
        for finding in findings
        if finding.kind not in ABOUT_ONE_CASE
    ]


def notes(suite: SuiteResult) -> list[str]:
    """Returns the suite's notes. Unlike a comment, a page has room to name every check that never passed."""
    if suite.never_passed:
        suite = replace(suite, never_passed=[", ".join(suite.never_passed)])
    return wording.suite_notes(suite)


def diff_blocks(diff: str) -> list[tuple[str, str]]:
    """Groups neighbouring lines of one kind, without their signs."""
    blocks = []
    for kind, lines in groupby(diff.split("\n"), lambda line: _DIFF_KINDS.get(line[:1], "same")):
        sign_length = 0 if kind == "hunk" else 1
        blocks.append((kind, "\n".join(line[sign_length:] for line in lines)))
    return blocks


def checks(suite: SuiteResult) -> list[PoolResult]:
    """Returns the checks that span cases, worst first. One of a single case says no more than its row."""
    changed = wording.changed_checks(suite)
    names = {check.name for check in changed}
    shared = [check for check in (*suite.checks, *suite.check_kinds) if check.cases > 1]
    return changed + wording.pools_worst_first([check for check in shared if check.name not in names])


def tone(case: CaseResult) -> str:
    """Returns the class that colours a case's badge. Only what makes the gate red is red."""
    if case.is_red:
        return "failed"
    if case.outcome == "regressed" or (case.outcome == "new" and case.candidate.tally.failed):
        return "flaky"
    return case.outcome


def failed_check_names(case: CaseResult) -> list[str]:
    run = wording.failing_example(case)
    if not run or case.outcome == "fixed":
        return []
    names = [name for name, _ in wording.failed_checks(case, run)]
    return names[:1] if case.lost_check else names[:3]


def remarks(case: CaseResult) -> str:
    found = wording.remarks(case)
    if case.outcome == "still_failing" and not case.is_red:
        return f"It failed before too, so it does not block. {found}".strip()
    return found


def all_cases(suites: list[SuiteResult]) -> list[CaseResult]:
    return [case for suite in suites for case in (*suite.former_critical, *suite.cases)]


def outcome_choices(cases: list[CaseResult]) -> list[tuple[str, int]]:
    return list(Counter(map(wording.outcome_word, wording.worst_first(cases))).items())


def group_choices(cases: list[CaseResult]) -> list[tuple[str, int]]:
    """Counts the cases of each group. Those without one count under the empty name."""
    return sorted(Counter(case.group or "" for case in cases).items())


def suite_choices(suites: list[SuiteResult]) -> list[tuple[str, int]]:
    return [(suite.name, len(all_cases([suite]))) for suite in suites]
