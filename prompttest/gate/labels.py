"""A classifier's groups, accuracy, precision, recall, F1 and confusion matrix. Pure."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from prompttest.core.nodes import show
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.result import OTHER, ClassScore, LabelScores
from prompttest.gate.runs import Run
from prompttest.suite.types import Case

# With more different values, `expected` holds answers rather than classes.
MAX_CLASSES = 50


def groups_of(cases: Sequence[Case]) -> list[str | None]:
    """A case's own `group`. Where no case has one, the classes of a classifier: the values of `expected`."""
    if any(case.group for case in cases):
        return [case.group for case in cases]
    labels = _labels(cases)
    classes = set(labels) - {None}
    if not 1 < len(classes) <= MAX_CLASSES or len(classes) == len(cases) - labels.count(None):
        return [None] * len(cases)
    # A label that only held-out cases have is part of their text.
    public = {label for label, case in zip(labels, cases, strict=True) if not case.held_out}
    withheld = [label for label in dict.fromkeys(labels) if label is not None and label not in public]
    names = {label: f"held-out class {number}" for number, label in enumerate(withheld, 1)}
    return [label and names.get(label, label) for label in labels]


def _labels(cases: Sequence[Case]) -> list[str | None]:
    """Gives each case's `expected`, in one spelling for all that its checks treat alike: Fraud, fraud."""
    spellings: dict[str, str] = {}
    by_form: dict[str, str] = {}
    # A class takes the spelling of its first case whose text may be shown.
    for case in sorted(cases, key=lambda case: case.held_out):
        written = _written_label(case)
        if written is None or written in spellings:
            continue
        form = written
        for check in case.checks:
            if "expected" in check.evaluator.variables:
                form = check.evaluator.normalised_label(form)
        spellings[written] = by_form.setdefault(form, written)
    return [written and spellings[written] for written in map(_written_label, cases)]


def _written_label(case: Case) -> str | None:
    return show(case.variables["expected"]).strip() if "expected" in case.variables else None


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
