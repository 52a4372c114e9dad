"""The reasons why a verdict is not `pass`, and the verdict that they add up to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from prompttest.stats.rises import Rise
from prompttest.stats.rule import Tally
from prompttest.stats.sampling import Conclusion

# Both are in order, worst first.
Verdict = Literal["blocked", "undecided", "needs_acceptance", "accepted", "pass"]
FindingKind = Literal[
    "critical",
    "version",
    "missing",
    # `max-calls` cut follow-ups short.
    "limit",
    # A critical case that the accepted version fails too.
    "critical_on_both",
    # A critical case that failed, though the accepted version did not, too seldom to show that it is worse.
    "critical_unproved",
    "regressed",
    "check",
    "group",
    "suite",
    "score",
    "budget",
    # The provider rejects, cuts off or filters more of an application's calls.
    "spoiled_calls",
    "new_failure",
    # An application's cases that fail on both versions, and that `known_failures` does not cover.
    "failing_on_both",
    # The comparison could not have shown a regression.
    "blind",
    "dropped_value",
    "weakened",
    "confounded",
    "served_model",
    "no_baseline",
    "untested",
    # An application behaves differently under the same `version`.
    "same_version",
    # A fork's code, which may not run on its pull request.
    "not_run",
]
EXIT_CODES: dict[Verdict, int] = {
    "blocked": 1,
    "undecided": 3,
    "needs_acceptance": 1,
    "accepted": 0,
    "pass": 0,
}
_VERDICTS: dict[FindingKind, Verdict] = {
    "critical": "blocked",
    "version": "blocked",
    "missing": "undecided",
    "limit": "undecided",
}


@dataclass(frozen=True)
class Finding:
    """A reason why the verdict is not `pass`. One about answers has counts, which reports put in words."""

    kind: FindingKind
    # For one about files, settings or errors: what happened.
    detail: str = ""
    case: str | None = None
    checks: tuple[str, ...] = ()
    group: str | None = None
    baseline: Tally | None = None
    candidate: Tally | None = None
    # What fresh runs showed, if there were any.
    conclusion: Conclusion | None = None
    p_value: float | None = None
    rise: Rise | None = None


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    verdicts = [_VERDICTS.get(finding.kind, "needs_acceptance") for finding in findings]
    return min(verdicts, key=get_args(Verdict).index, default="pass")


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(FindingKind).index(finding.kind))
