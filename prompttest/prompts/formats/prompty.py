"""Microsoft's `.prompty`, in its older and its newer layout."""

import re
from typing import Any

from prompttest.core import documents
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_flag,
    as_text,
    as_typed,
    error_at,
    errors_at,
    is_blank,
    require,
    typed,
)
from prompttest.prompts.formats import wire
from prompttest.prompts.formats.prompt_file import PromptFile, section, split_front_matter, word
from prompttest.prompts.prompt import TEXT, Part
from prompttest.repo.files import Files, relative_to

_KEYS = (
    *("name", "displayName", "description", "authors", "tags", "version", "metadata", "$schema", "kind"),
    *("model", "inputs", "outputs", "inputSchema", "outputSchema", "sample", "template", "tools"),
)
_MODEL_KEYS = ("id", "provider", "api", "apiType", "connection", "configuration", "options", "parameters")
_REFERENCE = re.compile(r"\$\{(env|file):([^}]*)\}", re.IGNORECASE)
_TYPES = {"float": "number", "int": "integer", "bool": "boolean", "list": "array"}
MAX_REFERENCES = 20


class _References:
    """Resolves `${file:...}`. `${env:NAME:default}` takes its default: the environment is never read."""

    def __init__(self, files: Files, file: PromptFile) -> None:
        self._files, self._file, self._count = files, file, 0

    def document(self, name: str, node: Node) -> Node:
        self._count += 1
        if self._count > MAX_REFERENCES:
            raise error_at(node, f"the file refers to over {MAX_REFERENCES} others", "join some of them")
        with errors_at(node):
            path = relative_to(node.path, name)
            text = self._files.text(path)
        return (
            documents.parse(text, path) if path.endswith((".json", ".yaml", ".yml")) else Text(text, path, 1)
        )

    def resolve(self, node: Node) -> Node:
        if isinstance(node, Items):
            items = Items(node.path, node.line)
            items.extend(map(self.resolve, node))
            return items
        if isinstance(node, Fields):
            fields = Fields(node.path, node.line)
            fields.update((key, self.resolve(value)) for key, value in node.items())
            return fields
        if not (match := _REFERENCE.fullmatch(node.strip())):
            return node
        if match[1].lower() == "file":
            return self.document(match[2], node)
        name, _, default = match[2].partition(":")
        if not default:
            self._file.leave_out(
                node, f"{name} is not read from the environment", "give the value in the suite"
            )
        return Text(default, node.path, node.line, plain=True)


def read_prompty(files: Files, source: str, path: str) -> PromptFile:
    header, body = split_front_matter(source, path)
    file = PromptFile("prompty", (Part(TEXT, str(body), path, body.line),), header)
    file.note_unknown(header, "the front matter", _KEYS)
    references = _References(files, file)
    _require_jinja(header.get("template"))
    _read_model(header, file, references)
    for name, about in _properties(references.resolve(_either(header, "inputs", "inputSchema"))).items():
        if "default" in about:
            file.defaults[name] = as_typed(about["default"])
    if outputs := _properties(references.resolve(_either(header, "outputs", "outputSchema"))):
        file.schema = _object_schema(outputs)
        # The older layout's outputs only describe the answer.
        if not any(key in header.get("model", ()) for key in ("configuration", "parameters", "api")):
            file.params |= wire.json_output(file.provider, file.schema)
    if not is_blank(header.get("tools")):
        _read_tools(references.resolve(header["tools"]), file)
    if file.api == "responses":
        file.params = wire.for_responses(file.params)
    return file


def read_sample(files: Files, file: PromptFile) -> Node | None:
    """Only `prompttest import` reads it, so that a change of the sample is no change of the prompt."""
    if is_blank(sample := file.header.get("sample")) or sample is None:
        return None
    references = _References(files, file)
    is_path = isinstance(sample, Text) and "${" not in sample
    return references.document(str(sample), sample) if is_path else references.resolve(sample)


def _either(fields: Fields, *keys: str) -> Node:
    return next(
        (fields[key] for key in keys if not is_blank(fields.get(key))), Fields(fields.path, fields.line)
    )


