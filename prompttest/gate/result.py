"""The result of a run. Every report is made from it."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

from prompttest.checks.score import GIVES_AN_ANSWER
from prompttest.gate.findings import Finding, Verdict
from prompttest.gate.runs import Run
from prompttest.models.cost import Usage
from prompttest.stats.pooled import PooledEvidence, TestName
from prompttest.stats.rises import Rise
from prompttest.stats.rule import Rule, Tally
from prompttest.stats.sampling import Conclusion
from prompttest.stats.scores import ScoreEvidence

# Worst first.
Outcome = Literal["regressed", "undecided", "flaky", "still_failing", "new", "fixed", "unchanged_pass"]
# A confusion matrix's last column: an answer that is none of the classes, or has no label at all.
OTHER = "(other)"


@dataclass(frozen=True, slots=True)
class CaseSide:
    """How one case did on one version."""

    passed: int
    runs: int
    messages: list[Any] = field(default_factory=list)
    answers: list[Run] = field(default_factory=list)

    @property
    def tally(self) -> Tally:
        return Tally(self.passed, self.runs)


@dataclass(frozen=True, slots=True)
class FollowUp:
    """The fresh runs alone."""

    conclusion: Conclusion
    baseline: CaseSide
    candidate: CaseSide
    p_value: float | None


@dataclass(frozen=True, slots=True)
class LostCheck:
    """One check of a case that regressed on its own, with its first and fresh runs together."""

    # None for a held-out case.
    name: str | None
    baseline: Tally
    candidate: Tally


@dataclass(frozen=True, slots=True)
class CaseResult:
    id: str
    critical: bool
    outcome: Outcome
    baseline: CaseSide | None
    candidate: CaseSide
    # What this case alone makes of the verdict.
    verdict: Verdict = "pass"
    follow_up: FollowUp | None = None
    lost_check: LostCheck | None = None
    # Passes with no run to spare.
    watch: bool = False
    group: str | None = None
    held_out: bool = False
    # Only its counts are here. Some stored results have the text of a held-out case.
    withheld: bool = False
    turns: list[Any] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)
    # Where the case is written, as `path:line`.
    place: str | None = None
    # All this is of the case as the base commit has it: that form got worse, and the edited one did not.
    as_accepted: bool = False

    @property
    def blocks(self) -> bool:
        return self.verdict == "blocked"

    @property
    def is_unproved(self) -> bool:
        """It looked worse, and more runs could neither prove that nor clear it."""
        return bool(self.follow_up and self.follow_up.conclusion == "unproved")

    @property
    def needs_cause(self) -> bool:
        """One slip of a critical case is red, but shows nothing about any edit."""
        return self.is_red and self.outcome == "regressed" and not self.is_unproved

    @property
    def is_red(self) -> bool:
        return self.verdict in ("blocked", "needs_acceptance")

    @property
    def baseline_total(self) -> Tally:
        """The first runs and the fresh ones together."""
        first = self.baseline.tally if self.baseline else Tally()
        return first + self.follow_up.baseline.tally if self.follow_up else first

    @property
    def candidate_total(self) -> Tally:
        first = self.candidate.tally
        return first + self.follow_up.candidate.tally if self.follow_up else first


@dataclass(frozen=True)
class PoolResult:
    """A check, a group or the whole suite, over the first runs of the cases that both versions ran."""

    name: str
    cases: int
    answers: int
    # More than `answers` where the baseline is a record.
    baseline_answers: int
    baseline_failed: int
    candidate_failed: int
    test: TestName
    p_value: float
    p_adjusted: float
    worse: bool
    judged: bool
    # How much the share of failing answers rose, with its 95% interval.
    change: float
    interval: tuple[float, float]
    # The least rise that is found four times in five, given this baseline. None where none is.
    detectable: float | None
    follow_up: PooledEvidence | None = None

    @property
    def baseline(self) -> Tally:
        return Tally(self.baseline_answers - self.baseline_failed, self.baseline_answers)

    @property
    def candidate(self) -> Tally:
        return Tally(self.answers - self.candidate_failed, self.answers)


@dataclass(frozen=True)
class CaseValues:
    """One score of one case, in each first run."""

    id: str
    # The names under which its runs hold that score. Of several, a run's is their mean.
    keys: list[str]
    baseline: list[float]
    candidate: list[float]

    @property
    def fall(self) -> float:
        return fmean(self.baseline) - fmean(self.candidate) if self.baseline else 0


@dataclass(frozen=True)
class ScoreResult:
    """A score's means, over the first runs of the cases that both versions ran."""

    name: str
    # None where there is nothing to compare with.
    baseline: float | None
    candidate: float
    # The lowest score and the highest.
    scale: tuple[float, float]
    tolerance: float
    cases: list[CaseValues]
    p_value: float | None = None
    worse: bool = False
    judged: bool = False
    # About the least fall that is found four times in five, given how these runs vary.
    detectable: float | None = None
    follow_up: ScoreEvidence | None = None

    @property
    def fall(self) -> float:
        return 0 if self.baseline is None else self.baseline - self.candidate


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
    # It explains a fall across cases, rather than single regressions.
    is_across_cases: bool = False
    # Nothing else differs between the versions, so the counts are the baseline's and the candidate's.
    is_only_edit: bool = False
    # The score whose fall it explains. A run then passes if it is nearer to its case's mean before than now.
    score: str | None = None


