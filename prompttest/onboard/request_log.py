"""Finds the requests in a log, as JSON or as Python and Node print them, and takes the keys out."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import IO, Any

from prompttest.core import limits
from prompttest.core.errors import input_error
from prompttest.core.media import MediaStore
from prompttest.core.messages import Message, json_object, without_raw_turn
from prompttest.core.secrets import Secrets, keys_in_environment, keys_in_headers
from prompttest.core.text import plural, well_formed
from prompttest.models.providers.logged import LoggedRequest, api_of_body, read_request
from prompttest.models.providers.parameters import Api
from prompttest.repo.files import decode

# What the model sees of the `config` that Google's SDKs take.
_GEMINI_CONTEXT = ("system_instruction", "systemInstruction", "cached_content", "cachedContent")
# A log comes from another machine, whose keys this environment does not have. These show by their shape.
_KEY_SHAPES = (
    r"(?:sk|rk|gsk|xai|hf|gh[pousr]|github_pat|xox[abps])[-_](?=[\w-]{0,200}[A-Z\d])[\w-]{20,}",
    r"AIza[\w-]{30,}",
    r"A[KS]IA[A-Z\d]{16}",
    r"eyJ[\w-]{8,999}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    r"(?<=Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}",
)
# It is searched for in JSON text, where an escape may stand right before it.
_WORD_START = r"(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4})"
_KEY = re.compile(f"(?:{_WORD_START})(?:{'|'.join(_KEY_SHAPES)})", re.ASCII)
_HEADERS_KEY = re.compile(r"headers?$", re.IGNORECASE)
_CREDENTIAL_KEY = re.compile(r"(api[-_]?key|authorization)$", re.IGNORECASE)

MAX_BROKEN_OBJECTS = 100
_OBJECT_START = re.compile(
    r"""\{ (?: \s*+ (?P<json>") | (?P<escaped>\\") | \s*+ (?P<python>') | \s*+ (?P<node>\w++:) )""",
    re.VERBOSE,
)
_REST_OF_STRING = re.compile(r'(?:[^"\\\n]++|\\.)*+"')
_TOKEN = re.compile(
    r"""
      '(?:[^'\\\n]++|\\.)*+' | "(?:[^"\\\n]++|\\.)*+"
    | (?P<opaque> < (?:[^<>\n]++ | <[^<>\n]*+>)*+ > )  # As in <function f at 0x7f>.
    | (?P<opening> [{\[(] ) | (?P<closing> [}\])] )
    | , | [^,'"<{\[(}\])\n]++
    | \n (?= [\s}\])] )  # Any other line is the log's next record.
    """,
    re.VERBOSE,
)
_NODE_WORDS = {"true": True, "false": False, "null": None, "undefined": None}
# Holds the place of a value that was not printed in full. No reader of requests takes it for text.
_UNKNOWN = ...


@dataclass
class Logged(LoggedRequest):
    api: Api = Api.CHAT


class Log:
    def __init__(self, text: str, name: str, env: Mapping[str, str]) -> None:
        """Raises InputError if it holds no request."""
        self.name = name
        records = list(objects_in(text))
        requests = _requests_in(records.copy(), records)
        # A field called `input` elsewhere in the log looks like a request too, but names no model.
        self.requests = [request for request in requests if request.model_name] or requests
        if not requests:
            remedy = "give the whole JSON body of a Chat Completions, Responses, Messages or Gemini request"
            raise input_error("there is no request in this log", remedy, name)
        self._keys = list(dict.fromkeys([*keys_in_environment(env), *_logged_credentials(records)]))

    def secrets_of(self, request: LoggedRequest) -> Secrets:
        """The keys that must not be written with this request."""
        return Secrets([*self._keys, *_KEY.findall(json.dumps(_texts(request)))])


def log_text(file: IO[bytes]) -> tuple[str, str]:
    """Gives an open log's text, and its name."""
    name = getattr(file, "name", "<stdin>")
    content = file.read(limits.FILE_BYTES + 1)
    if len(content) > limits.FILE_BYTES:
        raise input_error(f"the log is over {limits.FILE_BYTES // 10**6} MB", "give only a part of it", name)
    return decode(content, name), name


def read_log(
    text: str, name: str, env: Mapping[str, str], number: int | None = None
) -> tuple[LoggedRequest, Secrets]:
    """Gives the request, and the keys that must not be written.

    Raises InputError unless there is exactly one, or `number` chooses one. That counts from 1.
    """
    log = Log(text, name, env)
    request = _chosen(log.requests, number, name)
    return request, log.secrets_of(request)


def without_keys(message: Message, secrets: Secrets) -> Message:
    """Gives the message as a suite may hold it."""
    clean = without_raw_turn(message)
    clean["content"] = secrets.hide(well_formed(message["content"]))
    if "tool_calls" in message:
        clean["tool_calls"] = [
            {**call, "arguments": secrets.hide(well_formed(call["arguments"]))}
            for call in message["tool_calls"]
        ]
    return clean


def _texts(request: LoggedRequest) -> list[object]:
    return [request.left_out, [tool.text for tool in request.tools], *map(without_raw_turn, request.messages)]


def _chosen(requests: list[Logged], number: int | None, name: str) -> LoggedRequest:
    is_one = all(request.messages == requests[0].messages for request in requests)
    if (number is None and not is_one) or (number or 1) > len(requests):
        remedy = f"choose one by its number: --request {len(requests)} is the last"
        raise input_error(f"the log holds {plural(len(requests), 'request')}", remedy, name)
    return requests[(number or 1) - 1]


def _requests_in(value: Any, records: list[Any], depth: int = 0) -> list[Logged]:
    """Looks at the value, and then inside it: a logger wraps the body, as an object or within a text.

    Adds the objects that it finds within texts to `records`.
    """
    if depth > limits.NESTING:
        return []
    if isinstance(value, str):
        found = list(objects_in(value))
        records += found
        if json_object(value) is None:
            # An answer may quote an object that has an `input`.
            found = [each for each in found if not _has_text_input(each) or "model" in each]
        return _requests_in(found, records, depth)
    if isinstance(value, list):
        return [request for item in value for request in _requests_in(item, records, depth + 1)]
    if not isinstance(value, dict):
        return []
    own = _as_request(value)
    # Loggers call the body `input` too, so that key alone does not show a request.
    if own and not _has_text_input(value):
        return [own]
    if own and own.model_name and json_object(value["input"]) is None:
        # What a user's message quotes is not the request.
        value = {**value, "input": None}
    inner = _requests_in(list(value.values()), records, depth)
    if own and not inner:
        return [own]
    return inner


def _has_text_input(body: dict[str, Any]) -> bool:
    return isinstance(body.get("input"), str)


def _as_request(body: dict[str, Any]) -> Logged | None:
    api = api_of_body(body)
    # A logged file has `contents` too.
    if api is Api.GEMINI and body.keys() & {"model", "config"}:
        body = _as_gemini_body(body)
    if api:
        with suppress(ValueError):
            request = read_request(api, body, MediaStore())
            if request.messages:
                return Logged(**vars(request), api=api)
    return None


def _as_gemini_body(arguments: dict[str, Any]) -> dict[str, Any]:
    """Turns the arguments of Google's SDK, which has shorter forms, into the body that it sends."""
    body = {key: value for key, value in arguments.items() if key != "config"}
    if isinstance(arguments.get("config"), dict):
        body |= {key: value for key, value in arguments["config"].items() if key in _GEMINI_CONTEXT}
        body["generationConfig"] = arguments["config"]
    body["contents"] = _gemini_contents(body["contents"])
    for key in ("system_instruction", "systemInstruction"):
        if body.get(key):
            body[key] = _gemini_contents(body[key])[0]
    return body


def _gemini_contents(given: Any) -> list[Any]:
    """A text stands for a part, and parts that follow one another for one turn of the user."""
    contents = []
    items = given if isinstance(given, list) else [given]
    for is_turn, group in groupby(items, lambda item: isinstance(item, dict) and "parts" in item):
        if is_turn:
            contents += [{**turn, "parts": _gemini_parts(turn["parts"])} for turn in group]
        else:
            contents.append({"role": "user", "parts": _gemini_parts(list(group))})
    return contents


def _gemini_parts(given: Any) -> list[Any]:
    parts = []
    for part in given if isinstance(given, list) else [given]:
        if isinstance(part, dict):
            # The SDK's own objects list their unset fields too.
            parts.append({key: value for key, value in part.items() if value is not None})
        else:
            parts.append({"text": part})
    return parts


def _logged_credentials(entries: list[Any]) -> Iterator[str]:
    """Finds the keys that were logged beside the body, as in its headers."""
    waiting = list(entries)
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        if not isinstance(value, dict):
            continue
        waiting += value.values()
        for name, inner in value.items():
            if isinstance(inner, dict) and _HEADERS_KEY.search(name):
                yield from keys_in_headers(
                    {key: each for key, each in inner.items() if isinstance(each, str)}
                )
            elif isinstance(inner, str) and _CREDENTIAL_KEY.search(name):
                yield from keys_in_headers({name: inner})


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """Yields each outermost object. A log line has a time and a level before it."""
    position = 0
    # By notation, so that braces in a log's prose do not end the search for JSON.
    broken = Counter[str | None]()
    while broken["json"] < MAX_BROKEN_OBJECTS:
        start = _OBJECT_START.search(text, position)
        if not start:
            return
        if broken[start.lastgroup] >= MAX_BROKEN_OBJECTS:
            position = start.end()
            continue
        try:
            found, position = _read(text, start)
        except (ValueError, RecursionError):
            return
        yield from found
        if not found:
            broken[start.lastgroup] += 1


def _read(text: str, start: re.Match[str]) -> tuple[list[dict[str, Any]], int]:
    """Gives the objects that start here, and where to look on. What was cut off is skipped whole."""
    if start["json"]:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            return [], max(error.pos, start.end())
        return [value], end
    if start["escaped"]:
        # It stands inside a quoted field, as in msg="sent {\"model\": ...}".
        rest = _REST_OF_STRING.match(text, start.start())
        if rest:
            with suppress(json.JSONDecodeError):
                return list(objects_in(json.loads(f'"{rest[0]}'))), rest.end()
        return [], start.end()
    source, end = _printed_object(text, start.start())
    if source is None:
        return [], end if start["python"] else start.end()
    with suppress(SyntaxError, ValueError, MemoryError), warnings.catch_warnings(action="ignore"):
        value = _value_of(ast.parse(source, mode="eval").body)
        if isinstance(value, dict):
            return [value], end
    return [], start.end()


def _printed_object(text: str, position: int) -> tuple[str | None, int]:
    """Gives the object's text as a Python expression, or None if it is cut off, and where it ends."""
    pieces: list[str] = []
    depth = 0
    while depth <= limits.NESTING and len(pieces) < limits.EXPANDED_VALUES:
        token = _TOKEN.match(text, position)
        if not token:
            break
        position = token.end()
        pieces.append("..." if token["opaque"] else token[0])
        if token["opening"]:
            depth += 1
        elif token["closing"]:
            depth -= 1
        if depth == 0:
            return "".join(pieces), position
    return None, position


def _value_of(node: ast.expr) -> Any:
    """Reads a printed value, and runs nothing."""
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name():
            return _NODE_WORDS.get(node.id, _UNKNOWN)
        case ast.List() | ast.Tuple():
            return [_value_of(item) for item in node.elts]
        case ast.Dict():
            return {_key_of(key): _value_of(item) for key, item in zip(node.keys, node.values, strict=True)}
        case ast.Call(args=[]):
            # An SDK's own object, as in Part(text='Hi').
            return {str(keyword.arg): _value_of(keyword.value) for keyword in node.keywords}
        case ast.BinOp():
            return _joined_lines(node)
    return _UNKNOWN


def _key_of(node: ast.expr | None) -> str:
    if isinstance(node, ast.Name):
        return node.id
    return str(node.value) if isinstance(node, ast.Constant) else ""


def _joined_lines(node: ast.expr) -> Any:
    """Node prints a text of several lines as their sum."""
    lines = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        lines.append(_value_of(node.right))
        node = node.left
    lines.append(node.value if isinstance(node, ast.Constant) else _UNKNOWN)
    return "".join(reversed(lines)) if all(isinstance(line, str) for line in lines) else _UNKNOWN