def _require_jinja(template: Node | None) -> None:
    while isinstance(template, Fields):
        template = template.get("format") or template.get("kind") or template.get("type")
    if (kind := word(template)) and kind.lower() not in ("jinja2", "jinja", "nunjucks"):
        raise error_at(template, f"a .prompty in {kind} cannot be read", "write its body in jinja2")


def _read_model(header: Fields, file: PromptFile, references: _References) -> None:
    if isinstance(header.get("model"), Text):
        model = Fields(header.path, header.line)
        model["id"] = header["model"]
    else:
        model = section(header, "model")
    file.note_unknown(model, "the model", _MODEL_KEYS)
    # Of the connection only these are read: addresses and keys come from the environment.
    older = model["configuration"] if isinstance(model.get("configuration"), Fields) else Fields("", 0)
    assert isinstance(older, Fields)
    name = _either(model, "id") or _either(older, "azure_deployment", "name", "model")
    file.model_name = word(references.resolve(name))
    vendor = word(model.get("provider")) or word(older.get("type"))
    file.provider = wire.provider_named(vendor) if vendor else wire.provider_of(file.model_name or "")
    api = word(_either(model, "apiType", "api")) or "chat"
    if api == "responses":
        file.api = api
    elif api != "chat":
        file.leave_out(model, f'the API "{api}" is not used', "the prompt is sent as a chat")
    written = as_fields(references.resolve(_either(model, "parameters")), "parameters")
    options = as_fields(references.resolve(_either(model, "options")), "options")
    written.update(section(options, "additionalProperties"))
    options.pop("additionalProperties", None)
    file.params = wire.parameters(file.provider, _given(options)) | _given(written)


def _given(fields: Fields) -> dict[str, Any]:
    return {str(key): typed(value) for key, value in fields.items() if not is_blank(value)}


def _properties(node: Node) -> dict[str, Fields]:
    """A list of named entries, or a mapping in which a bare value is a default."""
    if isinstance(node, Fields) and isinstance(node.get("properties"), Items | Fields):
        node = node["properties"]
    if isinstance(node, Items):
        entries = [as_fields(entry, "an entry") for entry in node]
        return {str(as_text(require(e, "name", "an entry", "question"), "a name")): e for e in entries}
    found = {}
    for name, about in ({} if is_blank(node) else as_fields(node, "the list of values")).items():
        found[str(name)] = described = Fields(about.path, about.line)
        is_description = isinstance(about, Fields) and about.keys() & {
            "kind",
            "type",
            "default",
            "description",
        }
        described.update(about if isinstance(about, Fields) and is_description else {"default": about})
    return found


def _object_schema(properties: dict[str, Fields]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: _schema(about) for name, about in properties.items()},
        "required": [
            name for name, about in properties.items() if as_flag(about.get("required"), "required")
        ],
        "additionalProperties": False,
    }


def _schema(about: Fields) -> dict[str, Any]:
    kind = word(_either(about, "kind", "type")) or "string"
    schema: dict[str, Any] = {"type": _TYPES.get(kind, kind)}
    if not is_blank(about.get("properties")):
        schema = _object_schema(_properties(about["properties"]))
    if isinstance(items := about.get("items"), Fields):
        schema["items"] = _schema(items)
    for written, key in (("description", "description"), ("enumValues", "enum")):
        if written in about:
            schema[key] = typed(about[written])
    return schema


def _read_tools(node: Node, file: PromptFile) -> None:
    for name, tool in _properties(node).items():
        is_function = (word(_either(tool, "kind", "type")) or "function") == "function"
        if not is_function or wire.parameter_api(file.provider) is wire.Api.GEMINI:
            file.leave_out(tool, f'the tool "{name}" is not offered to the model', "add it under params")
            continue
        about = {"name": name, "description": word(tool.get("description")) or ""}
        schema = _object_schema(_properties(_either(tool, "parameters")))
        file.params["tools"] = [
            *(offered if isinstance(offered := file.params.get("tools"), list) else []),
            {**about, "input_schema": schema}
            if file.provider == "anthropic"
            else {"type": "function", "function": {**about, "parameters": schema}},
        ]
