"""promptfoo's tests become cases: loaded, crossed with scenarios, merged with defaultTest and expanded."""

import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import InputError
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_flag,
    as_list,
    as_text,
    as_typed,
    error_at,
    is_blank,
    show,
    typed,
)
from prompttest.onboard.drafts import DraftCase, NamedCheck, Untranslatable
from prompttest.promptfoo.adapters.checks import CheckAdapters
from prompttest.promptfoo.assertions.assertion import AssertionScope
from prompttest.promptfoo.assertions.reader import TYPES, AssertionReader
from prompttest.promptfoo.source import (
    CODE,
    DOCUMENTS,
    FILE,
    MEDIA,
    FileValue,
    ImportedProvider,
    Source,
    is_file,
    is_named,
    render,
)
from prompttest.prompts.formats.prompt_file import word
from prompttest.repo.files import is_glob
from prompttest.suite import tables

_TEST_KEYS = (
    "description",
    "vars",
    "assert",
    "options",
    "threshold",
    "prompts",
    "provider",
    "providers",
    "metadata",
)
_UNSUPPORTED_TEST_KEYS = ("providerOutput", "assertScoringFunction")
_OPTIONS = (
    "provider",
    "transform",
    "postprocess",
    "disableVarExpansion",
    "disableDefaultAsserts",
    "runSerially",
    "prefix",
    "suffix",
)
_UNSUPPORTED_OPTIONS = ("rubricPrompt", "transformVars", "storeOutputAs", "factuality")
# A suite never takes these for the name of a file.
_NEVER_FILES = ("input", "expected")
MAX_TITLE = 80

_CELL = re.compile(r"((?:not-)?([a-z][a-z:-]*?))(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
_SHORT_FORMS = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}

# A variable may mention one that mentions another.
MAX_MENTIONS = 3
# What a file needs for promptfoo to get a variable from it.
_GIVES_A_VARIABLE = re.compile(
    r"\bget_var\b|\bmodule\.exports\s*=\s*+(?!\{)|\bexport\s+default\s++(?!\{)|\bas default\b"
)


@dataclass(frozen=True)
class ImportedTest:
    """One of promptfoo's tests, with one value for each variable."""

    node: Fields
    title: str
    variables: dict[str, Any]
    checks: list[NamedCheck]
    # The prompts that it is limited to.
    prompts: Node | None
    grader: Node | None
    # Its `prefix` and `suffix`, filled in.
    affixes: dict[str, str] = field(default_factory=dict)
    limits_cost: bool = False
    scores: list[NamedCheck] = field(default_factory=list)
    # By their paths from the suite.
    attach: tuple[str, ...] = ()

    def as_case(self, source: Source) -> DraftCase:
        variables = {}
        for name, value in self.variables.items():
            if not isinstance(value, FileValue):
                variables[name] = value
            elif value.is_template or name in _NEVER_FILES:
                source.note_copy(Text(value.path, self.node.path, self.node.line))
                variables[name] = str(value)
            else:
                variables[name] = FILE + source.from_suite(value.path)
        return DraftCase(self.title, variables, self.checks, origin=self.node, attach=self.attach)


def default_files(source: Source, tests: list[ImportedTest]) -> dict[str, str]:
    """Gives the files that defaultTest or all tests name. Under the suite's `vars` they count as prompt."""
    if not tests:
        return {}
    defaults = _variable_nodes(source, source.section(source.config, "defaultTest"))
    cases = [test.as_case(source).variables for test in tests]
    files = {}
    for name, first in cases[0].items():
        default = defaults.get(name)
        if isinstance(default, Text) and is_file(default):
            with suppress(InputError, Untranslatable):
                first = FILE + source.from_suite(source.paths(default)[0])
        values = [case.get(name) for case in cases]
        is_shared = first in values if name in defaults else values.count(first) == len(cases)
        if is_shared and isinstance(first, str) and is_file(first):
            files[name] = first
    return files


