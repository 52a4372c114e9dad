"""A classifier's confusion matrices, as heat maps, and the scores of its classes."""

import math
from dataclasses import dataclass

from prompttest.gate.result import OTHER, LabelScores, SuiteResult
from prompttest.report.answers import label_pair
from prompttest.report.html.case_list import label_pairs
from prompttest.report.outline import filter_address

SHADES = 5
# With more classes than this, the cells are small, and two matrices no longer fit side by side.
MAX_ROOMY_CLASSES = 12
# Column names with more characters than this, in all, are turned on their side.
MAX_UPRIGHT_CHARACTERS = 30


@dataclass(frozen=True)
class Cell:
    given: str
    count: int
    is_right: bool
    # From 0 to SHADES, by the cell's share of its row, so that a small class shows as much as a large one.
    shade: int
    # Leads to its cases. Empty in the baseline's matrix, and where they are all held out.
    address: str


@dataclass(frozen=True)
class Matrix:
    title: str
    columns: list[str]
    # By the expected class.
    rows: list[tuple[str, list[Cell]]]

    @property
    def is_dense(self) -> bool:
        return len(self.rows) > MAX_ROOMY_CLASSES

    @property
    def has_turned_names(self) -> bool:
        return sum(map(len, self.columns)) > MAX_UPRIGHT_CHARACTERS


def matrices(suite: SuiteResult) -> list[Matrix]:
    versions = _scored_versions(suite)
    has_other = any(row[-1] for _, scores in versions for row in scores.confusion)
    pairs = {pair for case in suite.cases for pair in label_pairs(case, suite)}
    addresses = {pair: filter_address(suite, label=pair) for pair in pairs}
    return [
        _matrix(title, scores, has_other, addresses if title == "Now" else {}) for title, scores in versions
    ]


def class_rows(suite: SuiteResult) -> list[list[str]]:
    """Returns each class's name, precision, recall and F1, as before → after."""
    rows = []
    for versions in zip(*(scores.classes for _, scores in _scored_versions(suite)), strict=True):
        shares = [(each.precision, each.recall, each.f1) for each in versions]
        cells = [" → ".join(f"{share:.0%}" for share in score) for score in zip(*shares, strict=True)]
        rows.append([versions[0].name, *cells])
    return rows


def _scored_versions(suite: SuiteResult) -> list[tuple[str, LabelScores]]:
    if not suite.candidate.labels:
        return []
    if suite.baseline and suite.baseline.labels:
        return [("Before", suite.baseline.labels), ("Now", suite.candidate.labels)]
    return [("Now", suite.candidate.labels)]


def _matrix(title: str, scores: LabelScores, has_other: bool, addresses: dict[str, str]) -> Matrix:
    names = [each.name for each in scores.classes]
    columns = [*names, OTHER] if has_other else names
    rows = []
    for row, (expected, counts) in enumerate(zip(names, scores.confusion, strict=True)):
        answers = max(1, sum(counts))
        cells = []
        for column, given in enumerate(columns):
            shade = math.ceil(SHADES * counts[column] / answers)
            address = addresses.get(label_pair(expected, given), "")
            cells.append(Cell(given, counts[column], row == column, shade, address))
        rows.append((expected, cells))
    return Matrix(title, columns, rows)
