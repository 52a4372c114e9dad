"""The sentences that every report shares. They are plain text, which each format makes inert its own way."""

import math
import re
import unicodedata
from collections import Counter
from typing import Literal, get_args

from prompttest.core.console import printable as printable
from prompttest.core.nodes import show
from prompttest.core.text import plural as plural
from prompttest.core.text import some
from prompttest.gate.findings import FindingKind, Verdict
from prompttest.gate.result import (
    Calibration,
    CaseResult,
    CaseSide,
    Cause,
    Outcome,
    PoolResult,
    Result,
    SuiteResult,
    VersionResult,
)
from prompttest.gate.runs import Run
from prompttest.models.cost import Spend, Usage
from prompttest.report.findings import all_findings

TITLES: dict[Verdict, str] = {
    "blocked": "Blocked",
    "undecided": "Undecided",
    "needs_acceptance": "Needs acceptance",
    "accepted": "Accepted",
    "pass": "Pass",
}
OUTCOMES: dict[Outcome, str] = {
    "regressed": "regressed",
    "undecided": "undecided",
    "flaky": "flaky",
    "still_failing": "still failing",
    "new": "new",
    "fixed": "fixed",
    "unchanged_pass": "unchanged pass",
}
_FIRST_LETTERS = re.compile(r"(?<!\S)[\W\d_]{0,8}([^\W\d_])")


def direction(text: str) -> Literal["ltr", "rtl"]:
    """That of most words. Browsers go by the first letter, which may belong to a brand name."""
    kinds = Counter(map(unicodedata.bidirectional, _FIRST_LETTERS.findall(text[:500])))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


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
        "budget": "the change is over its budget",
        "new_failure": f"{plural(new, 'new case')} {_fail(new)}",
        "blind": "the comparison could not show a regression",
        "dropped_value": "the prompt no longer uses a value",
        "weakened": "the tests changed",
        "confounded": "prompt and model changed together",
        "served_model": "the served model changed",
        "no_baseline": "the baseline cannot run",
        "untested": "a change is untested",
    }
    found = [reason for kind, reason in reasons.items() if kind in kinds][:2]
    reason = ", and ".join(found) or _why_green(result)
    if skipped := sum(len(suite.skipped) for suite in result.suites):
        return f"{reason} ({plural(skipped, 'held-out case')} skipped)"
    return reason


def _fail(count: int) -> str:
    return "fails" if count == 1 else "fail"


def _why_green(result: Result) -> str:
    cases = [case for suite in result.suites for case in suite.cases]
    if not result.suites:
        return "no suite is affected"
    if any(case.outcome == "regressed" for case in cases):
        return "no check got significantly worse"
    if any(check.worse for suite in result.suites for check in suite.checks):
        return "no single case regressed"
    if any(_is_unproved(case) for case in cases):
        return "nothing was proved worse"
    if all(case.outcome == "new" for case in cases):
        return "every new case passes"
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


def suite_notes(suite: SuiteResult) -> list[str]:
    if not suite.never_passed:
        return suite.notes
    return [
        *suite.notes,
        f"No answer of either version passed {some(suite.never_passed)}. Can it be passed?",
    ]


def _is_unproved(case: CaseResult) -> bool:
    return bool(case.follow_up and case.follow_up.conclusion == "unproved")


def step_after(result: Result) -> str:
    kinds = {finding.kind for finding in all_findings(result)}
    if result.verdict == "undecided" and "missing" not in kinds:
        return "Raise max-calls and run again. With the cache on, only the missing runs are paid for."
    return next_step(result.verdict)


def next_step(verdict: Verdict) -> str:
    return {
        "blocked": "Fix this and run again. No label lifts a block.",
        "undecided": "Some runs gave no result, so nothing counts as passed. Fix that, and run again.",
        "needs_acceptance": "Fix this, or ask a maintainer to accept it on the pull request.",
    }.get(verdict, "")


def version_name(version: VersionResult) -> str:
    return f"{version.version} ({version.id})" if version.version else version.id


def passing(suite: SuiteResult) -> str:
    before = f"{suite.baseline.passing} → " if suite.baseline else ""
    return f"{before}{suite.candidate.passing} of {len(suite.cases)} cases pass"


def outcome_counts(suite: SuiteResult) -> str:
    counts = Counter(case.outcome for case in suite.cases)
    return ", ".join(f"{counts[outcome]} {word}" for outcome, word in OUTCOMES.items() if counts[outcome])


