"""From a suite's result to its changes: find them in a sample, then count them in all answers."""

from prompttest.explain.changes.amounts import Amount
from prompttest.explain.changes.cases import Answers, pair_answers, sample_units
from prompttest.explain.changes.describe import describe
from prompttest.explain.changes.evidence import Difference, find_differences
from prompttest.explain.changes.groups import Group
from prompttest.explain.changes.merging import merge
from prompttest.explain.changes.mirrors import fallen_checks, mirrors_a_check
from prompttest.explain.changes.trait import Shift, Topic, Trait
from prompttest.gate.result import Change, SuiteResult

MAX_CHANGES = 5

# How much a change of each topic matters, if it is in every answer. What breaks a program comes first.
_WEIGHTS = {
    Topic.REFUSAL: 10,
    Topic.CUT_OFF: 10,
    Topic.LANGUAGE: 10,
    Topic.JSON: 10,
    Topic.TOOL: 8,
    Topic.FIELD: 7,
    Topic.FIELD_TYPE: 7,
    Topic.ARGUMENT: 6,
    Topic.ECHO: 6,
    Topic.NO_TEXT: 5,
    Topic.LABEL: 5,
    Topic.TOOL_CALLS: 5,
    Topic.LENGTH: 4,
    Topic.MARKDOWN: 3,
    Topic.DETAIL: 2.5,
    Topic.PHRASE: 2.5,
    Topic.PUNCTUATION: 2,
    Topic.COMMONPLACE: 2,
}


def search(result: SuiteResult) -> list[Change]:
    answers = pair_answers(result)
    differences = find_differences(sample_units(answers, result))
    if not differences:
        return []
    shifts: dict[Trait, Shift | None] = {}

    def shift_of(difference: Difference) -> Shift | None:
        if difference.trait not in shifts:
            shifts[difference.trait] = _count(difference, answers)
        return shifts[difference.trait]

    groups = merge(differences, is_confirmed=lambda difference: shift_of(difference) is not None)
    fallen = fallen_checks(result)
    changes = []
    for group in sorted(groups, key=_importance, reverse=True):
        headline, companions = group.headline()
        if fallen and mirrors_a_check(headline, fallen):
            continue
        if shift := shift_of(headline):
            changes.append(describe(headline.trait, companions, shift))
        if len(changes) == MAX_CHANGES:
            break
    return changes


def _count(difference: Difference, answers: Answers) -> Shift | None:
    """Counts a trait in all answers. Gives None if they do not bear out the sample."""
    trait = difference.trait
    cases = [each for each in answers.cases if trait.applies_to(each.baseline[0])]
    before = sum(trait.value(answer) for each in cases for answer in each.baseline)
    after = sum(trait.value(answer) for each in cases for answer in each.candidate)
    if before == after or (after > before) != difference.rose or not difference.examples:
        return None
    total = sum(len(each.baseline) for each in cases)
    # A sample overstates the phrase that happens to stand out most in it.
    rarer = min(before, after, total - before, total - after)
    if trait.topic == Topic.PHRASE and abs(after - before) < rarer / 2:
        return None
    # The shortest of the clearest examples is the quickest to read.
    having, lacking = min(difference.examples[:8], key=lambda pair: len(pair[0].text) + len(pair[1].text))
    if isinstance(trait, Amount):
        having, lacking = difference.examples[len(difference.examples) // 2]
    return Shift(answers, total, before, after, having, lacking)


def _importance(group: Group) -> float:
    """Weighs a change by its topic, by how many answers it reaches, and by whether a habit began or ended."""
    difference = group.leader
    weight, reach = _WEIGHTS[difference.trait.topic], float(difference.moves.mean())
    if isinstance(difference.trait, Amount):
        return weight * min(2.0, reach)
    # 1 where one version never, or always, has the trait.
    starkness = reach / (reach + min(difference.low_share, 1 - difference.high_share))
    # What was lost is more often an accident than what was added.
    direction = 0.8 if difference.rose else 1.0
    return float(weight * direction * starkness * reach**0.25)
