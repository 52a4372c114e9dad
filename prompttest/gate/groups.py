"""Which group each case is in."""

from collections.abc import Sequence

from prompttest.core.nodes import show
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
