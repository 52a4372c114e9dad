"""What happened to each case, in words."""

from collections import Counter
from typing import Literal, get_args

from prompttest.core.text import plural
from prompttest.gate.result import CaseResult, CaseSide, Outcome, SuiteResult
from prompttest.gate.runs import Run
from prompttest.report.findings import ACROSS_CASES
from prompttest.stats.rule import Tally
from prompttest.stats.sampling import Conclusion
from prompttest.stats.suspects import CLOSE_RATES

# How a case did worse without regressing. No report may say of it that nothing got worse.
Fall = Literal[
    # It got no follow-up, because the rule has none, or because the fall was too small for one.
    "untested",
    # Fresh runs could neither prove it nor clear it.
    "unproved",
    # Fresh runs show a gap, and the candidate meets the pass rule all the same.
    "allowed",
]
OUTCOMES: dict[Outcome, str] = {
    "regressed": "regressed",
    "undecided": "undecided",
    "flaky": "flaky",
    "still_failing": "still failing",
    "new": "new",
    "fixed": "fixed",
    "unchanged_pass": "still passing",
}
_CONCLUSIONS: dict[Conclusion, str] = {
    "proved": "",
    "noise": "That is no real fall.",
    "open": "That was neither proved nor cleared.",
    "unproved": "That is worse, but not proved.",
    "unexamined": "There was no room for more runs.",
    "incomplete": "Some fresh runs are missing.",
}
# By a case's fall, or else by its outcome: what the case is called, and what is said of it.
_NOT_RED: list[tuple[Fall | Outcome, str, str]] = [
    ("untested", "case", "did worse without a follow-up, so that may be chance or a real fall."),
    ("unproved", "case", "did worse, but fresh runs could not prove a fall."),
    ("allowed", "case", "did worse, but within the pass rule."),
    ("flaky", "flaky case", "failed at first, but fresh runs showed no real fall."),
    ("still_failing", "case", "failed before this change too."),
]

_ROUNDING = 1e-9


def outcome_word(case: CaseResult) -> str:
    """Where single cases do not decide, a fall may be chance, and is not called a regression."""
    if case.outcome == "regressed" and not case.is_red:
        return "worse"
    return OUTCOMES[case.outcome]


def outcome_counts(cases: list[CaseResult]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in Counter(map(outcome_word, cases)).items())


def worst_first(cases: list[CaseResult]) -> list[CaseResult]:
    def rank(case: CaseResult) -> tuple[bool, bool, int, bool, float]:
        before = case.baseline_total.rate if case.baseline else 1
        fall = min(case.candidate_total.rate - before, 0)
        return (
            not case.blocks,
            not case.is_red,
            get_args(Outcome).index(case.outcome),
            not is_notable(case),
            fall,
        )

    return sorted(cases, key=rank)


def is_notable(case: CaseResult) -> bool:
    """The rest can be folded away."""
    is_calm = case.outcome == "unchanged_pass" or (case.outcome == "new" and not case.candidate.tally.failed)
    return not is_calm or case.watch or fall_of(case) is not None


def is_defect(case: CaseResult) -> bool:
    return case.is_red or case.outcome == "regressed"


def counts(side: CaseSide | None) -> str:
    return str(side.tally) if side and side.runs else "–"


def cases_to_show(suite: SuiteResult) -> list[CaseResult]:
    """The cases whose answers show why a suite is red, worst first."""
    ordered = worst_first(suite.cases)
    cases = [case for case in ordered if case.is_red]
    pools = [finding for finding in suite.findings if finding.kind in ACROSS_CASES]
    if pools and not cases:
        # A rule that slipped a little everywhere regresses no case, and still needs its examples.
        in_pool = [case for case in ordered if pools[0].group in (None, case.group)]
        fell = [case for case in in_pool if case.baseline and case.candidate.passed < case.baseline.passed]
        return fell[:3]
    return cases


def runs_text(now: Tally, before: Tally | None, noun: str = "run") -> str:
    """As in "failed all 15 runs; passed all 15 before"."""
    text = f"{_record(now)} {noun}{'' if now.runs == 1 else 's'}"
    if before and before.runs:
        text += f"; {_record(before)} before"
    return text


def _record(tally: Tally) -> str:
    if tally.passed and tally.failed:
        return f"failed {tally.failed} of {tally.runs}"
    verb = "passed" if tally.passed else "failed"
    return f"{verb} 1" if tally.runs == 1 else f"{verb} all {tally.runs}"


