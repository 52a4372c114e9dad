"""Does any case notice that an instruction is gone? Pure: the runs come from a function that it is handed."""

from collections.abc import Mapping

from prompttest.gate.follow_up import Draw, Sampler, Suspect, investigate
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally

# A case that falls to 20% passes all three of these less than once in a hundred.
WAVES = 3
REFERENCE_RUNS = 5
# Enough to prove one: the rest would only add to the bill.
MOST_SUSPECTS_AT_ONCE = 6


def usable(reference: Mapping[int, Tally]) -> list[int]:
    """A case that mostly fails with the whole prompt can notice nothing. The steadiest come first."""
    return sorted(
        (case for case, tally in reference.items() if tally.rate > 0.5), key=lambda c: -reference[c].rate
    )


def cases_that_notice(
    reference: Mapping[int, Tally], screen: Sampler, confirm: Sampler, budget: int
) -> list[int] | None:
    """Stops at the first wave that proves a fall. None where runs are missing, or the budget ran out.

    `reference` is how each case did with the whole prompt. Both samplers take the prompt without the
    instruction as the candidate; `confirm` gives runs that are fresh to `screen`'s.
    """
    waiting, is_whole = usable(reference), True
    for wave in range(WAVES):
        tallies = screen([Draw(case, "candidate", wave, 1) for case in waiting])
        is_whole &= all(tally.runs for tally in tallies)
        failed = [case for case, tally in zip(waiting, tallies, strict=True) if tally.failed]
        for start in range(0, len(failed), MOST_SUSPECTS_AT_ONCE):
            suspects = [
                Suspect(case, reference[case], Tally(wave, wave + 1))
                for case in failed[start : start + MOST_SUSPECTS_AT_ONCE]
            ]
            # The gate's own test, with its error rate shared among the groups of suspects.
            rule = Rule(alpha=Rule.alpha * len(suspects) / len(failed))
            budget -= investigate(suspects, rule, budget, confirm)
            if proved := [suspect.index for suspect in suspects if suspect.conclusion == "proved"]:
                return sorted(proved)
            is_whole &= all(suspect.conclusion in ("noise", "unproved") for suspect in suspects)
        waiting = [case for case in waiting if case not in failed]
    return [] if is_whole else None
