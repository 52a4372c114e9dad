"""What happened to each case."""

from collections import Counter
from typing import get_args

from prompttest.core.text import plural
from prompttest.gate.result import CaseResult, CaseSide, Outcome, SuiteResult
from prompttest.report.wording.falls import Fall, fall_of, whole_gap
from prompttest.stats.sampling import Conclusion
from prompttest.stats.tally import Tally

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


def outcome_word(case: CaseResult) -> str:
    """Where single cases do not decide, a fall may be chance, and is not called a regression."""
    if case.outcome == "regressed" and not case.is_red:
        return "worse"
    return OUTCOMES[case.outcome]


def outcome_counts(suite: SuiteResult, notable_only: bool = False) -> str:
    words = Counter(
        outcome_word(case) for case in worst_first(suite.cases) if is_notable(case) or not notable_only
    )
    return ", ".join(f"{count:,} {word}" for word, count in words.items())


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
    return str(side.tally) if side else "–"


def cases_to_show(suite: SuiteResult) -> list[CaseResult]:
    """The cases whose answers show why a suite is red, worst first."""
    ordered = worst_first(suite.cases)
    cases = [case for case in ordered if case.is_red]
    pools = [finding for finding in suite.findings if finding.kind in ("check", "group", "suite")]
    if pools and not cases:
        # A rule that slipped a little everywhere regresses no case, and still needs its examples.
        in_pool = [case for case in ordered if pools[0].group in (None, case.group) and case.baseline]
        cases = [case for case in in_pool if case.baseline and case.candidate.passed < case.baseline.passed][
            :3
        ]
    shown = {case.id for case in cases}
    return cases + [case for case in suite.former_critical if case.blocks and case.id not in shown]


def runs_text(now: Tally, before: Tally | None) -> str:
    """As in "failed all 15 runs; passed all 15 before"."""
    return _record(now, " runs") + (f"; {_record(before)} before" if before and before.runs else "")


def _record(tally: Tally, noun: str = "") -> str:
    if tally.runs == 1:
        return "passed" if tally.passed else "failed"
    if not tally.failed:
        return f"passed all {tally.runs}{noun}"
    if not tally.passed:
        return f"failed all {tally.runs}{noun}"
    return f"failed {tally.failed} of {tally.runs}{noun}"


def remarks(case: CaseResult) -> str:
    """What the first runs and the outcome do not say, in sentences with no text of the user's."""
    found = []
    if case.critical and case.verdict == "needs_acceptance":
        found.append("Critical, but the accepted version also fails this.")
    elif case.critical:
        found.append("Critical.")
    if case.lost_check:
        found.append(f"One check {runs_text(case.lost_check.candidate, case.lost_check.baseline)}.")
    elif case.follow_up and case.follow_up.candidate.runs:
        found.append(f"With fresh runs, it {runs_text(case.candidate_total, case.baseline_total)}.")
    found.append(_conclusion(case))
    if case.watch and not case.follow_up:
        found.append("It has no run to spare.")
    if case.held_out:
        found.append("Held out.")
    return " ".join(filter(None, found))


def _conclusion(case: CaseResult) -> str:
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
