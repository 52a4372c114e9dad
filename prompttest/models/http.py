"""One attempt at one request, over HTTP. Imported late, because `aiohttp` takes a while."""

import asyncio
import json
import socket
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

import aiohttp
import certifi
from multidict import CIMultiDict
from yarl import URL

from prompttest import __version__
from prompttest.core import limits
from prompttest.core.answer import Answer
from prompttest.core.errors import input_error
from prompttest.core.media import Encoded
from prompttest.core.messages import media_in
from prompttest.models.faults import Fault, FaultKind, classify
from prompttest.models.providers import ModelAccess
from prompttest.models.providers.dialect import joined
from prompttest.models.providers.environment import first_set
from prompttest.models.settings import Settings
from prompttest.models.transport import cleaned
from prompttest.models.types import Request

CONNECT_SECONDS = 10
# Gateways drop a connection that is silent for minutes, as it is while a model thinks.
KEEP_ALIVE_SECONDS = 60
MAX_HEADER_BYTES = 65_536
CHUNK_CHARACTERS = 65_536
# An answer that is still unfinished after this many parts counts as cut off.
MAX_PARTS = 8
# These take the place of the public authorities, as they do for `requests` and curl.
BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# These add to them. The vendors' SDKs read them, and we connect in their place.
EXTRA_AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE")


@dataclass(frozen=True)
class HttpReply:
    status: int
    # Names match in any case.
    headers: Mapping[str, str]
    # Already decompressed, whatever the headers say.
    content: bytes
    # From the start of the attempt to the first piece of the body.
    first_byte_seconds: float = 0.0

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "application/octet-stream")

    @cached_property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", errors="replace")


class Payload:
    """Gives the bytes of `json.dumps(body)` in chunks, so that calls in flight share one copy of a file."""

    def __init__(self, body: dict[str, Any]) -> None:
        self._texts: list[str] = []
        for is_file, texts in groupby(_as_json(body), key=lambda text: isinstance(text, Encoded)):
            if is_file:
                self._texts += texts
            else:
                self._texts.append("".join(texts))

    def __len__(self) -> int:
        # All of it is ASCII, so characters are bytes.
        return sum(map(len, self._texts))

    def __iter__(self) -> Iterator[bytes]:
        for text in self._texts:
            for start in range(0, len(text), CHUNK_CHARACTERS):
                yield text[start : start + CHUNK_CHARACTERS].encode()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


def _as_json(value: Any) -> Iterator[str]:
    if isinstance(value, Encoded):
        yield from ('"', value, '"')
    elif isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else ''}{json.dumps(str(key))}: "
            yield from _as_json(item)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _as_json(item)
        yield "]"
    else:
        yield json.dumps(value)


def host_of(url: str) -> str:
    """What a message may show of an address. The rest can hold a key."""
    return urlsplit(url).netloc.rpartition("@")[2]


