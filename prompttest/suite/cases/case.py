"""One case of a suite."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest.checks.check import Check
from prompttest.checks.json_compare import example_of
from prompttest.checks.score import Score
from prompttest.core.errors import Problem
from prompttest.core.media import Media, MediaStore
from prompttest.core.messages import Message, media_in
from prompttest.core.nodes import (
    CellList,
    CellMapping,
    Fields,
    Node,
    Text,
    as_fields,
    as_list,
    as_text,
    error_at,
    is_blank,
)
from prompttest.core.serialize import short_id
from prompttest.models.types import Model
from prompttest.prompts.prompt import as_written
from prompttest.suite.cases.columns import with_roots

DEFAULT_MAX_STEPS = 20
# The keys of a case that an entry can take from a column of another name.
MAPPED_KEYS = ("id", "input", "expected", "group", "conversation")
ENTRY_KEYS = ("file", *MAPPED_KEYS, "ignore", "columns", "rows", "sheet")


@dataclass(frozen=True)
class ToolRule:
    """One entry of `tool_results`, with a case's variables filled in."""

    # It knows its file and line.
    tool: Text
    # What the call's arguments must contain.
    when: dict[str, Any]
    content: str
    is_error: bool = False

    @cached_property
    def id(self) -> str:
        when = sorted(example_of(self.when).items())
        return short_id(self.tool, when, self.content, self.is_error)


@dataclass(frozen=True)
class Simulation:
    """A model writes the user's later turns."""

    goal: str
    # The user's turns, with the case's own input.
    max_turns: int
    model: Model


@dataclass(frozen=True)
class Script:
    # Each is sent once the model has replied to the one before.
    later_turns: tuple[Message, ...] = ()
    # The case's own, and then the suite's. Without any, a run ends at the first tool call.
    rules: tuple[ToolRule, ...] = ()
    # Model calls for one reply.
    max_steps: int = DEFAULT_MAX_STEPS
    # The variables that were filled into the rules.
    placeholders: frozenset[str] = field(default=frozenset(), compare=False)
    simulation: Simulation | None = None

    @property
    def replies(self) -> int:
        """With a simulated user, the most that there can be."""
        if self.simulation:
            return self.simulation.max_turns
        return 1 + len(self.later_turns)

    @cached_property
    def rule_ids(self) -> dict[str, list[str]]:
        """By tool, because only the order of one tool's rules has a meaning."""
        by_tool: dict[str, list[str]] = {}
        for rule in self.rules:
            by_tool.setdefault(str(rule.tool), []).append(rule.id)
        return by_tool

    @cached_property
    def id(self) -> str | None:
        """None where a run is one request and its answer."""
        if not self.later_turns and not self.rules and not self.simulation:
            return None
        max_steps = self.max_steps if self.rules else None
        simulated = [self.simulation.goal, self.simulation.max_turns] if self.simulation else []
        return short_id(self.later_turns, sorted(self.rule_ids.items()), max_steps, *simulated)


# The script of a case that is one request and its answer.
ONE_REQUEST = Script()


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


@dataclass(slots=True)
class Origin:
    """How a case was written. Only its derived id and the messages about it depend on this."""

    # None for a case in the suite itself.
    entry: FileEntry | None = None
    # The case's own variables, with each file:// unread.
    variables: Mapping[str, Any] = field(default_factory=dict)
    # Whether `expected` is a chat log's last reply, which nobody wrote for a check.
    is_chat_log: bool = False
    has_derived_id: bool = False
    # The case's own `conversation`, `attach` and `tool_results`, as plain values.
    agent_keys: Mapping[str, Any] = field(default_factory=dict)
    # Why a variable's file could not be read, by the variable's name.
    unread_files: Mapping[str, Problem] = field(default_factory=dict)
    # What reading tolerated, and what it left out. A suite's first case holds them for the whole suite.
    mistakes: tuple[Problem, ...] = ()
    notes: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class Case:
    id: str
    # Those of the first request.
    turns: tuple[Message, ...]
    # The suite's and the case's own, with `expected` and a one-message `input`.
    variables: Mapping[str, Any]
    checks: tuple[Check, ...]
    critical: bool = False
    held_out: bool = False
    group: str | None = None
    path: str = ""
    line: int = 0
    origin: Origin = field(default_factory=Origin, compare=False, repr=False)
    script: Script = ONE_REQUEST
    # Holds the content of the attached files. A suite's cases share one.
    media_store: MediaStore = field(default_factory=MediaStore, compare=False, repr=False)
    # The suite's.
    scores: tuple[Score, ...] = ()

    @property
    def checks_and_scores(self) -> tuple[Check, ...]:
        """All that looks at an answer."""
        return (*self.checks, *(score.check for score in self.scores))

    @property
    def media(self) -> list[Media]:
        """The attached files, of all turns."""
        return media_in((*self.turns, *self.script.later_turns))

    @cached_property
    def criteria(self) -> tuple[str, ...]:
        asked = (criterion for check in self.checks_and_scores for criterion in check.evaluator.criteria)
        return tuple(dict.fromkeys(asked))

    @property
    def checked_variables(self) -> frozenset[str]:
        """The variables that its checks and its tool results name."""
        in_checks = [check.evaluator.placeholders for check in self.checks_and_scores]
        return with_roots(self.script.placeholders.union(*in_checks))

    @property
    def steps_per_run(self) -> int:
        """The likely number of model calls: one for each reply, and one for each tool call."""
        script = self.script
        if not script.rules:
            return script.replies
        wanted = max((check.evaluator.min_tool_calls for check in self.checks_and_scores), default=0)
        return min(script.replies + max(wanted, script.replies), script.replies * script.max_steps)

    @property
    def calls_per_run(self) -> int:
        """With the judge's and the simulator's. Exact unless tools are answered or the user is simulated."""
        simulated_turns = self.script.replies if self.script.simulation else 0
        return self.steps_per_run + len(self.criteria) + simulated_turns

    @cached_property
    def content_id(self) -> str:
        checks = sorted(each.id for each in self.checks) + sorted(each.id for each in self.scores)
        variables = sorted((name, as_written(value)) for name, value in cells_as_text(self.variables).items())
        script = [self.script.id] if self.script.id else []
        return short_id(self.turns, variables, checks, self.critical, self.held_out, *script)


def cells_as_text(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Puts each cell's text back where the checks read it as a list or a mapping."""
    return {
        name: value.text if isinstance(value, CellList | CellMapping) else value
        for name, value in variables.items()
    }
