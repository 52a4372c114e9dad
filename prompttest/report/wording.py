"""The verdict in one sentence, its cause, and what to do next."""

from collections import Counter
from typing import get_args

from prompttest.core.text import plural, some
from prompttest.gate.findings import FindingKind, Verdict
from prompttest.gate.result import Cause, PoolResult, Result, SuiteResult
from prompttest.report.cases import fall_of
from prompttest.report.findings import ACROSS_CASES, all_findings
from prompttest.report.measures import rises_text
from prompttest.report.scores import is_unsettled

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
    critical = kinds["critical"] + kinds["critical_unproved"]
    on_both, new = kinds["critical_on_both"], kinds["new_failure"]
    regressed = plural(kinds["regressed"], "other case" if critical or on_both else "case")
    reasons: dict[FindingKind, str] = {
        "critical": f"{plural(critical, 'critical case')} {_fail(critical)}",
        "version": "the version needs attention",
        "missing": "some runs are missing",
        "limit": "max-calls cut the follow-ups short",
        "critical_on_both": f"{plural(on_both, 'critical case')} {_fail(on_both)} on both versions",
        "critical_unproved": f"{plural(critical, 'critical case')} {_fail(critical)}",
        "regressed": f"{regressed} regressed",
        "check": f"{plural(kinds['check'], 'check')} got worse",
        "group": f"{plural(kinds['group'], 'group')} got worse",
        "suite": "more answers fail overall",
        "score": f"{plural(kinds['score'], 'score')} fell",
        "budget": "the change is over budget",
        "spoiled_calls": "the provider rejects or cuts off more calls",
        "new_failure": f"{plural(new, 'new case')} {_fail(new)}",
        "failing_on_both": "some cases fail on both versions",
        "blind": "part of the comparison could show nothing",
        "dropped_value": "the prompt no longer uses a value",
        "weakened": "the tests changed",
        "confounded": "prompt and model changed together",
        "served_model": "the served model changed",
        "no_baseline": "the baseline cannot run",
        "untested": "a change is untested",
        "same_version": "the application needs a new version",
        "not_run": "a suite was not run",
    }
    found = [reasons.get(kind, "something needs a look") for kind in _headline_kinds(kinds)]
    reason = ", and ".join(dict.fromkeys(found)) or _why_green_despite_falls(result)
    if rises := rises_text(result):
        reason = f"{reason}; {rises}" if reason else f"the checks hold, but {rises}"
    reason = reason or _why_green(result)
    if skipped := sum(len(suite.skipped) for suite in result.suites):
        return f"{reason} ({plural(skipped, 'held-out case')} skipped)"
    return reason


def _headline_kinds(kinds: Counter[FindingKind]) -> list[FindingKind]:
    """The two worst kinds, and the worst fall: what blocks a change must not hide that it broke something."""
    ordered = [kind for kind in get_args(FindingKind) if kind in kinds]
    falls = [kind for kind in ordered if kind in ("regressed", *ACROSS_CASES, "score")]
    return ordered[:2] + falls[:1]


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
    if any(is_unsettled(score) for suite in result.suites for score in suite.scores):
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
    scores = [score for suite in result.suites for score in suite.scores]
    if not result.suites:
        return "no suite is affected"
    if all(case.outcome == "new" for case in cases):
        return "every new case passes"
    if any(suite.changes for suite in result.suites):
        return "no check got worse, but the answers changed in other ways"
    if any(score.baseline and score.candidate < score.baseline for score in scores):
        return "nothing was proved worse"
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


def cause_text(cause: Cause, names: str | None = None) -> str:
    """`names` stands in place of the list of cases."""
    if cause.is_only_edit and cause.is_across_cases:
        return "This is the only edit."
    if cause.is_only_edit:
        edit, other = "This is the only edit, and it", "did before"
    elif not cause.added:
        edit, other = "Removing this", "with it put back"
    elif not cause.removed:
        edit, other = "Adding this", "with it taken out"
    else:
        edit, other = "This edit", "with it undone"
    undone, kept = cause.counts["undone"], cause.counts["kept"]
    do_well = "score high" if cause.score else "pass"
    counts = f"{kept.passed:,} of {kept.runs:,} runs {do_well} now"
    counts += f", and {undone.passed:,} of {undone.runs:,} {other}"
    if cause.score:
        return f"{edit} lowered the score {cause.score}. On the cases that fell most, {counts}."
    if cause.is_across_cases:
        return f"{edit} made answers worse. On the cases that fell, {counts}."
    return f"{edit} broke {plural(len(cause.cases), 'case')} ({names or some(cause.cases, 4)}): {counts}."


DIVERGENCES = {
    "request": "in what the model is sent:",
    "tool_result": "at a tool's result:",
    "answer": "after the model has answered, in the application's own code:",
}


def cause_diff(cause: Cause) -> str:
    signed = (("-", cause.removed), ("+", cause.added))
    return "\n".join(f"{sign} {line}" for sign, text in signed if text for line in text.split("\n"))


def no_cause_text(suite: SuiteResult) -> str:
    """What can be said of a fall for which no edit was found. Empty where nothing fell."""
    got_worse = any(finding.kind in (*ACROSS_CASES, "score") for finding in suite.findings)
    got_worse = got_worse or any(case.needs_cause for case in suite.cases)
    before, after = suite.baseline, suite.candidate
    if suite.causes or not got_worse or not before or before.id == after.id:
        return ""
    if suite.prompt_diff:
        searched = ", but no single edit was shown to be the cause" if suite.unexplained else ""
        return f"One of the changes to the prompt{searched}."
    if before.model != after.model:
        return f"The model changed from {before.model} to {after.model}."
    if before.params != after.params:
        return "The model's parameters changed."
    return "A change to the application's code or files."
