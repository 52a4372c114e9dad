"""The user's application behind an HTTP address, with one deployment for each version."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from prompttest import __version__
from prompttest.apps import answers
from prompttest.apps.answers import ApplicationRun, UnusableAnswerError, take_turns
from prompttest.core.answer import Answer
from prompttest.core.errors import input_error
from prompttest.core.retries import MAX_WAIT_SECONDS, retry_after
from prompttest.core.serialize import digest
from prompttest.core.text import clip
from prompttest.core.transcript import ApplicationTrace, Transcript
from prompttest.models.calls import Call, Side
from prompttest.models.client import Client
from prompttest.models.faults import Fault, FaultKind
from prompttest.models.providers import variable_prefix
from prompttest.models.providers.environment import check_address, header_value
from prompttest.models.providers.headers import find_header_mistake
from prompttest.models.settings import Settings
from prompttest.models.transport import Capacity, cleaned
from prompttest.models.types import Model, Request
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.types import Case

if TYPE_CHECKING:
    from prompttest.models.http import HttpReply

# A gateway says these when it is busy, or while a deployment starts.
_RETRIED = {429: FaultKind.RATE_LIMIT, **dict.fromkeys((502, 503, 504), FaultKind.TEMPORARY)}
_TIMED_OUT = "the endpoint did not answer within"


class _EndpointError(Exception):
    """The application says that it failed."""


class Deployment:
    """One version of one endpoint."""

    def __init__(self, application: Application, side: Side, settings: Settings, client: Client) -> None:
        """Raises InputError if it has no address."""
        self.application, self.side, self.settings, self.client = application, side, settings, client
        prefix = variable_prefix(application.name)
        self.variable = f"{prefix}_{side.upper()}_URL"
        self.address = settings.env.get(self.variable, "").strip()
        if not self.address:
            raise input_error(f"no address for {application}", f"set {self.variable} in the environment")
        check_address(self.address, self.variable)
        client.http.prepare(self.address)
        for name, value in application.headers.items():
            if mistake := find_header_mistake(name, value):
                raise input_error(*mistake)
        own = {"Content-Type": "application/json", "User-Agent": f"prompttest/{__version__}"}
        # With a new connection for each call, one that is cut was cut by the application.
        own["Connection"] = "close"
        given = [*own.items(), *settings.headers.items(), *application.headers.items()]
        self.headers = {name.lower(): value for name, value in given}
        if key := header_value(settings.env, f"{prefix}_API_KEY"):
            self.headers["authorization"] = f"Bearer {key}"

    def require_own_address(self, candidates: list["Deployment"]) -> None:
        """Raises InputError if this baseline has the address of a candidate with other code."""
        codes = {each.application.code for each in candidates if each.address == self.address}
        if codes and self.application.code not in codes:
            raise input_error(
                f"the code behind {self.application} changed, but both versions have the same address",
                f"point {self.variable} at a deployment of the base commit",
            )

    async def run(
        self, case: Case, request: ApplicationRequest, repeat_id: str, read_cache: bool
    ) -> ApplicationRun:
        """Raises MissingAnswerError. No answer is cached: we cannot tell which commit gave it."""

        async def get_reply(request: ApplicationRequest) -> Transcript:
            body = json.dumps(request.as_json()).encode()
            call = Call(
                Request(Model("endpoint", self.application.name), request.messages),
                f"{repeat_id} {digest(case.id, self.application.id, body.decode())}",
                self.side,
                is_timed=request.is_timed,
                read_cache=False,
                write_cache=False,
                transport=_Post(self, body, self.address, self.address),
            )
            step = await self.client.ask(call)
            return Transcript((step,), step.answer, step.seconds)

        replies = await take_turns(request, get_reply)
        defect = replies[-1].answer.defect or ""
        return ApplicationRun(
            replies, ApplicationTrace(crashed=bool(defect)), hung=defect.startswith(_TIMED_OUT)
        )


@dataclass
class _Post:
    """The transport for one call. The application's own failure is an answer with a defect."""

    deployment: Deployment
    body: bytes
    address: str
    server: str
    capacity = Capacity(may_queue=True)

    def uses_prompt_cache(self, request: Request) -> bool:
        return False

    async def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        deployment, clock = self.deployment, self.deployment.settings.clock
        started = clock.monotonic()
        try:
            reply = await deployment.client.http.send("POST", self.address, deployment.headers, self.body)
        except Fault as fault:
            if fault.kind in (FaultKind.UNREACHABLE, FaultKind.FATAL):
                raise
            reason = fault.reason
            if fault.kind is FaultKind.TIMEOUT:
                reason = f"{_TIMED_OUT} {deployment.settings.timeout_seconds:g} seconds"
            return cleaned(Answer("", defect=reason), clock.monotonic() - started), {}
        if reply.status in _RETRIED:
            wait = retry_after(reply.headers, clock.time())
            raise Fault(
                _RETRIED[reply.status], _said(reply), wait and min(wait, MAX_WAIT_SECONDS), reply.status
            )
        try:
            answer = _read(reply, deployment.application.params.get("answer"))
        except _EndpointError as error:
            answer = Answer("", defect=f"the endpoint answered with {error}")
        except UnusableAnswerError as error:
            raise Fault(FaultKind.REJECTED, f"the endpoint {error}") from None
        return cleaned(answer, clock.monotonic() - started), reply.headers