class HttpClient:
    """The connections of one run. It follows no redirect, so a key never travels to a second address."""

    def __init__(self, settings: Settings) -> None:
        self._env, self._timeout_seconds = settings.env, settings.timeout_seconds
        self._clock = settings.clock
        # By whether each connection is closed after one call.
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._options_by_origin: dict[URL, dict[str, Any]] = {}

    def prepare(self, url: str) -> None:
        """Raises InputError if the address needs a certificate file that cannot be read."""
        if urlsplit(url).scheme == "https":
            _ = self.tls

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Payload,
        timeout_seconds: float | None = None,
    ) -> HttpReply:
        """Makes one attempt, and gives the reply whatever its status. Raises Fault if there is none."""
        timeout_seconds = timeout_seconds or self._timeout_seconds
        try:
            async with asyncio.timeout(timeout_seconds):
                reply = await self._exchange(method, url, headers, body)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise _connection_fault(error, host_of(url), timeout_seconds) from None
        if reply.status == 407:
            raise _proxy_login_fault(host_of(url))
        return reply

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | Payload
    ) -> HttpReply:
        target, sent = _as_written(url), CIMultiDict(headers)
        # The library asks for the encodings that it can undo.
        sent.popall("Accept-Encoding", None)
        if target.user or target.password:
            login = f"{target.user or ''}:{target.password or ''}"
            sent["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
            target = target.with_user(None)
        if body:
            sent["Content-Length"] = str(len(body))
        # The library would use a connection again unless the server repeats this header.
        closes = sent.get("Connection") == "close"
        if closes not in self._sessions:
            self._sessions[closes] = _open_session(closes)
        started = self._clock.monotonic()
        async with self._sessions[closes].request(
            method, target, headers=sent, data=body or None, allow_redirects=False, **self._options(target)
        ) as response:
            content = bytearray(await response.content.readany())
            first_byte_seconds = self._clock.monotonic() - started
            while chunk := await response.content.readany():
                content += chunk
                if len(content) > limits.REPLY_BYTES:
                    raise Fault(FaultKind.REJECTED, f"the reply is over {limits.REPLY_BYTES:,} bytes")
        return HttpReply(response.status, response.headers, bytes(content), first_byte_seconds)

    def _options(self, target: URL) -> dict[str, Any]:
        """The proxy and the authorities for a server. The library would look them up for every call."""
        origin = target.origin()
        if origin not in self._options_by_origin:
            options: dict[str, Any] = {"proxy": self.proxy_for(str(origin))}
            if origin.scheme == "https":
                options["ssl"] = self.tls
            self._options_by_origin[origin] = options
        return self._options_by_origin[origin]

    def proxy_for(self, url: str) -> str | None:
        """By the rules of `requests`, so that models and GitHub read the proxy's variables alike."""
        if not getproxies():
            return None
        from requests.utils import get_environ_proxies, select_proxy

        proxy = select_proxy(url, get_environ_proxies(url))
        if proxy and "://" not in proxy:
            return f"http://{proxy}"
        return proxy or None

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """The authorities that we trust. Raises InputError for a file of them that cannot be read."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        bundle = first_set(self._env, *BUNDLE_VARIABLES)
        if not bundle:
            context.load_verify_locations(certifi.where())
        for variable in (bundle, *EXTRA_AUTHORITY_VARIABLES):
            if variable and first_set(self._env, variable):
                _trust(context, self._env[variable].strip(), variable)
        return context


def _trust(context: ssl.SSLContext, path: str, variable: str) -> None:
    try:
        if Path(path).is_dir():
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(cafile=path)
    except FileNotFoundError:
        raise input_error(f"the certificate file {path} does not exist", f"correct {variable}") from None
    except OSError:
        message = f"no certificate in PEM format can be read from {path}"
        raise input_error(message, f"correct {variable}") from None


def _open_session(closes_connections: bool) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Each server's queue limits the calls, and `send` their time.
        connector=aiohttp.TCPConnector(
            limit=0, force_close=closes_connections, socket_factory=_socket_kept_alive
        ),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        max_field_size=MAX_HEADER_BYTES,
    )


def _socket_kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    connection = socket.socket(family, kind, protocol)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEP_ALIVE_SECONDS)
    return connection


def _as_written(url: str) -> URL:
    """Keeps the escapes in the path, which the library would tidy up. A signature covers them."""
    parts = urlsplit(url)
    server = URL(f"{parts.scheme}://{parts.netloc}")
    rest = f"{parts.path}?{parts.query}" if parts.query else parts.path
    return URL(str(server) + quote(rest, safe="%/?:@!$&'()*+,;=[]"), encoded=True)


def _connection_fault(error: Exception, host: str, timeout_seconds: float) -> Fault:
    """The library's own message is left out, because it can quote the whole address."""
    if isinstance(error, aiohttp.ClientHttpProxyError) and error.status == 407:
        return _proxy_login_fault(host)
    if isinstance(error, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
        return Fault(FaultKind.UNREACHABLE, f"cannot reach {host} through the proxy")
    if isinstance(error, aiohttp.ClientSSLError):
        remedy = "check its certificate, and name a private authority's file in SSL_CERT_FILE"
        return Fault(FaultKind.UNREACHABLE, f"no secure connection to {host}; {remedy}")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Fault(FaultKind.UNREACHABLE, f"cannot reach {host}; check the address and the server")
    if isinstance(error, TimeoutError):
        return Fault(FaultKind.TIMEOUT, f"{host} gave no answer within {timeout_seconds:g} seconds")
    if isinstance(error, ValueError):
        return Fault(FaultKind.FATAL, f"the address of {host}, or of the proxy for it, cannot be used")
    return Fault(FaultKind.TEMPORARY, f"the connection to {host} was cut")


def _proxy_login_fault(host: str) -> Fault:
    remedy = "write it in HTTPS_PROXY or HTTP_PROXY, as in http://user:password@proxy:3128"
    return Fault(FaultKind.FATAL, f"the proxy for {host} wants a valid login (HTTP 407); {remedy}")


class HttpTransport:
    """Carries a request to its model's provider, in that provider's format."""

    def __init__(self, access: ModelAccess, settings: Settings, http: HttpClient) -> None:
        self.address = self.server = access.address
        self.capacity = access.capacity
        self._access, self._settings, self._http = access, settings, http
        self._clock = settings.clock
        own = {"Content-Type": "application/json", "User-Agent": f"prompttest/{__version__}"}
        layers = (own, settings.headers, access.headers)
        self._headers = {name.lower(): value for layer in layers for name, value in layer.items()}
        self._host = host_of(self.address)
        http.prepare(self.address)

    def uses_prompt_cache(self, request: Request) -> bool:
        return self._access.dialect.caches(request)

    async def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        dialect = self._access.dialect
        path, body = dialect.write(request)
        if dialect.version:
            await self._look_up(*dialect.version)
        release = None
        if dialect.releases:
            listing, find = dialect.releases
            release = await self._look_up(listing, partial(find, request.model.name))
        started = self._clock.monotonic()
        url, timeout_seconds = self.address + path, self._settings.timeout_for(request.model)
        answer, more = None, dict[str, Any]()
        for _ in range(MAX_PARTS):
            whole = {**body, **more}
            payload = Payload(whole) if media_in(request.messages) else json.dumps(whole).encode()
            headers = self._signed_headers(url, payload)
            response = await self._http.send("POST", url, headers, payload, timeout_seconds)
            content = self._content(response)
            try:
                part = cleaned(dialect.read(content), self._clock.monotonic() - started)
                more = dialect.resume(content)
            except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
                raise Fault(FaultKind.TEMPORARY, f"the reply from {self._host} holds no answer") from None
            answer = joined(answer, part) if answer else part
            if not more:
                break
        assert answer
        return replace(answer, served_model=release or answer.served_model), response.headers

    async def _look_up(self, path: str, read: Callable[[Any], str | None]) -> str | None:
        """Asks the server for what its replies do not tell."""
        content = self._content(await self._http.send("GET", self.address + path, self._headers, b""))
        try:
            return read(content)
        except (LookupError, TypeError, AttributeError):
            raise Fault(FaultKind.TEMPORARY, f"{path} at {self._host} cannot be read") from None

    def _content(self, response: HttpReply) -> Any:
        """The parsed body. Raises Fault for an error, whatever its status."""
        is_success, text = response.status in (200, 201), response.text
        content: Any = text
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            if is_success:
                raise Fault(FaultKind.TEMPORARY, f"the reply from {self._host} is not JSON") from None
        first = content[0] if isinstance(content, list) and content else content
        if not is_success or (isinstance(first, dict) and first.get("error")):
            key_variable, now = self._access.key_variable, self._clock.time()
            raise classify(response.status, response.headers, content, key_variable, now)
        return content

    def _signed_headers(self, url: str, payload: bytes | Payload) -> dict[str, str]:
        if not self._access.signer:
            return self._headers
        body = payload if isinstance(payload, bytes) else b"".join(payload)
        signature = self._access.signer.headers(url, body)
        return self._headers | {name.lower(): value for name, value in signature.items()}
