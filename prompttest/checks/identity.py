"""A written-out check's id, which users have stored, and its name in reports."""

import json

from prompttest.checks.check import CheckKind
from prompttest.core.ids import short_id
from prompttest.core.nodes import Fields, Node, Text, as_typed, show, typed
from prompttest.core.text import clip

MAX_NAME_CHARACTERS = 100
_FLAG_WORDS = {"ignore_case": "any case", "ignore_formatting": "any formatting"}


def check_id(key: str, value: Node, options: Fields, test: CheckKind) -> str:
    """Hashes what the check means. Records hold these ids, so an existing check's must never change."""
    meaning = test.identity or _meaning(value)
    functions = [reference.rpartition(":")[2] for reference in test.functions]
    parts: list[object] = [key.removeprefix("valid_"), meaning, functions, "ignore_case" in options]
    # Any other option is added only where it is set.
    for name in sorted(options.keys() - {"ignore_case"}):
        parts.append([name, True if name in _FLAG_WORDS else _meaning(options[name])])
    return short_id(*parts)


def _meaning(node: Node) -> str:
    """Text checks read `5521` and "5521" alike. In what is nested, types count."""
    return str(node) if isinstance(node, Text) else json.dumps(typed(node), sort_keys=True)


def check_name(key: str, value: Node, options: Fields, test: CheckKind, id: str) -> str:
    """Names the check on one line, as in `equals: billing (any case, within: team)`."""
    description = test.describe()
    if description is None:
        description = show(as_typed(value))
    name = _one_line(f"{key}: {description}") if description else key
    notes = [_option_note(option, options[option]) for option in sorted(options)]
    if len(name) > MAX_NAME_CHARACTERS:
        name = clip(name, MAX_NAME_CHARACTERS)
        # Long checks often differ only in what is cut off.
        notes.append(id[:6])
    return f"{name} ({', '.join(notes)})" if notes else name


def _option_note(option: str, node: Node) -> str:
    if option in _FLAG_WORDS:
        return _FLAG_WORDS[option]
    if option == "within" and isinstance(node, Fields):
        (node,) = node.values()
    return clip(_one_line(f"{option}: {show(as_typed(node))}"), MAX_NAME_CHARACTERS)


def _one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n")


def format_1_name(key: str, value: Node, options: Fields) -> str:
    """The name under which a record in format 1 lists the check's failures."""
    name = clip(f"{key}: {show(as_typed(value))}", 100)
    return f"{name} (any case)" if "ignore_case" in options else name
