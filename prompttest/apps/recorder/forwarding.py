"""Reads an application's request, sends it on as it came, and keeps the reply to give it again."""

import json
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from prompttest.apps.recorder import ollama
from prompttest.apps.recorder.proxy import HOP_HEADERS, Incoming, Outgoing, refusal
from prompttest.core.answer import Answer, Tokens
from prompttest.core.media import MediaStore
from prompttest.core.messages import json_object
from prompttest.core.secrets import is_stand_in
from prompttest.core.serialize import digest
from prompttest.core.text import well_formed
from prompttest.models.calls import Missing, MissingAnswerError
from prompttest.models.client import Client
from prompttest.models.faults import Fault, FaultKind, classify
from prompttest.models.http import HttpReply
from prompttest.models.providers import capacity_at
from prompttest.models.providers.catalog import DIALECTS
from prompttest.models.providers.dialect import Json, count
from prompttest.models.providers.logged import LoggedRequest, api_of_path, read_request
from prompttest.models.providers.parameters import Api
from prompttest.models.providers.streams import assemble_stream
from prompttest.models.settings import Settings
from prompttest.models.transport import cleaned
from prompttest.models.types import Model, Request
from prompttest.suite.application import Rewrite

# Fields of a body that cannot change an answer.
IGNORED_FIELDS = ("metadata", "user", "safety_identifier", "prompt_cache_key", "requestMetadata", "labels")
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
# Headers that change the answer. Most others are ids and versions, which differ from call to call.
_DECIDING_HEADER = re.compile(r"-beta$|^anthropic-version$|model|provider|deployment|-config$|guardrail")
# The body is kept unpacked, and a cookie is no thing to share or to store.
_DROPPED_REPLY_HEADERS = (*HOP_HEADERS, "content-encoding", "set-cookie", "alt-svc")
_EMBEDDINGS_ROUTE = re.compile(r"/embed(dings)?$|:(batchE|e)mbedContents?$|embed[^/]*(/invoke|:predict)$")
# Where the APIs have text for the model to read.
_TEXT_FIELDS = ("content", "text", "system", "instructions", "input", "description")
# Stands for a text, a part or a message of which a rewrite has left nothing. Providers refuse empty ones.
_EMPTIED = object()
# The provider's answer to the request itself, which the application may be able to deal with.
_HANDED_ON = (FaultKind.REFUSED, FaultKind.REJECTED, FaultKind.NO_SUCH_MODEL)


@dataclass(frozen=True, kw_only=True)
class RecordedRequest(Request):
    incoming: Incoming = field(repr=False)
    # None for embeddings.
    api: Api | None
    # The body, less what cannot change an answer.
    deciding_body: Json = field(repr=False)
    # The body's fields beside the model, the messages and the tools.
    params: Json = field(repr=False)
    # What the model is given that `messages` and `tools` cannot hold, such as a built-in tool.
    left_out: list[str] = field(repr=False)

    @property
    def route(self) -> list[Any]:
        """The path, and what else can change an answer outside the body."""
        address, headers = urlsplit(self.incoming.path), self.incoming.headers
        query = [pair for pair in parse_qsl(address.query) if pair[0] != "key"]
        return [
            address.path,
            query,
            sorted(pair for pair in headers.items() if _DECIDING_HEADER.search(pair[0])),
        ]

    @property
    def may_be_shared(self) -> bool:
        """Anthropic's threads expire, and an answer in one can be continued only once."""
        return not self.deciding_body.get("thread")

    @cached_property
    def key(self) -> str:
        # A version that has lost its key must not live on the other's answers.
        has_key = not is_stand_in(api_key_of(self.incoming))
        # The order of the body's own keys means nothing. That of a schema's does.
        return digest(*self.route, has_key, json.dumps(sorted(self.deciding_body.items())))


