"""Runs one suite on both versions, follows up the suspects, and gives its result."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from prompttest.gate import decide, follow_up
from prompttest.gate.across_cases import Failures, compare_checks
from prompttest.gate.comparison import Comparison, Pair
from prompttest.gate.follow_up import Draw, Suspect
from prompttest.gate.result import (
    CaseResult,
    CheckResult,
    Finding,
    FollowUp,
    Run,
    Side,
    SuiteResult,
    Tally,
    Version,
    tally_of,
)
from prompttest.gate.runner import Batch, Runner
from prompttest.models.types import Request
from prompttest.suite.types import Configuration, Rule

SideName = Literal["baseline", "candidate"]


@dataclass
class _Runs:
    """All that was run for one case."""

    pair: Pair
    candidate: list[Run]
    baseline: list[Run] | None
    fresh: dict[str, list[Run]] = field(default_factory=lambda: {"baseline": [], "candidate": []})
    suspect: Suspect | None = None

    def of(self, side: SideName) -> list[Run]:
        return [*(getattr(self, side) or []), *self.fresh[side]]


def first_batches(pairs: list[Pair], rule: Rule) -> list[Batch]:
    """For each pair its baseline's batch, unless the candidate's serves both, and then its candidate's."""
    return [
        Batch(pair.case, request, rule.runs, side="candidate" if request is pair.candidate else "baseline")
        for pair in pairs
        for request in pair.requests
    ]


def evaluate(comparison: Comparison, runner: Runner, spare_calls: int) -> tuple[SuiteResult, int]:
    """Also gives the calls that follow-ups took out of `spare_calls`."""
    while True:
        evaluation = _Evaluation(comparison, runner)
        # Only a live answer shows which model is served today, and that may come as late as a follow-up.
        if not runner.take_outdated():
            spent = evaluation.follow_up(min(spare_calls, follow_up.budget_for(comparison.calls)))
            if not runner.take_outdated():
                return evaluation.result(), spent


