"""What an adapter for a wire format consists of, and the steps that adapters share."""

import json
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from operator import add
from typing import Any

from prompttest.core.answer import Answer, Tokens, ToolCall
from prompttest.core.messages import SYSTEM_ROLES, Message
from prompttest.core.nodes import show
from prompttest.core.text import well_formed
from prompttest.core.tools import Tool
from prompttest.models.providers.parameters import Api
from prompttest.models.types import Request

CUT_OFF = "the answer was cut off at the token limit"
FILTERED = "the answer was withheld by the provider's filter"
# About 512 tokens, the least that any provider caches.
MIN_CACHEABLE_CHARACTERS = 2_048

Json = dict[str, Any]


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


@dataclass(frozen=True)
class Dialect:
    # Gives the path under the base address, and the JSON body.
    write: Callable[[Request], tuple[str, Json]]
    # May raise LookupError, TypeError or AttributeError on a body of another shape.
    read: Callable[[Any], Answer]
    # Gives the headers that carry a key.
    headers: Callable[[str], dict[str, str]] = bearer
    # Whether `write` marks the start of this request for the provider's prompt cache.
    caches: Callable[[Request], bool] = lambda request: False
    # For a reply that is only a part: what to add to the request to get the next.
    resume: Callable[[Any], Json] = lambda body: {}
    # Where replies do not say which release gave them: the path of a list, and how to find a name's in it.
    releases: tuple[str, Callable[[str, Any], str | None]] | None = None
    # Where a server may be too old: the path that tells its version, and a check that raises Fault.
    version: tuple[str, Callable[[Any], None]] | None = None


def pack_turn(api: Api, items: list[Any]) -> str:
    """Makes a `raw_turn`. As ASCII text it can be stored and hashed, whatever the model put in it."""
    return json.dumps([api, items], separators=(",", ":"))


def unpack_turn(message: Message, api: Api) -> list[Any] | None:
    """Returns the items of a model's turn as they arrived, or None unless they came through this API."""
    if "raw_turn" not in message:
        return None
    source, items = json.loads(message["raw_turn"])
    return list(items) if source == api else None


def joined(earlier: Answer, later: Answer) -> Answer:
    """Joins two parts of one answer. Each was billed."""
    tokens = raw_turn = None
    if earlier.tokens and later.tokens:
        tokens = Tokens(*map(add, astuple(earlier.tokens), astuple(later.tokens)))
    if earlier.raw_turn and later.raw_turn:
        api, items = json.loads(earlier.raw_turn)
        raw_turn = pack_turn(api, items + json.loads(later.raw_turn)[1])
    text, tool_calls = earlier.text + later.text, earlier.tool_calls + later.tool_calls
    return replace(later, text=text, tool_calls=tool_calls, tokens=tokens, raw_turn=raw_turn)


def read_call(name: str, arguments: Any, call_id: Any) -> ToolCall:
    """Makes a tool call from arguments as JSON text or as a value. Null means that there are none."""
    text = show(arguments)
    if text.strip() == "null":
        text = "{}"
    return ToolCall(name, text, well_formed(str(call_id)) if call_id else None)


def call_arguments(text: str) -> Any:
    """Parses a call's arguments, for the APIs that take them as an object."""
    return json.loads(text or "{}")


def describe_tool(tool: Tool, schema_key: str) -> Json:
    """Writes the fields that every API has for a tool. Only the name of the schema's differs."""
    fields: Json = {"name": tool.name}
    if tool.description:
        fields["description"] = tool.description
    fields[schema_key] = {**(tool.parameters or {}), "type": "object"}
    # MCP servers leave it out for a tool without arguments, and OpenAI then refuses the schema.
    fields[schema_key].setdefault("properties", {})
    if tool.strict is not None:
        fields["strict"] = tool.strict
    return fields


def add_tools(body: Json, tools: list[Any]) -> None:
    """Adds tools after those in `params`, such as a provider's built-in ones."""
    if not tools:
        return
    given = body.get("tools") or []
    if not isinstance(given, list):
        given = [given]
    body["tools"] = given + tools


def result_text(message: Message) -> str:
    """Returns a tool's result, for the APIs that have no field to mark an error."""
    if message.get("is_error"):
        return f"Error: {message['content']}"
    return message["content"]


def split_system(messages: list[Message], keep_later: bool = False) -> tuple[list[str], list[Message]]:
    """Takes the system texts out of the turns. With `keep_later`, those after the first turn stay there."""
    system: list[str] = []
    turns: list[Message] = []
    for message in messages:
        if message["role"] not in SYSTEM_ROLES:
            turns.append(message)
        elif turns and keep_later:
            turns.append({"role": "system", "content": message["content"]})
        else:
            system.append(message["content"])
    return system, turns


def group_results(turns: list[Message]) -> list[list[Message]]:
    """Puts the results of parallel calls in one group, and every other message in a group of its own."""
    groups: list[list[Message]] = []
    for turn in turns:
        if groups and turn["role"] == "tool" and groups[-1][0]["role"] == "tool":
            groups[-1].append(turn)
        else:
            groups.append([turn])
    return groups


def starts_with_long_system(request: Request) -> bool:
    first = request.messages[0]
    return first["role"] in SYSTEM_ROLES and len(first["content"]) >= MIN_CACHEABLE_CHARACTERS


def count(usage: Any, *path: str) -> int:
    """Reads a token count, where any step of the path may be absent or null."""
    for key in path:
        usage = (usage or {}).get(key)
    return int(usage or 0)
