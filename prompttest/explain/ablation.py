"""Does any case notice that an instruction is gone? Pure: the runs come from samplers."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from prompttest.stats import suspects
from prompttest.stats.rule import Rule, Tally
from prompttest.stats.sampling import CannotDraw, CaseSample, Conclusion, Draw, Sampler

# A case that falls to 20% passes all three of these less than once in a hundred.
WAVES = 3
REFERENCE_RUNS = 5
# For a case in doubt: one that passes two runs in three still fails most of five, one time in five.
FURTHER_RUNS = 15
# Enough to prove one: the rest would only add to the bill.
MAX_SUSPECTS_AT_ONCE = 6
# The chance of calling an instruction covered by mistake, in each wave.
LEVEL = 0.005
_RULE = Rule(follow_up=40)


def whole_prompt_tally(case: CaseSample) -> Tally:
    return Tally(sum(not failed for failed in case.baseline), len(case.baseline))


def is_in_doubt(first_runs: Tally) -> bool:
    return 0 < first_runs.passed < first_runs.failed


def usable(cases: Mapping[int, CaseSample]) -> list[int]:
    """A case that mostly fails with the whole prompt can notice nothing. The steadiest come first."""
    rates = {index: whole_prompt_tally(case).rate for index, case in cases.items()}
    return sorted((index for index in cases if rates[index] >= 0.5), key=lambda index: -rates[index])


async def cases_that_notice(
    cases: Mapping[int, CaseSample], screen: Sampler, confirm: Sampler
) -> list[int] | None:
    """Stops at the first wave that proves a fall. None where runs are missing, or the budget ran out.

    The baseline is the whole prompt, and `cases` have only its runs so far. The candidate is the prompt
    without the instruction. `confirm` gives runs that are fresh to `screen`'s.
    """
    waiting, is_whole = usable(cases), True
    for wave in range(1, WAVES + 1):
        try:
            drawn = await screen.draw([Draw(case, "candidate", wave) for case in waiting])
        except CannotDraw:
            return None
        failed = {
            index: replace(cases[index], candidate=runs)
            for index, runs in zip(waiting, drawn, strict=True)
            if any(runs)
        }
        for start in range(0, len(failed), MAX_SUSPECTS_AT_ONCE):
            chosen = list(failed)[start : start + MAX_SUSPECTS_AT_ONCE]
            found = await asyncio.gather(*(_confirm(failed, confirm, index) for index in chosen))
            conclusions = dict(zip(chosen, found, strict=True))
            if proved := [index for index in chosen if conclusions[index] == "proved"]:
                return sorted(proved)
            is_whole = is_whole and all(each in ("noise", "open") for each in conclusions.values())
        waiting = [index for index in waiting if index not in failed]
    return [] if is_whole else None


async def _confirm(failed: Mapping[int, CaseSample], sampler: Sampler, index: int) -> Conclusion:
    """The gate's own follow-up, with the level shared among the cases that failed in this wave."""
    case = failed[index]
    return (await suspects.follow_up(index, case, _RULE, LEVEL / len(failed), sampler)).conclusion
