"""promptfoo's tests become cases: loaded, crossed with scenarios, merged with defaultTest and expanded."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import InputError
from prompttest.core.nodes import (
    Fields,
    Node,
    Text,
    as_fields,
    as_flag,
    as_list,
    as_text,
    error_at,
    is_blank,
)
from prompttest.onboard.new_suite import DraftCase, NamedCheck, Untranslatable
from prompttest.promptfoo.adapters import CheckAdapters
from prompttest.promptfoo.assertions import AssertionReader
from prompttest.promptfoo.assertions.assertion import Scope
from prompttest.promptfoo.source import (
    DOCUMENTS,
    FILE,
    FileValue,
    Source,
    is_file,
    is_named,
    render,
)
from prompttest.promptfoo.table import read_table
from prompttest.promptfoo.target import Provider
from prompttest.promptfoo.variables import choices_for, filled, variable_nodes, without_unknown
from prompttest.prompts.formats.prompt_file import word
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
    defaults = variable_nodes(source, source.section(source.config, "defaultTest"))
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
                    loaded = read_table(source, path, columns)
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
    source: Source, provider: Provider, adapters: CheckAdapters, layers: list[Fields]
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
        nodes |= variable_nodes(source, layer)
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
    choices = [choices_for(source, name, node, expands) for name, node in nodes.items()]
    if math.prod(map(len, choices)) > limits.CASES:
        raise Untranslatable(f"its lists give over {limits.CASES:,} cases", "shorten them")

    for values in product(*choices):
        variables = filled(source, dict(zip(map(str, nodes), values, strict=True)), test)
        for name, template in provider.body_variables.items():
            if name not in variables:
                variables[name] = render(without_unknown(source, provider, template, variables), variables)
        reader = AssertionReader(Scope(source, provider, adapters, variables, transforms, merged))
        checks = reader.read(assertions, merged.get("threshold"))
        grader = reader.grader or options.get("provider")
        affixes = {
            key: render(as_text(options[key], key), variables)
            for key in ("prefix", "suffix")
            if not is_blank(options.get(key))
        }
        title, prompts = _title(test, values), merged.get("prompts")
        yield ImportedTest(test, title, variables, checks, prompts, grader, affixes, reader.limits_cost)


def read_tests(
    source: Source, provider: Provider, adapters: CheckAdapters, columns: Collection[str]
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
