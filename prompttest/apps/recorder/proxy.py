"""The recorder's HTTP side: one connection of an application's, from its first byte to its last.

A request arrives in one of three ways, and each carries the token:
- through a tunnel, as with HTTPS_PROXY, in which the recorder passes for the server;
- with its whole address, as with HTTP_PROXY;
- at the recorder's own address, as /TOKEN/PROVIDER/SCHEME/HOST/PATH, from a variable or Node's preload.
"""

import asyncio
import base64
import hmac
import json
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.client import responses
from urllib.parse import unquote, urlsplit

import h11

from prompttest.apps.recorder.addresses import LOGIN, UNREAD_LOGIN, Addresses, Upstream, origin_of
from prompttest.apps.recorder.authority import Authority

MAX_REQUEST_BYTES = 200_000_000
READ_BYTES = 65_536
# A stream that is replayed in time comes in pieces this far apart.
PIECE_SECONDS = 0.05
# These describe one hop, and not the call.
HOP_HEADERS = (
    *("host", "connection", "keep-alive", "content-length", "transfer-encoding", "accept-encoding"),
    *("expect", "upgrade", "te", "trailer", "proxy-authorization", "proxy-connection"),
)
# The OpenAI Agents SDK reports here in the background. That is no part of a run, and may fail.
_TELEMETRY = "/v1/traces/ingest"


@dataclass(frozen=True)
class Incoming:
    """A request of the application's, to a server that is recorded."""

    upstream: Upstream
    method: str
    # With its query.
    path: str
    # Their names are in lower case.
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Outgoing:
    status: int
    headers: Mapping[str, str]
    body: bytes


def refusal(reason: str, status: int = 400) -> Outgoing:
    """Makes an error that every SDK shows. None of them retries a 400."""
    body = {"type": "error", "error": {"type": "prompttest", "message": f"prompttest: {reason}"}}
    return Outgoing(status, {"content-type": "application/json"}, json.dumps(body).encode())


class Reader(asyncio.StreamReader):
    """Tells when the application hung up, without being read."""

    def __init__(self) -> None:
        super().__init__()
        self.hung_up_at: asyncio.Future[float] = asyncio.get_running_loop().create_future()

    def feed_eof(self) -> None:
        super().feed_eof()
        self._note_end()

    def set_exception(self, exc: Exception) -> None:
        super().set_exception(exc)
        self._note_end()

    def _note_end(self) -> None:
        if not self.hung_up_at.done():
            self.hung_up_at.set_result(time.monotonic())


@dataclass(frozen=True)
class Proxy:
    """What the connections to one port have in common."""

    token: str
    addresses: Addresses
    authority: Authority
    # Answers a request, on the connection that it came by.
    handle: Callable[[Incoming, "Connection"], Awaitable[None]]
    # Is told the host whose certificate the application refused.
    on_distrust: Callable[[str], None]
    # For the way out: the user's own proxy for an address, and the certificates that they trust.
    proxy_for: Callable[[str], str | None]
    tls: Callable[[], ssl.SSLContext]


