"""Tells a real fall from noise with fresh runs. Pure: the runs come from a function that it is handed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from prompttest.gate.result import Conclusion, SideName
from prompttest.gate.statistics import fisher_worse
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally

CLOSE_RATES = 0.15
BUDGET_FACTOR = 3
LEAST_BUDGET = 400
_ROUNDING = 1e-9


@dataclass
class Suspect:
    """A case's first runs, and what the fresh ones show."""

    # The caller's own number for the case.
    index: int
    first_baseline: Tally
    first_candidate: Tally
    calls_per_run: int = 1
    baseline: Tally = field(default_factory=Tally)
    candidate: Tally = field(default_factory=Tally)
    conclusion: Conclusion = "unexamined"
    p_value: float | None = None


@dataclass(frozen=True, slots=True)
class Draw:
    """Asks for the fresh runs numbered from `start`, for the case with this index."""

    index: int
    side: SideName
    start: int
    count: int


Sampler = Callable[[list[Draw]], list[Tally]]


def is_suspect(baseline: Tally, candidate: Tally, rule: Rule) -> bool:
    fall = baseline.passed - candidate.passed
    return fall >= (1 if baseline.passed >= rule.required else max(2, math.ceil(rule.runs * 2 / 5)))


def budget_for(planned_calls: int) -> int:
    return max(LEAST_BUDGET, BUDGET_FACTOR * planned_calls)


def investigate(
    suspects: Sequence[Suspect], rule: Rule, budget: int, sample: Sampler, record: Sequence[Tally] = ()
) -> int:
    """Fills in each suspect, worst first while the budget lasts. Gives the number of calls spent.

    With `record`, which holds every case's recorded runs, the baseline cannot be run again. Its first runs
    are then the evidence. They also picked the suspects, so the correction is over all the cases whose
    record may have been lucky; how many were unsteady in the record is the measure of that.
    """
    looks = sorted({math.ceil(rule.follow_up / share) for share in (4, 2, 1)} - {0})
    if not suspects or not looks:
        return 0
    recorded, unsteady = bool(record), sum(0 < tally.passed < tally.runs for tally in record)
    threshold = rule.alpha / 2 / (unsteady + 1 if recorded else len(suspects) * len(looks))
    # Where not even the plainest fall could be proved, follow-ups would clear everything.
    clean = rule.runs if recorded else looks[-1]
    if fisher_worse(Tally(clean, clean), Tally(0, looks[-1])) > threshold:
        return 0

    waiting = sorted(
        suspects, key=lambda s: (s.first_candidate.rate - s.first_baseline.rate, s.first_candidate.rate)
    )
    spent = 0
    while chosen := _affordable(waiting, looks, budget - spent):
        spent += _draw(chosen, "candidate", sample)
        for suspect, _ in chosen:
            if suspect.conclusion == "unexamined" and _is_healthy(suspect, rule):
                suspect.conclusion = "noise"
        chosen = [(suspect, runs) for suspect, runs in chosen if suspect.conclusion == "unexamined"]
        if not recorded:
            spent += _draw(chosen, "baseline", sample)
        for suspect, runs in chosen:
            if suspect.conclusion == "unexamined":
                baseline = suspect.first_baseline if recorded else suspect.baseline
                _weigh(suspect, baseline, rule, threshold, is_last=runs == looks[-1])
        waiting = [suspect for suspect in waiting if suspect.conclusion == "unexamined"]
    return spent


def _affordable(waiting: list[Suspect], looks: list[int], budget: int) -> list[tuple[Suspect, int]]:
    """The suspects that get their next look now, each with the fresh runs that it will then have."""
    chosen = []
    for suspect in waiting:
        runs = next(look for look in looks if look > suspect.candidate.runs)
        budget -= 2 * (runs - suspect.candidate.runs) * suspect.calls_per_run
        if budget < 0:
            break
        chosen.append((suspect, runs))
    return chosen


def _draw(chosen: list[tuple[Suspect, int]], side: SideName, sample: Sampler) -> int:
    so_far = [getattr(suspect, side) for suspect, _ in chosen]
    draws = [
        Draw(s.index, side, had.runs, runs - had.runs) for (s, runs), had in zip(chosen, so_far, strict=True)
    ]
    spent = 0
    for (suspect, _), had, draw, tally in zip(chosen, so_far, draws, sample(draws), strict=True):
        setattr(suspect, side, had + tally)
        spent += draw.count * suspect.calls_per_run
        if tally.runs < draw.count:
            suspect.conclusion = "incomplete"
    return spent


def _is_healthy(suspect: Suspect, rule: Rule) -> bool:
    """A quarter of the way from the rule's rate to a perfect one: 85% under 4 of 5."""
    required = rule.required / rule.runs
    return (suspect.first_candidate + suspect.candidate).rate >= required + (1 - required) / 4 - _ROUNDING


def _weigh(suspect: Suspect, baseline: Tally, rule: Rule, threshold: float, is_last: bool) -> None:
    suspect.p_value = fisher_worse(baseline, suspect.candidate)
    overall = suspect.first_candidate + suspect.candidate
    under_rule = overall.passed * rule.runs < rule.required * overall.runs
    is_close = baseline.rate - suspect.candidate.rate < CLOSE_RATES - _ROUNDING
    is_flawless = suspect.baseline.runs > 0 and not (suspect.first_baseline + suspect.baseline).failed
    if is_flawless and is_last:
        # Against a baseline with no failure, Fisher's test overstates the chance of noise over fourfold.
        threshold *= 3
    if under_rule and suspect.p_value <= threshold:
        suspect.conclusion = "proved"
    # One lucky look, such as 9/10 after 2/5, does not clear a case that the baseline has never failed.
    elif is_close and (is_last or not (is_flawless and under_rule)):
        suspect.conclusion = "noise"
    elif is_last:
        suspect.conclusion = "unproved"
