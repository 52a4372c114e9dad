"""Suggests checks for one instruction, from its own words and from how answers differ without it.

Taking an instruction out changes more than it asks for: the answers grow, and other rules slip. So a
suggestion says how closely it rests on the instruction, and the closest one that works is taken.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from statistics import median
from typing import Any

from prompttest.core import placeholders
from prompttest.explain.changes import words
from prompttest.explain.changes.answers import Paired, PairedAnswers, lower
from prompttest.explain.changes.content import LANGUAGE_NAMES, Identifier, Language, Phrase, Variable
from prompttest.explain.changes.significance import MIN_UNITS, DifferingTrait, find_differences
from prompttest.explain.changes.structure import AtPath, IsJson, UsesTool
from prompttest.explain.changes.traits import Length, Shape, Shift, SuggestedCheck, Topic

# Of the answers' own phrases, only the clearest are tried.
MAX_PHRASES = 3
# A few stray answers must not set a limit.
USUAL_SHARE = 0.9
JUDGE_OPENING = "Where this instruction applies, the answer follows it:"

_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]+)"|'([^'\n]+)'(?!\w)|`([^`\n]+)`)|[“„«「]([^”“»」\n]+)[”“»」]""")
_STATED_LIMIT = re.compile(r"(\d+) (word|character)s")
_ADDRESS_OR_NUMBER = re.compile(r"\w@\w|://|\w\w\.\w\w|\d.*\d")
_ABOUT_LENGTH = re.compile(
    r"\b(short|brief|concise|succinct|terse|long|length|detail|thorough|fully|elaborat|verbose|ramble"
    r"|(one|single) (word|line)|words|sentence|paragraph|lines|characters"
    r"|only (the|with|a)\b|nothing (else|but)"
    r"|kurz|knapp|ausführlich|s[aä]tz|wörter|court|bref|brève|mots|breve|cort[oa]|curt[oa]|frase|pala[bv]ra"
    r"|кратк|коротк)|简短|简洁|簡潔|短く",
    re.IGNORECASE,
)
_ANYWHERE = ("contains", "not_contains")
_PLACES = {"starts_with": r"\b(begin|start|open)", "ends_with": r"\b(end|finish|close|sign)\b"}
# Unlike a pattern, this fails a wrong number, and passes where the input has none.
_REPEATS_A_NUMBER = (
    r"String(context.vars.input ?? '').match(/\d{3,}/g)?.some(number => output.includes(number)) ?? true"
)
_AROUND_A_WORD = "\"'“”„«»`*_()[].,;:!?"


class Basis(IntEnum):
    """What a check rests on, the best first."""

    # The instruction asks for the very thing. Only such a check, or a judge's, may fail an answer.
    STATED = auto()
    # The instruction has a word for it, but may not ask for it: "You work for Acme."
    MENTIONED = auto()
    # The answers' form, or one of the instruction's plain words, for which a right answer may have another.
    OBSERVED = auto()
    # A judge reads the instruction.
    JUDGED = auto()
    # Words that the model happens to choose.
    WORDING = auto()


@dataclass(frozen=True)
class Suggestion:
    check: SuggestedCheck
    basis: Basis


def differences_in(cases: list[Paired]) -> list[DifferingTrait]:
    """The baseline has the instruction, and the candidate lacks it."""
    units = cases
    if len(cases) < 2 * MIN_UNITS:
        # So few cases could show no difference, so each pair of runs counts on its own.
        units = [
            Paired(each.case, [before], [after])
            for each in cases
            for before, after in zip(each.baseline, each.candidate, strict=True)
        ]
    return [each for each in find_differences(units) if each.examples]


def suggest_checks(
    instruction: str, differences: list[DifferingTrait], cases: list[Paired]
) -> list[Suggestion]:
    """Of suggestions with one basis, the one to prefer comes first."""
    found = list(_spelled_out(instruction))
    phrases = []
    for difference in sorted(differences, key=lambda each: each.trait.topic):
        trait = difference.trait
        if isinstance(trait, Phrase):
            phrases.append((difference.rose, -difference.score, trait.text))
            continue
        basis = _basis_of(difference, instruction)
        if isinstance(trait, Length) and basis == Basis.OBSERVED:
            # Nearly any instruction moves the length, and so would nearly any later edit.
            continue
        if isinstance(trait, Identifier) and not difference.rose:
            found.append(Suggestion({"javascript": _REPEATS_A_NUMBER}, basis))
        if check := _check_for(difference, cases):
            found.append(Suggestion(check, basis))
    for term in sorted(words.terms_in(lower(instruction)), key=lambda term: (-len(term), term)):
        found += _text_checks(term, _ANYWHERE, Basis.OBSERVED)
    # A phrase that vanishes says more than one that comes in its place.
    for rose, _, text in sorted(phrases)[:MAX_PHRASES]:
        found += _text_checks(text, ["not_contains" if rose else "contains"], Basis.WORDING)
    return found


