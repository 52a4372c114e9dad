"""Adds to a suite's text: a case that `try --input` runs or `add` writes, a check, or a score."""

import codecs
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from prompttest.checks.check import Check
from prompttest.core.errors import InputError, input_error, merge_repeats
from prompttest.core.nodes import Text, is_blank
from prompttest.core.text import some
from prompttest.onboard.drafts import Written, slug, unused
from prompttest.onboard.layout import dump
from prompttest.prompts.prompt import MissingVariableError
from prompttest.repo.files import Files
from prompttest.repo.trees import EditedTree, Tree
from prompttest.suite.cases.columns import has_variable
from prompttest.suite.loader import Loaded, load_suite
from prompttest.suite.types import Case, Suite
from prompttest.suite.validation import find_stand_ins

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ENCODINGS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = re.compile(r"\r\n|\r|\n")
# JSON takes these as they are. YAML refuses them, or reads them as line breaks.
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

# The parser's events for one key or value, each with its place in the text.
Events = list[Any]


def extendable(loaded: Loaded) -> Suite:
    """Gives the suite, which may have no cases yet. Raises InputError with any other mistakes."""
    # The one problem is either that it has no cases, or why it has none. The second stays with a new case.
    if loaded.suite and not loaded.suite.cases and len(loaded.problems) == 1:
        return loaded.suite
    return validated_but_for_stand_ins(loaded)


def validated_but_for_stand_ins(loaded: Loaded) -> Suite:
    """Gives the suite, whose cases may be unfinished. Raises InputError with any other mistakes."""
    try:
        loaded.validated()
    except InputError as error:
        stand_ins = merge_repeats(find_stand_ins(loaded.suite)) if loaded.suite else []
        others = [problem for problem in error.problems if problem not in stand_ins]
        if others:
            raise InputError(others) from None
    assert loaded.suite
    return loaded.suite


def free_id(title: str, suite: Suite) -> str:
    return unused(slug(title) or "case", {case.id for case in suite.cases})


def find_case(edited: Loaded, case_id: str) -> tuple[Suite, Case]:
    """Finds the new case in the edited suite, even if a check lacks a value for it. Raises InputError."""
    for case in edited.suite.cases if edited.suite else ():
        if edited.suite and case.id == case_id:
            return edited.suite, case
    raise InputError(edited.problems)


def missing_variables(check: Check, case: Case) -> list[str]:
    return sorted(name for name in check.evaluator.placeholders if not has_variable(case.variables, name))


def require_prompt_variables(suite: Suite, case: Case, cause: str) -> None:
    """Raises InputError, with the option to add, if the prompt cannot be filled in for this case."""
    try:
        suite.configuration.request(case.turns, case.variables)
    except MissingVariableError as error:
        names = sorted({error.name, *_unset_variables(suite, case.variables)})
        options = " ".join(f"--var {name}=VALUE" for name in names)
        message = f"the prompt needs {some(names)}, {cause}"
        raise input_error(message, f"add {options}", suite.path, suite.lines.get("prompt")) from None


def _unset_variables(suite: Suite, variables: Mapping[str, Any]) -> set[str]:
    prompt = suite.configuration.prompt
    return {path[0] for path in prompt.value_paths} - {*variables, *prompt.defaults}


def typed_case(tree: Tree, loaded: Loaded, text: str, variables: Mapping[str, str]) -> tuple[Case, list[str]]:
    """Makes a case of typed text. Also gives the names of the `every_case` checks that cannot apply to it."""
    if not text.strip():
        raise input_error("--input is empty", "give the user's message")
    suite = extendable(loaded)
    written: dict[str, Any] = {"id": free_id("input", suite), "vars": dict(variables)}
    unset = _unset_variables(suite, {**suite.variables, **variables})
    if len(unset) == 1 and "input" not in unset and suite.cases and not any(c.turns for c in suite.cases):
        # In this suite the question is a variable.
        written["vars"][unset.pop()] = text
    else:
        written["input"] = text
    edited = with_case(tree, loaded, written).loaded
    _, case = find_case(edited, written["id"])
    if not suite.cases:
        _raise_others_mistakes(edited, case)
    require_prompt_variables(suite, case, "which the suite's vars do not give")
    skipped = [
        check.name
        for check in case.checks_and_scores
        if missing_variables(check, case) or check.evaluator.mistakes(case.variables)
    ]
    checks = tuple(check for check in case.checks if check.name not in skipped)
    scores = tuple(score for score in case.scores if score.name not in skipped)
    case = replace(case, checks=checks, scores=scores)
    # A suite without cases has not been validated yet.
    replace(loaded, suite=replace(suite, cases=(case,)), problems=()).validated()
    return case, skipped


