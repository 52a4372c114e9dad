"""promptfoo's CSV tests: columns are variables, but for those that start with two underscores."""

import re
from collections.abc import Collection

from prompttest.core.nodes import Fields, Items, Node, Text, as_fields
from prompttest.promptfoo.assertions import TYPES
from prompttest.promptfoo.source import Source
from prompttest.suite import tables

_CELL = re.compile(r"((?:not-)?([a-z][a-z:-]*?))(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
_SHORT_FORMS = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}


def _assertion(cell: Text, row: Fields, column: str) -> Fields:
    def text(value: str) -> Text:
        return Text(value, cell.path, cell.line)

    assertion = Fields(cell.path, cell.line)
    match = _CELL.fullmatch(cell.strip())
    if cell.strip().startswith("file://") and re.search(r"\.(py|[cm]?[jt]s)(:\w+)?$", cell.strip()):
        assertion["type"] = text("python" if ".py" in cell else "javascript")
        assertion["value"] = text(cell.strip())
    elif match and _SHORT_FORMS.get(match[2], match[2]) in TYPES:
        assertion["type"] = text(_SHORT_FORMS.get(match[1], match[1]))
        if match[4] is not None:
            assertion["value"] = text(match[4].strip())
        if match[3]:
            assertion["threshold"] = text(match[3])
    else:
        assertion.update(type=text("equals"), value=text(cell.strip()))
    for key, written in (("metric", "__metric"), ("threshold", f"__config:{column}:threshold")):
        if row.get(written):
            assertion[key] = row[written]
    return assertion


def _test(row: Fields) -> Fields:
    test, variables, options = (Fields(row.path, row.line) for _ in range(3))
    assertions = Items(row.path, row.line)
    for column, cell in row.items():
        assert isinstance(cell, Text)
        if not column.startswith("__"):
            variables[column] = Text(cell, cell.path, cell.line)
        elif not cell.strip() or column == "__metric" or column.startswith("__config:"):
            continue
        elif column.startswith("__expected"):
            assertions.append(_assertion(cell, row, column))
        else:
            key = Text(column[2:].partition(":")[0], row.path, getattr(column, "line", 1))
            (options if key in ("prefix", "suffix") else test)[key] = cell
    test.update({"vars": variables, "assert": assertions, "options": options})
    return test


def read_table(source: Source, path: str, variables: Collection[str]) -> list[Node]:
    special = ["__expected", "__description", *(f"__expected{number}" for number in range(1, 10))]
    known = [tables.column_key(name) for name in (*sorted(variables), *special)]
    return [
        _test(as_fields(row, "a row"))
        for row in tables.parse_table(source.files.text(path), path, known, str.strip)
    ]