def judge_criterion(instruction: str) -> Suggestion:
    return Suggestion({"judge": " ".join([JUDGE_OPENING, *instruction.split()])}, Basis.JUDGED)


def _spelled_out(instruction: str) -> Iterator[Suggestion]:
    """Gives checks for the instruction's limits, its quotations, and its names, addresses and numbers."""
    for amount, unit in _STATED_LIMIT.findall(instruction):
        for kind in ("max_words", "min_words") if unit == "word" else ("max_length", "min_length"):
            yield Suggestion({kind: int(amount)}, Basis.STATED)

    texts = {
        match[match.lastindex or 0].strip(" .,!"): Basis.STATED for match in _QUOTED.finditer(instruction)
    }
    # Any first word has a capital.
    later = instruction.lstrip("-*0123456789.) ").split()[1:]
    for word in sorted((each.strip(_AROUND_A_WORD) for each in later), key=len, reverse=True):
        if len(word) <= 2 or words.UNSPACED.search(word):
            continue
        if _ADDRESS_OR_NUMBER.search(word):
            texts.setdefault(word, Basis.STATED)
        elif word[0].isupper():
            texts.setdefault(word, Basis.MENTIONED)
    places = [kind for kind, verbs in _PLACES.items() if re.search(verbs, instruction, re.IGNORECASE)]
    for text, basis in texts.items():
        yield from _text_checks(text, _ANYWHERE, basis)
        yield from _text_checks(text, places, Basis.STATED)


def _text_checks(text: str, kinds: Sequence[str], basis: Basis) -> Iterator[Suggestion]:
    if not text or placeholders.names_in(text):
        return
    for kind in kinds:
        check: dict[str, Any] = {kind: text}
        if text.lower() != text.upper():
            check["ignore_case"] = True
        if kind in _PLACES:
            check["ignore_formatting"] = True
        yield Suggestion(check, basis)


def _basis_of(difference: DifferingTrait, instruction: str) -> Basis:
    """Looks for the trait's name in the instruction."""

    def has(name: str) -> bool:
        name = lower(name)
        return (
            bool(name)
            and not words.is_stop_word(name)
            and bool(re.search(rf"\b{re.escape(name)}", lower(instruction)))
        )

    trait, basis = difference.trait, Basis.STATED
    match trait:
        case Length():
            is_named, basis = bool(_ABOUT_LENGTH.search(instruction)), Basis.MENTIONED
        case IsJson():
            is_named = has("json")
        case AtPath():
            is_named = any(has(key) for key in trait.path[-1:] if key)
        case UsesTool():
            is_named = has(trait.tool)
        case Language():
            is_named = has(LANGUAGE_NAMES[trait.code])
        case Identifier():
            is_named = any(has(trait.introduced_by(having).rstrip(" #")) for having, _ in difference.examples)
        case Variable():
            is_named = has(trait.variable) or all(map(has, trait.variable.split("_")))
            # "The customer is {name}." only tells the model of it.
            if placeholders.names_in(instruction):
                basis = Basis.MENTIONED
        case Shape():
            is_named = any(has(word.removesuffix("s")) for word in trait.noun.split())
            # Words such as "question" and "email" are as often about the input.
            if trait.topic != Topic.MARKDOWN and trait.noun != "emoji":
                basis = Basis.MENTIONED
        case _:
            is_named = False
    return basis if is_named else Basis.OBSERVED


def _check_for(difference: DifferingTrait, cases: list[Paired]) -> SuggestedCheck | None:
    """Gives the check that holds answers to what they do with the instruction, even if not all of them do."""
    trait = difference.trait
    if isinstance(trait, Length):
        return _length_limit(trait, cases, difference.rose)
    if isinstance(trait, Language):
        return None if difference.rose else {"language": trait.code}
    # A trait offers a check only for a habit of all answers, so it is shown those that have the habit.
    habitual = [
        replace(each, baseline=[one for one in each.baseline if bool(trait.value(one)) != difference.rose])
        for each in cases
    ]
    answers = PairedAnswers([each for each in habitual if each.baseline], has_held_out=False)
    if not answers.cases:
        return None
    before, after = (sum(map(trait.value, side)) for side in (answers.baseline, answers.candidate))
    return trait.check(Shift(answers, len(answers.baseline), before, after, *difference.examples[0]))


def _length_limit(length: Length, cases: list[Paired], is_maximum: bool) -> SuggestedCheck | None:
    """Sets the limit midway between how far answers go with the instruction, and without it."""
    before = sorted((length.value(one) for each in cases for one in each.baseline), reverse=not is_maximum)
    usual_end = before[int(USUAL_SHARE * len(before))]
    after = [length.value(one) for each in cases for one in each.candidate]
    beyond = [value for value in after if (value > usual_end if is_maximum else value < usual_end)]
    if not beyond:
        return None
    midway = (usual_end + median(beyond)) / 2
    limit = math.floor(midway) if is_maximum else math.ceil(midway)
    return {f"{'max' if is_maximum else 'min'}_{'words' if length.in_words else 'length'}": limit}
