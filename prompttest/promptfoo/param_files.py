"""Files that a model's parameters name stay files, so that a later edit of one is tested."""

from dataclasses import replace
from typing import Any

from prompttest.core.nodes import Fields, Items, Node, Text, typed
from prompttest.models.types import APPLICATIONS, Model
from prompttest.promptfoo.source import FILE, Source, is_file
from prompttest.suite.model_reader import PARAM_FILE


def read_param(source: Source, node: Node, references: list[Text]) -> Any:
    """Gives the value with the content of each file that it names, and adds those to `references`."""
    node = source.resolve(node)
    if isinstance(node, Fields):
        return {str(key): read_param(source, value, references) for key, value in node.items()}
    if isinstance(node, Items):
        return [read_param(source, item, references) for item in node]
    if not is_file(node) or not PARAM_FILE.fullmatch(node.strip()):
        return typed(node)
    content = source.load(node)
    # promptfoo also follows a schema's file inside a response format's. A loop of files ends here.
    if any(node is other for other in references):
        return typed(content)
    references.append(node)
    return read_param(source, content, references)


def with_references(source: Source, model: Model, references: tuple[Text, ...]) -> Model:
    """Names each file again whose content is still whole in the params. The others are noted as copies."""
    params = model.params
    for reference in references:
        written = FILE + source.from_suite(source.paths(reference)[0])
        content = typed(source.load(reference))
        changed = {name: _replaced(value, content, written) for name, value in params.items()}
        if model.provider in APPLICATIONS or written not in str(changed):
            source.note_copy(reference)
        else:
            params = changed
    return replace(model, params=params)


def _replaced(value: Any, old: Any, new: str) -> Any:
    if value == old:
        return new
    if isinstance(value, dict):
        return {key: _replaced(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, old, new) for each in value]
    return value
