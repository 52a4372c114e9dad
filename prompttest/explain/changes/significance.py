"""Reads the traits off the sampled answers, and keeps those that differ by more than chance.

If both versions answer alike, swapping them within any unit changes nothing. So a trait counts if it stands
out further than the best trait of nearly all swaps does (Westfall and Young's step-down max-T).
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from prompttest.explain.changes.answers import ComparedAnswer, Paired
from prompttest.explain.changes.content import (
    Phrase,
    differs_in_language,
    labels_of,
    languages_of,
    repeated_values_of,
)
from prompttest.explain.changes.structure import structure_of
from prompttest.explain.changes.traits import Amount, Trait, amounts_for, shapes_of
from prompttest.explain.changes.words import terms_in

MAX_TRAITS = 2_500
# How many times as common, or as rare, a trait must become to be worth a line.
MIN_PHRASE_RATIO = 2.0
MIN_RATIO = 1.25
MIN_AMOUNT_RATIO = 1.15
MAX_EXAMPLES = 24

# Phrases are so many that they stay plain text until one is found to differ.
Key = Trait | str

Floats = NDArray[np.float32]

# Well under the promised 5%, and just enough for six units that all move one way (1 in 32).
ALPHA = 0.032
MIN_UNITS = 6
SWAPS = 1_024


@dataclass(frozen=True)
class DifferingTrait:
    """A trait that differs between the versions in the sample."""

    trait: Trait
    score: float
    units: list[Paired]
    # For each unit, the candidate's share of answers with the trait, less the baseline's.
    by_unit: Floats
    # The share of answers with the trait on the version where it is rarer, and on the other. 0 for an amount.
    low_share: float
    high_share: float

    @cached_property
    def rose(self) -> bool:
        return bool(self.by_unit.sum() > 0)

    @cached_property
    def moves(self) -> Floats:
        """How far each unit moved in the direction of the whole."""
        return self.by_unit if self.rose else -self.by_unit

    @cached_property
    def examples(self) -> list[tuple[ComparedAnswer, ComparedAnswer]]:
        """An answer that has the trait and one that lacks it, from each of the units that moved most."""
        examples = []
        for index in np.argsort(-self.moves, kind="stable")[:MAX_EXAMPLES]:
            unit = self.units[index]
            richer, poorer = (unit.candidate, unit.baseline) if self.rose else (unit.baseline, unit.candidate)
            having, lacking = max(richer, key=self.trait.value), min(poorer, key=self.trait.value)
            if self.trait.value(having) > self.trait.value(lacking):
                examples.append((having, lacking))
        return examples


def find_differences(units: list[Paired]) -> list[DifferingTrait]:
    """Gives the clearest first."""
    if len(units) < MIN_UNITS:
        return []
    counts = [_count(unit) for unit in units]
    keys = _worth_testing(counts)
    before = _shares([baseline for baseline, _ in counts], keys, units)
    after = _shares([candidate for _, candidate in counts], keys, units)
    traits = [Phrase(key) if isinstance(key, str) else key for key in keys]
    totals = (before + after).sum(axis=0)
    ratios = np.array([MIN_PHRASE_RATIO if isinstance(key, str) else MIN_RATIO for key in keys])
    min_gaps = np.minimum(totals, 2 * len(units) - totals) * (ratios - 1) / (ratios + 1)

    amounts = amounts_for(units)
    growth = np.array([[_growth(amount, unit) for amount in amounts] for unit in units])
    traits += amounts
    differences = np.hstack([after - before, growth]).astype(np.float32)
    min_gaps = np.append(min_gaps, [len(units) * math.log(MIN_AMOUNT_RATIO)] * len(amounts))

    (varied,) = np.nonzero(np.count_nonzero(differences, axis=0) >= MIN_UNITS)
    scores = _significant(differences[:, varied], min_gaps[varied].astype(np.float32))
    shares = np.pad([before.mean(axis=0), after.mean(axis=0)], [(0, 0), (0, len(amounts))])
    found = []
    for index, score in scores.items():
        column = varied[index]
        low, high = sorted(shares[:, column].tolist())
        found.append(DifferingTrait(traits[column], score, units, differences[:, column], low, high))
    return found


def _count(unit: Paired) -> tuple[Counter[Key], Counter[Key]]:
    """Counts the answers that have each trait, for the baseline and for the candidate."""
    readers = [shapes_of, structure_of, repeated_values_of, labels_of]
    if differs_in_language(unit):
        readers.append(languages_of)
    counts: tuple[Counter[Key], Counter[Key]] = (Counter(), Counter())
    for count, answers in zip(counts, (unit.baseline, unit.candidate), strict=True):
        for answer in answers:
            count.update(terms_in(answer.searched))
            count.update({trait for read in readers for trait in read(answer)})
    return counts


def _worth_testing(counts: list[tuple[Counter[Key], Counter[Key]]]) -> list[Key]:
    """Picks the traits that differ in the most units, in whichever direction."""
    varied: Counter[Key] = Counter()
    for before, after in counts:
        varied.update({key for key, _ in before.items() ^ after.items()})
    by_kind = defaultdict(list)
    for key, units in varied.items():
        if units >= MIN_UNITS:
            by_kind[isinstance(key, str)].append(key)
    keys: list[Key] = []
    for is_phrase in (False, True):
        keys += sorted(by_kind[is_phrase], key=lambda key: (-varied[key], repr(key)))[:MAX_TRAITS]
    return keys


def _shares(counts: list[Counter[Key]], keys: list[Key], units: list[Paired]) -> Floats:
    columns = {key: column for column, key in enumerate(keys)}
    shares = np.zeros((len(units), len(keys)), np.float32)
    for row, count, unit in zip(shares, counts, units, strict=True):
        present = list(count.keys() & columns.keys())
        row[[columns[key] for key in present]] = [count[key] / len(unit.baseline) for key in present]
    return shares


def _growth(amount: Amount, unit: Paired) -> float:
    """On a log scale, so that long answers do not outvote short ones."""
    before = fmean([math.log1p(amount.value(answer)) for answer in unit.baseline])
    after = fmean([math.log1p(amount.value(answer)) for answer in unit.candidate])
    return after - before


def _significant(differences: Floats, min_gaps: Floats) -> dict[int, float]:
    """Gives the score of each trait that differs, by its column, best first.

    `differences` has a row for each unit. A trait whose column sums to less than its `min_gaps` scores
    nothing, in the swaps as well, so that trifles do not raise the bar for the others.
    """
    gaps = np.abs(_signs(len(differences)) @ differences)
    scores = np.where(gaps >= min_gaps, gaps / np.linalg.norm(differences, axis=0), 0)
    order = np.argsort(-scores[0].round(4), kind="stable")
    scores = scores[:, order]
    # For each swap and trait: the best score among that trait and those that rank below it.
    best = np.maximum.accumulate(scores[:, ::-1], axis=1)[:, ::-1]
    # Ties count against the finding, whatever the rounding.
    p_values = np.maximum.accumulate((best >= scores[0] - 1e-4).mean(axis=0))
    return {int(order[rank]): round(float(scores[0, rank]), 3) for rank in np.flatnonzero(p_values <= ALPHA)}


def _signs(units: int) -> Floats:
    """Gives a row of 1 and -1 for each swap. The first row swaps nothing."""
    if 2 ** (units - 1) <= SWAPS:
        # All of them, but for mirror images.
        bits = np.arange(2 ** (units - 1))[:, None] >> np.arange(units) & 1
        return (1 - 2 * bits).astype(np.float32)
    # Row by row: all at once would take five times the memory of the result.
    signs, random = np.empty((SWAPS, units), np.float32), np.random.default_rng(0)
    for row in signs:
        row[:] = 1 - 2 * random.integers(2, size=units)
    signs[0] = 1
    return signs
