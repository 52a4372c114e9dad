"""Rewrites a dataset's record as the case that a person would have written in the suite."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache

from prompttest.core import documents
from prompttest.core.errors import Problems, suggest
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_list,
    as_text,
    as_typed,
    error_at,
    is_blank,
    show,
)
from prompttest.core.text import some
from prompttest.suite.cases import cells
from prompttest.suite.cases.case import FileEntry
from prompttest.suite.cases.cells import parse_collection
from prompttest.suite.cases.columns import AGENT_KEYS, KEYS, ColumnNames, find, find_key, is_note
from prompttest.suite.cases.conversation import (
    CHAT_LOG_FIELDS,
    ChatLog,
    is_conversation,
    is_scripted,
    read_chat_log,
    text_of,
)
from prompttest.suite.cases.datasets import Dataset
from prompttest.suite.tables import TableRow

# A row may end before these columns.
_OPTIONAL = ("checks", "expected", "vars", "critical", "held_out", "group", *AGENT_KEYS)


@dataclass(slots=True)
class WrittenCase:
    """A case's keys, from the suite itself or from a file."""

    fields: Fields
    entry: FileEntry | None = None
    is_table_row: bool = False
    is_chat_log: bool = False


class RecordReader:
    """Reads the records of one file."""

    def __init__(
        self,
        dataset: Dataset,
        entry: FileEntry,
        names: ColumnNames,
        defaults: Collection[str],
        used: Collection[str],
        problems: Problems,
        read_checks: Callable[[Text], Node],
    ) -> None:
        """`defaults` are the suite's variables, and `used` those that the prompt and the checks name."""
        self._is_table, self._entry, self._problems = dataset.is_table, entry, problems
        self._defaults, self._used, self._notes = defaults, used, dataset.notes
        self._name = cache(names.of_field)
        # Thousands of rows may have the same checks.
        self._read_checks = cache(read_checks)
        self._previous: TableRow | None = None
        self._require_columns(dataset.records)

    def _require_columns(self, records: list[Node]) -> None:
        mappings = [record for record in records if isinstance(record, Fields)]
        for column in (*self._entry.mapped_columns, *self._entry.ignore):
            is_of_chat_log = column in ("system", "expected") and column in self._entry.ignore
            if mappings and not is_of_chat_log and all(self._find(each, column) is None for each in mappings):
                first = mappings[0]
                remedy = suggest(column, first, f"its columns are {some(list(first), 30)}")
                raise error_at(column, f'{first.path} has no column "{column}"', remedy)

    def read(self, node: Node) -> WrittenCase | None:
        """Gives None for a record that is left out, and says so in the dataset's notes."""
        record = self._as_record(node)
        if isinstance(record, TableRow):
            self._check_length(record)
        case = WrittenCase(Fields(record.path, record.line), self._entry, self._is_table)
        variables = Fields(record.path, record.line)
        mapped = {key: self._mapped_value(record, key, each) for key, each in self._entry.mapping.items()}
        for name, value in self._unmapped(record).items():
            if name in mapped:
                self._set_aside(name, value, variables)
            elif name in KEYS:
                self._set_key(case.fields, name, value)
            elif name not in self._defaults or not self._is_empty(value):
                variables[name] = value
        for name, value in mapped.items():
            self._set_key(case.fields, name, value)
        for key in AGENT_KEYS:
            if key in variables and key not in self._used and key not in self._defaults:
                self._take_agent_key(key, case.fields, variables)
        conversation = self._find_conversation(case.fields, variables)
        if conversation:
            log = read_chat_log(conversation)
            if log is None:
                message = "the conversation is left out, as it has no user's turn"
                self._notes += error_at(record, message, "add one, or remove the row").problems
                return None
            self._take_log(log, case, variables)
        if not is_blank(case.fields.get("vars")):
            variables.update(as_fields(case.fields["vars"], "vars"))
        case.fields["vars"] = variables
        return case

    def _as_record(self, node: Node) -> Fields:
        """A bare list of messages is a chat log, and a bare JSON string is an input."""
        if isinstance(node, Fields):
            return node
        record = Fields(node.path, node.line)
        if is_conversation(node):
            record["messages"] = node
        elif isinstance(node, Text) and not node.plain and node.path.lower().endswith(documents.JSON_ENDINGS):
            record["input"] = node
        elif isinstance(node, Items):
            remedy = f"name its values, as in {self._entry.edited('columns', 'input', 'expected')}"
            raise error_at(node, "the row is a list", remedy)
        else:
            return as_fields(node, "a case")
        return record

    def _is_empty(self, value: Node) -> bool:
        return value == "" or (not self._is_table and is_blank(value))

    def _check_length(self, row: TableRow) -> None:
        """A short row is most often half of a row whose cell holds a line break without quotes."""
        previous, self._previous = self._previous, row
        if not row.missing:
            return
        may_lack = (*_OPTIONAL, *self._defaults, *self._entry.ignore)
        lacks_data = any(name and name not in may_lack and not is_note(name) for name in row.missing)
        is_second_half = False
        if previous is not None and len(previous.missing) + len(row.missing) == len(row) - 1:
            is_second_half = " " in str(row.get("id", "")).strip() and " " not in previous.get("id", "")
        if lacks_data or is_second_half:
            remedy = "put a cell that holds a line break in quotes, or end the row with its empty cells"
            self._problems.tolerate(error_at(row, "the row has fewer cells than the header", remedy))

    def _find(self, record: Fields, column: str) -> Node | None:
        """Also looks into a cell that holds JSON."""
        value = find(record, column)
        outer, _, inner = column.partition(".")
        if value is None and inner and self._is_table:
            collection = parse_collection(str(find(record, outer) or ""))
            return find(collection, inner) if collection else None
        return value

    def _mapped_value(self, record: Fields, key: str, columns: list[Text]) -> Node:
        """The value for a key that the entry maps. Several columns are joined by empty lines."""
        found = [self._find(record, column) for column in columns]
        if key in ("input", "conversation") and all(value is None for value in found):
            raise error_at(record, f'the row has no "{columns[0]}"', "add it, or remove the row")
        values = [value for value in found if value is not None and not self._is_empty(value)]
        if len(values) != 1:
            texts = [value if isinstance(value, Text) else show(as_typed(value)) for value in values]
            return Text("\n\n".join(texts), record.path, record.line, plain=not values)
        (value,) = values
        if key == "conversation":
            return self._as_turns(value, columns[0])
        if isinstance(value, Items) and len(value) == 1 and isinstance(value[0], Text) and key != "expected":
            return value[0]
        if key == "input":
            self._require_text_or_turns(value, columns[0])
        return value

    def _as_turns(self, value: Node, column: str) -> Items:
        turns = cells.read_nested(value) if isinstance(value, Text) else value
        if not isinstance(turns, Items):
            remedy = 'write it as in ["Name a pan.", "And a lid?"]; for one message, name the column as input'
            raise error_at(value, f'"{column}" is no list of the user\'s turns', remedy)
        return turns

    def _require_text_or_turns(self, value: Node, column: str) -> None:
        if isinstance(value, Fields):
            part = next(iter(value), "text")
            remedy = f"name a part of it, as in {self._entry.edited('input', f'{column}.{part}')}"
        elif isinstance(value, Items) and not all(isinstance(item, Fields) for item in value):
            others = {key: each for key, each in self._entry.mapping.items() if key != "input"}
            as_conversation = replace(self._entry, mapping=others).edited("conversation", column)
            remedy = f"if these are the user's turns, write {as_conversation}; {column}.0 is only the first"
        else:
            return
        raise error_at(value, f'"{column}" is neither text nor a list of turns', remedy)

    def _unmapped(self, record: Fields) -> dict[str, Node]:
        """The other fields, under the names that the suite knows them by."""
        fields = dict(record)
        for column in self._entry.ignore:
            fields.pop(find_key(record, column) or "", None)
        for column in self._entry.mapped_columns:
            key = find_key(record, column) or find_key(record, column.partition(".")[0]) or ""
            if self._name(key) in KEYS or self._name(key) not in self._used:
                fields.pop(key, None)
        # Beside `inputs.question` there may be `inputs.context`, which the prompt needs.
        for column in self._entry.mapping.get("input", ()):
            outer = column.rpartition(".")[0]
            parent = self._find(record, outer) if outer else None
            if isinstance(parent, Fields):
                taken = [self._find(record, each) for each in self._entry.mapped_columns]
                for name, value in parent.items():
                    if name not in KEYS and not any(value is each for each in taken):
                        fields.setdefault(name, value)
        if self._is_table:
            return fields
        renamed = {}
        for key, value in fields.items():
            name = self._name(key)
            # Of `ID` and `id`, only `id` is the case's.
            renamed[key if name in fields else name] = value
        return renamed

    def _set_aside(self, name: str, value: Node, variables: Fields) -> None:
        """Handles a column that has the name of a key which the entry takes from elsewhere."""
        if name in ("id", "group"):
            variables[name] = value
        elif not self._is_empty(value):
            columns = self._entry.mapping[name]
            remedy = f"write {self._entry.edited('ignore', name)}"
            if name == "input":
                remedy = f"send both with {self._entry.edited('input', *columns, name)}, or {remedy}"
            raise error_at(value, f'the column "{name}" is lost, as "{columns[0]}" takes its place', remedy)

    def _set_key(self, case: Fields, key: str, value: Node) -> None:
        if self._is_table and key == "checks" and isinstance(value, Items):
            # A case that is merged over several rows has a cell in each.
            checks = case[key] = Items(value.path, value.line)
            for cell in value:
                checks.extend(as_list(self._read_checks(as_text(cell, key))))
        elif not self._is_table or not isinstance(value, Text):
            case[key] = value
        elif not value.strip():
            return
        elif key == "checks":
            case[key] = self._read_checks(value)
        elif key == "vars":
            case[key] = cells.read_vars(value, self._problems)
        else:
            case[key] = value

    def _take_agent_key(self, key: str, case: Fields, variables: Fields) -> None:
        """Moves a variable that has the name and the shape of a case's key to the case."""
        value: Node | None = variables[key]
        if isinstance(value, Text) and key == "attach":
            value = cells.read_paths(value)
        elif isinstance(value, Text) and self._is_table:
            value = cells.read_nested(value)
        has_shape = {"conversation": is_scripted(value), "tool_results": isinstance(value, Fields)}
        if value is not None and has_shape.get(key, True):
            case[key] = value
            del variables[key]

    def _find_conversation(self, case: Fields, variables: Fields) -> Items | None:
        """Finds a chat log. Turns that are written under `input` itself are sent as they are."""
        if "input" in self._entry.mapping:
            column, value = self._entry.mapping["input"][0], case.get("input")
        elif "input" in case or self._is_table:
            return None
        else:
            # The prompt may place a conversation itself, as one to summarise.
            names = [name for name in CHAT_LOG_FIELDS if name in variables and name not in self._used]
            if not names:
                return None
            column, value = Text(names[0]), variables[names[0]]
        if isinstance(value, Text) and self._is_table and column.lower() in CHAT_LOG_FIELDS:
            value = parse_collection(value)
        if not isinstance(value, Items) or not is_conversation(value):
            return None
        variables.pop(column, None)
        return value

    def _take_log(self, log: ChatLog, case: WrittenCase, variables: Fields) -> None:
        case.fields["input"] = log.input
        if log.system and "system" not in self._entry.ignore:
            variables["system"] = log.system
        if log.reply is None or "expected" in case.fields or "expected" in self._entry.ignore:
            return
        case.is_chat_log = True
        text = text_of(log.reply)
        if text is not None:
            case.fields["expected"] = text
        if "tool_calls" in log.reply:
            variables["expected_tool_calls"] = log.reply["tool_calls"]
