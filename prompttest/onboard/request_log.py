"""Finds the one request in a log, and takes the keys out of it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import input_error
from prompttest.core.media import MediaStore
from prompttest.core.messages import Message, json_object, without_raw_turn
from prompttest.core.secrets import Secrets, keys_in_environment, keys_in_headers
from prompttest.core.text import well_formed
from prompttest.models.providers.logged import LoggedRequest, api_of_body, read_request

MAX_BROKEN_OBJECTS = 100
_OBJECT_START = re.compile(r'\{\s*"')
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


def read_log(text: str, name: str, env: Mapping[str, str]) -> tuple[LoggedRequest, Secrets]:
    """Gives the request, and the keys that must not be written. Raises InputError unless there is one."""
    entries = list(_json_objects(text))
    requests = [request for entry in entries for request in _requests_in(entry)]
    # A field called `input` elsewhere in the log looks like a request too, but names no model.
    requests = [request for request in requests if request.model_name] or requests
    if not requests:
        remedy = "give the whole JSON body of a Chat Completions, Responses, Messages or Gemini request"
        raise input_error("there is no request in this log", remedy, name)
    if any(request.messages != requests[0].messages for request in requests):
        remedy = "add one at a time, as in: tail -n 1 LOG | prompttest add SUITE --from -"
        raise input_error(f"the log holds {len(requests):,} requests", remedy, name)
    keys = [*keys_in_environment(env), *_KEY.findall(json.dumps(_texts(requests[0])))]
    return requests[0], Secrets([*keys, *_logged_credentials(entries)])


def without_keys(message: Message, secrets: Secrets) -> Message:
    """Gives the message as a suite may hold it."""
    clean = without_raw_turn(message)
    clean["content"] = secrets.hide_in_answer(well_formed(message["content"]))
    if "tool_calls" in message:
        clean["tool_calls"] = [
            {**call, "arguments": secrets.hide_in_answer(well_formed(call["arguments"]))}
            for call in message["tool_calls"]
        ]
    return clean


def _texts(request: LoggedRequest) -> list[object]:
    return [request.left_out, *map(without_raw_turn, request.messages)]


def _json_objects(text: str) -> Iterator[Any]:
    """Gives each JSON object in the text. A log line has a time and a level before it."""
    decoder = json.JSONDecoder()
    position = broken = 0
    while broken < MAX_BROKEN_OBJECTS:
        start = _OBJECT_START.search(text, position)
        if not start:
            return
        try:
            value, position = decoder.raw_decode(text, start.start())
            yield value
        except json.JSONDecodeError as error:
            # What lies inside a request that was cut off is no request.
            position = max(error.pos, start.end())
            broken += 1
        except (ValueError, RecursionError):
            return


def _requests_in(value: Any, depth: int = 0) -> list[LoggedRequest]:
    """Looks at the value, and then inside it: a logger wraps the body, as an object or as JSON text."""
    if isinstance(value, str):
        value = json_object(value)
    if depth > limits.NESTING or not isinstance(value, dict | list):
        return []
    if isinstance(value, list):
        return [request for item in value for request in _requests_in(item, depth + 1)]
    own = _as_request(value)
    # Loggers call the body `input` too, so that key alone does not show a request.
    if own and ("input" not in value or not isinstance(value["input"], str)):
        return [own]
    inner = _requests_in(list(value.values()), depth)
    if own and not inner:
        return [own]
    return inner


def _as_request(body: dict[str, Any]) -> LoggedRequest | None:
    api = api_of_body(body)
    if api:
        with suppress(ValueError):
            request = read_request(api, body, MediaStore())
            if request.messages:
                return request
    return None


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
