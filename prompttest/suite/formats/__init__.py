"""Prompts are read in place, in the form in which people keep them."""

import re

from prompttest.errors import input_error, suggest
from prompttest.nodes import Fields, Items, Node, Text, error_at
from prompttest.suite import documents
from prompttest.suite.files import Files, relative_to
from prompttest.suite.formats.messages import read_message
from prompttest.suite.prompt import TEXT, Part, Prompt

_WITH_KEY = re.compile(r"(.+?\.(?:py|ya?ml|json)):(.+)", re.IGNORECASE)
_STRUCTURED = (".yaml", ".yml", ".json")


def split_reference(reference: str) -> tuple[str, str | None]:
    match = _WITH_KEY.fullmatch(reference.strip())
    return (match[1], match[2]) if match else (reference, None)


def read_prompt(files: Files, suite_path: str, reference: str, engine: str | None) -> Prompt:
    """`reference` is a path from the suite, perhaps with `:key`. `engine` is the suite's `template`."""
    written, key = split_reference(reference)
    path = relative_to(suite_path, written)
    source = files.text(path)
    real_path = files.resolve(path)
    node: Node = Text(source, real_path, 1)
    if path.lower().endswith(".py"):
        from prompttest.suite.formats.python_constant import read_constant

        if key is None:
            raise input_error(f"which constant in {path} is the prompt?", f"name it, as in {written}:PROMPT")
        node = read_constant(source, real_path, key)
    elif path.lower().endswith(_STRUCTURED):
        node = documents.parse(source, real_path)
    if key and not path.lower().endswith(".py"):
        node = _descend(node, key)
    prompt = Prompt(
        f"{path}:{key}" if key else path,
        path,
        parts_of(node),
        engine or "default",
        sources={real_path: source},
    )
    if not any(part.text.strip() for part in prompt.parts):
        raise error_at(node, "the prompt is empty", "write the prompt, or point the suite at the right file")
    return prompt


def _descend(node: Node, key: str) -> Node:
    """Follows `a.b.0`. A key that itself holds dots is tried whole first."""
    for step in [key] if isinstance(node, Fields) and key in node else re.findall(r"[^.\[\]]+", key):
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


def parts_of(node: Node) -> tuple[Part, ...]:
    if isinstance(node, Fields) and list(node) == ["messages"]:
        node = node["messages"]
    if isinstance(node, Fields):
        example = next(iter(node), "system")
        raise error_at(node, "this is a mapping, not a prompt", f"name its key, as in {node.path}:{example}")
    if isinstance(node, Text):
        return (Part(TEXT, str(node), node.path, node.line),)
    return tuple(Part(role, str(text), text.path, text.line) for role, text in map(read_message, node))
