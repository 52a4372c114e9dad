"""All that was run for one case."""

from dataclasses import dataclass, field

from prompttest.gate.comparison import Pair
from prompttest.gate.fresh_runs import failed_checks
from prompttest.gate.runs import Run
from prompttest.stats.sampling import CaseSample
from prompttest.stats.suspects import Evidence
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
        )
