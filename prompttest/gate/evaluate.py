"""Runs one suite on both versions, and follows up the suspects."""

from collections import defaultdict
from dataclasses import replace

from prompttest.gate import follow_up
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.comparison import Comparison, Pair
from prompttest.gate.follow_up import Draw, Suspect
from prompttest.gate.result import Finding, SuiteResult
from prompttest.gate.runner import Batch, Runner
from prompttest.gate.runs import tally_of
from prompttest.gate.summary import check_results, summarise
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally
from prompttest.words import some


def first_batches(pairs: list[Pair], rule: Rule) -> list[Batch]:
    """For each pair its baseline's batch, unless the candidate's serves both, and then its candidate's."""
    return [
        Batch(pair.case, request, rule.runs, side="candidate" if request is pair.candidate else "baseline")
        for pair in pairs
        for request in pair.requests
    ]


def evaluate(comparison: Comparison, runner: Runner, spare_calls: int) -> tuple[SuiteResult, int]:
    """Also gives the calls that follow-ups took out of `spare_calls`."""
    budget = min(spare_calls, follow_up.budget_for(comparison.calls))
    # Only a live answer shows which model is served today, and that may come as late as a follow-up.
    while True:
        everything = _first_runs([*comparison.pairs, *comparison.former_critical], comparison, runner)
        if runner.take_outdated():
            continue
        cases, former = everything[: len(comparison.pairs)], everything[len(comparison.pairs) :]
        findings = _drop_baselines_that_cannot_run(cases, comparison)
        checks = check_results(cases, comparison)
        notes = _look_behind_added_checks(cases, comparison, runner)
        spent = _follow_up(cases, comparison, runner, budget)
        if not runner.take_outdated():
            return summarise(comparison, cases, former, checks, findings, notes), spent


def _first_runs(pairs: list[Pair], comparison: Comparison, runner: Runner) -> list[CaseRuns]:
    rule, record = comparison.suite.rule, comparison.record
    answers = iter(runner.run(first_batches(pairs, rule)))
    found = []
    for pair in pairs:
        runs = [next(answers) for _ in pair.requests]
        baseline = runs[0] if pair.baseline else None
        recorded = record and record.runs == rule.runs and record.cases.get(pair.case.id)
        if record and recorded and recorded.content_id == pair.case.content_id:
            baseline = record.runs_of(pair.case.id)
        found.append(CaseRuns(pair, rule, runs[-1], baseline))
    return found


def _drop_baselines_that_cannot_run(cases: list[CaseRuns], comparison: Comparison) -> list[Finding]:
    reasons = defaultdict(list)
    for each in cases:
        hopeless = next((run.error for run in each.baseline or [] if run.permanent), None)
        if hopeless and not any(run.permanent for run in each.candidate):
            each.baseline = None
            reasons[hopeless].append(each.case.id)
        elif comparison.baseline and not each.pair.baseline and each.case.id in comparison.cases_before:
            reasons["its prompt cannot be filled in"].append(each.case.id)
    findings = []
    for reason, ids in reasons.items():
        which = "" if len(ids) == len(cases) else f" for {some(ids)}"
        findings.append(Finding("no_baseline", f"The baseline cannot run{which}: {reason}"))
    return findings


def _look_behind_added_checks(cases: list[CaseRuns], comparison: Comparison, runner: Runner) -> list[str]:
    """A new check that the baseline fails would hide the candidate's breaking an old one. Costs no call."""
    narrowed, notes = {}, []
    for index, each in enumerate(cases):
        old = comparison.cases_before.get(each.case.id)
        if old and not each.case.critical and each.outcome == "still_failing":
            meanings = {check.id for check in old.checks}
            kept = tuple(check for check in each.case.checks if check.id in meanings)
            if 0 < len(kept) < len(each.case.checks):
                narrowed[index] = replace(each.pair, case=replace(each.case, checks=kept))
    for index, each in zip(narrowed, _first_runs(list(narrowed.values()), comparison, runner), strict=True):
        if each.outcome == "regressed":
            cases[index] = each
            notes.append(f"Case {each.case.id} fails with its new checks too; its counts leave them out")
    return notes


def _follow_up(cases: list[CaseRuns], comparison: Comparison, runner: Runner, budget: int) -> int:
    rule = comparison.suite.rule
    if not rule.follow_up or rule.decide_by == "checks":
        return 0
    for index, each in enumerate(cases):
        if each.baseline and not each.case.critical and each.outcome != "undecided":
            baseline, candidate = tally_of(each.baseline), tally_of(each.candidate)
            if follow_up.is_suspect(baseline, candidate, rule):
                each.suspect = Suspect(index, baseline, candidate, each.case.calls_per_run)

    def sample(draws: list[Draw]) -> list[Tally]:
        batches = []
        for draw in draws:
            pair = cases[draw.index].pair
            request = getattr(pair, draw.side)
            batches.append(Batch(pair.case, request, draw.count, draw.start, draw.side, comparison.id))
        answers = runner.run(batches)
        for draw, runs in zip(draws, answers, strict=True):
            cases[draw.index].fresh[draw.side] += runs
        return [tally_of(runs) for runs in answers]

    suspects = [each.suspect for each in cases if each.suspect]
    record = [tally_of(each.baseline) for each in cases if each.baseline] if comparison.record else []
    spent = follow_up.investigate(suspects, rule, budget, sample, record)
    for each in cases:
        # Its first runs came from the cache, and its model has been retired since.
        if each.suspect and any(run.permanent for run in each.fresh["baseline"]):
            each.suspect.conclusion, each.fresh["baseline"] = "unexamined", []
    return spent