@dataclass(frozen=True)
class Divergence:
    """Where the two versions' runs of a case first part, other than by a text that was edited."""

    case: str
    # "answer" is the application's own, where its model was sent the same and answered the same.
    kind: Literal["request", "tool_result", "answer"]
    diff: str


@dataclass(frozen=True)
class ChangeExample:
    """What both versions answered to one case, cut down to the part that shows a change."""

    case: str
    baseline: str
    candidate: str


@dataclass(frozen=True)
class Change:
    """A difference between the versions' answers that no check covers. It never changes the verdict."""

    description: str
    # How many answers have the trait, or its mean.
    baseline: float
    candidate: float
    # One to paste into the suite, where one fits.
    check: dict[str, Any] | str | None = None
    example: ChangeExample | None = None


@dataclass(frozen=True)
class Calibration:
    """How a judge agreed with people on one criterion. The figures are None where it was never measured."""

    criterion: str
    answers: int = 0
    agreement: float | None = None
    kappa: float | None = None


@dataclass(frozen=True)
class PerRun:
    """One version's first runs: mean tokens and cost, and the median time. None where unknown."""

    input_tokens: float | None
    output_tokens: float | None
    cost_usd: float | None
    seconds: float
    seconds_p95: float
    # Some answers came from the cache, so their times were measured earlier.
    cached: bool = False


@dataclass(frozen=True)
class ClassScore:
    name: str
    # Of the answers that should have this label, how many do.
    right: int
    answers: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class LabelScores:
    accuracy: float
    precision: float
    recall: float
    f1: float
    classes: list[ClassScore]
    # A row for each expected class. The columns are the classes that were given, and then all other answers.
    confusion: list[list[int]]


@dataclass(frozen=True)
class VersionResult:
    id: str
    passing: int
    version: str | None
    prompt: str
    model: str
    params: dict[str, Any]
    served_models: list[str]
    # The model's name moves from one release to the next, which `allow_alias` permits.
    is_alias: bool = False
    per_run: PerRun | None = None
    labels: LabelScores | None = None
    # For an application: a hash of what it sent and did.
    behaviour: str | None = None


@dataclass(frozen=True)
class SuiteResult:
    name: str
    path: str
    verdict: Verdict
    findings: list[Finding]
    baseline: VersionResult | None
    candidate: VersionResult
    test_set_id: str
    rule: Rule
    cases: list[CaseResult]
    checks: list[PoolResult]
    # The cases' own checks, pooled by their kind.
    check_kinds: list[PoolResult] = field(default_factory=list)
    groups: list[PoolResult] = field(default_factory=list)
    overall: PoolResult | None = None
    scores: list[ScoreResult] = field(default_factory=list)
    # The files that cases attach, in base64 by their hash. Messages name them by that hash.
    media: dict[str, str] = field(default_factory=dict)
    # In cost and in latency, where they could be compared.
    rises: list[Rise] = field(default_factory=list)
    # Checks that no answer of either version passed.
    never_passed: list[str] = field(default_factory=list)
    # The ids of held-out cases that were left out.
    skipped: list[str] = field(default_factory=list)
    prompt_diff: str = ""
    reason: str | None = None
    judge: str | None = None
    # Only in results that 0.1 and 0.2 stored: edited critical cases, as the base commit had them.
    former_critical: list[CaseResult] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    # Regressed cases that no single edit was shown to explain.
    unexplained: list[str] = field(default_factory=list)
    # For a fall of an application that no edit explains.
    divergence: Divergence | None = None
    changes: list[Change] = field(default_factory=list)
    calibrations: list[Calibration] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_only_scores(self) -> bool:
        """Then a case passes just by giving an answer."""
        return [check.name for check in self.checks] == [GIVES_AN_ANSWER.name]


@dataclass(frozen=True, kw_only=True)
class Result:
    verdict: Verdict
    date: str
    base: str | None
    # The branch or other name by which the base was found.
    base_ref: str | None = None
    # None for the working tree.
    head: str | None
    fingerprint: str
    # The same, with what applications sent and did in the place of their files. None without any.
    behaviour: str | None = None
    usage: Usage = field(default_factory=Usage)
    # Those that belong to no suite that ran: a removed suite, an untested prompt.
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    suites: list[SuiteResult] = field(default_factory=list)
