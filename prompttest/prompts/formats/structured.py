"""A prompt under a key: in YAML, JSON or TOML, or in a constant that is a mapping."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prompttest.core import documents, limits
from prompttest.core.errors import InputError, input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text, as_choice, as_fields, as_text, error_at, show
from prompttest.prompts.prompt import TEXT, Part
from prompttest.prompts.templates.template import line_at

ROLES = ("system", "developer", "user", "assistant")
_PROMPT_NAME = re.compile(r"prompt|instruction|system|persona|template", re.IGNORECASE)
# A string is matched too, so that // inside one is not taken for a comment.
_JSON_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)
_MAX_VALUES_SEARCHED = 5_000
# LangChain's names for roles.
_OTHER_ROLES = {"human": "user", "ai": "assistant"}


def read_message(node: Node) -> tuple[str, Text]:
    """Reads the role and the text of `{role: user, content: Hi}`, or of `{user: Hi}` for short."""
    if isinstance(node, Fields) and len(node) == 1:
        ((key, value),) = node.items()
        if key.lower() in ROLES:
            return key.lower(), as_text(value, "a message's content")
    fields = as_fields(node, "a message", ("role", "content"))
    if len(fields) < 2:
        raise error_at(fields, "a message needs a role and content", "write it as {role: user, content: Hi}")
    return as_choice(fields["role"], "a role", ROLES), read_content(fields["content"])


def read_content(content: Node) -> Text:
    """Reads text, or joins a list of parts such as `{type: text, text: Hi}`."""
    parts = content if isinstance(content, Items) else []
    if not parts or not all(isinstance(part, Fields) and "text" in part for part in parts):
        return as_text(content, "a message's content")
    texts = [as_text(as_fields(part, "a text part", ("type", "text"))["text"], "text") for part in parts]
    return Text("".join(texts), texts[0].path, texts[0].line)


def parse(source: str, path: str) -> Node:
    if path.lower().endswith(".toml"):
        return _parse_toml(source, path)
    if path.lower().endswith(".json") and ("//" in source or "/*" in source):
        # Settings files, such as .NET's, may have comments.
        source = _JSON_STRING_OR_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), source)
    return documents.parse(source, path)


def _parse_toml(source: str, path: str) -> Node:
    """Gives every value line 1, as the parser tells no lines."""
    import tomllib

    if len(source) > limits.SOURCE_CHARACTERS:
        raise input_error(f"{path} is over {limits.SOURCE_CHARACTERS:,} characters", "split it")

    def located(value: Any) -> Node:
        if isinstance(value, dict):
            fields = Fields(path, 1)
            fields.update((key, located(item)) for key, item in value.items())
            return fields
        if isinstance(value, list):
            items = Items(path, 1)
            items.extend(map(located, value))
            return items
        return Text(show(value) if isinstance(value, bool) else str(value), path, 1)

    try:
        return located(tomllib.loads(source))
    except (ValueError, RecursionError) as error:
        raise input_error(f"{path} is not valid TOML: {error}", "fix the file") from None


def read_parts(source: str, path: str, written: str, key: str | None) -> tuple[Part, ...]:
    """Reads the prompt under `key`. `written` is the file's name as the user gave it."""
    node = parse(source, path)
    parts = parts_of(descend(node, key) if key else node, written, key)
    return tuple(replace(part, line=line_of(part.text, part.line, source, path)) for part in parts)


def line_of(text: str, parsed_line: int, source: str, path: str) -> int:
    """Gives the line where a text starts. In TOML it has to be searched for."""
    if not path.lower().endswith(".toml"):
        return parsed_line
    # Up to the first character that the file may have escaped.
    opening = re.split(r'["\\]', text.lstrip())[0]
    position = max(source.find(opening), source.find(opening.partition("\n")[0]), 0)
    empty_lines = text[: len(text) - len(text.lstrip())].count("\n")
    return max(line_at(source, position) - empty_lines, 1)


def descend(node: Node, key: str) -> Node:
    """Follows `a.b.0`. A key that itself holds dots is tried whole first."""
    is_whole = isinstance(node, Fields) and key in node
    for step in [key] if is_whole else re.findall(r"[^.\[\]]+", key):
        if isinstance(node, Items) and step in map(str, range(len(node))):
            node = node[int(step)]
        elif isinstance(node, Fields) and step in node:
            node = node[step]
        else:
            known = node if isinstance(node, Fields) else ()
            raise error_at(
                node, f'there is no "{step}" here', suggest(step, known, "join nested keys with dots")
            )
    return node


def parts_of(node: Node, written: str, key: str | None) -> tuple[Part, ...]:
    """Reads a text, a list of messages, or a mapping from roles to texts."""
    if isinstance(node, Text):
        return (Part(TEXT, str(node), node.path, node.line),)
    if isinstance(node, Fields) and list(node) == ["messages"]:
        return parts_of(node["messages"], written, f"{key}.messages" if key else "messages")
    if isinstance(node, Items):
        messages = [read_message(_as_mapping(item)) for item in node]
    elif _is_by_role(node):
        # The order of a mapping's keys says nothing about the order of the messages.
        messages = [(role, text) for role in ROLES if isinstance(text := node.get(role), Text)]
    else:
        example = ".".join(filter(None, [key, likeliest_key(node) or "system"]))
        raise error_at(node, "this is a mapping, not a prompt", f"name its key, as in {written}:{example}")
    return tuple(Part(role, str(text), text.path, text.line) for role, text in messages)


def _is_by_role(node: Node) -> bool:
    if not isinstance(node, Fields) or not node:
        return False
    return all(
        key in ("system", "developer", "user") and isinstance(text, Text) for key, text in node.items()
    )


def _as_mapping(message: Node) -> Node:
    """Turns LangChain's pair `["human", "Hi"]` into `{user: Hi}`."""
    match message:
        case [Text() as role, Text() as text]:
            fields = Fields(role.path, role.line)
            fields[_OTHER_ROLES.get(role, role)] = text
            return fields
    return message


def prompts_in(node: Node) -> Iterator[tuple[str, str]]:
    """Yields the key and the text of all that could be a prompt. Messages that go together count as one."""
    waiting = [("", node)]
    for _ in range(_MAX_VALUES_SEARCHED):
        if not waiting:
            return
        key, node = waiting.pop()
        if isinstance(node, Text):
            yield key, node
        elif _is_by_role(node) or _is_list_of_messages(node):
            with suppress(InputError):
                yield key, " ".join(part.text[:500] for part in parts_of(node, "", key))
        elif len(waiting) < _MAX_VALUES_SEARCHED:
            entries = node.items() if isinstance(node, Fields) else enumerate(node)
            waiting += reversed([(f"{key}.{name}".removeprefix("."), value) for name, value in entries])


def _is_list_of_messages(node: Node) -> bool:
    if not isinstance(node, Items) or not node:
        return False
    messages = map(_as_mapping, node)
    return all(isinstance(each, Fields) and each.keys() & {"role", *ROLES} for each in messages)


def likeliest_key(node: Node) -> str | None:
    """Chooses the key to suggest: that of the longest text, and one named like a prompt if there is any."""
    found = dict(prompts_in(node))
    named = [key for key in found if _PROMPT_NAME.search(key) and " " in found[key]]
    return max(named or found, key=lambda key: len(found[key]), default=None)