def _tests(source: Source, entries: list[Node], columns: Collection[str], depth: int = 0) -> Iterator[Fields]:
    for entry in entries:
        with source.notes.or_leave_out(entry, "an entry of tests"):
            node = source.resolve(entry)
            if isinstance(node, Fields) and "path" in node:
                raise Untranslatable("code generates its tests", "write them to a file, and import again")
            if not isinstance(node, Text):
                yield as_fields(node, "a test")
                continue
            if depth > 1:
                raise Untranslatable("it is a path inside a file of tests", "list it in the config")
            for path in source.paths(node):
                if path.lower().endswith(tables.ENDINGS):
                    loaded = _read_table(source, path, columns)
                elif path.lower().endswith(DOCUMENTS):
                    loaded = as_list(source.document(path))
                else:
                    raise Untranslatable(f"{path} is no YAML, JSON or CSV file", "save it as one")
                yield from _tests(source, loaded, columns, depth + 1)


def _scenarios_in(source: Source, entry: Node) -> list[Node]:
    if not isinstance(entry, Text):
        return as_list(source.resolve(entry))
    return [node for path in source.paths(entry) for node in as_list(source.document(path))]


def _layered(source: Source, columns: Collection[str]) -> Iterator[list[Fields]]:
    """Yields each test, after the scenario entry that it is crossed with."""
    config = source.config
    yield from ([test] for test in _tests(source, source.entries(config, "tests"), columns))
    for entry in source.entries(config, "scenarios"):
        with source.notes.or_leave_out(entry, "the scenario"):
            for node in _scenarios_in(source, entry):
                scenario = as_fields(node, "a scenario")
                source.note_unread(scenario, "the scenario", ("description", "config", "tests"))
                tests = list(_tests(source, source.entries(scenario, "tests"), columns))
                for data in _tests(source, source.entries(scenario, "config"), columns):
                    if "tests" in scenario:
                        yield from ([data, test] for test in tests)
                    else:
                        yield [data]
    if not config.keys() & {"tests", "scenarios"} and "defaultTest" in config:
        yield [Fields(config.path, config["defaultTest"].line)]


def _title(test: Fields, values: tuple[Any, ...]) -> str:
    """Gives the description, or else the last short value, which is often the question."""
    short = [value for value in values if isinstance(value, str) and len(value) < MAX_TITLE]
    return word(test.get("description")) or str(short[-1] if short else "")


def _expanded(
    source: Source, provider: ImportedProvider, adapters: CheckAdapters, layers: list[Fields]
) -> Iterator[ImportedTest]:
    """Yields one test for each combination of values. `layers` are defaultTest, a scenario and the test."""
    test = layers[-1]
    merged: dict[str, Node] = {}
    nodes: dict[str, Node] = {}
    options = Fields(test.path, test.line)
    for layer in layers:
        source.note_unread(layer, "the test", _TEST_KEYS, _UNSUPPORTED_TEST_KEYS)
        merged |= layer
        options.update(source.section(layer, "options"))
        nodes |= _variable_nodes(source, layer)
    if isinstance(options.get("transformVars"), Fields):
        added = as_fields(options.pop("transformVars"), "transformVars")
        source.notes.add(
            added, "transformVars holds no code, so its values are variables", "move them to vars"
        )
        nodes |= added
    source.note_unread(options, "the test's options", _OPTIONS, _UNSUPPORTED_OPTIONS)
    if "provider" in merged and merged["provider"] not in provider.labels:
        raise Untranslatable("it has a provider of its own", "give it a suite of its own")
    if not is_named(merged.get("providers"), provider.labels):
        raise Untranslatable(f"it is not for {provider.labels[0]}", "import again with its provider first")

    if as_flag(options.get("disableDefaultAsserts"), "the option"):
        layers = layers[1:]
    assertions = [node for layer in layers for node in source.entries(layer, "assert")]
    transforms = provider.transforms
    own_transform = options.get("transform", options.get("postprocess"))
    if own_transform is not None:
        transforms += (as_text(own_transform, "transform"),)
    expands = not as_flag(options.get("disableVarExpansion"), "the option")
    choices = [_choices_for(source, name, node, expands) for name, node in nodes.items()]
    if math.prod(map(len, choices)) > limits.CASES:
        raise Untranslatable(f"its lists give over {limits.CASES:,} cases", "shorten them")

    for values in product(*choices):
        variables = _with_mentions_filled(source, dict(zip(map(str, nodes), values, strict=True)), test)
        for name, template in provider.body_variables.items():
            if name not in variables:
                variables[name] = render(_without_unknown(source, provider, template, variables), variables)
        reader = AssertionReader(AssertionScope(source, provider, adapters, variables, transforms, merged))
        checks = reader.read(assertions, merged.get("threshold"))
        grader = reader.grader or options.get("provider")
        affixes = {
            key: render(as_text(options[key], key), variables)
            for key in ("prefix", "suffix")
            if not is_blank(options.get(key))
        }
        title, prompts = _title(test, values), merged.get("prompts")
        yield ImportedTest(
            test, title, variables, checks, prompts, grader, affixes, reader.limits_cost, reader.scores
        )


