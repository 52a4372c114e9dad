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
    labels = [
        show(case.variables["expected"]).strip() if "expected" in case.variables else None for case in cases
    ]
    classes = set(labels) - {None}
    if not 1 < len(classes) <= MAX_CLASSES or len(classes) == len(cases) - labels.count(None):
        return [None] * len(cases)
    # A label that only held-out cases have is part of their text.
    public = {label for label, case in zip(labels, cases, strict=True) if not case.held_out}
    withheld = [label for label in dict.fromkeys(labels) if label is not None and label not in public]
    names = {label: f"held-out class {number}" for number, label in enumerate(withheld, 1)}
    return [label and names.get(label, label) for label in labels]