def _raise_others_mistakes(edited: Loaded, case: Case) -> None:
    others = [
        problem for problem in edited.problems if (problem.path, problem.line) != (case.path, case.line)
    ]
    if others:
        raise InputError(others)


@dataclass(frozen=True)
class EditedSuite:
    # The file that holds the suite, past any symbolic link, and its new content.
    path: str
    content: bytes
    loaded: Loaded


def with_case(tree: Tree, loaded: Loaded, case: dict[str, Any]) -> EditedSuite:
    """Loads the suite as it would be with this case, and writes nothing. Its YAML must be valid."""
    return with_edit(tree, loaded, lambda text: insert_case(text, case))


def with_edit(tree: Tree, loaded: Loaded, edit: Callable[[str], str]) -> EditedSuite:
    """Loads the suite as it would be with its text edited, in the encoding that it has."""
    path = Files(tree).resolve(loaded.path)
    original = tree.read(path)
    mark = next((mark for mark in _ENCODINGS if original.startswith(mark)), b"")
    encoding = _ENCODINGS.get(mark, "utf-8")
    text = edit(original.removeprefix(mark).decode(encoding))
    content = mark + text.encode(encoding)
    return EditedSuite(path, content, load_suite(EditedTree(tree, path, content), loaded.path, loaded.name))


def insert_case(text: str, case: dict[str, Any]) -> str:
    return _insert_item(text, "cases", _Addition(case))


def insert_check(text: str, check: Written, comments: list[str]) -> str:
    return _insert_item(text, "every_case", _Addition(check, comments))


def insert_score(text: str, name: str, check: Written, comments: list[str]) -> str:
    return _insert_item(text, "scores", _Addition(check, comments, name))


@dataclass(frozen=True)
class _Addition:
    """An item of a list or, with a `name`, an entry of a mapping. Each comment is one line above it."""

    value: Written
    comments: list[str] = field(default_factory=list)
    name: str = ""

    def in_block(self, column: int) -> str:
        written = dump({self.name: self.value} if self.name else [self.value], is_block=True)
        if written.endswith("\n...\n"):
            # PyYAML ends the document after a text that ends in blank lines.
            written = f"- {_as_json(self.value)}\n"
        lines = "".join(f"# {comment}\n" for comment in self.comments) + written
        return re.sub(r"(?m)^(?=.)", " " * column, lines)

    def in_flow(self, column: int) -> str:
        written = f'"{self.name}": {_as_json(self.value)}' if self.name else _as_json(self.value)
        if not self.comments:
            return written
        lines = [*(f"# {comment}" for comment in self.comments), written]
        return "".join(f"\n{' ' * column}{line}" for line in lines)


def _insert_item(text: str, name: str, addition: _Addition) -> str:
    """Adds to the suite's key of this name, in the style that it has. A single item first becomes a list.

    All that is there stays as it is, byte for byte.
    """
    root, *inside, _ = _root_events(text)
    nodes = _split_nodes(inside)
    keys = [getattr(key[0], "value", None) for key in nodes[::2]]
    if name not in keys:
        return _insert_item(_with_key(text, name, root, nodes), name, addition)
    index = 2 * keys.index(name)
    key, value = nodes[index][0], nodes[index + 1]
    column = key.start_mark.column + 2
    if isinstance(value[0], yaml.MappingStartEvent if addition.name else yaml.SequenceStartEvent):
        if value[0].flow_style:
            return _append_in_flow(text, value, addition.in_flow(column))
        return _append_in_block(text, value, addition)

    start, end = value[0].start_mark.index, value[-1].end_mark.index
    if is_blank(Text(text[start:end], plain=True)):
        if root.flow_style:
            return _insert_item(
                f"{text[:start]} {'{}' if addition.name else '[]'}{text[end:]}", name, addition
            )
        return _insert_lines(text[:start] + text[end:], start, addition.in_block(column))
    if addition.name:
        raise input_error(f"nothing can be added to {name} as it is written", "write it as a plain mapping")
    if root.flow_style:
        return _insert_item(f"{text[:start]}[{text[start:end]}]{text[end:]}", name, addition)
    return _insert_item(_with_dash(text, key, value), name, addition)


def _root_events(text: str) -> Events:
    events = list(yaml.parse(text, Loader=_LOADER))
    start = next(index for index, event in enumerate(events) if isinstance(event, yaml.MappingStartEvent))
    return _split_nodes(events[start:])[0]


def _split_nodes(events: Events) -> list[Events]:
    """Groups the events of a list into its items, or those of a mapping into its keys and values."""
    nodes: list[Events] = []
    depth = 0
    for event in events:
        if depth == 0:
            nodes.append([])
        nodes[-1].append(event)
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
    return nodes


