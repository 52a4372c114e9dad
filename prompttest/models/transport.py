"""One attempt at one request, over HTTP."""

import json
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol
from urllib.parse import urlsplit

import requests
import urllib3

from prompttest import __version__, limits
from prompttest.models.faults import Fault, Kind, classify
from prompttest.models.providers import Endpoint, application
from prompttest.models.types import Answer, Request, ToolCall
from prompttest.nodes import well_formed

CONNECT_SECONDS = 10
# Shorter values are stand-ins such as "none", and hiding them would change answers.
SHORTEST_SECRET = 8


class Transport(Protocol):
    # Part of the cache key.
    address: str
    hosted: bool

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        """The answer and the reply's headers. Raises Fault."""

    def caches(self, request: Request) -> bool:
        """Whether the provider is asked to cache this request's system prompt."""


class HttpTransport:
    def __init__(self, endpoint: Endpoint, extra_headers: Mapping[str, str], timeout_seconds: float) -> None:
        self.address, self.hosted = endpoint.address, endpoint.hosted
        self._endpoint, self._timeout_seconds = endpoint, timeout_seconds
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": f"prompttest/{__version__}",
            **extra_headers,
            **endpoint.headers,
        }
        parts = urlsplit(self.address)
        self._host = parts.netloc.rpartition("@")[2]
        self._secrets = [s for s in (endpoint.key, parts.password) if s and len(s) >= SHORTEST_SECRET]
        # Read once: requests would scan the environment for proxies and certificates on every call.
        self._settings = requests.Session().merge_environment_settings(self.address, {}, True, None, None)
        self._threads = threading.local()
        self._prepared: dict[str, requests.PreparedRequest] = {}

    def caches(self, request: Request) -> bool:
        return self._endpoint.dialect.caches(request)

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        path, body = self._endpoint.dialect.write(request)
        started = time.monotonic()
        response, text = self._post(path, body, deadline=started + self._timeout_seconds)
        seconds = time.monotonic() - started
        # Some servers quote the key in an error.
        for secret in self._secrets:
            text = text.replace(secret, "[key]").replace(secret.replace("/", "\\/"), "[key]")
        dialect = self._endpoint.dialect
        content: Any = text
        if dialect is not application.DIALECT or "json" in response.headers.get("content-type", ""):
            try:
                content = json.loads(text)
            except (ValueError, RecursionError):
                if response.status_code == 200:
                    raise Fault(Kind.TEMPORARY, f"the reply from {self._host} is not JSON") from None
        first = content[0] if isinstance(content, list) and content else content
        if response.status_code != 200 or (isinstance(first, dict) and first.get("error")):
            raise classify(response.status_code, response.headers, content, self._endpoint.key_variable)
        try:
            return cleaned(dialect.read(content), seconds), response.headers
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise Fault(Kind.TEMPORARY, f"the reply from {self._host} holds no answer") from None

    def _post(self, path: str, body: dict[str, Any], deadline: float) -> tuple[requests.Response, str]:
        if not hasattr(self._threads, "adapter"):
            # An adapter alone follows no redirect, so a key never travels to a second address.
            self._threads.adapter = requests.adapters.HTTPAdapter(pool_connections=1, pool_maxsize=1)
        timeout = Fault(Kind.TIMEOUT, f"{self._host} gave no answer within {self._timeout_seconds:g} seconds")
        try:
            if path not in self._prepared:
                self._prepared[path] = requests.Request("POST", self.address + path, self._headers).prepare()
            prepared = self._prepared[path].copy()
            prepared.prepare_body(json.dumps(body).encode(), None)
            waits = (min(CONNECT_SECONDS, self._timeout_seconds), self._timeout_seconds)
            with self._threads.adapter.send(prepared, timeout=waits, **self._settings) as response:
                content = bytearray()
                # read1 returns what has arrived, so a reply that only trickles still meets the deadline.
                while chunk := response.raw.read1(65_536, decode_content=True):
                    content += chunk
                    if len(content) > limits.REPLY_BYTES:
                        raise Fault(Kind.REJECTED, f"the reply is over {limits.REPLY_BYTES:,} bytes")
                    if time.monotonic() > deadline:
                        raise timeout
                return response, content.decode(errors="replace")
        except (OSError, urllib3.exceptions.HTTPError) as error:
            if time.monotonic() >= deadline and not isinstance(error, requests.ConnectTimeout):
                raise timeout from None
            raise self._connection_fault(error) from None

    def _connection_fault(self, error: Exception) -> Fault:
        """The library's own message is left out, because it can quote the whole address."""
        if isinstance(error, requests.exceptions.SSLError):
            return Fault(Kind.UNREACHABLE, f"no secure connection to {self._host}; check its certificate")
        if error.args and isinstance(error.args[0], urllib3.exceptions.MaxRetryError):
            return Fault(Kind.UNREACHABLE, f"cannot reach {self._host}; check the address and the server")
        return Fault(Kind.TEMPORARY, f"the connection to {self._host} was cut")


def cleaned(answer: Answer, seconds: float) -> Answer:
    return replace(
        answer,
        text=well_formed(answer.text),
        tool_calls=tuple(ToolCall(well_formed(c.name), well_formed(c.arguments)) for c in answer.tool_calls),
        defect=answer.defect and well_formed(answer.defect),
        served_model=well_formed(answer.served_model) if answer.served_model else None,
        seconds=round(seconds, 3),
    )