def read_tests(
    source: Source, provider: ImportedProvider, adapters: CheckAdapters, columns: Collection[str]
) -> list[ImportedTest]:
    """Reads the tests for one provider. `columns` are the prompts' variables, which mark a table's header."""
    default = source.section(source.config, "defaultTest")
    tests: list[ImportedTest] = []
    for number, layers in enumerate(_layered(source, columns), 1):
        with source.notes.or_leave_out(layers[-1], "the test"):
            tests += _expanded(source, provider, adapters, [default, *layers])
        if max(number, len(tests)) > limits.CASES:
            raise error_at(source.config, f"the config has over {limits.CASES:,} tests", "split it")
    if not tests:
        for node in source.entries(default, "assert"):
            source.notes.leave_out(node, "the assertion", "it has no test", "add it under every_case")
    return tests


def _assertion_of_cell(cell: Text, row: Fields, column: str) -> Fields:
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


def _test_of_row(row: Fields) -> Fields:
    test, variables, options = (Fields(row.path, row.line) for _ in range(3))
    assertions = Items(row.path, row.line)
    for column, cell in row.items():
        assert isinstance(cell, Text)
        if not column.startswith("__"):
            variables[column] = Text(cell, cell.path, cell.line)
        elif not cell.strip() or column == "__metric" or column.startswith("__config:"):
            continue
        elif column.startswith("__expected"):
            assertions.append(_assertion_of_cell(cell, row, column))
        else:
            key = Text(column[2:].partition(":")[0], row.path, getattr(column, "line", 1))
            (options if key in ("prefix", "suffix") else test)[key] = cell
    test.update({"vars": variables, "assert": assertions, "options": options})
    return test


def _read_table(source: Source, path: str, variables: Collection[str]) -> list[Node]:
    """Reads CSV tests, whose columns are variables, but for those that start with two underscores."""
    special = ["__expected", "__description", *(f"__expected{number}" for number in range(1, 10))]
    known = [tables.column_key(name) for name in (*sorted(variables), *special)]
    return [
        _test_of_row(as_fields(row, "a row"))
        for row in tables.parse_table(source.files.text(path), path, known, str.strip)
    ]


def _variable_nodes(source: Source, test: Fields) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for node in source.entries(test, "vars"):
        # A path stands for a file of variables.
        loaded = [source.document(path) for path in source.paths(node)] if isinstance(node, Text) else [node]
        for each in loaded:
            found |= {name: source.resolve(value) for name, value in as_fields(each, "vars").items()}
    return found


