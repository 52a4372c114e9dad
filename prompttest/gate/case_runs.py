"""All that was run for one case."""

from dataclasses import dataclass, field, replace

from prompttest.gate.comparison import Pair
from prompttest.gate.fresh_runs import failed_checks
from prompttest.gate.runs import Run
from prompttest.stats.sampling import CaseSample
from prompttest.stats.suspects import Evidence
from prompttest.suite.application import ApplicationRequest
from prompttest.suite.types import Case


@dataclass
class VersionRuns:
    first: list[Run]
    fresh: list[Run] = field(default_factory=list)

    @property
    def all(self) -> list[Run]:
        return [*self.first, *self.fresh]


@dataclass
class CaseRuns:
    pair: Pair
    # None where the baseline cannot run this case.
    baseline: VersionRuns | None
    candidate: VersionRuns
    group: str | None = None
    # What the follow-up showed, if the case had one.
    evidence: Evidence | None = None
    # Its id is under `known_failures`.
    is_listed: bool = False
    # It fails on both versions, and `known_failures` is a share that has room for all such cases.
    is_within_share: bool = False

    @property
    def is_covered(self) -> bool:
        """Whether `known_failures` allows it to fail on both versions."""
        return self.is_listed or self.is_within_share

    @property
    def case(self) -> Case:
        return self.pair.case

    @property
    def first_runs(self) -> list[Run]:
        return [*(self.baseline.first if self.baseline else []), *self.candidate.first]

    @property
    def is_complete(self) -> bool:
        """Whether every first run could be scored."""
        return all(run.passed is not None for run in self.first_runs)

    @property
    def shares_failures(self) -> bool:
        """Whether this is an application that failed only on answers that its baseline got too."""
        if not self.baseline or not isinstance(self.pair.baseline, ApplicationRequest):
            return False
        runs = zip(self.baseline.first, self.candidate.first, strict=True)
        return all(after.passed or _is_same_answer(before, after) for before, after in runs)

    def case_to_follow_up(self) -> Case:
        """The case without its judged checks, where only others failed. That spares the judge's calls."""
        case = self.case
        failed = {name for run in self.first_runs for name in run.failures}
        unjudged = tuple(check for check in case.checks if not check.evaluator.criteria)
        if case.critical or all(run.passed for run in self.candidate.first):
            return case
        return replace(case, checks=unjudged) if failed <= {check.name for check in unjudged} else case

    def sample(self) -> CaseSample | None:
        """The first runs as the statistics take them. None where there is nothing to compare."""
        if not self.baseline or not self.is_complete:
            return None
        checks = {check.name: check.kind for check in self.case.checks}
        baseline = failed_checks(self.baseline.first)
        # A record does not name the checks of a held-out case, and a check may have been renamed since.
        names_failures = all(
            run.passed or (run.failures and run.failures.keys() <= checks.keys())
            for run in self.baseline.first
        )
        if not names_failures:
            baseline = [frozenset(() if run.passed else checks) for run in self.baseline.first]
        return CaseSample(
            checks,
            baseline,
            failed_checks(self.candidate.first),
            request=self.pair.key_of(self.pair.candidate),
            critical=self.case.critical,
            group=self.group,
            names_failures=names_failures,
            is_shared=self.pair.is_shared,
            baseline_request=self.pair.baseline and self.pair.key_of(self.pair.baseline),
            is_listed=self.is_listed,
            shares_failures=self.shares_failures,
        )


def _is_same_answer(before: Run, after: Run) -> bool:
    """An application's versions share the model's answer in a run where they send the same requests."""
    sent = [run.application.sent if run.application else frozenset() for run in (before, after)]
    return (
        sent[0] == sent[1] and before.text == after.text and before.failures.keys() == after.failures.keys()
    )
