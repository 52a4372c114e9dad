"""A small HTTP server on loopback, for the fakes to build on."""

import json
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: object


@dataclass
class Reply:
    """`body` is sent as JSON unless it is bytes. With `cut`, the connection closes in mid-body.

    With `trickle`, `body` is the start of the raw reply, and these bytes follow it again and again.
    """

    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)
    cut: bool = False
    trickle: bytes = b""


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up on us, as they should."""


class LoopbackServer:
    """Subclasses define `respond(received) -> Reply`."""

    def __init__(self, tls=None):
        owner = self
        self.errors = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                raw = self.rfile.read(int(self.headers.get("content-length") or 0))
                headers = {name.lower(): value for name, value in self.headers.items()}
                try:
                    reply = owner.respond(
                        Received(self.command, self.path, headers, json.loads(raw or "null"))
                    )
                except Exception as error:
                    owner.errors.append(error)
                    reply = Reply(400, {"error": {"message": repr(error)}})
                content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                while reply.trickle:
                    self.wfile.write(content + reply.trickle)
                    content = b""
                    time.sleep(0.005)
                self.send_response(reply.status)
                for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content[: len(content) // 2] if reply.cut else content)
                if reply.cut:
                    self.close_connection = True
                    self.connection.shutdown(socket.SHUT_RDWR)

            do_CONNECT = do_GET = do_POST = do_PATCH = do_DELETE = serve

            def log_message(self, *arguments):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        assert not self.errors, f"the fake itself failed: {self.errors[0]!r}"
