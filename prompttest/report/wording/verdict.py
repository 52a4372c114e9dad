"""The verdict in one sentence, and what to do next."""

from collections import Counter

from prompttest.core.text import plural
from prompttest.gate.findings import FindingKind, Verdict
from prompttest.gate.result import PoolResult, Result, SuiteResult
from prompttest.report.findings import all_findings
from prompttest.report.wording.falls import fall_of
from prompttest.report.wording.measures import rises_text

TITLES: dict[Verdict, str] = {
    "blocked": "Blocked",
    "undecided": "Undecided",
    "needs_acceptance": "Needs acceptance",
    "accepted": "Accepted",
    "pass": "Pass",
}


def headline(result: Result) -> str:
    """The verdict and its main reason, in a few words and with no text of the user's."""
    return f"{TITLES[result.verdict]}: {main_reason(result)}"


def main_reason(result: Result) -> str:
    kinds = Counter(finding.kind for finding in all_findings(result))
    critical, on_both, new = kinds["critical"], kinds["critical_on_both"], kinds["new_failure"]
    reasons: dict[FindingKind, str] = {
        "critical": f"{plural(critical, 'critical case')} {_fail(critical)}",
        "version": "the version needs attention",
        "missing": "some runs are missing",
        "limit": "max-calls cut the follow-ups short",
        "critical_on_both": f"{plural(on_both, 'critical case')} {_fail(on_both)} on both versions",
        "regressed": f"{plural(kinds['regressed'], 'other case' if critical else 'case')} regressed",
        "check": f"{plural(kinds['check'], 'check')} got worse",
        "group": f"{plural(kinds['group'], 'group')} got worse",
        "suite": "more answers fail overall",
        "budget": "the change is over budget",
        "new_failure": f"{plural(new, 'new case')} {_fail(new)}",
        "blind": "part of the comparison could show nothing",
        "dropped_value": "the prompt no longer uses a value",
        "weakened": "the tests changed",
        "confounded": "prompt and model changed together",
        "served_model": "the served model changed",
        "no_baseline": "the baseline cannot run",
        "untested": "a change is untested",
    }
    found = [reason for kind, reason in reasons.items() if kind in kinds][:2]
    reason = ", and ".join(found) or _why_green_despite_falls(result)
    if rises := rises_text(result):
        reason = f"{reason}; {rises}" if reason else f"the checks hold, but {rises}"
    reason = reason or _why_green(result)
    if skipped := sum(len(suite.skipped) for suite in result.suites):
        return f"{reason} ({plural(skipped, 'held-out case')} skipped)"
    return reason


def _fail(count: int) -> str:
    return "fails" if count == 1 else "fail"


def _why_green_despite_falls(result: Result) -> str:
    """Empty where no count fell, or fresh runs cleared every fall."""
    cases = [case for suite in result.suites for case in suite.cases]
    if any(case.outcome == "regressed" for case in cases):
        return "no check got significantly worse"
    if any(pool.worse for suite in result.suites for pool in _pools(suite)):
        return "no single case regressed"
    falls = set(map(fall_of, cases))
    if falls & {"untested", "unproved"} or any(map(_has_unsettled_pool, result.suites)):
        return "nothing was proved worse"
    if "allowed" in falls:
        return "every fall is within the pass rule"
    return ""


def _pools(suite: SuiteResult) -> list[PoolResult]:
    return [pool for pool in (*suite.checks, *suite.check_kinds, *suite.groups, suite.overall) if pool]


def _has_unsettled_pool(suite: SuiteResult) -> bool:
    """Whether the first runs hint at a fall across cases that got no fresh runs, as in a drift check."""
    return any(
        pool.change > 0 and pool.p_value <= suite.rule.alpha and not pool.follow_up for pool in _pools(suite)
    )


def _why_green(result: Result) -> str:
    cases = [case for suite in result.suites for case in suite.cases]
    if not result.suites:
        return "no suite is affected"
    if all(case.outcome == "new" for case in cases):
        return "every new case passes"
    if any(suite.changes for suite in result.suites):
        return "no check got worse, but the answers changed in other ways"
    return "nothing got worse"


def base_name(ref: str | None, commit: str | None) -> str:
    if not commit:
        return "nothing, as there is no earlier commit"
    if not ref or commit.startswith(ref):
        return f"commit {commit[:12]}"
    return f"{ref} at {commit[:12]}"


def base_text(result: Result) -> str:
    if result.base is None and any(suite.baseline for suite in result.suites):
        return "Compared with the results that were recorded when the prompt was accepted."
    return f"Compared with {base_name(result.base_ref, result.base)}."


def step_after(result: Result) -> str:
    kinds = {finding.kind for finding in all_findings(result)}
    if result.verdict == "undecided" and "missing" not in kinds:
        return "Raise max-calls and run again. With the cache on, only the missing runs are paid for."
    return next_step(result.verdict)


def next_step(verdict: Verdict) -> str:
    return {
        "blocked": "This has to be fixed: the label cannot accept it.",
        "undecided": "Nothing counts as passed while a run is missing. Remove the cause, and run again.",
        "needs_acceptance": "Fix this, or ask a maintainer to accept it on the pull request.",
    }.get(verdict, "")
