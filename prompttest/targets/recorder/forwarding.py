"""Sends an application's request on as it came, and keeps the reply so that it can be given again."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from prompttest.core.answer import Answer
from prompttest.core.ids import digest
from prompttest.core.media import MediaStore
from prompttest.core.messages import json_object
from prompttest.core.secrets import is_stand_in
from prompttest.core.text import well_formed
from prompttest.models.concurrency import Capacity
from prompttest.models.faults import Fault, FaultKind, classify
from prompttest.models.http import HttpClient, HttpReply
from prompttest.models.providers import capacity_at
from prompttest.models.providers.catalog import DIALECTS
from prompttest.models.providers.logged import LoggedRequest, api_of_path, read_request
from prompttest.models.providers.parameters import Api
from prompttest.models.providers.streams import assemble_stream
from prompttest.models.settings import Settings
from prompttest.models.transport import cleaned
from prompttest.models.types import Model, Request
from prompttest.targets.recorder.server import Incoming, Outgoing

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
# Headers that change the answer. Most others are ids and versions, which differ from call to call.
_DECIDING_HEADER = re.compile(r"-beta$|^anthropic-version$|model|provider|deployment|-config$")
# The last event of a Chat Completions stream, where it holds only the token counts.
_USAGE_EVENT = re.compile(r'^data:(?=.*"choices": ?\[\])(?=.*"usage": ?\{).*\r?\n\r?\n', re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class RecordedRequest(Request):
    incoming: Incoming = field(repr=False)
    api: Api
    body: dict[str, Any] = field(repr=False)

    @cached_property
    def key(self) -> str:
        incoming = self.incoming
        query = [pair for pair in parse_qsl(urlsplit(incoming.path).query) if pair[0] != "key"]
        headers = sorted(pair for pair in incoming.headers.items() if _DECIDING_HEADER.search(pair[0]))
        # A version that has lost its key must not live on the other's answers.
        has_key = not is_stand_in(key_of(incoming))
        # The order of the body's own keys means nothing. That of a schema's does.
        body = json.dumps(sorted(self.body.items()))
        return digest(urlsplit(incoming.path).path, query, headers, has_key, body)


def key_of(incoming: Incoming) -> str:
    """Gives the key that a request carries, or ""."""
    values = [incoming.headers.get(name, "") for name in _KEY_HEADERS]
    values.append(dict(parse_qsl(urlsplit(incoming.path).query)).get("key", ""))
    keys = (value.removeprefix("Bearer").strip() for value in values)
    return next(filter(None, keys), "")


def read_call(incoming: Incoming) -> RecordedRequest | None:
    """Reads a call to a model. Gives None for any other request, such as one for embeddings."""
    api = api_of_path(incoming.path)
    if api is None or incoming.method != "POST":
        return None
    body = json_object(incoming.body.decode(errors="replace"))
    # A background response is fetched by later requests.
    if body is None or body.get("background"):
        return None
    logged = LoggedRequest(MediaStore())
    # The provider may well take a shape that we do not know.
    with suppress(ValueError):
        logged = read_request(api, body, logged.media_store)
    in_path = re.search(r"/(?:models|deployments)/([^/:]+)", incoming.path)
    name = well_formed(str(body.get("model") or (in_path[1] if in_path else "")))
    upstream = incoming.upstream
    model = Model(upstream.provider, name, origin=upstream.origin)
    return RecordedRequest(
        model, logged.messages, tools=tuple(logged.tools), incoming=incoming, api=api, body=body
    )


def reply_in(answer: Answer) -> Outgoing:
    """Gives the provider's reply. For a recorded call, `raw_turn` holds all of it."""
    if answer.raw_turn is None:
        return Outgoing(400, "application/json", json.dumps({"error": {"message": answer.defect}}).encode())
    status, content_type, text, _ = json.loads(answer.raw_turn)
    return Outgoing(status, content_type, text.encode())


def is_rejected(answer: Answer) -> bool:
    """Whether the provider found the request itself wrong."""
    return bool(answer.raw_turn and json.loads(answer.raw_turn)[3])


class ForwardingTransport:
    """The way to one server that applications call. It adds no key of its own, and follows no redirect."""

    def __init__(self, origin: str, http: HttpClient, settings: Settings) -> None:
        self.address = self.server = origin
        self.capacity: Capacity = capacity_at(origin)
        self._http, self._clock = http, settings.clock
        self._headers = {name.lower(): value for name, value in settings.headers.items()}
        self._takes_stream_options = True

    def uses_prompt_cache(self, request: Request) -> bool:
        return False

    def pass_through(self, incoming: Incoming, body: bytes | None = None) -> HttpReply:
        headers = self._headers | incoming.headers
        with self._http.connection() as connection:
            return self._http.send(connection, incoming.method, incoming.path, headers, body or incoming.body)

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        assert isinstance(request, RecordedRequest)
        started = self._clock.monotonic()
        reply, text = self._fetch(request)
        is_success = reply.status in (200, 201)
        content = _parse(request.api, reply, is_success)

        def kept(is_rejected: bool) -> str:
            return json.dumps([reply.status, reply.content_type, text, is_rejected])

        if not is_success or content.get("error"):
            fault = classify(
                reply.status, reply.headers, content, "the application's key", self._clock.time()
            )
            if fault.kind not in (FaultKind.REFUSED, FaultKind.REJECTED):
                raise fault
            # The application may have an answer to this, such as a shorter request.
            return Answer("", defect=fault.reason, raw_turn=kept(fault.kind is FaultKind.REJECTED)), {}
        try:
            answer = cleaned(DIALECTS[request.api].read(content), self._clock.monotonic() - started)
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise Fault(FaultKind.TEMPORARY, f"the reply from {self._http.host} holds no answer") from None
        return replace(answer, raw_turn=kept(False)), reply.headers

    def _fetch(self, request: RecordedRequest) -> tuple[HttpReply, str]:
        """Gives the reply, and its text as the application asked for it."""
        body = request.body
        lacks_usage = request.api is Api.CHAT and body.get("stream") and not body.get("stream_options")
        if lacks_usage and self._takes_stream_options:
            with_usage = json.dumps({**body, "stream_options": {"include_usage": True}}).encode()
            reply = self.pass_through(request.incoming, with_usage)
            if reply.status not in (400, 422) or "stream_options" not in reply.text:
                return reply, _USAGE_EVENT.sub("", reply.text)
            self._takes_stream_options = False
        reply = self.pass_through(request.incoming)
        return reply, reply.text


def _parse(api: Api, reply: HttpReply, is_success: bool) -> Any:
    """Gives the body as it would be without streaming. Raises Fault for a success that is not whole."""
    stream = reply.text
    if not is_success:
        return json_object(stream) or stream
    if content := json_object(stream):
        return content
    with suppress(ValueError, TypeError):
        # Without `alt=sse`, Gemini streams one JSON array.
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in json.loads(stream))
    return assemble_stream(api, stream)
