"""A tool that a model may call, read from the shape of any API."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from prompttest.core.nodes import show

_SCHEMA_KEYS = ("parameters", "parametersJsonSchema", "parameters_json_schema", "input_schema", "inputSchema")
# MCP's fields for the client's own use. No model sees them.
_CLIENT_KEYS = ("title", "annotations", "icons", "execution", "outputSchema", "_meta")
_ANTHROPIC_KEYS = (
    "input_examples",
    "cache_control",
    "defer_loading",
    "allowed_callers",
    "eager_input_streaming",
)
_KNOWN_KEYS = ("type", "name", "description", "strict", *_SCHEMA_KEYS, *_CLIENT_KEYS, *_ANTHROPIC_KEYS)
# The keywords of JSON Schema under which more schemas stand: by name, and alone or in a list.
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_INNER_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")

SchemaPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    # A JSON Schema. None means that the tool takes no arguments.
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    # Fields such as `input_examples`, which only the Messages API has a place for.
    anthropic_fields: dict[str, Any] = field(default_factory=dict)

    def identity(self) -> list[Any]:
        """The values that ids and cache keys are made from."""
        return [self.name, self.description, self.parameters, self.strict, self.anthropic_fields]

    @property
    def text(self) -> str:
        """The tool as it is shown in a diff, with each value of its schema on a line of its own."""
        others = {"parameters": self.parameters, "strict": self.strict, **self.anthropic_fields}
        lines = [self.description] if self.description else []
        for key, value in others.items():
            if value is not None:
                lines += _value_lines(key, value)
        return "\n".join(lines)


def _value_lines(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _value_lines(f"{path}.{key}", item)
    else:
        yield f"{path}: {show(value)}"


def described_schemas(schema: Any, path: SchemaPath = ()) -> Iterator[tuple[SchemaPath, dict[str, Any]]]:
    """Gives a schema and each one inside it, which are the places where a description can stand."""
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            yield from described_schemas(item, (*path, index))
    if not isinstance(schema, dict):
        return
    if isinstance(schema.get("description", ""), str):
        yield path, schema
    for key, value in schema.items():
        if key in _INNER_SCHEMAS:
            yield from described_schemas(value, (*path, key))
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            for name, inner in value.items():
                yield from described_schemas(inner, (*path, key, name))


class ToolError(ValueError):
    """A declaration that cannot be read. The caller adds the file and line."""

    def __init__(self, message: str, help: str) -> None:
        super().__init__(message)
        self.message, self.help = message, help


def read_tools(declared: Any) -> tuple[Tool, ...]:
    """Reads a list of tools in the shapes of OpenAI, Anthropic, Gemini, Bedrock or MCP. Raises ToolError."""
    tools: dict[str, Tool] = {}
    for declaration in declarations(declared):
        tool = read_tool(declaration)
        if tool.name in tools:
            raise ToolError(f'two tools are named "{tool.name}"', "rename or remove one")
        tools[tool.name] = tool
    return tuple(tools.values())


def declarations(declared: Any) -> list[Any]:
    """Lists the single tools, without the wrappers that Gemini and MCP's `tools/list` put around them."""
    if isinstance(declared, list):
        return [each for entry in declared for each in declarations(entry)]
    if not isinstance(declared, dict) or "name" in declared:
        return [declared]
    for key in ("result", "tools"):
        if key in declared:
            return declarations(declared[key])
    for key in ("functionDeclarations", "function_declarations"):
        if key in declared:
            # Gemini's built-in tools can share an entry with the functions.
            built_in = [{name: value} for name, value in declared.items() if name != key]
            return declarations(declared[key]) + built_in
    return [declared]


def read_tool(declaration: Any) -> Tool:
    """Reads one tool. Raises ToolError."""
    fields = _function_fields(declaration)
    name = fields["name"]
    for key in fields:
        if key not in _KNOWN_KEYS:
            remedy = "a tool has a name, a description and parameters"
            raise ToolError(f'the tool "{name}" has an unknown key "{key}"', remedy)
    description, strict = fields.get("description", ""), fields.get("strict")
    if not isinstance(description, str):
        raise ToolError(f'the description of the tool "{name}" is not text', "put it in quotes")
    if not isinstance(strict, bool | None):
        raise ToolError(f'strict in the tool "{name}" is neither true nor false', "write one of the two")
    anthropic_fields = {key: fields[key] for key in _ANTHROPIC_KEYS if key in fields}
    return Tool(name, description, _parameters(fields), strict, anthropic_fields)


def _function_fields(declaration: Any) -> dict[str, Any]:
    """Returns the function's own fields, without those that are null."""
    if not isinstance(declaration, dict):
        raise ToolError(
            "a tool is not a mapping", "write it as {name: ..., description: ..., parameters: ...}"
        )
    fields = {key: value for key, value in declaration.items() if value is not None}
    for wrapper in ("function", "toolSpec"):
        if isinstance(fields.get(wrapper), dict):
            inner = fields.pop(wrapper)
            return _function_fields({**fields, **inner})
    kind = fields.get("type", "function")
    # Anthropic calls a function "custom". At OpenAI that is a tool which takes free text.
    if kind != "function" and not (kind == "custom" and "input_schema" in fields):
        raise ToolError(f'a tool of the type "{kind}" is no function', "put it under the model's params")
    if not isinstance(fields.get("name"), str) or not fields["name"].strip():
        remedy = "give it one; a provider's built-in tool goes under the model's params"
        raise ToolError("a tool has no name", remedy)
    return fields


def _parameters(fields: dict[str, Any]) -> dict[str, Any] | None:
    name = fields["name"]
    keys = [key for key in _SCHEMA_KEYS if key in fields]
    if len(keys) > 1:
        raise ToolError(f'the tool "{name}" has both {keys[0]} and {keys[1]}', "keep one")
    if not keys or fields[keys[0]] == {}:
        return None
    schema = fields[keys[0]]
    if isinstance(schema, dict) and list(schema) == ["json"]:
        # Bedrock wraps the schema.
        schema = schema["json"]
    schema = _as_json_schema(schema)
    if not isinstance(schema, dict) or not _describes_object(schema):
        remedy = "write them as {type: object, properties: {...}}"
        raise ToolError(f'the parameters of the tool "{name}" are not the schema of an object', remedy)
    return schema


def _describes_object(schema: dict[str, Any]) -> bool:
    if "type" in schema:
        return bool(schema["type"] == "object")
    return any(key in schema for key in ("properties", "$ref", "anyOf", "oneOf", "allOf"))


def _as_json_schema(schema: Any) -> Any:
    """Rewrites Gemini's OpenAPI subset, which has its types in capitals. JSON Schema stays as it is."""
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    kind = schema.get("type")
    if isinstance(kind, str) and kind.isupper():
        result["type"] = kind.lower()
        if result.pop("nullable", False):
            result["type"] = [kind.lower(), "null"]
    if isinstance(schema.get("properties"), dict):
        result["properties"] = {name: _as_json_schema(each) for name, each in schema["properties"].items()}
    if "items" in schema:
        result["items"] = _as_json_schema(schema["items"])
    if isinstance(schema.get("anyOf"), list):
        result["anyOf"] = [_as_json_schema(each) for each in schema["anyOf"]]
    return result
