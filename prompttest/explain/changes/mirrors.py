"""Whether a difference only repeats what a check that fell has already said."""

import re
from contextlib import suppress

import re2

from prompttest.explain.changes.amounts import Amount
from prompttest.explain.changes.cases import Answer
from prompttest.explain.changes.evidence import Difference
from prompttest.explain.changes.words import position_of
from prompttest.gate.result import SuiteResult

MIN_AGREEMENT = 0.8
_QUOTED = re.compile(r'"(.+?)"(?!\w)')


def fallen_checks(result: SuiteResult) -> set[str]:
    """Gives the names of the checks whose fall the report shows."""
    names = {check.name for check in result.checks if check.worse}
    pools = [*result.check_kinds, *result.groups, result.overall]
    is_broadly_worse = any(pool and pool.worse for pool in pools)
    for case in result.cases:
        if case.baseline and (is_broadly_worse or case.outcome == "regressed"):
            before = [name for run in case.baseline.answers for name in run.failures]
            after = [name for run in case.candidate.answers for name in run.failures]
            names.update(name for name in after if after.count(name) > before.count(name))
    return names


def mirrors_a_check(difference: Difference, fallen: set[str]) -> bool:
    """Whether the answers that changed fail such a check, and the check is about this trait."""
    failing = about_it = 0
    for having, lacking in difference.examples:
        changed = having if difference.rose else lacking
        failures = {name: reason for name, reason in changed.run.failures.items() if name in fallen}
        clues = [clue for clue in difference.trait.clues(having) if clue]
        failing += bool(failures)
        about_it += any(_is_about(f"{name} {reason}", clues) for name, reason in failures.items())
    if about_it >= MIN_AGREEMENT * len(difference.examples):
        return True
    return failing >= MIN_AGREEMENT * len(difference.examples) and _predicts_failure(difference, fallen)


def _is_about(failure: str, clues: list[str]) -> bool:
    """Whether it names a clue, or quotes a pattern that matches one."""
    spelled_out = failure.lower().replace("_", " ")
    for clue in clues:
        if len(clue) > 1 and position_of(clue.lower().replace("_", " "), spelled_out) >= 0:
            return True
    options = re2.Options()
    options.log_errors = False
    for quoted in _QUOTED.findall(failure):
        with suppress(re2.error):
            pattern = re2.compile(quoted, options)
            for clue in clues:
                match = pattern.search(clue)
                if match and len(match[0]) >= len(clue) / 2:
                    return True
    return False


def _predicts_failure(difference: Difference, fallen: set[str]) -> bool:
    """Whether the trait tells the candidate's failing answers from its passing ones.

    Where nearly all fail, every change goes with the failure, and that shows nothing.
    """
    if isinstance(difference.trait, Amount):
        return False
    answers = [answer for unit in difference.units for answer in unit.candidate]
    failing = [answer for answer in answers if not fallen.isdisjoint(answer.run.failures)]
    passing = [answer for answer in answers if fallen.isdisjoint(answer.run.failures)]
    if len(passing) < 0.2 * len(answers) or not failing:
        return False

    def share_changed(answers: list[Answer]) -> float:
        return sum(bool(difference.trait.value(each)) == difference.rose for each in answers) / len(answers)

    return share_changed(failing) - share_changed(passing) >= MIN_AGREEMENT
