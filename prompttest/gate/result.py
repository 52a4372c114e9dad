"""The result of a run. Every report is made from it, and its JSON form is a stored format."""

from dataclasses import dataclass, field
from typing import Any, Literal

from prompttest.gate.runs import Run
from prompttest.models.cost import Usage
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally

SCHEMA = 1

SideName = Literal["baseline", "candidate"]
Verdict = Literal["blocked", "undecided", "needs_acceptance", "accepted", "pass"]
Outcome = Literal["regressed", "undecided", "flaky", "still_failing", "new", "fixed", "unchanged_pass"]
Conclusion = Literal["proved", "noise", "unproved", "unexamined", "incomplete"]
FindingKind = Literal[
    "critical",
    "version",
    "missing",
    "regressed",
    "check",
    "new_failure",
    "weakened",
    "confounded",
    "served_model",
    "no_baseline",
    "untested",
]


@dataclass(frozen=True, slots=True)
class Side:
    """How one case did on one version."""

    passed: int
    runs: int
    messages: list[dict[str, str]] = field(default_factory=list)
    answers: list[Run] = field(default_factory=list)

    @property
    def tally(self) -> Tally:
        return Tally(self.passed, self.runs)


@dataclass(frozen=True, slots=True)
class FollowUp:
    """The fresh runs alone."""

    conclusion: Conclusion
    baseline: Side
    candidate: Side
    p_value: float | None


@dataclass(frozen=True, slots=True)
class CaseResult:
    id: str
    critical: bool
    outcome: Outcome
    baseline: Side | None
    candidate: Side
    follow_up: FollowUp | None = None
    # Passes with no run to spare.
    watch: bool = False
    group: str | None = None
    held_out: bool = False
    # A held-out case: only its counts are here.
    withheld: bool = False
    turns: list[dict[str, str]] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)

    @property
    def blocks(self) -> bool:
        return self.critical and self.candidate.tally.failed > 0

    def all_runs(self, side: SideName) -> Tally:
        """The first runs and the follow-ups together."""
        sides = (getattr(self, side), self.follow_up and getattr(self.follow_up, side))
        return sum((each.tally for each in sides if each), Tally())


@dataclass(frozen=True)
class CheckResult:
    """One check over the first runs of the cases that have them for both versions."""

    name: str
    cases: int
    answers: int
    baseline_failed: int
    candidate_failed: int
    test: Literal["fisher", "sign_flip"]
    p_value: float
    p_adjusted: float
    worse: bool
    judged: bool
    # How much the share of failing answers rose, with its 95% interval.
    change: float
    interval: tuple[float, float]
    # The least rise from no failures that is found four times in five. None where none is.
    detectable: float | None


@dataclass(frozen=True)
class Finding:
    """One reason why the verdict is not `pass`."""

    kind: FindingKind
    message: str


@dataclass(frozen=True)
class Cause:
    """An edit whose undoing repairs regressed cases."""

    path: str
    line: int
    removed: str
    added: str
    cases: list[str]
    # Runs of those cases: under "undone" with the edit undone, under "kept" with it in place.
    counts: dict[str, Tally]


@dataclass(frozen=True)
class Calibration:
    """How a judge agreed with people on one criterion. The figures are None where it was never measured."""

    criterion: str
    answers: int = 0
    agreement: float | None = None
    kappa: float | None = None


@dataclass(frozen=True)
class Version:
    id: str
    passing: int
    version: str | None
    prompt: str
    model: str
    params: dict[str, Any]
    served_models: list[str]


@dataclass(frozen=True)
class SuiteResult:
    name: str
    path: str
    verdict: Verdict
    findings: list[Finding]
    baseline: Version | None
    candidate: Version
    test_set_id: str
    rule: Rule
    cases: list[CaseResult]
    checks: list[CheckResult]
    prompt_diff: str = ""
    reason: str | None = None
    judge: str | None = None
    # Critical cases as the base commit had them, where the change removes, demotes or edits them.
    former_critical: list[CaseResult] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    # Regressed cases that no single edit was shown to explain.
    unexplained: list[str] = field(default_factory=list)
    calibrations: list[Calibration] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Result:
    schema: int = SCHEMA
    verdict: Verdict
    date: str
    base: str | None
    # None for the working tree.
    head: str | None
    fingerprint: str
    usage: Usage = field(default_factory=Usage)
    # Those that belong to no suite that ran: a removed suite, an untested prompt.
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    suites: list[SuiteResult] = field(default_factory=list)

    @property
    def all_findings(self) -> list[Finding]:
        """With the suite's name in front, where there is more than one."""
        prefix = len(self.suites) > 1
        return [
            *(
                Finding(f.kind, f"{s.name}: {f.message}") if prefix else f
                for s in self.suites
                for f in s.findings
            ),
            *self.findings,
        ]