def _with_key(text: str, name: str, root: Any, nodes: list[Events]) -> str:
    """Adds an empty key. It goes above the cases, which are long, and above the comments that head them."""
    if root.flow_style:
        return _append_in_flow(text, _root_events(text), f'"{name}": null')
    line = f"{' ' * nodes[0][0].start_mark.column}{name}:\n"
    keys = [getattr(key[0], "value", None) for key in nodes[::2]]
    previous = nodes[2 * keys.index("cases") - 1] if "cases" in keys else nodes[-1]
    last = _last_written(previous)
    end = last.end_mark.index
    if getattr(last, "style", None) not in ("|", ">"):
        end += len(_comments_after(text, end, nodes[0][0].start_mark.column))
    return _insert_lines(text, end, line)


def _with_dash(text: str, key: Any, value: Events) -> str:
    """Makes a single entry, such as a file's name, the first item of a list."""
    column = key.start_mark.column
    if value[0].start_mark.line == key.start_mark.line:
        column += 2
    after_colon = text.index(":", key.end_mark.index) + 1
    return _insert(text, after_colon, f"\n{' ' * column}-")


def _append_in_flow(text: str, events: Events, item: str) -> str:
    """Adds an item to a `[...]` or `{...}`, so that each comment stays beside what it was written for."""
    opening, *inside, closing = events
    if not inside:
        if closing.start_mark.line == opening.start_mark.line:
            return _insert(text, opening.end_mark.index, item)
        indent = " " * (closing.start_mark.column + 2)
        return _insert(text, _line_start(text, closing.start_mark.index), f"{indent}{item}\n")
    nodes = _split_nodes(inside)
    # A mapping's last item starts at its key.
    start = nodes[-2 if isinstance(opening, yaml.MappingStartEvent) else -1][0].start_mark
    end = inside[-1].end_mark.index
    indent = " " * start.column
    comments = _comments_after(text, end, start.column)
    if "#" in comments and closing.start_mark.index >= end + len(comments):
        has_comma = comments.lstrip().startswith(",")
        text = _insert(text, end + len(comments), f"\n{indent}{item}{',' if has_comma else ''}")
        return text if has_comma else _insert(text, end, ",")
    if start.line == opening.start_mark.line:
        return _insert(text, end, f",{item}" if item.startswith("\n") else f", {item}")
    if "#" in comments:
        # The bracket stands between the last item and its comment, so the new one goes before that item.
        return _insert(text, start.index, f"{item},\n{indent}")
    return _insert(text, end, f",\n{indent}{item}")


def _comments_after(text: str, position: int, column: int) -> str:
    """Gives the rest of the line, with the comments that are indented under an item at this column."""
    pattern = re.compile(rf"[^\r\n]*(?:(?:\r\n|\r|\n) {{{column + 1},}}#[^\r\n]*)*")
    found = pattern.match(text, position)
    assert found
    return found[0]


def _append_in_block(text: str, events: Events, addition: _Addition) -> str:
    # A list's first event ends at its first dash, or just after it.
    first_line = _line_start(text, events[0].end_mark.index)
    column = events[1].start_mark.column if addition.name else text.index("-", first_line) - first_line
    item = addition.in_block(column)
    last = _last_written(events)
    end = last.end_mark.index
    is_block_text = getattr(last, "style", None) in ("|", ">")
    if is_block_text and end == len(text) and not text.endswith(("\n", "\r")):
        # A line end after this text would become part of it, so the new item goes first.
        return _insert(text, first_line, item)
    if not is_block_text:
        end += len(_comments_after(text, end, column))
    return _insert_lines(text, end, item)


def _last_written(events: Events) -> Any:
    """The last event that stands for some text. The end of an indented list or mapping stands for none."""
    for event in reversed(events):
        is_empty = event.start_mark.index == event.end_mark.index
        if not (isinstance(event, yaml.CollectionEndEvent) and is_empty):
            return event
    return events[0]


def _line_start(text: str, position: int) -> int:
    return max(text.rfind("\n", 0, position), text.rfind("\r", 0, position)) + 1


def _insert_lines(text: str, position: int, lines: str) -> str:
    """Inserts whole lines at the first start of a line from `position` on."""
    if position == _line_start(text, position):
        return _insert(text, position, lines)
    line_end = _LINE_END.search(text, position)
    if line_end:
        return _insert(text, line_end.end(), lines)
    return _insert(text, len(text), f"\n{lines}")


def _insert(text: str, position: int, addition: str) -> str:
    """Inserts with the line ends that the text has."""
    line_end = _LINE_END.search(text)
    if line_end:
        addition = addition.replace("\n", line_end.group())
    return text[:position] + addition + text[position:]


def _as_json(value: Written) -> str:
    written = json.dumps(value, ensure_ascii=False)
    return _NOT_FOR_YAML.sub(lambda match: f"\\u{ord(match.group()):04x}", written)
