"""Google's Dotprompt, with its compact way to write a schema."""

import re
from typing import Any

from prompttest.core.errors import InputError
from prompttest.core.nodes import Fields, Items, Node, Text, as_list, as_typed, error_at, is_blank, typed
from prompttest.prompts.formats import wire
from prompttest.prompts.formats.prompt_file import (
    PromptFile,
    has_front_matter,
    section,
    split_front_matter,
    word,
)
from prompttest.prompts.prompt import TEXT, Part

_KEYS = (
    "name",
    "description",
    "variant",
    "version",
    "metadata",
    "model",
    "config",
    "input",
    "output",
    "tools",
    "toolDefs",
    "toolChoice",
)
_SCALARS = ("string", "number", "integer", "boolean", "null")
_FIELD = re.compile(r"([^?(]*)(\?)?\s*(?:\(([^,]*?)(?:,(.*))?\))?", re.DOTALL)


def is_dotprompt(source: str) -> bool:
    """Other tools use the same ending for plain text."""
    return has_front_matter(source) or bool(re.search(r"\{\{~?\s?(?:[#>!]|(?:role|json) )", source))


def read_dotprompt(source: str, path: str) -> PromptFile:
    header, body = split_front_matter(source, path)
    line = body.line + body[: len(body) - len(body.lstrip())].count("\n")
    file = PromptFile("dotprompt", (Part(TEXT, body.strip(), path, line),), header)
    own = Fields(path, 1)
    own.update((key, node) for key, node in header.items() if "." not in key)
    file.note_unknown(own, "the front matter", _KEYS)
    config = {str(key): typed(node) for key, node in section(header, "config").items()}
    if reference := word(header.get("model")):
        file.provider, file.model_name = wire.split_model(reference)
        # Genkit's way to pin a model.
        file.model_name = str(config.pop("version", file.model_name))
    file.params = wire.parameters(file.provider, config)
    _read_tools(header, file)
    if (block := body.find("{{#role ")) >= 0:
        place = Text("", path, body.line + body.count("\n", 0, block))
        message = "Dotprompt does not send the text inside a {{#role}} block"
        file.add_gap(place, message, 'write {{role "system"}} before the text instead')
    inputs = section(header, "input")
    # An optional input prints as nothing, where any other missing one is a mistake.
    file.defaults = dict.fromkeys(_optional_inputs(inputs.get("schema"))) | as_typed(
        section(inputs, "default")
    )
    _read_output(section(header, "output"), file)
    return file


def _read_tools(header: Fields, file: PromptFile) -> None:
    for tool in (*as_list(header.get("tools")), *as_list(header.get("toolDefs"))):
        reference = word(tool.get("name") if isinstance(tool, Fields) else tool) or "*"
        # Genkit sends the name without its plugin's, and takes a * for all that a server has.
        name = reference.rpartition("/")[2]
        message = f'your application offers the model the tool "{reference}", and the suite does not'
        remedy = "declare it in the suite, as in tools: tools.json"
        file.add_gap(tool, message, remedy, "tools", *([] if "*" in name else [name]))
    if not is_blank(header.get("toolChoice")):
        remedy = "under the suite's model params, write tool_choice, or toolConfig for Gemini"
        names = ("tool_choice", "toolConfig")
        file.add_gap(header["toolChoice"], "toolChoice would not be sent", remedy, "params", *names)


def _optional_inputs(node: Node | None) -> list[str]:
    if not isinstance(node, Fields):
        return []
    if _is_json_schema(node) and isinstance(properties := node.get("properties"), Fields):
        required = node["required"] if isinstance(node.get("required"), Items) else ()
        return [str(name) for name in properties if name not in required]
    return [match[1].strip() for key in node if (match := _FIELD.fullmatch(key)) and match[2]]


def _read_output(output: Fields, file: PromptFile) -> None:
    wanted = word(output.get("format")) or ("json" if "schema" in output else "text")
    *_, parameter = wire.json_output(file.provider, {"type": "object"})
    in_suite = f"write {parameter} under the suite's model params, as your application sends it"
    if wanted not in ("json", "text"):
        message = f'the output format "{wanted}" would not be asked for'
        file.add_gap(output, message, in_suite, "params", *wire.OUTPUT_PARAMETERS)
    if wanted != "json":
        return
    try:
        file.schema = None if is_blank(output.get("schema")) else _schema(output["schema"])
    except InputError as error:
        cause = error.problems[0]
        remedy = f"{cause.help}, or {in_suite}"
        file.add_gap(output["schema"], cause.message, remedy, "params", *wire.OUTPUT_PARAMETERS)
    file.params |= wire.json_output(file.provider, file.schema)


def _is_json_schema(node: Fields) -> bool:
    return node.get("type") in (*_SCALARS, "object", "array") or isinstance(node.get("properties"), Fields)


def _schema(node: Node) -> dict[str, Any]:
    if isinstance(node, Fields) and _is_json_schema(node):
        return {"type": "object", **typed(node)}
    return _picoschema(node)


def _described(schema: dict[str, Any], description: str | None) -> dict[str, Any]:
    return {**schema, "description": description.strip()} if description and description.strip() else schema


def _picoschema(node: Node) -> dict[str, Any]:
    if isinstance(node, Fields):
        return _object(node)
    kind, _, description = (
        part.strip() for part in (node if isinstance(node, Text) else "[]").partition(",")
    )
    item = kind.removesuffix("[]")
    if item not in (*_SCALARS, "any"):
        raise error_at(node, f'the schema "{kind}" is defined in code', "write it out in this file")
    schema = {} if item == "any" else {"type": item}
    return _described(schema if item == kind else {"type": "array", "items": schema}, description)


def _object(fields: Fields) -> dict[str, Any]:
    schema: dict[str, Any] = {
        "type": "object",
        "properties": {},
        "required": [],
        "additionalProperties": False,
    }
    for key, node in fields.items():
        if key == "(*)":
            schema["additionalProperties"] = _picoschema(node)
            continue
        match = _FIELD.fullmatch(key)
        if not match or (kind := (match[3] or "object").strip()) not in ("object", "array", "enum"):
            raise error_at(key, f'"{key}" is no field of a schema', "use (array), (object) or (enum)")
        name, is_optional = match[1].strip(), bool(match[2])
        if kind == "enum" and isinstance(node, Items):
            field = {"enum": typed(node) + [None] * is_optional}
        else:
            field = {"type": "array", "items": _picoschema(node)} if kind == "array" else _picoschema(node)
        if not is_optional:
            schema["required"].append(name)
        elif field.get("type", "null") != "null":
            field["type"] = [field["type"], "null"]
        schema["properties"][name] = _described(field, match[4])
    return schema
