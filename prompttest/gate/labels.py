"""Accuracy, precision, recall, F1 and the confusion matrix of a suite that compares labels. Pure."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.groups import MAX_CLASSES
from prompttest.gate.result import OTHER, ClassScore, LabelScores
from prompttest.gate.runs import Run


def classes_of(cases: Sequence[CaseRuns]) -> list[str]:
    """The expected labels. None of them where the cases expect answers of their own rather than classes."""
    # A label that only held-out cases have is part of their text.
    labelled = [each for each in cases if not each.case.held_out and _expected(each.candidate.first)]
    classes = sorted(set().union(*(_expected(each.candidate.first) for each in labelled)))
    return classes if 1 < len(classes) <= MAX_CLASSES and len(classes) < len(labelled) else []


def _expected(runs: Sequence[Run]) -> set[str]:
    return {run.expected_label for run in runs if run.expected_label is not None}


def label_scores(runs: Sequence[Run], classes: Sequence[str]) -> LabelScores | None:
    """Precision, recall and F1 are macro averages, so a small class counts as much as a large one."""
    counts = Counter(
        (run.expected_label, run.label if run.label in classes else OTHER)
        for run in runs
        if run.expected_label in classes
    )
    if not counts:
        return None
    confusion = [[counts[expected, given] for given in (*classes, OTHER)] for expected in classes]
    scores = [_class_score(name, index, confusion) for index, name in enumerate(classes)]
    return LabelScores(
        accuracy=sum(score.right for score in scores) / counts.total(),
        precision=fmean(score.precision for score in scores),
        recall=fmean(score.recall for score in scores),
        f1=fmean(score.f1 for score in scores),
        classes=scores,
        confusion=confusion,
    )


def _class_score(name: str, index: int, confusion: list[list[int]]) -> ClassScore:
    right, expected = confusion[index][index], sum(confusion[index])
    given = sum(row[index] for row in confusion)
    return ClassScore(
        name,
        right=right,
        answers=expected,
        precision=right / max(1, given),
        recall=right / max(1, expected),
        f1=2 * right / max(1, given + expected),
    )
