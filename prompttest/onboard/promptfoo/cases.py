"""promptfoo's tests become cases: loaded, crossed with scenarios, merged with defaultTest and expanded."""

import json
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from prompttest.core import limits
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_flag,
    as_list,
    as_typed,
    error_at,
    typed,
)
from prompttest.onboard.new_suite import DraftCase, Untranslatable
from prompttest.onboard.promptfoo.assertions import Assertions
from prompttest.onboard.promptfoo.providers import Target
from prompttest.onboard.promptfoo.source import DOCUMENTS, FILE, Source, is_named, render
from prompttest.onboard.promptfoo.table import read_table
from prompttest.repo.files import is_glob
from prompttest.suite import tables
from prompttest.suite.formats.prompt_file import word

_TEST_KEYS = ("description", "vars", "assert", "options", "threshold", "prompts", "providers")
_OTHER_TEST_KEYS = ("metadata", "provider", "providerOutput", "assertScoringFunction")
_OPTIONS = ("provider", "transform", "postprocess", "disableVarExpansion", "disableDefaultAsserts")
_OTHER_OPTIONS = ("prefix", "suffix", "transformVars", "rubricPrompt", "storeOutputAs", "runSerially")


@dataclass(frozen=True)
class Case:
    draft: DraftCase
    prompts: Node | None
    grader: Node | None

    def runs_on(self, labels: Collection[str]) -> bool:
        return is_named(self.prompts, labels)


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


def _layered(source: Source, columns: Collection[str]) -> Iterator[list[Fields]]:
    """Each test, after the scenario entry that it is crossed with."""
    config = source.config
    yield from ([test] for test in _tests(source, source.entries(config, "tests"), columns))
    for entry in source.entries(config, "scenarios"):
        with source.notes.or_leave_out(entry, "the scenario"):
            is_path = isinstance(entry, Text)
            loaded = [source.document(p) for p in source.paths(entry)] if isinstance(entry, Text) else []
            for node in (
                n for each in (loaded if is_path else [source.resolve(entry)]) for n in as_list(each)
            ):
                scenario = as_fields(node, "a scenario")
                source.note_unread(scenario, "the scenario", ("description", "config", "tests"))
                tests = list(_tests(source, source.entries(scenario, "tests"), columns))
                for data in _tests(source, source.entries(scenario, "config"), columns):
                    yield from ([data, test] for test in tests) if "tests" in scenario else [[data]]
    if not config.keys() & {"tests", "scenarios"} and "defaultTest" in config:
        yield [Fields(config.path, config["defaultTest"].line)]


def _variable_nodes(source: Source, test: Fields) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for node in source.entries(test, "vars"):
        # A path stands for a file of variables.
        loaded = [source.document(path) for path in source.paths(node)] if isinstance(node, Text) else [node]
        for each in loaded:
            found |= {name: source.resolve(value) for name, value in as_fields(each, "vars").items()}
    return found


def _choices(source: Source, node: Node, expands: bool) -> list[Any]:
    """The values that a variable takes, one for each case."""
    if expands and isinstance(node, Items) and node and isinstance(typed(node[0]), str):
        return [value for item in node for value in _choices(source, item, expands=False)]
    if not (isinstance(node, Text) and node.startswith(FILE)):
        return [node.removesuffix("\n") if isinstance(node, Text) and "\n" in node else as_typed(node)]
    values = []
    paths = source.paths(node)
    for path in paths if expands or not is_glob(node) else paths[:1]:
        if path.endswith((".yaml", ".yml")):
            values.append(json.dumps(typed(source.document(path)), ensure_ascii=False, separators=(",", ":")))
        else:
            values.append(source.files.text(path).strip())
        message = f"the text of {path} is copied into the suite, so a later change to that file is not tested"
        source.notes.add(
            node, message, "if it is a prompt, point the suite's prompt at it, or include it with Jinja"
        )
    return values


def _filled(source: Source, variables: dict[str, Any], test: Fields) -> dict[str, Any]:
    """A value may mention other variables."""
    for _ in range(3):
        for name, value in variables.items():
            if isinstance(value, str) and re.search(r"\{[{%]", value):
                with source.notes.or_leave_out(test, f'filling in the variable "{name}"'):
                    variables[name] = render(value, {k: v for k, v in variables.items() if k != name})
    return variables


def _cases_of(source: Source, target: Target, default: Fields, layers: list[Fields]) -> Iterator[Case]:
    test, options, nodes = layers[-1], Fields(layers[-1].path, layers[-1].line), dict[str, Node]()
    merged: dict[str, Node] = {}
    for layer in (default, *layers):
        source.note_unread(layer, "the test", _TEST_KEYS, _OTHER_TEST_KEYS)
        merged |= layer
        options.update(source.section(layer, "options"))
        nodes |= _variable_nodes(source, layer)
    source.note_unread(options, "the test's options", _OPTIONS, _OTHER_OPTIONS)
    if not is_named(merged.get("providers"), target.labels):
        raise Untranslatable("it is for another provider", "import again with that provider first")
    own = layers if as_flag(options.get("disableDefaultAsserts"), "the option") else [default, *layers]
    assertions = [node for layer in own for node in source.entries(layer, "assert")]
    expands = not as_flag(options.get("disableVarExpansion"), "the option")
    choices = [_choices(source, node, expands) for node in nodes.values()]
    if math.prod(map(len, choices)) > limits.CASES:
        raise Untranslatable(f"its lists give over {limits.CASES:,} cases", "shorten them")
    is_transformed = target.transforms or bool(options.keys() & {"transform", "postprocess"})
    for values in product(*choices):
        variables = _filled(source, dict(zip(map(str, nodes), values, strict=True)), test)
        reader = Assertions(source, variables, is_transformed, target.parses_answers)
        checks = reader.read(assertions, merged.get("threshold"))
        title = next((str(v) for v in reversed(values) if isinstance(v, str) and len(v) < 80), "")
        draft = DraftCase(word(test.get("description")) or title, variables, checks, origin=test)
        yield Case(draft, merged.get("prompts"), reader.grader or options.get("provider"))


def read_cases(source: Source, target: Target, columns: Collection[str]) -> list[Case]:
    """`columns` are the prompts' variables, which mark the header of a table."""
    default, cases = source.section(source.config, "defaultTest"), list[Case]()
    for number, layers in enumerate(_layered(source, columns)):
        with source.notes.or_leave_out(layers[-1], "the test"):
            cases += _cases_of(source, target, default, layers)
        if max(number + 1, len(cases)) > limits.CASES:
            raise error_at(source.config, f"the config has over {limits.CASES:,} tests", "split it")
    if not cases:
        for node in source.entries(default, "assert"):
            source.notes.add(node, "the assertion is left out, as it has no test", "add it under every_case")
    return cases
