"""From a suite's result to its changes: find them in a sample, count them in all answers, and word them."""

import re
from contextlib import suppress

import re2

from prompttest.core.text import clip, well_formed
from prompttest.explain.changes.answers import ComparedAnswer, PairedAnswers, pair_answers, sample_units
from prompttest.explain.changes.merging import Group, merge
from prompttest.explain.changes.significance import DifferingTrait, find_differences
from prompttest.explain.changes.traits import Amount, Shift, Topic, Trait
from prompttest.explain.changes.words import position_of
from prompttest.gate.result import Change, ChangeExample, SuiteResult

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
    Topic.REPEATED_VALUE: 6,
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

MAX_EXAMPLE_CHARACTERS = 240
_ABOUT_TOOLS = (Topic.TOOL, Topic.ARGUMENT, Topic.TOOL_CALLS)

# A check is about a trait if its failures name it in this share of the examples.
MIN_AGREEMENT = 0.8
_QUOTED = re.compile(r'"(.+?)"(?!\w)')


def search(result: SuiteResult) -> list[Change]:
    answers = pair_answers(result)
    differences = find_differences(sample_units(answers, result))
    fallen = _fallen_checks(result)
    changes = []
    for group in sorted(merge(differences), key=_importance, reverse=True):
        headline, companions = group.headline()
        if fallen and _repeats_a_check(headline, fallen):
            continue
        if shift := _count(headline, answers):
            changes.append(_describe(headline.trait, companions, shift))
        if len(changes) == MAX_CHANGES:
            break
    return changes


def _count(difference: DifferingTrait, answers: PairedAnswers) -> Shift | None:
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


def _describe(trait: Trait, companions: list[str], shift: Shift) -> Change:
    check, example = trait.check(shift), _example(trait, shift)
    if isinstance(trait, Amount):
        before, after = round(shift.baseline / shift.total, 2), round(shift.candidate / shift.total, 2)
        unit = trait.unit if _mean(before) == "1" else f"{trait.unit}s"
        figures = f"{_mean(before)} {unit} on average before, {_mean(after)} now"
        return Change(f"Answers {trait.predicate(shift)}: {figures}", before, after, check, example)
    sentence = f"{_opening(shift)} {trait.predicate(shift)}"
    if companions:
        sentence += f" (along with {' and '.join(companions)})"
    return Change(f"{sentence}: {_counts(shift)}", shift.baseline, shift.candidate, check, example)


def _opening(shift: Shift) -> str:
    if shift.candidate == 0:
        return "Answers no longer"
    if not shift.rose:
        return "Fewer answers"
    if shift.baseline:
        return "More answers"
    return "Answers now" if shift.candidate >= shift.total / 2 else "Some answers now"


def _counts(shift: Shift) -> str:
    def count(number: int) -> str:
        return f"{number:,}" if number else "none"

    return f"{count(shift.baseline)} of {shift.total:,} before, {count(shift.candidate)} now"


def _mean(mean: float) -> str:
    return f"{mean:,.0f}" if mean >= 10 else f"{round(mean, 1):g}"


def _example(trait: Trait, shift: Shift) -> ChangeExample:
    position = max(trait.position(shift.having), 0)
    having, lacking = _excerpt(trait, shift.having, position), _excerpt(trait, shift.lacking, position)
    if shift.rose:
        return ChangeExample(shift.having.case.id, lacking, having)
    return ChangeExample(shift.having.case.id, having, lacking)


def _excerpt(trait: Trait, answer: ComparedAnswer, position: int) -> str:
    """Cuts out the part around the position, or as near to it as this answer reaches."""
    calls = answer.run.tool_calls
    text = answer.text
    if calls and (trait.topic in _ABOUT_TOOLS or not text.strip()):
        shown = trait.topic == Topic.ARGUMENT or len(calls) == 1
        text = ", ".join(f"{call.name}({call.arguments if shown else '…'})" for call in calls)
    if len(text) > MAX_EXAMPLE_CHARACTERS and (answer.json is not None or calls):
        # A position counts in the prose, which leaves out the names of fields and tools.
        position = max([text.find(clue) for clue in trait.clues(answer)], default=0)
    start = max(0, min(position - MAX_EXAMPLE_CHARACTERS // 3, len(text) - MAX_EXAMPLE_CHARACTERS + 1))
    if start:
        space = text.find(" ", start, start + 20)
        text = "…" + text[max(start, space + 1) :]
    return well_formed(clip(text or answer.run.defect or "", MAX_EXAMPLE_CHARACTERS))


def _fallen_checks(result: SuiteResult) -> set[str]:
    """Gives the names of the checks and scores whose fall the report shows."""
    names = {check.name for check in result.checks if check.worse}
    names.update(score.name for score in result.scores if score.worse)
    pools = [*result.check_kinds, *result.groups, result.overall]
    is_broadly_worse = any(pool and pool.worse for pool in pools)
    for case in result.cases:
        if case.baseline and (is_broadly_worse or case.outcome == "regressed"):
            before = [name for run in case.baseline.answers for name in run.failures]
            after = [name for run in case.candidate.answers for name in run.failures]
            names.update(name for name in after if after.count(name) > before.count(name))
    return names


def _repeats_a_check(difference: DifferingTrait, fallen: set[str]) -> bool:
    """Whether the answers that changed fail a check that fell, and that check is about this trait."""
    about_it = 0
    for having, lacking in difference.examples:
        changed = having if difference.rose else lacking
        reasons = changed.run.failures | changed.run.score_reasons
        failures = [f"{name} {reason}" for name, reason in reasons.items() if name in fallen]
        clues = [clue for clue in difference.trait.clues(having) if clue]
        about_it += any(_is_about(failure, clues) for failure in failures)
    return about_it >= MIN_AGREEMENT * len(difference.examples)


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
