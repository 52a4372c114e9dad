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
    show,
    typed,
)
from prompttest.prompts.formats import wire
from prompttest.prompts.formats.prompt_file import PromptFile, section, split_front_matter, word
from prompttest.prompts.prompt import TEXT, Part, SuiteKey
from prompttest.repo.files import Files, relative_to

_KEYS = (
    *("name", "displayName", "description", "authors", "tags", "version", "metadata", "$schema", "kind"),
    *("model", "inputs", "outputs", "inputSchema", "outputSchema", "sample", "template", "tools"),
)
_MODEL_KEYS = ("id", "provider", "api", "apiType", "connection", "configuration", "options", "parameters")
_REFERENCE = re.compile(r"\$\{(env|file):([^}]*)\}", re.IGNORECASE)
_PLACES = {"model": "model", "api": "model.api", "params": "model.params.{}", "vars": "vars.{}"}
_TYPES = {"float": "number", "int": "integer", "bool": "boolean", "list": "array"}
MAX_REFERENCES = 20


class _References:
    """Resolves `${file:...}`. The environment is never read, so each `${env:...}` that counts is a gap."""

    def __init__(self, files: Files, file: PromptFile, is_sample: bool = False) -> None:
        self._files, self._file, self._count = files, file, 0
        self._is_sample = is_sample
        # Plain values do not know their lines.
        self._nodes: dict[str, Text] = {}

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
        if self._is_sample:
            return Text(match[2].partition(":")[2], node.path, node.line, plain=True)
        self._nodes[str(node)] = node
        return node

    def with_defaults(self, value: Any, key: SuiteKey, *names: str) -> Any:
        """Notes a gap for each `${env:NAME:default}` in a resolved value, and puts in its default.

        With the defaults, a baseline can run even if its suite has not filled the gaps.
        """
        if isinstance(value, dict):
            return {name: self.with_defaults(item, key, *names) for name, item in value.items()}
        if isinstance(value, list):
            return [self.with_defaults(item, key, *names) for item in value]
        if not isinstance(value, str) or value not in self._nodes:
            return value
        node = self._nodes[value]
        variable, _, default = node.strip()[len("${env:") : -1].partition(":")
        message = f"{variable} comes from the environment, which a suite never reads"
        remedy = f"write the value that production has in the suite, under {_PLACES[key].format(*names)}"
        self._file.add_gap(Text(variable, node.path, node.line), message, remedy, key, *names)
        read = typed if key == "params" else as_typed
        return read(Text(default, plain=True))


def read_prompty(files: Files, source: str, path: str) -> PromptFile:
    header, body = split_front_matter(source, path)
    file = PromptFile("prompty", (Part(TEXT, str(body), path, body.line),), header)
    file.note_unknown(header, "the front matter", _KEYS)
    references = _References(files, file)
    _require_jinja(header.get("template"))
    _read_model(header, file, references)
    for name, about in _properties(references.resolve(_either(header, "inputs", "inputSchema"))).items():
        if "default" in about:
            file.defaults[name] = references.with_defaults(as_typed(about["default"]), "vars", name)
    if outputs := _properties(references.resolve(_either(header, "outputs", "outputSchema"))):
        is_strict = wire.parameter_api(file.provider) is wire.Api.CHAT
        file.schema = _object_schema(outputs, is_strict)
        # The older layout's outputs only describe the answer.
        if not any(key in header.get("model", ()) for key in ("configuration", "parameters", "api")):
            file.params |= wire.json_output(file.provider, file.schema, name="structured_output", strict=True)
    if not is_blank(header.get("tools")):
        _read_tools(references.resolve(header["tools"]), file)
    if file.api == "responses":
        file.params = wire.for_responses(file.params)
    params = {name: references.with_defaults(value, "params", name) for name, value in file.params.items()}
    # A variable without a default leaves its parameter out.
    file.params = {name: value for name, value in params.items() if value is not None}
    return file


def read_sample(files: Files, file: PromptFile) -> Node | None:
    """Only `prompttest import` reads it, so that a change of the sample is no change of the prompt."""
    if is_blank(sample := file.header.get("sample")) or sample is None:
        return None
    references = _References(files, file, is_sample=True)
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

    def setting(node: Node, key: SuiteKey) -> str | None:
        value = references.with_defaults(as_typed(references.resolve(node)), key)
        return word(Text(show(value))) if value and isinstance(node, Text) else None

    name = _either(model, "id") or _either(older, "azure_deployment", "name", "model")
    file.model_name = setting(name, "model")
    vendor = setting(_either(model, "provider") or _either(older, "type"), "model")
    file.provider = wire.provider_named(vendor) if vendor else wire.provider_of(file.model_name or "")
    api = _either(model, "apiType", "api")
    kind = setting(api, "api") or "chat"
    if kind == "responses":
        file.api = kind
    elif kind != "chat":
        remedy = "to test the prompt as a chat, write api: chat under the suite's model"
        file.add_gap(api, f'the API "{kind}" cannot be tested', remedy, "api")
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


def _object_schema(properties: dict[str, Fields], is_strict: bool) -> dict[str, Any]:
    """OpenAI's strict mode wants every property, so an optional one may be null instead."""
    schemas = {name: _schema(about, is_strict) for name, about in properties.items()}
    required = [name for name, about in properties.items() if as_flag(about.get("required"), "required")]
    if is_strict:
        for name in schemas.keys() - required:
            schemas[name]["type"] = [schemas[name]["type"], "null"]
        required = list(schemas)
    return {"type": "object", "properties": schemas, "required": required, "additionalProperties": False}


def _schema(about: Fields, is_strict: bool) -> dict[str, Any]:
    kind = word(_either(about, "kind", "type")) or "string"
    schema: dict[str, Any] = {"type": _TYPES.get(kind, kind)}
    if not is_blank(about.get("properties")):
        schema = _object_schema(_properties(about["properties"]), is_strict)
    if isinstance(items := about.get("items"), Fields):
        schema["items"] = _schema(items, is_strict)
    for written, key in (("description", "description"), ("enumValues", "enum")):
        if written in about:
            schema[key] = typed(about[written])
    return schema


def _read_tools(node: Node, file: PromptFile) -> None:
    api = wire.parameter_api(file.provider)
    for name, tool in _properties(node).items():
        is_function = (word(_either(tool, "kind", "type")) or "function") == "function"
        if not is_function or api is wire.Api.GEMINI:
            message = f'your application offers the model the tool "{name}", and the suite does not'
            remedy = "declare what it offers in the suite, as in tools: tools.json"
            # Any other kind, such as an MCP server, brings tools of its own.
            file.add_gap(tool, message, remedy, "tools", *([name] if is_function else []))
            continue
        description = tool.get("description")
        about: dict[str, Any] = {"name": name, "description": show(description or "").strip()}
        is_strict = api is wire.Api.CHAT and as_flag(tool.get("strict"), "strict")
        if is_strict:
            about["strict"] = True
        # The application gives the bound parameters their values, and the model never sees them.
        bound = _properties(_either(tool, "bindings"))
        parameters = _properties(_either(tool, "parameters"))
        schema = _object_schema(
            {key: each for key, each in parameters.items() if key not in bound}, is_strict
        )
        file.params["tools"] = [
            *(offered if isinstance(offered := file.params.get("tools"), list) else []),
            {**about, "input_schema": schema}
            if file.provider == "anthropic"
            else {"type": "function", "function": {**about, "parameters": schema}},
        ]