def worst_first(cases: list[CaseResult]) -> list[CaseResult]:
    def rank(case: CaseResult) -> tuple[bool, int, bool, float]:
        fall = case.candidate.tally.rate - (case.baseline.tally.rate if case.baseline else 1)
        return not case.blocks, get_args(Outcome).index(case.outcome), not is_notable(case), min(fall, 0)

    return sorted(cases, key=rank)


def is_notable(case: CaseResult) -> bool:
    """The rest can be folded away."""
    is_calm = case.outcome == "unchanged_pass" or (case.outcome == "new" and not case.candidate.tally.failed)
    return not is_calm or case.watch or _is_unproved(case)


def is_defect(case: CaseResult) -> bool:
    return case.is_red or case.outcome == "regressed"


def counts(side: CaseSide | None) -> str:
    return str(side.tally) if side else "–"


def remarks(case: CaseResult) -> str:
    """What the outcome alone does not say, such as "3/5, then 38/40 against 39/40: noise"."""
    found = ["critical, blocks" if case.blocks else "critical"] if case.critical else []
    if lost := case.lost_check:
        found.append(f"one check fell from {lost.baseline} to {lost.candidate}")
    if follow_up := case.follow_up:
        conclusion = {
            "proved": "confirmed",
            "noise": "noise",
            "unproved": "worse, but not proved",
            "open": "worse, and not cleared",
            "unexamined": "not followed up to the end",
            "incomplete": "follow-up runs are missing",
        }[follow_up.conclusion]
        against = f" against {follow_up.baseline.tally}" if follow_up.baseline.runs else ""
        evidence = f"{case.candidate.tally}, then {follow_up.candidate.tally}{against}: "
        found.append((evidence if follow_up.candidate.runs else "") + conclusion)
    if case.watch:
        found.append("at the threshold, worth watching")
    if case.held_out:
        found.append("held out")
    return "; ".join(found)


def answer_text(run: Run) -> str:
    calls = [f"[calls {call.name} with {call.arguments}]" for call in run.tool_calls]
    return "\n".join(filter(None, [run.text, *calls])) or "[no text]"


def example(side: CaseSide | None, passed: bool) -> Run | None:
    """A run that passed or failed, as asked, or else any that was scored."""
    scored = [run for run in side.answers if run.passed is not None] if side else []
    return next((run for run in scored if run.passed == passed), next(iter(scored), None))


def failing_example(case: CaseResult) -> Run | None:
    sides = [case.candidate, *([case.follow_up.candidate] if case.follow_up else [])]
    failed = [run for side in sides for run in side.answers if run.passed is False]
    if case.lost_check:
        failed = [run for run in failed if case.lost_check.name in run.failures]
    return next(iter(failed), None)


def input_text(case: CaseResult) -> str:
    turns = [
        turn["content"] if len(case.turns) == 1 else f"{turn['role']}: {turn['content']}"
        for turn in case.turns
    ]
    return "\n".join(turns) or variables_text(case) or "[the prompt alone]"


def variables_text(case: CaseResult) -> str:
    shown = {name: value for name, value in case.variables.items() if name != "input" or not case.turns}
    return "\n".join(f"{name}: {show(value)}" for name, value in shown.items())


def model_text(version: VersionResult) -> str:
    served = [name for name in version.served_models if not version.model.endswith(f"/{name}")]
    parts = [
        version.model,
        show(version.params) if version.params else "",
        f"served as {', '.join(served)}" if served else "",
    ]
    return " ".join(filter(None, parts))


def defect_report(case: CaseResult, suite: SuiteResult, run: Run) -> str:
    """Ready to paste into a ticket."""
    tally = case.candidate_total
    lines = [
        f"Case: {case.id} in {suite.name}",
        f"Prompt: {suite.candidate.prompt}, version {version_name(suite.candidate)}",
        f"Model: {model_text(suite.candidate)}",
        f"Fails: {tally.failed} of {tally.runs} runs",
        *(
            [f"Baseline fails: {case.baseline_total.failed} of {case.baseline_total.runs} runs"]
            if case.baseline
            else []
        ),
        *(f"Check {name}: {reason}" for name, reason in run.failures.items()),
        *(["Variables:", variables_text(case)] if case.turns and variables_text(case) else []),
        *("Input:", input_text(case), "Output:", answer_text(run)),
    ]
    return "\n".join(lines)