class _Evaluation:
    def __init__(self, comparison: Comparison, runner: Runner) -> None:
        self._comparison, self._runner, self._rule = comparison, runner, comparison.suite.rule
        self._findings, self._notes = list(comparison.findings), list[str]()
        everything = self._first_runs([*comparison.pairs, *comparison.former_critical])
        self._cases, self._former = everything[: len(comparison.pairs)], everything[len(comparison.pairs) :]
        self._drop_baselines_that_cannot_run()
        self._checks = self._compare_checks()
        self._look_behind_added_checks()

    def _first_runs(self, pairs: list[Pair]) -> list[_Runs]:
        answers, record, found = (
            iter(self._runner.run(first_batches(pairs, self._rule))),
            self._comparison.record,
            [],
        )
        for pair in pairs:
            runs = [next(answers) for _ in pair.requests]
            baseline = runs[0] if pair.baseline else None
            recorded = record and record.runs == self._rule.runs and record.cases.get(pair.case.id)
            if record and recorded and recorded.content_id == pair.case.content_id:
                baseline = record.runs_of(pair.case.id)
            found.append(_Runs(pair, runs[-1], baseline))
        return found

    def _drop_baselines_that_cannot_run(self) -> None:
        reasons = defaultdict(list)
        for case in self._cases:
            hopeless = next((run.error for run in case.baseline or [] if run.permanent), None)
            if hopeless and not any(run.permanent for run in case.candidate):
                case.baseline = None
                reasons[hopeless].append(case.pair.case.id)
            elif (
                self._comparison.baseline
                and not case.pair.baseline
                and case.pair.case.id in self._comparison.cases_before
            ):
                reasons["its prompt cannot be filled in"].append(case.pair.case.id)
        for reason, ids in reasons.items():
            which = "" if len(ids) == len(self._cases) else f" for {_some(ids)}"
            self._findings.append(Finding("no_baseline", f"The baseline cannot run{which}: {reason}"))

    def _compare_checks(self) -> list[CheckResult]:
        failures, judged = defaultdict(list), set()
        shown = {
            check.name
            for case in self._cases
            if not case.pair.case.held_out
            for check in case.pair.case.checks
        }
        for each in self._cases:
            case, baseline = each.pair.case, each.baseline
            if baseline is None or any(run.passed is None for run in (*baseline, *each.candidate)):
                continue
            # A record does not name the checks that a held-out case failed.
            if self._comparison.record and case.held_out:
                continue
            for check in {check.name: check for check in case.checks}.values():
                kind, written_out, _ = check.name.partition(":")
                name = (
                    f"{kind} (held out, {check.id[:6]})"
                    if written_out and check.name not in shown
                    else check.name
                )
                counts = (
                    sum(check.name in run.failures for run in runs) for runs in (baseline, each.candidate)
                )
                failures[name].append(Failures(each.pair.candidate.key, *counts))
                if check.test.criteria:
                    judged.add(name)
        return compare_checks(failures, judged, self._rule)

    def _look_behind_added_checks(self) -> None:
        """A new check that the baseline fails would hide the candidate's breaking an old one."""
        narrowed = {}
        for index, each in enumerate(self._cases):
            case, old = each.pair.case, self._comparison.cases_before.get(each.pair.case.id)
            if old and not case.critical and self._bare_outcome(each) == "still_failing":
                meanings = {check.id for check in old.checks}
                kept = tuple(check for check in case.checks if check.id in meanings)
                if 0 < len(kept) < len(case.checks):
                    narrowed[index] = replace(each.pair, case=replace(case, checks=kept))
        for index, each in zip(narrowed, self._first_runs(list(narrowed.values())), strict=True):
            if self._bare_outcome(each) == "regressed":
                self._cases[index] = each
                self._notes.append(
                    f"Case {each.pair.case.id} fails with its new checks too; its counts leave them out"
                )

    def _bare_outcome(self, each: _Runs) -> str:
        baseline = None if each.baseline is None else tally_of(each.baseline)
        return decide.outcome_of(baseline, tally_of(each.candidate), self._rule, each.pair.case.critical)

    def follow_up(self, budget: int) -> int:
        if not self._rule.follow_up or self._rule.decide_by == "checks":
            return 0
        for index, each in enumerate(self._cases):
            if each.baseline and not each.pair.case.critical and self._bare_outcome(each) != "undecided":
                baseline, candidate = tally_of(each.baseline), tally_of(each.candidate)
                if follow_up.is_suspect(baseline, candidate, self._rule):
                    each.suspect = Suspect(index, baseline, candidate, each.pair.case.calls_per_run)
        suspects = [each.suspect for each in self._cases if each.suspect]
        recorded_cases = len(self._cases) if self._comparison.record else None
        spent = follow_up.investigate(suspects, self._rule, budget, self._sample, recorded_cases)
        for each in self._cases:
            # Its first runs came from the cache, and its model has been retired since.
            if each.suspect and any(run.permanent for run in each.fresh["baseline"]):
                each.suspect.conclusion, each.fresh["baseline"] = "unexamined", []
        return spent

    def _sample(self, draws: list[Draw]) -> list[Tally]:
        batches = []
        for draw in draws:
            pair = self._cases[draw.index].pair
            request = getattr(pair, draw.side)
            batches.append(Batch(pair.case, request, draw.count, draw.start, draw.side, self._comparison.id))
        answers = self._runner.run(batches)
        for draw, runs in zip(draws, answers, strict=True):
            self._cases[draw.index].fresh[draw.side] += runs
        return [tally_of(runs) for runs in answers]

    def result(self) -> SuiteResult:
        comparison, suite = self._comparison, self._comparison.suite
        cases, former = ([self._case_result(each) for each in group] for group in (self._cases, self._former))
        found = decide.findings_of(cases, self._checks, self._rule)
        if comparison.record:
            # A case that was added since has nothing to have drifted from.
            found = [finding for finding in found if finding.kind != "new_failure"]
        found += [
            Finding(
                "weakened",
                f"As it was before, critical case {case.id} passes {case.candidate.tally} runs now",
            )
            for case in former
            if case.candidate.runs
        ]
        findings = decide.worst_first(
            [*found, *self._missing(), *self._findings, *self._served_model_changes()]
        )
        if skipped := len(suite.cases) - len(cases):
            self._notes.append(
                f"{skipped} held-out case{'s' * (skipped > 1)} did not run; add --held-out to run them"
            )
        baseline = suite.configuration if comparison.record else comparison.baseline
        before = suite if comparison.record else comparison.before
        compared = baseline and any(each.baseline for each in self._cases)
        return SuiteResult(
            name=suite.name,
            path=suite.path,
            verdict=decide.verdict_of(findings),
            findings=findings,
            baseline=self._version("baseline", baseline, before.version if before else None)
            if baseline and compared
            else None,
            candidate=self._version("candidate", suite.configuration, suite.version),
            test_set_id=suite.test_set_id,
            rule=self._rule,
            cases=cases,
            checks=self._checks,
            prompt_diff=comparison.prompt_diff,
            reason=suite.reason,
            judge=str(suite.judge) if suite.uses_judge else None,
            former_critical=former,
            notes=self._notes,
        )

    def _case_result(self, each: _Runs) -> CaseResult:
        case, rule, suspect = each.pair.case, self._rule, each.suspect
        candidate = tally_of(each.candidate)
        baseline = None if each.baseline is None else tally_of(each.baseline)
        withheld = case.held_out and not (case.critical and candidate.failed)

        def side(runs: list[Run], request: Request | None = None) -> Side:
            tally, messages = tally_of(runs), cast(Any, request.messages if request else [])
            return (
                Side(tally.passed, tally.runs) if withheld else Side(tally.passed, tally.runs, messages, runs)
            )

        outcome = decide.outcome_of(
            baseline, candidate, rule, case.critical, suspect.conclusion if suspect else None
        )
        fresh = {name: side(runs) for name, runs in each.fresh.items()}
        return CaseResult(
            id=case.id,
            critical=case.critical,
            outcome=outcome,
            baseline=None if each.baseline is None else side(each.baseline, each.pair.baseline),
            candidate=side(each.candidate, each.pair.candidate),
            follow_up=FollowUp(suspect.conclusion, p_value=suspect.p_value, **fresh) if suspect else None,
            watch=outcome in ("fixed", "unchanged_pass", "new")
            and candidate.passed == rule.required < rule.runs
            and not case.critical,
            group=case.group,
            held_out=case.held_out,
            withheld=withheld,
            turns=[] if withheld else cast(Any, list(case.turns)),
            variables={} if withheld else dict(case.variables),
            checks=[] if withheld else [check.name for check in case.checks],
        )

    def _missing(self) -> list[Finding]:
        runs = [run for each in self._cases for side in _SIDES for run in each.of(side)]
        runs += [run for each in self._former for run in each.candidate if not run.permanent and not run.text]
        errors = Counter(run.error for run in runs if run.passed is None)
        return [
            Finding("missing", f"{count} run{'s are' if count > 1 else ' is'} missing: {error}")
            for error, count in errors.most_common(3)
        ]

    def _served(self, side: SideName) -> list[str]:
        if side == "baseline" and self._comparison.record:
            return self._comparison.record.served_models
        return sorted({run.served_model for each in self._cases for run in each.of(side) if run.served_model})

    def _served_model_changes(self) -> list[Finding]:
        comparison = self._comparison
        groups = [self._served(side) for side in _SIDES]
        if not comparison.baseline or str(comparison.baseline.model) == str(
            comparison.suite.configuration.model
        ):
            groups = [sorted({*groups[0], *groups[1]})]
        when = "since the record" if comparison.record else "in mid-run"
        return [
            Finding("served_model", f"The served model changed {when}: {_some(names)}")
            for names in groups
            if len(names) > 1
        ]

    def _version(self, side: SideName, configuration: Configuration, version: str | None) -> Version:
        passing = sum(
            tally_of(getattr(each, side) or []).passed >= self._rule.needed(each.pair.case.critical)
            for each in self._cases
        )
        model, reference = configuration.model, configuration.prompt.reference
        return Version(
            configuration.id, passing, version, reference, str(model), model.params, self._served(side)
        )


_SIDES: tuple[SideName, ...] = ("baseline", "candidate")


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