def remarks(case: CaseResult) -> str:
    """What the first runs and the outcome do not say, in sentences with no text of the user's."""
    found = []
    if case.critical:
        found.append(_critical_remark(case))
    elif case.outcome == "still_failing" and not case.is_red:
        found.append("It failed before too, so it does not block.")
    if case.lost_check:
        found.append(f"In all, one check {runs_text(case.lost_check.candidate, case.lost_check.baseline)}.")
    elif case.follow_up and case.follow_up.candidate.runs:
        now, before = case.follow_up.candidate.tally, case.follow_up.baseline.tally
        found.append(f"It {runs_text(now, before, 'fresh run')}.")
    found.append(_conclusion(case))
    if case.watch and not case.follow_up:
        found.append("It has no run to spare.")
    if case.as_accepted:
        found.append("This is the case as it was accepted: only that form regressed.")
    if case.withheld and case.critical and case.is_red:
        found.append("Held out; to read its answers, try it locally without held_out.")
    elif case.held_out:
        found.append("Held out.")
    return " ".join(filter(None, found))


def _critical_remark(case: CaseResult) -> str:
    if case.verdict == "needs_acceptance" and case.baseline_total.failed:
        return "Critical, but the accepted version also fails this."
    if case.verdict == "needs_acceptance":
        return "Critical, but not shown to be worse."
    if case.verdict == "pass" and case.candidate.tally.failed:
        return "Critical, but it fails no more than the accepted version."
    return "Critical."


def _conclusion(case: CaseResult) -> str:
    if case.outcome == "undecided" and not case.follow_up:
        sides = filter(None, [case.baseline, case.candidate])
        missing = sum(run.passed is None for side in sides for run in side.answers)
        return f"{plural(missing, 'run')} gave no result." if missing else "Its runs gave nothing to compare."
    fall = fall_of(case)
    if fall == "untested":
        subject = "It" if whole_gap(case) > 0 else "One check"
        return f"{subject} passed less often, which was not followed up."
    if fall == "allowed":
        return (
            "The pass rule allows that." if whole_gap(case) > 0 else "One check fell, within the pass rule."
        )
    if case.follow_up and not case.critical:
        return _CONCLUSIONS[case.follow_up.conclusion]
    return ""


def why_not_red(suite: SuiteResult) -> str:
    """Why a green suite's failing cases do not block. Each case counts in one sentence."""
    counts = Counter(fall_of(case) or case.outcome for case in suite.cases)
    found = []
    if counts["regressed"]:
        fixed = sum(case.outcome == "fixed" for case in suite.cases)
        found.append(
            f"{plural(counts['regressed'], 'case')} did worse and {fixed:,} did better. "
            "This suite is decided across cases, where no fall was shown."
        )
    found += [f"{plural(counts[kind], noun)} {words}" for kind, noun, words in _NOT_RED if counts[kind]]
    return " ".join(found)


def fall_of(case: CaseResult) -> Fall | None:
    """None where the counts did not fall, fresh runs closed the gap, or the outcome itself says more."""
    if case.outcome in ("regressed", "undecided", "new"):
        return None
    if case.is_unproved:
        return "unproved"
    gap = max(whole_gap(case), _largest_check_gap(case))
    if not case.follow_up:
        return "untested" if gap > 0 else None
    return "allowed" if gap + _ROUNDING >= CLOSE_RATES and not case.critical else None


def whole_gap(case: CaseResult) -> float:
    """How far the case's pass rate fell, over its first and fresh runs."""
    return case.baseline_total.rate - case.candidate_total.rate


def _largest_check_gap(case: CaseResult) -> float:
    """The same for single checks. It is 0 where the answers are withheld."""
    if not case.baseline or not case.candidate.tally.failed:
        return 0
    before, after = case.baseline.answers, case.candidate.answers
    if case.follow_up:
        before = before + case.follow_up.baseline.answers
        after = after + case.follow_up.candidate.answers
    # A record may say only that a run failed, or give a check's former name.
    if any(run.passed is False and not run.failures.keys() & case.checks for run in before):
        return 0
    failed_before, failed_now = _failure_rates(before), _failure_rates(after)
    return max((rate - failed_before.get(name, 0) for name, rate in failed_now.items()), default=0)


def _failure_rates(runs: list[Run]) -> dict[str, float]:
    counts = Counter(name for run in runs for name in run.failures)
    return {name: count / len(runs) for name, count in counts.items()}
