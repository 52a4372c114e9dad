"""All that was run for one case, and the result that it makes."""

from dataclasses import dataclass, field
from typing import Any

from prompttest.gate.comparison import Pair
from prompttest.gate.decide import outcome_of
from prompttest.gate.follow_up import Suspect
from prompttest.gate.result import CaseResult, FollowUp, Outcome, Side, SideName
from prompttest.gate.runs import Run, tally_of
from prompttest.models.types import Request
from prompttest.stats.rule import Rule
from prompttest.suite.types import Case


@dataclass
class CaseRuns:
    pair: Pair
    rule: Rule
    # The first runs. The baseline has none where it cannot run this case.
    candidate: list[Run]
    baseline: list[Run] | None
    fresh: dict[SideName, list[Run]] = field(default_factory=lambda: {"baseline": [], "candidate": []})
    suspect: Suspect | None = None

    @property
    def case(self) -> Case:
        return self.pair.case

    def all_of(self, side: SideName) -> list[Run]:
        return [*(getattr(self, side) or []), *self.fresh[side]]

    def passes(self, side: SideName) -> bool:
        return tally_of(getattr(self, side) or []).passed >= self.rule.needed(self.case.critical)

    @property
    def outcome(self) -> Outcome:
        baseline = None if self.baseline is None else tally_of(self.baseline)
        conclusion = self.suspect.conclusion if self.suspect else None
        return outcome_of(baseline, tally_of(self.candidate), self.rule, self.case.critical, conclusion)

    def result(self) -> CaseResult:
        case, candidate, outcome = self.case, tally_of(self.candidate), self.outcome
        withheld = case.held_out and not (case.critical and candidate.failed)

        def shown(values: Any) -> list[Any]:
            return [] if withheld else list(values)

        def side(runs: list[Run], request: Request | None = None) -> Side:
            tally = tally_of(runs)
            return Side(tally.passed, tally.runs, shown(request.messages if request else []), shown(runs))

        follow_up = None
        if self.suspect:
            fresh = side(self.fresh["baseline"]), side(self.fresh["candidate"])
            follow_up = FollowUp(self.suspect.conclusion, *fresh, self.suspect.p_value)
        at_threshold = not case.critical and candidate.passed == self.rule.required < self.rule.runs
        return CaseResult(
            id=case.id,
            critical=case.critical,
            outcome=outcome,
            baseline=None if self.baseline is None else side(self.baseline, self.pair.baseline),
            candidate=side(self.candidate, self.pair.candidate),
            follow_up=follow_up,
            watch=at_threshold and outcome in ("fixed", "unchanged_pass", "new"),
            group=case.group,
            held_out=case.held_out,
            withheld=withheld,
            turns=shown(case.turns),
            variables=dict(shown(case.variables.items())),
            checks=shown(check.name for check in case.checks),
        )
