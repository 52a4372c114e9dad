"""The variables of promptfoo's tests: their files, their lists of values, and their tags."""

import json
import re
from typing import Any

from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_typed,
    show,
    typed,
)
from prompttest.onboard.new_suite import Untranslatable
from prompttest.promptfoo.source import (
    CODE,
    FILE,
    MEDIA,
    FileValue,
    Source,
    is_file,
    render,
)
from prompttest.promptfoo.target import Provider
from prompttest.repo.files import is_glob

# A variable may mention one that mentions another.
MAX_MENTIONS = 3
# What a file needs for promptfoo to get a variable from it.
_GIVES_A_VARIABLE = re.compile(
    r"\bget_var\b|\bmodule\.exports\s*=\s*+(?!\{)|\bexport\s+default\s++(?!\{)|\bas default\b"
)


def variable_nodes(source: Source, test: Fields) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for node in source.entries(test, "vars"):
        # A path stands for a file of variables.
        loaded = [source.document(path) for path in source.paths(node)] if isinstance(node, Text) else [node]
        for each in loaded:
            found |= {name: source.resolve(value) for name, value in as_fields(each, "vars").items()}
    return found


def choices_for(source: Source, name: str, node: Node, expands: bool) -> list[Any]:
    """Lists the values that a variable takes, one for each case."""
    if expands and isinstance(node, Items) and node and isinstance(typed(node[0]), str):
        return [value for item in node for value in choices_for(source, name, item, expands=False)]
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


def filled(source: Source, variables: dict[str, Any], test: Fields) -> dict[str, Any]:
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


def without_unknown(source: Source, provider: Provider, template: str, variables: dict[str, Any]) -> str:
    """Drops the tags of an endpoint's body that no variable fills, for which promptfoo printed nothing."""
    for tag in re.finditer(r"\{\{\s*(\w+)(?:\.\w+)*\s*\}\}", template):
        # A loop or a `set` may define the name.
        if tag[1] not in variables and "{%" not in template:
            template = template.replace(tag[0], "")
            message = f"no variable fills {tag[0]} in the body, so nothing is sent there, as before"
            source.notes.add(provider.node, message, "give the variable a value if the server needs one")
    return template
