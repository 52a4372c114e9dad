"""Finds the one request in a log, and takes the keys out of it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import input_error
from prompttest.core.media import MediaStore
from prompttest.core.messages import Message, json_object, without_raw_turn
from prompttest.core.secrets import Secrets, keys_in_environment, keys_in_headers
from prompttest.core.text import plural, well_formed
from prompttest.models.providers.logged import LoggedRequest, api_of_body, read_request
from prompttest.models.providers.parameters import Api
from prompttest.onboard.log_objects import objects_in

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


def read_log(
    text: str, name: str, env: Mapping[str, str], number: int | None = None
) -> tuple[LoggedRequest, Secrets]:
    """Gives the request, and the keys that must not be written.

    Raises InputError unless there is exactly one, or `number` chooses one. That counts from 1.
    """
    records = list(objects_in(text))
    requests = _requests_in(records.copy(), records)
    # A field called `input` elsewhere in the log looks like a request too, but names no model.
    requests = [request for request in requests if request.model_name] or requests
    request = _chosen(requests, number, name)
    keys = [*keys_in_environment(env), *_KEY.findall(json.dumps(_texts(request)))]
    return request, Secrets([*keys, *_logged_credentials(records)])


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


def _chosen(requests: list[LoggedRequest], number: int | None, name: str) -> LoggedRequest:
    if not requests:
        remedy = "give the whole JSON body of a Chat Completions, Responses, Messages or Gemini request"
        raise input_error("there is no request in this log", remedy, name)
    is_one = all(request.messages == requests[0].messages for request in requests)
    if (number is None and not is_one) or (number or 1) > len(requests):
        remedy = f"choose one by its number: --request {len(requests)} is the last"
        raise input_error(f"the log holds {plural(len(requests), 'request')}", remedy, name)
    return requests[(number or 1) - 1]


def _requests_in(value: Any, records: list[Any], depth: int = 0) -> list[LoggedRequest]:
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


def _as_request(body: dict[str, Any]) -> LoggedRequest | None:
    api = api_of_body(body)
    # A logged file has `contents` too.
    if api is Api.GEMINI and body.keys() & {"model", "config"}:
        body = _as_gemini_body(body)
    if api:
        with suppress(ValueError):
            request = read_request(api, body, MediaStore())
            if request.messages:
                return request
    return None


def _as_gemini_body(arguments: dict[str, Any]) -> dict[str, Any]:
    """Turns the arguments of Google's SDK, which has shorter forms, into the body that it sends."""
    body = {key: value for key, value in arguments.items() if key != "config"}
    if isinstance(arguments.get("config"), dict):
        body |= {key: value for key, value in arguments["config"].items() if key in _GEMINI_CONTEXT}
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
