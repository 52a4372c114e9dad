"""The recorder's HTTP server. It listens on loopback, and serves only addresses that it has handed out."""

import asyncio
import json
import secrets
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import h11

from prompttest.targets.recorder.addresses import SDK_BY_VARIABLE, Upstream

MAX_REQUEST_BYTES = 200_000_000
# These describe one hop, and not the call.
_HOP_HEADERS = (
    *("host", "connection", "keep-alive", "content-length", "transfer-encoding", "accept-encoding"),
    *("expect", "upgrade", "te", "proxy-authorization", "proxy-connection"),
)


@dataclass(frozen=True)
class Incoming:
    """A request of the application's."""

    upstream: Upstream
    method: str
    # With its query.
    path: str
    headers: dict[str, str]
    body: bytes
    # The run that the process says it belongs to, or "".
    run_id: str
    has_hung_up: Callable[[], bool]


@dataclass(frozen=True)
class Outgoing:
    status: int
    content_type: str
    body: bytes


Handler = Callable[[Incoming], Awaitable[Outgoing]]


def refusal(reason: str, status: int = 400) -> Outgoing:
    """Makes an error that every SDK shows, and none retries."""
    body = {"type": "error", "error": {"type": "prompttest", "message": f"prompttest: {reason}"}}
    return Outgoing(status, "application/json", json.dumps(body).encode())


@dataclass(frozen=True)
class Channel:
    """One process's way in. The address holds a random token."""

    address: str
    upstreams: Mapping[str, Upstream]
    handler: Handler

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Gives the variables that point the SDKs here. Each keeps its path, which code may look at."""
        variables = {
            name: f"{self.address}/{name}{urlsplit(upstream.address).path}"
            for name, upstream in self.upstreams.items()
        }
        direct = env.get("no_proxy") or env.get("NO_PROXY")
        if direct != "*":
            variables["NO_PROXY"] = variables["no_proxy"] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
        return variables

    def upstream_of(self, route: str) -> Upstream | None:
        """A route is a variable's name, and then the address in hex if the application set it itself."""
        name, _, origin = route.partition("=")
        if origin and name in SDK_BY_VARIABLE:
            with suppress(ValueError):
                return Upstream(name, bytes.fromhex(origin).decode())
        return self.upstreams.get(route)


class RecorderServer:
    """Runs on the event loop, and ends with it."""

    def __init__(self, spawn: Callable[..., None]) -> None:
        self._spawn = spawn
        self._socket: socket.socket | None = None
        self._channels: dict[str, Channel] = {}

    def open(self, upstreams: Mapping[str, Upstream], handler: Handler) -> Channel:
        if self._socket is None:
            self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
            self._spawn(self._listen())
        token = secrets.token_hex(16)
        address = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{token}"
        self._channels[token] = Channel(address, upstreams, handler)
        return self._channels[token]

    def close(self, channel: Channel) -> None:
        self._channels.pop(channel.address.rpartition("/")[2], None)

    async def _listen(self) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._spawn(self._serve(reader, writer))

        server = await asyncio.start_server(accept, sock=self._socket, backlog=1024)
        try:
            await asyncio.Event().wait()
        finally:
            server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answers one request and closes, since a connection belongs to the run that opened it."""
        connection = h11.Connection(h11.SERVER)
        try:
            reply = await self._reply(connection, reader)
            headers = {"content-type": reply.content_type, "content-length": str(len(reply.body))}
            response = h11.Response(
                status_code=reply.status, headers=[*headers.items(), ("connection", "close")]
            )
            writer.write(connection.send(response) + connection.send(h11.Data(reply.body)))
            await writer.drain()
        except (OSError, h11.ProtocolError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            pass
        finally:
            writer.close()

    async def _reply(self, connection: h11.Connection, reader: asyncio.StreamReader) -> Outgoing:
        first_line, run_id = await reader.readuntil(b"\n"), ""
        if first_line.startswith(b"RUN "):
            run_id = first_line[4:].strip().decode("latin-1")
        else:
            connection.receive_data(first_line)
        request = await _next_event(connection, reader)
        if not isinstance(request, h11.Request):
            raise ConnectionResetError
        _, token, route, path = [*request.target.decode("latin-1").split("/", 3), "", "", ""][:4]
        channel = self._channels.get(token)
        upstream = channel.upstream_of(route) if channel else None
        if not channel or not upstream:
            return refusal("this is not an address that the application was given", 404)

        body = bytearray()
        while isinstance(event := await _next_event(connection, reader), h11.Data):
            body += event.data
            if len(body) > MAX_REQUEST_BYTES:
                return refusal(f"the request is over {MAX_REQUEST_BYTES:,} bytes", 413)
        received = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        run_id = received.pop("x-prompttest-run", run_id)
        headers = {name: value for name, value in received.items() if name not in _HOP_HEADERS}

        def has_hung_up() -> bool:
            return reader.at_eof() or reader.exception() is not None

        method = request.method.decode()
        return await channel.handler(
            Incoming(upstream, method, f"/{path}", headers, bytes(body), run_id, has_hung_up)
        )


async def _next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(65_536))
    return event
