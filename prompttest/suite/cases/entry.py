"""An entry under `cases` that names a file, and says what its columns mean."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from prompttest.core.nodes import Fields, Node, Text, as_fields, as_list, as_text, error_at, is_blank

# The keys of a case that an entry can take from a column of another name.
MAPPED_KEYS = ("id", "input", "expected", "group", "conversation")
ENTRY_KEYS = ("file", *MAPPED_KEYS, "ignore", "columns", "rows", "sheet")


@dataclass(frozen=True)
class FileEntry:
    # A path or a glob, as the suite writes it.
    file: Text
    # The column for each mapped key. Only `input` may have several.
    mapping: Mapping[str, list[Text]] = field(default_factory=dict)
    ignore: tuple[Text, ...] = ()
    # For a table without a header row.
    columns: tuple[Text, ...] = ()
    # The key of a JSON or YAML file under which the rows stand.
    rows: Text | None = None
    sheet: Text | None = None

    @cached_property
    def mapped_columns(self) -> list[Text]:
        return [column for columns in self.mapping.values() for column in columns]

    def edited(self, key: str, *values: str) -> str:
        """Spells out the entry with one key set, or with more columns ignored, for the user to paste."""
        options = {"ignore": self.ignore, "columns": self.columns, "rows": [self.rows], "sheet": [self.sheet]}
        written = {"file": [self.file], **self.mapping, **options}
        keys = {name: [str(value) for value in each if value] for name, each in written.items()}
        keys[key] = [*keys[key], *values] if key == "ignore" else list(values)
        pairs = [f"{name}: {_as_yaml(each)}" for name, each in keys.items() if each]
        return "{" + ", ".join(pairs) + "}"


def _as_yaml(values: list[str]) -> str:
    words = [v if re.fullmatch(r"[\w./][\w./ -]*", v) else json.dumps(v, ensure_ascii=False) for v in values]
    return words[0] if len(words) == 1 else f"[{', '.join(words)}]"


def read_entry(node: Node) -> FileEntry | None:
    """Reads a path, or a mapping with `file`. None for anything else, which is a case."""
    if isinstance(node, Text):
        return FileEntry(node)
    if not isinstance(node, Fields) or "file" not in node:
        return None
    as_fields(node, "an entry with file", ENTRY_KEYS)
    names = {key: [as_text(name, f"the name after {key}:") for name in as_list(node[key])] for key in node}
    for key in node:
        takes_several = key in ("input", "ignore", "columns")
        if is_blank(node[key]) or not names[key] or (len(names[key]) > 1 and not takes_several):
            raise error_at(key, f"{key} takes one name here", "write it as in {file: a.csv, input: question}")
    return FileEntry(
        file=names["file"][0],
        mapping={key: names[key] for key in MAPPED_KEYS if key in names},
        ignore=tuple(names.get("ignore", ())),
        columns=tuple(names.get("columns", ())),
        rows=names["rows"][0] if "rows" in names else None,
        sheet=names["sheet"][0] if "sheet" in names else None,
    )
