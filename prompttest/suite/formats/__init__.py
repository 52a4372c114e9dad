"""Prompts are read in place, in the form in which people keep them."""

import re

from prompttest.errors import input_error, suggest
from prompttest.models.types import Model
from prompttest.nodes import Fields, Items, Node, Text, error_at
from prompttest.suite import documents
from prompttest.suite.files import Files, relative_to
from prompttest.suite.formats import dotprompt, github, prompty
from prompttest.suite.formats.includes import read_includes
from prompttest.suite.formats.messages import read_message
from prompttest.suite.formats.prompt_file import PromptFile
from prompttest.suite.formats.wire import is_reserved
from prompttest.suite.prompt import TEXT, Part, Prompt

_WITH_KEY = re.compile(r"(.+?\.(?:py|ya?ml|json)):(.+)", re.IGNORECASE)
_JINJA_ENDING = re.compile(r"\.(j2|jinja2?|njk)(\.\w+)?$", re.IGNORECASE)
_STRUCTURED = (".yaml", ".yml", ".json")


def split_reference(reference: str) -> tuple[str, str | None]:
    match = _WITH_KEY.fullmatch(reference.strip())
    return (match[1], match[2]) if match else (reference.strip(), None)


def read_prompt_file(files: Files, path: str) -> PromptFile | None:
    """None unless the file is a `.prompt.yml`, a `.prompty` or a Dotprompt."""
    source, real_path, name = files.text(path), files.resolve(path), path.lower()
    if name.endswith(".prompty"):
        return prompty.read_prompty(files, source, real_path)
    if name.endswith(".prompt") and dotprompt.is_dotprompt(source):
        return dotprompt.read_dotprompt(source, real_path)
    if name.endswith((".yaml", ".yml")) and "messages" in source:
        node = documents.parse(source, real_path)
        if isinstance(node, Fields) and github.is_github_prompt(node, path):
            return github.read_github_prompt(node)
    return None


def read_prompt(files: Files, suite_path: str, reference: str, engine: str | None) -> Prompt:
    """`reference` is a path from the suite, perhaps with `:key`. `engine` is the suite's `template`."""
    written, key = split_reference(reference)
    path = relative_to(suite_path, written)
    source, real_path = files.text(path), files.resolve(path)
    file = None if key else read_prompt_file(files, path)
    parts = file.parts if file else parts_of(_read_node(source, real_path, written, key))
    if not any(part.text.strip() for part in parts):
        remedy = "write the prompt, or point the suite at the right file"
        raise input_error("the prompt is empty", remedy, real_path, parts[0].line if parts else 1)
    if file and file.engine != "github":
        # Its template is what cuts it into messages.
        if engine and (engine, file.engine) != ("jinja", "prompty"):
            raise input_error(f"{path} has a template language of its own", "remove template from the suite")
        engine = file.engine
    engine = engine or ("github" if file else "jinja" if _JINJA_ENDING.search(path) else "default")
    includes = read_includes(files, engine, parts)
    model = None
    if file and file.provider and file.model_name:
        params = {name: value for name, value in file.params.items() if not is_reserved(name, value)}
        model = Model(file.provider, file.model_name, params, file.api)
    return Prompt(
        f"{path}:{key}" if key else path,
        path,
        parts,
        engine,
        includes,
        file.defaults if file else {},
        model,
        sources={**{part.path: part.text for part in includes}, real_path: source},
    )


def _read_node(source: str, path: str, written: str, key: str | None) -> Node:
    if written.lower().endswith(".py"):
        from prompttest.suite.formats.python_constant import read_constant

        if key is None:
            raise input_error(f"which constant in {path} is the prompt?", f"name it, as in {written}:PROMPT")
        return read_constant(source, path, key)
    if not written.lower().endswith(_STRUCTURED):
        return Text(source, path, 1)
    node = documents.parse(source, path)
    return _descend(node, key) if key else node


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