def cause_text(cause: Cause) -> str:
    return (
        f"Undoing this edit repairs {some(cause.cases)}: {cause.counts['undone']} runs pass without it, "
        f"against {cause.counts['kept']} with it."
    )


def cause_diff(cause: Cause) -> str:
    signed = (("-", cause.removed), ("+", cause.added))
    return "\n".join(f"{sign} {line}" for sign, text in signed if text for line in text.split("\n"))


def unexplained_text(suite: SuiteResult) -> str:
    return f"For {some(suite.unexplained)}, no single edit was shown to be the cause."


def changed_checks(suite: SuiteResult) -> list[PoolResult]:
    """Those with any failure, worst first. A check of one case says nothing that the case does not."""
    failing = [
        c
        for c in (*suite.checks, *suite.check_kinds)
        if c.cases > 1 and (c.baseline_failed or c.candidate_failed)
    ]
    return checks_worst_first(failing)


def checks_worst_first(checks: list[PoolResult]) -> list[PoolResult]:
    return sorted(checks, key=lambda c: (not c.worse, c.change <= 0, c.p_value, -c.candidate_failed))


CHECK_COLUMNS = (
    "Check",
    "Baseline fails",
    "Candidate fails",
    "Change in points (95% interval)",
    "p",
    "Result",
)


def check_row(check: PoolResult) -> list[str]:
    low, high = check.interval
    return [
        check.name,
        f"{check.baseline_failed}/{check.baseline_answers}",
        f"{check.candidate_failed}/{check.answers}",
        f"{check.change * 100:+.1f} ({low * 100:+.1f} to {high * 100:+.1f})",
        f"{check.p_value:.3g}",
        "worse" if check.worse else "not significant" if check.change > 0 else "no worse",
    ]


def blind_spot(suite: SuiteResult) -> str:
    """What a green result cannot rule out."""
    if not suite.checks:
        return "There was no baseline to compare with."
    if suite.baseline and not suite.baseline.passing:
        return "No case passes on the baseline, so this suite can hardly see a regression."
    if suite.baseline and suite.baseline.id == suite.candidate.id:
        return "Both sides have the same configuration, so this only shows how it does today."
    fall = suite.overall.detectable if suite.overall else None
    if fall is None or suite.rule.decide_by == "cases":
        return "This suite sees only a case that clearly falls, not a check that slips in a few answers."
    points = math.ceil(round(fall * 100, 6))
    return (
        f"It could have missed a fall of under {plural(points, 'point')} in the share of answers that pass."
    )


def calibration_text(calibration: Calibration) -> str:
    if calibration.agreement is None:
        return "not calibrated for this judge"
    kappa = "" if calibration.kappa is None else f", kappa {calibration.kappa:.2f}"
    return f"calibrated on {calibration.answers:,} answers: {calibration.agreement:.1%} agreement{kappa}"


def rule_text(suite: SuiteResult) -> str:
    rule = suite.rule
    follow_up = f"up to {rule.follow_up} follow-up runs" if rule.follow_up else "no follow-up runs"
    decided = "" if rule.decide_by == "both" else f", decided by {rule.decide_by} alone"
    return f"{rule.required} of {rule.runs} runs to pass, all for a critical case, {follow_up}{decided}"


def facts(suite: SuiteResult) -> list[tuple[str, str]]:
    """What the result rests on."""
    before, after = suite.baseline, suite.candidate
    models = dict.fromkeys(model_text(version) for version in (before, after) if version)
    return [
        ("Model", " → ".join(models)),
        *([("Judge", suite.judge)] if suite.judge else []),
        ("Rule", rule_text(suite)),
        *([("Baseline", version_name(before))] if before else []),
        ("Candidate", version_name(after)),
        ("Test set", suite.test_set_id),
    ]


def money(dollars: float | None) -> str:
    if dollars is None:
        return "cost unknown"
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${max(dollars, 0.0001):.4f}"


def usage_text(usage: Usage) -> str:
    def part(name: str, spend: Spend) -> str:
        cached = f" and {spend.cached:,} from the cache" if spend.cached else ""
        tokens = f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out"
        return f"{name}: {plural(spend.calls, 'call')}{cached}, {tokens}, {money(spend.cost_usd)}."

    return " ".join(
        [part("Model", usage.model), *([part("Judge", usage.judge)] if usage.judge != Spend() else [])]
    )