def _choices_for(source: Source, name: str, node: Node, expands: bool) -> list[Any]:
    """Lists the values that a variable takes, one for each case."""
    if expands and isinstance(node, Items) and node and isinstance(typed(node[0]), str):
        return [value for item in node for value in _choices_for(source, name, item, expands=False)]
    if not isinstance(node, Text):
        return [as_typed(node)]
    if not is_file(node):
        return [node.removesuffix("\n") if "\n" in node else as_typed(node)]
    if "\n" in node.strip():
        return [_with_files_inside(source, node)]
    if CODE.search(node):
        return [_code_as_text(source, node)]
    paths = source.paths(node)
    if is_glob(node) and not expands:
        paths = paths[:1]
    values: list[str] = []
    for path in paths:
        if path.endswith((".yaml", ".yml")):
            # promptfoo sends it as JSON.
            values.append(json.dumps(typed(source.document(path)), ensure_ascii=False, separators=(",", ":")))
            source.note_copy(node)
        elif path.lower().endswith(MEDIA):
            values.append(source.media_value(path, name))
        else:
            values.append(source.file_value(path))
    return values


def _code_as_text(source: Source, node: Text) -> FileValue:
    """Reads a file of code that is the input itself, as for a review, and not a function that gives it."""
    if node.endswith((".rb", ".go", ".sh")):
        return source.file_value(source.locate(node, node.strip().removeprefix(FILE)))
    script = source.script(node)
    value = source.file_value(script.path)
    if script.function or _GIVES_A_VARIABLE.search(value):
        raise Untranslatable(f"code in {script.path} gives a variable", "write out what it gives")
    message = f"{script.path} gives no variable, so it is read as text; promptfoo tried to run it"
    source.notes.add(node, message, "see whether its text is the input that you meant")
    return value


def _with_files_inside(source: Source, node: Text) -> str:
    """Reads a value of several lines, of which the first and perhaps others name a file."""
    lines = []
    for line in node.splitlines():
        lines.append(source.copy_of(Text(line, node.path, node.line)) if is_file(line) else line)
    message = "each line that names a file is now its text; promptfoo took the whole value for one path"
    source.notes.add(node, message, "give each file a variable of its own")
    return "\n".join(map(show, lines))


def _with_mentions_filled(source: Source, variables: dict[str, Any], test: Fields) -> dict[str, Any]:
    """Fills in the other variables that a value mentions. Like promptfoo, it leaves unknown ones."""
    for _ in range(MAX_MENTIONS):
        for name, value in variables.items():
            if not isinstance(value, str) or not re.search(r"\{[{%]", value):
                continue
            others = {key: each for key, each in variables.items() if key != name}
            if not any(
                re.search(rf"\{{[{{%][^}}]{{0,200}}\b{re.escape(key)}\b", value) for key in [*others, "env"]
            ):
                continue
            if isinstance(value, FileValue):
                value = variables[name] = _as_template(value, value.path)
            with source.notes.or_leave_out(test, f'filling in the variable "{name}"'):
                text = render(value, others)
                variables[name] = _as_template(text, value.path) if isinstance(value, FileValue) else text
    return variables


def _as_template(text: str, path: str) -> FileValue:
    value = FileValue(text)
    value.path, value.is_template = path, True
    return value


def _without_unknown(
    source: Source, provider: ImportedProvider, template: str, variables: dict[str, Any]
) -> str:
    """Drops the tags of an endpoint's body that no variable fills, for which promptfoo printed nothing."""
    for tag in re.finditer(r"\{\{\s*(\w+)(?:\.\w+)*\s*\}\}", template):
        # A loop or a `set` may define the name.
        if tag[1] not in variables and "{%" not in template:
            template = template.replace(tag[0], "")
            message = f"no variable fills {tag[0]} in the body, so nothing is sent there, as before"
            source.notes.add(provider.node, message, "give the variable a value if the server needs one")
    return template