@dataclass(frozen=True)
class RecordedReply:
    """A provider's whole reply. An answer carries it in `raw_turn`, and so the cache does."""

    reply: Outgoing
    # The provider sent an error in the place of an answer.
    is_error: bool = False
    # For a stream: how long it took from its first byte to its last.
    streaming_seconds: float = 0.0

    def stored(self) -> str:
        status, headers = self.reply.status, self.reply.headers
        # A stream of Bedrock's is not text.
        text = self.reply.body.decode(errors="surrogateescape")
        more = {"headers": headers, "streaming_seconds": self.streaming_seconds}
        return json.dumps([status, headers.get("content-type"), text, self.is_error, more])

    @classmethod
    def of(cls, answer: Answer) -> "RecordedReply":
        if answer.raw_turn is None:
            # The client gave up on a request that does not fit the server's context.
            return cls(refusal(answer.defect or ""), is_error=True)
        status, content_type, text, is_error, *rest = json.loads(answer.raw_turn)
        # Older caches have only the first four.
        more: Json = rest[0] if rest else {"headers": {"content-type": content_type}}
        reply = Outgoing(status, more["headers"], text.encode(errors="surrogateescape"))
        return cls(reply, is_error, more.get("streaming_seconds", 0.0))


def api_key_of(incoming: Incoming) -> str:
    """Gives the key that a request carries, or ""."""
    values = [incoming.headers.get(name, "") for name in _KEY_HEADERS]
    values.append(dict(parse_qsl(urlsplit(incoming.path).query)).get("key", ""))
    keys = (value.removeprefix("Bearer").strip() for value in values)
    return next(filter(None, keys), "")


def read_call(incoming: Incoming, given_ids: Set[str], last_model: str) -> RecordedRequest | None:
    """Reads a call for an answer or for embeddings. Gives None for any other request.

    `given_ids` are those of the tool calls that the model has made in this run. A request that
    continues a thread names no model, and then has `last_model`.
    """
    path = urlsplit(incoming.path).path
    is_ollama = path.endswith(ollama.ROUTE)
    api = Api.CHAT if is_ollama else api_of_path(path)
    if incoming.method != "POST" or not (api or _EMBEDDINGS_ROUTE.search(path)):
        return None
    body = json_object(incoming.body.decode(errors="replace"))
    # A background response is fetched by later requests.
    if body is None or body.get("background"):
        return None
    body = {name: value for name, value in body.items() if name not in IGNORED_FIELDS}
    logged = LoggedRequest(MediaStore(), params=body)
    if api:
        # The provider may well take a shape that we do not know.
        with suppress(ValueError):
            logged = read_request(
                api, ollama.as_chat_request(body) if is_ollama else body, logged.media_store
            )
    call_ids = [call["id"] for message in logged.messages for call in message.get("tool_calls", [])]
    # Some frameworks draw ids of their own, at random.
    numbers = {each: f"call {index}" for index, each in enumerate(call_ids) if each not in given_ids}
    in_path = re.search(r"/(?:models?|deployments)/([^/:]+)", path)
    name = well_formed(str(body.get("model") or (unquote(in_path[1]) if in_path else last_model)))
    # The tier sets the price, and how long the provider may take.
    tier: Json = {key: body[key] for key in ("service_tier", "serviceTier") if key in body}
    return RecordedRequest(
        Model(incoming.upstream.provider, name, tier),
        logged.messages,
        tools=tuple(logged.tools),
        incoming=incoming,
        api=api,
        deciding_body=_with_ids(body, numbers) if numbers else body,
        params=logged.params,
        left_out=logged.left_out,
    )