def _said(reply: "HttpReply") -> str:
    return f"HTTP {reply.status}: {clip(' '.join(reply.text[:10_000].split()), 300)}"


def _read(reply: "HttpReply", path: str | None) -> Answer:
    """`path` is the suite's `answer`."""
    text, kind = reply.text, reply.content_type.lower()
    if not 200 <= reply.status < 300:
        raise _EndpointError(_said(reply))
    if re.match(r"\s*<(!doctype html|html)", text, re.IGNORECASE):
        raise _EndpointError("a web page, such as a login")
    if "event-stream" in kind:
        return _read_events(_events_in(text), path)
    if "ndjson" in kind or "jsonl" in kind:
        return _read_events([line for line in text.split("\n") if line.strip()], path)
    if not text.strip() or ("json" not in kind and path is None):
        return Answer(text)
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        raise _EndpointError("something that is not JSON") from None
    _raise_if_error(body)
    value = _pick(body, path)
    if value is None and path is not None:
        raise _EndpointError(f"nothing at {path}")
    return answers.read_value(value)


def _events_in(stream: str) -> list[str]:
    """Gives the data of each server-sent event."""
    events = []
    # Not `splitlines`, which also splits at separators that JSON text may hold.
    for event in re.sub(r"\r\n?", "\n", stream).split("\n\n"):
        fields = [line.partition(":") for line in event.split("\n")]
        data = [value.removeprefix(" ") for name, _, value in fields if name == "data"]
        if any(name == "event" and value.strip() == "error" for name, _, value in fields):
            raise _EndpointError(f"an error: {clip(' '.join(data), 300)}")
        if data and data != ["[DONE]"]:
            events.append("\n".join(data))
    return events


def _read_events(events: list[str], path: str | None) -> Answer:
    """An event with nothing at the path, such as one that only says that the stream is over, adds nothing."""
    values = [_parsed(event) for event in events]
    for value in values:
        _raise_if_error(value)
    if path is not None:
        return answers.read_stream(_pick(value, path) for value in values)
    # In a stream of plain text, a piece may happen to be JSON.
    if not all(
        isinstance(value, dict) or event.startswith('"') for value, event in zip(values, events, strict=True)
    ):
        return Answer("".join(events))
    pieces = [value for value in values if isinstance(value, str) or answers.is_reply(value)]
    if values and not pieces:
        raise UnusableAnswerError("events without `text`, and params.answer does not say where the text is")
    return answers.read_stream(pieces)


def _parsed(event: str) -> Any:
    try:
        return json.loads(event)
    except (ValueError, RecursionError):
        return event


def _raise_if_error(body: Any) -> None:
    if isinstance(body, dict) and (body.get("error") or body.get("type") == "error"):
        raise _EndpointError(f"an error: {clip(json.dumps(body.get('error') or body), 300)}")


def _pick(body: Any, path: str | None) -> Any:
    if path is None:
        return body
    import jmespath

    try:
        return jmespath.search(str(path), body)
    except ValueError:
        # One of the path's functions was given a value of another type.
        return None