class Connection:
    def __init__(self, proxy: Proxy, reader: Reader, writer: asyncio.StreamWriter) -> None:
        self._proxy, self._reader, self._writer = proxy, reader, writer
        self._http = h11.Connection(h11.SERVER)
        # Set once this is a tunnel in which the recorder passes for a server.
        self._tunnel_origin: str | None = None
        self._method = ""
        self.hung_up_at = reader.hung_up_at
        # The port at the application's end.
        self.peer_port: int = (writer.get_extra_info("peername") or ("", 0))[1]

    async def serve(self) -> None:
        try:
            with suppress(OSError, EOFError, ValueError, h11.ProtocolError):
                while isinstance(request := await self._next_event(), h11.Request):
                    await self._serve_request(request)
                    if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                        self._http.start_next_cycle()
                    elif self._http.their_state is not h11.IDLE:
                        break
        finally:
            self._writer.close()

    async def send(self, reply: Outgoing, over_seconds: float = 0) -> None:
        """Sends a reply. With `over_seconds` its body takes that long, unless the application hangs up."""
        headers = [
            (name.encode(), value.encode(errors="surrogateescape")) for name, value in reply.headers.items()
        ]
        headers.append((b"content-length", b"%d" % len(reply.body)))
        response = h11.Response(
            status_code=reply.status, headers=headers, reason=responses.get(reply.status, "")
        )
        unsent = self._http.send(response)
        body = b"" if self._method == "HEAD" else reply.body
        pieces, started = 1 + int(over_seconds / PIECE_SECONDS), time.monotonic()
        for number in range(1, pieces + 1):
            if self.hung_up_at.done():
                return
            piece = body[len(body) * (number - 1) // pieces : len(body) * number // pieces]
            self._writer.write(unsent + self._http.send(h11.Data(piece)))
            unsent = b""
            if number < pieces:
                await asyncio.sleep(started + number * PIECE_SECONDS - time.monotonic())
        self._http.send(h11.EndOfMessage())

    async def _serve_request(self, request: h11.Request) -> None:
        self._method, target = request.method.decode(), request.target.decode("latin-1")
        headers = _headers_of(request)
        if self._tunnel_origin:
            await self._serve_at(self._tunnel_origin, target, request)
            return
        # With HTTP_PROXY, a request for the recorder's own address comes with that address in front.
        path = re.sub(r"^https?://[^/?]*", "", target)
        _, token, provider, scheme, host, rest = [*path.split("/", 5), *[""] * 5][:6]
        login = self._login_in(headers)
        if self._is_token(token):
            await self._serve_at(origin_of(f"{scheme}://{host}"), f"/{rest}", request, provider)
        elif target.startswith("/"):
            await self.send(refusal("this is not an address that the application was given", 404))
        elif login is None:
            # Git and some others log in only when they are asked to.
            challenge = {"proxy-authenticate": 'Basic realm="prompttest"', "connection": "close"}
            await self.send(Outgoing(407, challenge, b""))
        elif self._method == "CONNECT":
            await self._open_tunnel(origin_of(f"https://{target}"), may_read=login == LOGIN)
        else:
            await self._serve_at(origin_of(target), path or "/", request)

    def _is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.encode(), self._proxy.token.encode())

    def _login_in(self, headers: Mapping[str, str]) -> str | None:
        """Gives the name under which the application logged in, if it has the token."""
        given = headers.get("proxy-authorization", "").rpartition(" ")[2]
        for login in (LOGIN, UNREAD_LOGIN):
            if hmac.compare_digest(given.encode(), base64.b64encode(f"{login}:{self._proxy.token}".encode())):
                return login
        return None

    async def _serve_at(self, origin: str, path: str, request: h11.Request, provider: str = "-") -> None:
        upstream = self._proxy.addresses.upstream_at(origin, None if provider == "-" else provider)
        headers = _headers_of(request)
        if upstream is None or path == _TELEMETRY or headers.get("upgrade", "").lower() == "websocket":
            await self._relay(origin, path, request)
            return
        if self._http.they_are_waiting_for_100_continue:
            self._writer.write(self._http.send(h11.InformationalResponse(status_code=100, headers=[])))
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            body += event.data
            if len(body) > MAX_REQUEST_BYTES:
                await self.send(refusal(f"the request is over {MAX_REQUEST_BYTES:,} bytes", 413))
                return
        headers = {name: value for name, value in headers.items() if name not in HOP_HEADERS}
        await self._proxy.handle(Incoming(upstream, self._method, path, headers, bytes(body)), self)

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._reader.read(READ_BYTES))
        return event

    async def _open_tunnel(self, origin: str, may_read: bool) -> None:
        established = b"HTTP/1.1 200 Connection established\r\n\r\n"
        if not may_read or self._proxy.addresses.upstream_at(origin) is None:
            reader, writer = await self._connect(origin, self._proxy.proxy_for(origin))
            self._writer.write(established)
            await self._join(reader, writer)
            return
        host = urlsplit(origin).hostname or ""
        context = self._proxy.authority.context_for(host)
        # Nothing may be awaited between these two, or the reader would take the start of the handshake.
        self._writer.write(established)
        try:
            await self._writer.start_tls(context)
        except ssl.SSLError:
            self._proxy.on_distrust(host)
            raise
        self._tunnel_origin, self._http = origin, h11.Connection(h11.SERVER)

    async def _relay(self, origin: str, path: str, request: h11.Request) -> None:
        """Sends a request on unread. The connection ends with it, as the next may be for another server."""
        headers = _headers_of(request) | {"host": origin.partition("://")[2]}
        headers.pop("proxy-authorization", None)
        headers.pop("proxy-connection", None)
        if "upgrade" not in headers:
            headers["connection"] = "close"
        proxy = self._proxy.proxy_for(origin)
        if proxy and origin.startswith("http:"):
            # Few proxies open a tunnel for plain HTTP.
            path, headers = origin + path, headers | _login_at(proxy)
            reader, writer = await self._connect_to_proxy(proxy)
        else:
            reader, writer = await self._connect(origin, proxy)
        if origin.startswith("https:"):
            await writer.start_tls(self._proxy.tls(), server_hostname=urlsplit(origin).hostname)
        writer.write(_head(f"{self._method} {path}", headers))
        await self._join(reader, writer, is_last_request="upgrade" not in headers)

    async def _connect(
        self, origin: str, proxy: str | None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Opens a plain connection to a server, through the user's own proxy if they have one."""
        if not origin:
            raise ConnectionRefusedError
        host, port = _host_and_port(origin)
        if not proxy:
            return await asyncio.open_connection(host, port)
        reader, writer = await self._connect_to_proxy(proxy)
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        writer.write(_head(f"CONNECT {target}", {"host": target, **_login_at(proxy)}))
        reply = await reader.readuntil(b"\r\n\r\n")
        if not re.match(rb"HTTP/\S+ 2", reply):
            writer.close()
            raise ConnectionRefusedError
        return reader, writer

    async def _connect_to_proxy(self, proxy: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        tls = self._proxy.tls() if proxy.startswith("https:") else None
        return await asyncio.open_connection(*_host_and_port(proxy), ssl=tls)

    async def _join(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_last_request: bool = False
    ) -> None:
        """Copies both ways between the application and a server, until the server closes."""
        writer.write(self._http.trailing_data[0])
        sending = asyncio.create_task(_copy(self._reader, writer))
        try:
            if is_last_request and (status_line := await reader.readline()):
                # Not every server says so itself, and the application would then use the connection again.
                self._writer.write(status_line + b"connection: close\r\n")
            await _copy(reader, self._writer)
        finally:
            sending.cancel()
            writer.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(READ_BYTES):
            writer.write(data)
            await writer.drain()
    writer.close()


def _headers_of(request: h11.Request) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in request.headers:
        name, value = raw_name.decode(), raw_value.decode(errors="surrogateescape")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _head(start: str, headers: Mapping[str, str]) -> bytes:
    lines = [f"{start} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")


def _host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(address)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def _login_at(proxy: str) -> dict[str, str]:
    """Gives the header for the login in a proxy's address, if it has one."""
    parts = urlsplit(proxy)
    if parts.username is None:
        return {}
    login = unquote(f"{parts.username}:{parts.password or ''}")
    return {"proxy-authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