def _with_ids(value: Any, new_ids: Mapping[str, str], name: str = "") -> Any:
    """Replaces the ids of tool calls, in the calls and in their results."""
    if isinstance(value, dict):
        return {key: _with_ids(each, new_ids, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_ids(each, new_ids) for each in value]
    if name in ("id", "tool_call_id", "call_id", "tool_use_id", "toolUseId") and isinstance(value, str):
        return new_ids.get(value, value)
    return value


def rewritten(incoming: Incoming, rewrite: Rewrite) -> Incoming:
    """Gives a call with the rewrite applied to its texts. Raises MissingAnswerError for a signed one."""
    body = json.loads(incoming.body.decode(errors="replace"))
    fields = {name: _rewritten(value, rewrite, name) for name, value in body.items()}
    if fields == body:
        return incoming
    if api_key_of(incoming).startswith("AWS4-"):
        raise MissingAnswerError(
            Missing("a request that is signed for AWS cannot be changed", permanent=True)
        )
    kept = {name: value for name, value in fields.items() if value is not _EMPTIED}
    return replace(incoming, body=json.dumps(kept).encode())


def _rewritten(value: Any, rewrite: Rewrite, name: str) -> Any:
    if isinstance(value, str) and value.strip() and name in _TEXT_FIELDS:
        for pattern, replacement in rewrite:
            value = re.sub(pattern, replacement, value)
        return value if value.strip() else _EMPTIED
    if isinstance(value, list) and value:
        items = [_rewritten(each, rewrite, name) for each in value]
        return [each for each in items if each is not _EMPTIED] or _EMPTIED
    if isinstance(value, dict):
        fields = {key: _rewritten(each, rewrite, key) for key, each in value.items()}
        if any(fields.get(key) is _EMPTIED for key in ("content", "text", "parts")):
            return _EMPTIED
        return {key: each for key, each in fields.items() if each is not _EMPTIED}
    return value


def outgoing(reply: HttpReply) -> Outgoing:
    headers = {name.lower(): value for name, value in reply.headers.items()}
    kept = {name: value for name, value in headers.items() if name not in _DROPPED_REPLY_HEADERS}
    return Outgoing(reply.status, kept, reply.content)


class ForwardingTransport:
    """The way to one server that applications call. It adds no key of its own, and follows no redirect."""

    def __init__(self, origin: str, client: Client, settings: Settings) -> None:
        self.address = self.server = origin
        self.capacity = capacity_at(origin)
        self._client, self._settings, self._clock = client, settings, settings.clock
        self._headers = {name.lower(): value for name, value in settings.headers.items()}

    def uses_prompt_cache(self, request: Request) -> bool:
        return False

    async def forward(self, incoming: Incoming, timeout_seconds: float | None = None) -> HttpReply:
        """Makes one attempt. Raises Fault if no reply comes."""
        url, headers = self.address + incoming.path, self._headers | incoming.headers
        return await self._client.http.send(incoming.method, url, headers, incoming.body, timeout_seconds)

    async def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        assert isinstance(request, RecordedRequest)
        started = self._clock.monotonic()
        reply = await self.forward(request.incoming, self._settings.timeout_for(request.model))
        seconds = self._clock.monotonic() - started
        is_success = reply.status in (200, 201)
        whole = json_object(reply.text)
        content = _as_one_body(request, reply, whole) if is_success else whole
        if not is_success or (content and content.get("error")):
            now = self._clock.time()
            fault = classify(reply.status, reply.headers, content or reply.text, "the application's key", now)
            if fault.kind not in _HANDED_ON:
                raise fault
            kept = RecordedReply(outgoing(reply), is_error=True)
            return Answer("", defect=fault.reason, cost=0.0, raw_turn=kept.stored()), {}
        read = DIALECTS[request.api].read if request.api else _read_embeddings
        try:
            answer = cleaned(read(content), seconds)
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise Fault(FaultKind.TEMPORARY, f"the reply from {self.address} holds no answer") from None
        streaming_seconds = 0.0 if whole else max(0.0, seconds - reply.first_byte_seconds)
        kept = RecordedReply(outgoing(reply), streaming_seconds=round(streaming_seconds, 3))
        return replace(answer, raw_turn=kept.stored()), reply.headers


def _as_one_body(request: RecordedRequest, reply: HttpReply, whole: Json | None) -> Json:
    """Gives what the API's `read` takes, also for a stream. Raises Fault if the reply is not whole."""
    if urlsplit(request.incoming.path).path.endswith(ollama.ROUTE):
        return ollama.as_chat_reply(json.dumps(whole) if whole else reply.text)
    if whole:
        return whole
    if request.api is None:
        raise Fault(FaultKind.TEMPORARY, "the reply holds no embeddings")
    return assemble_stream(request.api, reply.content.decode("utf-8-sig", "surrogateescape"))


def _read_embeddings(body: Any) -> Answer:
    """The numbers stay in the reply. The text only tells the cache that there is an answer."""
    used = count(body, "usage", "prompt_tokens") or count(body, "inputTextTokenCount")
    return Answer("(embeddings)", tokens=Tokens(used) if used else None)
