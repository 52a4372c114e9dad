"""One attempt at one request, over HTTP. Imported late, because `requests` takes a while."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from prompttest import __version__
from prompttest.core import limits
from prompttest.core.answer import Answer
from prompttest.core.deadlines import Watchdog
from prompttest.core.errors import input_error
from prompttest.core.messages import media_in
from prompttest.models.connection import Connection
from prompttest.models.faults import Fault, FaultKind, classify
from prompttest.models.providers import Endpoint
from prompttest.models.providers.dialect import joined
from prompttest.models.providers.payload import Payload
from prompttest.models.settings import Settings
from prompttest.models.transport import cleaned
from prompttest.models.types import Request

CONNECT_SECONDS = 10
# An answer that is still unfinished after this many parts counts as cut off.
MAX_PARTS = 8


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: Mapping[str, str]
    content: bytes

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "application/octet-stream")

    @cached_property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", errors="replace")


class HttpClient:
    """The connections to one address. Safe to use from several threads."""

    def __init__(self, address: str, settings: Settings, watchdog: Watchdog) -> None:
        self._address, self._watchdog = address, watchdog
        self._timeout_seconds = settings.timeout_seconds
        parts = urlsplit(address)
        self.host = parts.netloc.rpartition("@")[2]
        # Read once: requests would scan the environment for proxies and certificates on every call.
        self._send_options: Any = requests.Session().merge_environment_settings(address, {}, True, None, None)
        bundle = self._send_options["verify"]
        if parts.scheme == "https" and isinstance(bundle, str) and not Path(bundle).exists():
            raise input_error(f"the certificate file {bundle} does not exist", "correct REQUESTS_CA_BUNDLE")
        self._idle_connections: list[Connection] = []

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Lends a connection until the timeout. Raises Fault for whatever goes wrong on it."""
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = Connection()
        deadline = time.monotonic() + self._timeout_seconds
        try:
            with self._watchdog.limit(self._timeout_seconds, connection.cut):
                yield connection
        except (OSError, urllib3.exceptions.HTTPError) as error:
            is_late = connection.is_cut or time.monotonic() >= deadline
            raise self._connection_fault(error, is_late) from None
        finally:
            if connection.is_cut:
                connection.close()
            else:
                self._idle_connections.append(connection)

    def send(
        self, connection: Connection, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> HttpReply:
        prepared = requests.Request(method, self._address + path, headers, data=body).prepare()
        return self.send_prepared(connection, prepared)

    def send_prepared(self, connection: Connection, prepared: requests.PreparedRequest) -> HttpReply:
        waits = (min(CONNECT_SECONDS, self._timeout_seconds), self._timeout_seconds)
        with connection.send(prepared, timeout=waits, **self._send_options) as response:
            content = bytearray()
            while chunk := response.raw.read1(65_536, decode_content=True):
                content += chunk
                if len(content) > limits.REPLY_BYTES:
                    raise Fault(FaultKind.REJECTED, f"the reply is over {limits.REPLY_BYTES:,} bytes")
        # A reply that does not state its length looks whole wherever it is cut.
        if connection.is_cut:
            raise TimeoutError
        return HttpReply(response.status_code, response.headers, bytes(content))

    def _connection_fault(self, error: Exception, is_late: bool) -> Fault:
        """The library's own message is left out, because it can quote the whole address."""
        if is_late and not isinstance(error, requests.ConnectTimeout):
            return Fault(
                FaultKind.TIMEOUT, f"{self.host} gave no answer within {self._timeout_seconds:g} seconds"
            )
        if isinstance(error, ValueError):
            return Fault(
                FaultKind.FATAL, f"the address of {self.host}, or of the proxy for it, cannot be used"
            )
        if isinstance(error, requests.exceptions.SSLError):
            return Fault(FaultKind.UNREACHABLE, f"no secure connection to {self.host}; check its certificate")
        if isinstance(error, requests.exceptions.ProxyError):
            return Fault(FaultKind.UNREACHABLE, f"cannot reach {self.host} through the proxy")
        if error.args and isinstance(error.args[0], urllib3.exceptions.MaxRetryError):
            return Fault(FaultKind.UNREACHABLE, f"cannot reach {self.host}; check the address and the server")
        return Fault(FaultKind.TEMPORARY, f"the connection to {self.host} was cut")


class HttpTransport:
    def __init__(self, endpoint: Endpoint, settings: Settings, watchdog: Watchdog) -> None:
        self.address = self.server = endpoint.address
        self.capacity = endpoint.capacity
        self._endpoint, self._clock = endpoint, settings.clock
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": f"prompttest/{__version__}",
            **settings.headers,
            **endpoint.headers,
        }
        self._http = HttpClient(self.address, settings, watchdog)
        self._host = self._http.host
        self._prepared: dict[str, requests.PreparedRequest] = {}

    def uses_prompt_cache(self, request: Request) -> bool:
        return self._endpoint.dialect.caches(request)

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        with self._http.connection() as connection:
            return self._fetch_parts(request, connection)

    def _fetch_parts(self, request: Request, connection: Connection) -> tuple[Answer, Mapping[str, str]]:
        dialect, started = self._endpoint.dialect, self._clock.monotonic()
        path, body = dialect.write(request)
        answer, more = None, dict[str, Any]()
        for _ in range(MAX_PARTS):
            whole = {**body, **more}
            payload = Payload(whole) if media_in(request.messages) else json.dumps(whole).encode()
            response = self._post(connection, path, payload)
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
        return answer, response.headers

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
            key_variable, now = self._endpoint.key_variable, self._clock.time()
            raise classify(response.status, response.headers, content, key_variable, now)
        return content

    def _post(self, connection: Connection, path: str, payload: bytes | Payload) -> HttpReply:
        if path not in self._prepared:
            self._prepared[path] = requests.Request("POST", self.address + path, self._headers).prepare()
        prepared = self._prepared[path].copy()
        prepared.prepare_body(payload, None)
        if self._endpoint.signer:
            signed = payload if isinstance(payload, bytes) else b"".join(payload)
            prepared.headers.update(self._endpoint.signer.headers(str(prepared.url), signed))
        return self._http.send_prepared(connection, prepared)
